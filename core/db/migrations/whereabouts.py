"""The part of format 2 that adds devices' details, stays and last fixes, and fills them from what format 1 kept."""

import json
import struct
import time
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

from radiofix.db.migrations.schema import BYTES, FLAG, JSON, NUMBER, REAL, TEXT, columns, index, log, table

DAY_S, SILENT_AFTER_S = 86_400, 3_600
STAY, NO_REASON = struct.Struct("<ddIBB"), 2  # start, end, zone, level and reason
SEARCHED = 1_000  # of a device's latest scans, for one with a position


def add_whereabouts() -> None:
    table(
        "device_details",
        "site device",
        *columns(site=TEXT, device=TEXT, labels=JSON),
        *columns(nullable=True, name=TEXT, type=TEXT),
    )
    table("zone_numbers", "site zone", *columns(site=TEXT, zone=TEXT, number=NUMBER), with_rowid=False)
    for name in ("stays", "spans"):  # day is that on which the records ended, and first_s the earliest of their starts
        log(name, *columns(site=TEXT, device=TEXT, day=NUMBER, first_s=REAL, received_s=REAL, records=BYTES))
        index(f"{name}_by_device", name, "site device day")
        index(f"{name}_by_day", name, "site day")
    op.add_column("events", *columns(nullable=True, reason=TEXT))
    op.add_column("presence", *columns(nullable=True, silent=FLAG))
    _stays_from_events()
    _presence_of_every_device()


def _stays_from_events() -> None:
    query = (
        "SELECT site, device, zone, time_s, dwell_s, received_s FROM events WHERE event = 'leave'"
        " ORDER BY site, device, time_s"
    )
    numbers: dict[str, dict[str, int]] = {}
    leaves = _run(query).all()
    for (site, device, day), group in groupby(leaves, lambda row: (row.site, row.device, int(row.time_s // DAY_S))):
        rows, zones = list(group), numbers.setdefault(site, {})
        stays = [(row.time_s - row.dwell_s, row.time_s, zones.setdefault(row.zone, len(zones))) for row in rows]
        _run(
            "INSERT INTO stays (site, device, day, first_s, received_s, records)"
            " VALUES (:site, :device, :day, :first_s, :received_s, :records)",
            site=site,
            device=device,
            day=day,
            first_s=min(stays)[0],
            received_s=max(row.received_s for row in rows),
            records=b"".join(STAY.pack(*stay, 0, NO_REASON) for stay in stays),
        )
    for site, zones in numbers.items():
        for zone, number in zones.items():
            _run("INSERT INTO zone_numbers VALUES (:site, :zone, :number)", site=site, zone=zone, number=number)


def _presence_of_every_device() -> None:
    """Format 1 followed only the devices of sites with events. The others are followed from their next scan on."""
    query = (
        "SELECT d.site, d.device, d.seq, d.seen_s, p.seq AS followed, p.state"
        " FROM devices d LEFT JOIN presence p ON p.site = d.site AND p.device = d.device"
    )
    rows = _run(query).all()
    op.execute("DELETE FROM presence")
    for row in rows:
        old = json.loads(row.state) if row.state else {}
        fix, fix_s = _last_fix(row.site, row.device, old.get("time_s") or row.seen_s)
        state = {"present": bool(old.get("present")), "fix": fix, "time_s": old.get("time_s") or fix_s}
        state |= {"seen_s": old.get("time_s") or row.seen_s, "next_since_s": old.get("next_since_s")}
        state["next_zones"] = [old["next_zone"]] if old.get("next_zone") else []
        if old.get("zone"):
            stay = {"zone": old["zone"], "since_s": old["since_s"], "dwelt": old["dwelt"]}
            state["stays"] = [stay | {"away_s": old.get("next_since_s")}]
        _run(
            "INSERT INTO presence (site, device, seq, present, silent, state)"
            " VALUES (:site, :device, :seq, :present, :silent, :state)",
            site=row.site,
            device=row.device,
            seq=row.seq if row.followed is None else row.followed,
            present=state["present"],
            silent=row.seen_s < time.time() - SILENT_AFTER_S,
            state=json.dumps(state).encode(),
        )


def _last_fix(site: str, device: str, until_s: float) -> tuple[dict[str, Any] | None, float]:
    query = (
        "SELECT time_s, position FROM scans WHERE site = :site AND device = :device AND time_s <= :until_s"
        " ORDER BY time_s DESC LIMIT :count"
    )
    for count in (1, SEARCHED):
        for time_s, text in _run(query, site=site, device=device, until_s=until_s, count=count).all():
            if (position := json.loads(text or b"{}")).get("status") == "ok":
                return position | {"zones": [position["zone"]] if position.get("zone") else []}, time_s
    return None, 0.0


def _run(query: str, **values: object) -> Any:
    return op.get_bind().execute(sa.text(query), values)
