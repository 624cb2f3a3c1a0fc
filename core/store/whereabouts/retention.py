"""Exporting, erasing and expiring what is kept of devices beyond their scans."""

import math
import time
from collections.abc import Iterator

import msgspec

from radiofix.db.connections import Database, transaction
from radiofix.db.sql import among
from radiofix.db.turns import ROWS_A_TURN, turn
from radiofix.store.whereabouts.details import read_details
from radiofix.store.whereabouts.presence import read_followed, save_followed
from radiofix.store.whereabouts.timelines import DAY_S, REASONS, SPANS, STAYS, add_ended, day_of, zone_names
from radiofix.types.sites import Site
from radiofix.types.whereabouts.presence import PresenceChanges


def export_whereabouts(database: Database, site: str, device: str) -> Iterator[list[dict[str, object]]]:
    for details in read_details(database, site, [device]).values():
        yield [{"kind": "details", **msgspec.structs.asdict(details)}]
    for followed in read_followed(database, site, [device]).values():
        yield [{"kind": "presence", "state": followed.presence}]
    rows, zones = STAYS.of_device(database, site, device), zone_names(database, site)
    for packed in rows:
        yield [
            {"kind": "stay", "zone": zones[zone], "start": start_s, "end": end_s, "reason": REASONS[reason]}
            for start_s, end_s, zone, _, reason in STAYS.unpack(packed)
        ]
    for packed in SPANS.of_device(database, site, device):
        names = "start", "end", "x", "y", "floor", "moving_share"
        spans = ([None if math.isnan(value) else round(value, 3) for value in span] for span in SPANS.unpack(packed))
        yield [{"kind": "span", **dict(zip(names, span, strict=True))} for span in spans]


def erase_whereabouts(database: Database, site: str, device: str) -> None:
    """Call it in a transaction, once the device's scans are gone."""
    for table in ("device_details", "presence", STAYS.table, SPANS.table):
        database.execute(f"DELETE FROM {table} WHERE site = ? AND device = ?", (site, device))


def expire_whereabouts(database: Database, site: Site) -> None:
    """Call it once the old scans are gone. A device that has a name or an enrolled tag keeps its last fix."""
    _end_presences(database, site.name)
    before_s = time.time() - site.keep_stays_days * DAY_S
    for table in (STAYS.table, SPANS.table):
        query = f"SELECT seq FROM {table} WHERE site = ? AND day <= ? AND received_s < ? LIMIT {ROWS_A_TURN}"
        while seqs := [seq for (seq,) in database.execute(query, (site.name, day_of(before_s), before_s)).fetchall()]:
            with turn(database, site.name):
                database.execute(f"DELETE FROM {table} WHERE seq {among(seqs)} AND received_s < ?", (before_s,))


def _end_presences(database: Database, site: str) -> None:
    def lacking(table: str) -> str:
        return f"device NOT IN (SELECT device FROM {table} WHERE site = ?1)"

    without_scans = f"FROM presence WHERE site = ?1 AND {lacking('devices')}"
    with transaction(database, site):
        devices = [device for (device,) in database.execute(f"SELECT device {without_scans} AND present", (site,))]
        followed = read_followed(database, site, devices)
        for device, one in followed.items():
            one.presence.vanish(changes := PresenceChanges([], []))
            add_ended(database, site, device, changes)
        save_followed(database, site, followed)
        database.execute(f"DELETE {without_scans} AND {lacking('device_details')} AND {lacking('tags')}", (site,))
