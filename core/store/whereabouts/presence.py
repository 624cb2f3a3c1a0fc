"""How far each device's scans have been followed, and the state that they have left."""

from collections.abc import Collection, Mapping
from itertools import chain
from typing import NamedTuple

import msgspec

from radiofix.db.connections import Database
from radiofix.db.sql import upsert
from radiofix.types.whereabouts.presence import Presence

decode_presence = msgspec.json.Decoder(Presence).decode
_SELECT = "SELECT device, seq, silent, state FROM presence WHERE site = ?"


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


def read_followed(database: Database, site: str, devices: Collection[str] | None = None) -> dict[str, Followed]:
    """Of these devices, or of all that are present."""
    if devices is None:
        rows = database.execute(f"{_SELECT} AND present", (site,)).fetchall()
    else:
        rows = list(chain(*database.each(f"{_SELECT} AND device = ?", [(site, device) for device in devices])))
    return {device: Followed(seq, bool(silent), decode_presence(state)) for device, seq, silent, state in rows}


def save_followed(database: Database, site: str, followed: Mapping[str, Followed]) -> None:
    rows = [
        (site, device, seq, presence.present, silent, msgspec.json.encode(presence))
        for device, (seq, silent, presence) in followed.items()
    ]
    database.executemany(upsert("presence", "site device", "seq present silent state"), rows)
