"""A whole site's history, at a cost that does not grow with how much is stored."""

import math

import msgspec

from radiofix.db.connections import Database
from radiofix.types.scans import Position

MIN_STEP_S = 1.0
MAX_STEPS = 3600

# Each device's last scan in each step is one look-up in the index.
_SAMPLES = """
WITH RECURSIVE steps (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM steps WHERE n < ?1)
SELECT s.device, s.time_s, s.position
FROM (SELECT site, device FROM devices WHERE site = ?2 AND seen_s >= ?3 ORDER BY seen_s DESC LIMIT ?4) d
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


class Replay(msgspec.Struct):
    step_s: float  # a device has at most one position in each step
    devices: dict[str, list[Fix]]  # oldest first


def sample_history(database: Database, site: str, since_s: float, until_s: float, limit: int) -> Replay:
    query = "SELECT count(*) FROM devices WHERE site = ? AND seen_s >= ?"
    [(count,)] = database.execute(query, (site, since_s)).fetchall()
    steps = max(1, min(limit // max(count, 1), math.ceil((until_s - since_s) / MIN_STEP_S), MAX_STEPS))
    replay = Replay((until_s - since_s) / steps, {})
    rows = database.execute(_SAMPLES, (steps, site, since_s, limit, since_s, replay.step_s)).fetchall()
    decode = msgspec.json.Decoder(Position).decode
    for device, time_s, text in sorted(rows, key=lambda row: row[1]):
        if (at := decode(text)).status == "ok":
            replay.devices.setdefault(device, []).append(Fix(time_s, at.x, at.y, at.floor, at.zone, at.radius_m))
    return replay
