"""Where devices were: one device's every position, or a whole site's, thinned evenly."""

import math
from typing import NamedTuple

import msgspec

from radiofix.db.connections import Database
from radiofix.store.live.packing import to_position, unpack_position
from radiofix.types.scans import DevicePosition

MIN_STEP_S = 1.0
MAX_STEPS = 3600

# Each device's last scan in each step is one look-up in the index.
_SAMPLES = """
WITH RECURSIVE steps (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM steps WHERE n < ?1)
SELECT s.device, s.time_s, s.position
FROM (SELECT site, device FROM devices WHERE site = ?2 AND seen_s >= ?3 AND device > ?7 ORDER BY device LIMIT ?4) d
CROSS JOIN steps CROSS JOIN scans s
WHERE s.seq = (
    SELECT seq FROM scans WHERE site = d.site AND device = d.device
    AND time_s > ?5 + (n - 1) * CAST(?6 AS DOUBLE PRECISION) AND time_s <= ?5 + n * CAST(?6 AS DOUBLE PRECISION)
    ORDER BY time_s DESC LIMIT 1
)
"""


class Fix(msgspec.Struct, gc=False):
    time: float
    x: float | None
    y: float | None
    floor: int | None
    zone: str | None
    radius_m: float | None
    building: str | None


class Replay(msgspec.Struct):
    step_s: float  # a device has at most one position in each step
    devices: dict[str, list[Fix]]  # oldest first
    left_out: int = 0  # devices for which the limit leaves no room at all
    next: str | None = None  # if there are any, the `after` that gives them


Key = tuple[float, int]  # a scan's time and `seq`, which together order a device's scans


class Page(NamedTuple):
    positions: list[DevicePosition]  # oldest first
    earlier: Key | None  # if the limit cut off earlier ones, the `before` that gives them


def past_positions(
    database: Database, site: str, device: str, since_s: float, until_s: float, limit: int, before: Key | None = None
) -> Page:
    """The device's latest `limit` positions between two times."""
    last_s, last_seq = min(before or (math.inf, 0), (until_s, 1 << 62))
    rows = database.execute(
        "SELECT time_s, seq, position FROM scans WHERE site = ?1 AND device = ?2 AND time_s BETWEEN ?3 AND ?4"
        " AND (time_s < ?4 OR seq < ?5) ORDER BY time_s DESC, seq DESC LIMIT ?6",
        (site, device, since_s, last_s, last_seq, limit + 1),
    ).fetchall()
    positions = [to_position(device, time_s, packed) for time_s, _, packed in reversed(rows[:limit])]
    return Page(positions, tuple(rows[limit - 1][:2]) if len(rows) > limit else None)


def sample_history(
    database: Database, site: str, since_s: float, until_s: float, limit: int, after: str = ""
) -> Replay:
    """At a cost that does not grow with how much is stored."""
    query = "SELECT device FROM devices WHERE site = ? AND seen_s >= ? AND device > ? ORDER BY device"
    names = [name for (name,) in database.execute(query, (site, since_s, after))]
    count = len(names)
    steps = max(1, min(limit // max(count, 1), math.ceil((until_s - since_s) / MIN_STEP_S), MAX_STEPS))
    replay = Replay((until_s - since_s) / steps, {}, max(count - limit, 0), names[limit - 1] if count > limit else None)
    rows = database.execute(_SAMPLES, (steps, site, since_s, limit, since_s, replay.step_s, after)).fetchall()
    for device, time_s, text in sorted(rows, key=lambda row: row[1]):
        if (at := unpack_position(text)).status == "ok":
            fix = Fix(time_s, at.x, at.y, at.floor, at.zone, at.radius_m, at.building)
            replay.devices.setdefault(device, []).append(fix)
    return replay
