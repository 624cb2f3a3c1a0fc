"""Where devices are and were, read from the stored scans."""

import time
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import msgspec

from radiofix.db.connections import Database
from radiofix.store.sites import Site
from radiofix.types.scans import DevicePosition


class Latest(NamedTuple):
    device: str
    time_s: float
    position: bytes
    seen_s: float


def latest_rows(database: Database, site: str, devices: Iterable[str] | None = None) -> list[Latest]:
    query = "SELECT d.device, s.time_s, s.position, d.seen_s FROM devices d JOIN scans s USING (seq) WHERE d.site = ?"
    if devices is None:
        rows = database.execute(f"{query} ORDER BY d.device", (site,)).fetchall()
    else:
        rows = list(chain(*database.each(f"{query} AND d.device = ?", [(site, device) for device in devices])))
    return list(map(Latest._make, rows))


def aged(row: Latest, site: Site, now_s: float) -> bool:
    return row.seen_s < now_s - site.stale_after_s


def latest_positions(database: Database, site: Site) -> list[DevicePosition]:
    """A device that has been silent for too long keeps its last position, with the status `stale`."""
    positions, now_s = [], time.time()
    for row in latest_rows(database, site.name):
        positions.append(to_position(*row[:3]))
        if aged(row, site, now_s):
            positions[-1].status = "stale"
    return positions


def past_positions(
    database: Database, site: str, device: str, since_s: float, until_s: float, limit: int
) -> list[DevicePosition]:
    rows = database.execute(
        "SELECT device, time_s, position FROM scans WHERE site = ? AND device = ? AND time_s BETWEEN ? AND ?"
        " ORDER BY time_s DESC, seq DESC LIMIT ?",
        (site, device, since_s, until_s, limit),
    ).fetchall()
    return [to_position(*row) for row in reversed(rows)]


def to_position(device: str, time_s: float, stored: bytes) -> DevicePosition:
    return DevicePosition(device=device, time=time_s, **msgspec.json.decode(stored))
