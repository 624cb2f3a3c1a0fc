"""How far each device's scans have been followed, and the state that they have left."""

import math
from bisect import bisect_right
from collections.abc import Collection, Mapping
from typing import NamedTuple

import msgspec

from radiofix.db.connections import Database
from radiofix.db.sql import select_for, upsert, with_rows
from radiofix.store.archive.catalogue import archives_between
from radiofix.store.archive.reading import again_if_replaced
from radiofix.types.whereabouts.presence import Presence

decode_presence = msgspec.json.Decoder(Presence).decode
_SELECT = "SELECT device, seq, silent, state FROM"
_SAVE = upsert("presence", "site device", "seq present silent state", "{rows}")


class Followed(NamedTuple):
    seq: int  # the latest scan that has been followed
    silent: bool  # it has had its `silent` event
    presence: Presence


def devices_to_follow(database: Database, site: str, stale_s: float, silent_s: float) -> list[str]:
    """Those with a scan that has not been followed, and those that have newly gone unheard since one of these times."""
    query = (
        "SELECT d.device FROM devices d LEFT JOIN presence p ON p.site = d.site AND p.device = d.device"
        " WHERE d.site = ?1 AND (p.seq IS NULL OR p.seq != d.seq OR (p.present AND d.received_s < ?2)"
        " OR (NOT p.silent AND d.received_s < ?3))"
    )
    return [device for (device,) in database.execute(query, (site, stale_s, silent_s))]


@again_if_replaced
def page_end_s(database: Database, site: str, device: str, after_s: float, count: int, archived: bool) -> float:
    """A time by which no file, nor the database, has many more than `count` further scans of the device."""
    query = "SELECT time_s FROM scans WHERE site = ? AND device = ? AND time_s > ? ORDER BY time_s LIMIT 1 OFFSET ?"
    [end_s] = database.execute(query, (site, device, after_s, count)).fetchone() or [math.inf]
    archives = archives_between(database, site, "scans", after_s, end_s, device) if archived else []
    for archive in sorted(archives, key=lambda archive: archive.first_s):
        if archive.first_s < end_s:
            from radiofix.store.archive import parquet

            times_s = parquet.device_times_s(archive.path(database.settings), device)
            if page_s := times_s[bisect_right(times_s, after_s) :][:count]:
                end_s = min(end_s, page_s[-1])
    return end_s


def read_followed(database: Database, site: str, devices: Collection[str] | None = None) -> dict[str, Followed]:
    """Of these devices, or of all that are present."""
    if devices is None:
        rows = database.execute(f"{_SELECT} presence WHERE site = ? AND present", (site,)).fetchall()
    else:
        query = _SELECT + " (VALUES {rows}) given CROSS JOIN presence WHERE site = column1 AND device = column2"
        rows = select_for(database, query, [(site, device) for device in devices])
    return {device: Followed(seq, bool(silent), decode_presence(state)) for device, seq, silent, state in rows}


def save_followed(database: Database, site: str, followed: Mapping[str, Followed]) -> None:
    rows = [
        (site, device, seq, presence.present, silent, msgspec.json.encode(presence))
        for device, (seq, silent, presence) in followed.items()
    ]
    for statement in with_rows(_SAVE, rows):
        database.execute(*statement)
