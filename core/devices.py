"""Where devices are and were, read from the stored scans."""

import time
from collections.abc import Iterable

import msgspec

from radiofix.database import Database
from radiofix.scans import DevicePosition
from radiofix.sites import Site


def latest_positions(database: Database, site: Site) -> list[DevicePosition]:
    """A device that has been silent for too long keeps its last position, with the status `stale`."""
    rows = database.execute(
        "SELECT d.device, s.time_s, s.position, d.seen_s FROM devices d JOIN scans s USING (seq)"
        " WHERE d.site = ? ORDER BY d.device",
        (site.name,),
    ).fetchall()
    positions = _positions(row[:3] for row in rows)
    fresh_s = time.time() - site.stale_after_s
    for position, row in zip(positions, rows, strict=True):
        if row[3] < fresh_s:
            position.status = "stale"
    return positions


def past_positions(
    database: Database, site: str, device: str, since_s: float, until_s: float, limit: int
) -> list[DevicePosition]:
    rows = database.execute(
        "SELECT device, time_s, position FROM scans WHERE site = ? AND device = ? AND time_s BETWEEN ? AND ?"
        " ORDER BY time_s DESC, seq DESC LIMIT ?",
        (site, device, since_s, until_s, limit),
    ).fetchall()
    return _positions(reversed(rows))


def _positions(rows: Iterable[tuple[str, float, bytes]]) -> list[DevicePosition]:
    return [DevicePosition(device=device, time=time_s, **msgspec.json.decode(text)) for device, time_s, text in rows]
