"""Where devices were: one device's every position, or a whole site's, thinned evenly."""

import math
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, starmap
from typing import NamedTuple

import msgspec

from radiofix.db.connections import Database
from radiofix.store.archive.catalogue import Archive, archives_between
from radiofix.store.archive.reading import again_if_replaced
from radiofix.store.live.packing import to_position
from radiofix.types.scans import LATEST_TIME_S, DevicePosition

MIN_STEP_S = 1.0
MAX_STEPS = 3600
FILES_AT_ONCE = 12  # that are read before asking whether the page is full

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
    zones: tuple[str, ...]


class Replay(msgspec.Struct):
    step_s: float  # a device has at most one position in each step
    devices: dict[str, list[Fix]]  # oldest first
    left_out: int = 0  # devices for which the limit leaves no room at all
    next: str | None = None  # if there are any, the `after` that gives them


Key = tuple[float, int]  # a scan's time and `seq`, which together order a device's scans


class Page(NamedTuple):
    positions: list[DevicePosition]  # oldest first
    earlier: Key | None  # if the limit cut off earlier ones, the `before` that gives them


@again_if_replaced
def past_positions(
    database: Database, site: str, device: str, since_s: float, until_s: float, limit: int, before: Key | None = None
) -> Page:
    """The device's latest `limit` positions between two times."""
    last = min(before or (math.inf, 0), (until_s, 1 << 62))
    rows = database.execute(
        "SELECT time_s, seq, bin_s, position FROM scans WHERE site = ?1 AND device = ?2 AND time_s BETWEEN ?3 AND ?4"
        " AND (time_s < ?4 OR seq < ?5) ORDER BY time_s DESC, seq DESC LIMIT ?6",
        (site, device, since_s, *last, limit + 1),
    ).fetchall()
    # By time, and then `seq`; a joined scan by its time alone, since a late reading gives it a new `seq`.
    found = {(time_s, 0 if bin_s else seq): to_position(device, time_s, packed) for time_s, seq, bin_s, packed in rows}
    archives = archives_between(database, site, "scans", since_s, last[0], device)[::-1]  # the latest written counts
    read, at_once = partial(_archived_positions, database, device, since_s, last[0]), 2
    with ThreadPoolExecutor(2) as pool:  # one file is decoded while another's rows become objects
        while archives := _reaching(archives, found, limit):
            for positions in pool.map(read, archives[:at_once]):
                for key, position in positions:
                    if key < last:
                        found.setdefault(key, position)
            archives, at_once = archives[at_once:], min(2 * at_once, FILES_AT_ONCE)
    keys = sorted(key for key in found if key < last)
    return Page([found[key] for key in keys[-limit:]], keys[-limit] if len(keys) > limit else None)


def warm_up(database: Database, site: str) -> None:
    """Loading Arrow takes longer than a day of history does. Only a site that has an archive pays its memory."""
    for archive in archives_between(database, site, "scans", 0.0, LATEST_TIME_S)[-1:]:
        past_positions(database, site, archive.first_device, archive.first_s, archive.last_s, 1)


def _reaching(archives: list[Archive], found: Collection[Key], limit: int) -> list[Archive]:
    """Those that may have a position among the latest `limit`."""
    oldest_s = sorted(found)[-limit - 1][0] if archives and len(found) > limit else -math.inf
    return [archive for archive in archives if archive.last_s >= oldest_s]


def _archived_positions(
    database: Database, device: str, since_s: float, until_s: float, archive: Archive
) -> Iterator[tuple[Key, DevicePosition]]:
    from radiofix.store.archive import parquet

    return parquet.device_history(archive.path(database.settings), device, since_s, until_s)


@again_if_replaced
def sample_history(
    database: Database, site: str, since_s: float, until_s: float, limit: int, after: str = ""
) -> Replay:
    """Each device's last position in each step."""
    query = "SELECT device FROM devices WHERE site = ? AND seen_s >= ? AND device > ? ORDER BY device"
    names = [name for (name,) in database.execute(query, (site, since_s, after))]
    count = len(names)
    steps = max(1, min(limit // max(count, 1), math.ceil((until_s - since_s) / MIN_STEP_S), MAX_STEPS))
    replay = Replay((until_s - since_s) / steps, {}, max(count - limit, 0), names[limit - 1] if count > limit else None)
    rows = database.execute(_SAMPLES, (steps, site, since_s, limit, since_s, replay.step_s, after)).fetchall()
    last: dict[tuple[str, int], DevicePosition] = {}
    archived = _archived_samples(database, site, names[:limit], since_s, replay.step_s, steps)
    for at in chain(archived, starmap(to_position, rows)):
        key = at.device, math.ceil((at.time - since_s) / replay.step_s)
        if key not in last or at.time >= last[key].time:
            last[key] = at
    for at in sorted(last.values(), key=lambda at: at.time):
        if at.status == "ok":
            fix = Fix(at.time, at.x, at.y, at.floor, at.zone, at.radius_m, at.building, at.zones)
            replay.devices.setdefault(at.device, []).append(fix)
    return replay


def _archived_samples(
    database: Database, site: str, devices: list[str], since_s: float, step_s: float, steps: int
) -> Iterator[DevicePosition]:
    """Of each file, the last in each step; unless an earlier call has given a later one."""
    archives = archives_between(database, site, "scans", since_s, since_s + steps * step_s)
    if archives and devices:
        from radiofix.store.archive import parquet

        newest_s = parquet.no_samples(len(devices), steps)
        for archive in sorted(archives, key=lambda archive: -archive.last_s):
            path = archive.path(database.settings)
            yield from parquet.to_positions(parquet.later_samples(path, devices, since_s, step_s, newest_s))
