"""A phone's trace as the Indoor Location Competition 2.0 records it: one walk, with its waypoints in metres."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import isfinite, nan
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from radiofix.client.steps import moved_between
from radiofix.errors import InputError
from radiofix.flows.readers.formats.sensor_logs import ADVERT_AGE_S
from radiofix.flows.readers.sheet import NoSurveyError, Sheet
from radiofix.flows.readers.sources import Source
from radiofix.types.signals.binning import is_heard

TRACES_FOLDER = "path_data_files"
_RECORD = re.compile(rb"(?i)[\r\n]\d{13}\tTYPE_[A-Z]")
_FLOOR_NAME = re.compile(r"(?i)\tFloorName:([^\t\r\n]*)")
_FLOOR = re.compile(r"(?i)(?P<below>B\d{1,2}|\d{1,2}B)|[FL]\d{1,3}|\d{1,3}F")


class TraceReading(NamedTuple):
    time_ms: float
    line: int
    anchor: str
    rssi_dbm: float
    age_ms: float


@dataclass
class _Trace:
    floor_name: str = ""
    wifi: list[TraceReading] = field(default_factory=list)
    adverts: list[TraceReading] = field(default_factory=list)
    waypoints: list[list[float]] = field(default_factory=list)  # like the samples: seconds, then the values
    accelerations: list[list[float]] = field(default_factory=list)
    rotations: list[list[float]] = field(default_factory=list)


def is_phone_trace(source: Source) -> bool:
    with source.path.open("rb") as file:
        return _RECORD.search(b"\n" + file.read(1 << 16)) is not None


def floor_number(name: str) -> int | None:
    """F1 is the ground floor, 0; B1 is the first basement, -1."""
    if not (found := _FLOOR.fullmatch(name.strip())):
        return None
    count = int(re.sub(r"\D", "", name))
    return -count if found["below"] else count - 1


def read_phone_trace(source: Source) -> Iterator[Sheet]:
    trace = _parse(source)
    if not (trace.wifi or trace.adverts):
        raise NoSurveyError(f"{source.name} has no TYPE_WIFI or TYPE_BEACON lines.")
    heard = _scans(trace.wifi, trace.adverts)
    time_ms, line, anchor, rssi_dbm, age_ms = zip(*heard, strict=True)
    scans_s, scan = np.unique(np.array(time_ms) / 1000, return_inverse=True)
    moved = moved_between(scans_s.tolist(), sorted(trace.accelerations), sorted(trace.rotations))
    east_m, north_m = np.array([step or (nan, nan) for step in moved]).T
    of_scans = {"time (s)": scans_s, "moved_east_m": east_m, "moved_north_m": north_m}
    if trace.waypoints:  # at a steady pace between them; outside them nothing is known
        marked_s, x, y = np.array(sorted(trace.waypoints)).T
        of_scans["x (m)"], of_scans["y (m)"] = (np.interp(scans_s, marked_s, axis, nan, nan) for axis in (x, y))
        if (floor := _floor(source.name, trace.floor_name)) is not None:
            of_scans["floor"] = np.where(np.isnan(of_scans["x (m)"]), nan, floor)
    columns = {name: values[scan] for name, values in of_scans.items()}
    columns |= {"scan": scan, "rssi": np.array(rssi_dbm), "age_s": np.array(age_ms) / 1000}
    yield Sheet.from_columns(source.name, {**columns, "anchor": anchor}, line)


def _floor(name: Path, floor_name: str) -> int | None:
    """That of the folder, which also holds the plan that the waypoints were marked on; or else the trace's own."""
    folder = name.parent.parent if name.parent.name == TRACES_FOLDER else name.parent
    floor = floor_number(folder.name)
    floor = floor_number(floor_name) if floor is None else floor
    if floor is None and floor_name.strip():
        raise InputError(
            f"{name} is of the floor {floor_name[:40]!r}, which has no number. Put it in a folder named for its floor: "
            "F1 is the ground floor, and B1 the first basement."
        )
    return floor


def _parse(source: Source) -> _Trace:
    trace = _Trace()
    samples = {
        "TYPE_WAYPOINT": (trace.waypoints, 2),
        "TYPE_ACCELEROMETER": (trace.accelerations, 3),
        "TYPE_ROTATION_VECTOR": (trace.rotations, 3),
    }
    with source.path.open(encoding="utf-8-sig", errors="replace") as file:  # only network names are not ASCII
        for line, text in enumerate(file, 1):
            fields = text.rstrip().split("\t")
            kind = fields[1].upper() if len(fields) > 1 else ""
            try:
                if kind == "TYPE_WIFI":  # counted from the end, since a network's name may hold tabs
                    *_, address, strength, _, seen = fields[3:]
                    time_ms, rssi_dbm, seen_ms = _numbers([fields[0], strength, seen], 3)
                    trace.wifi.append(TraceReading(time_ms, line, address, rssi_dbm, max(time_ms - seen_ms, 0.0)))
                elif kind == "TYPE_BEACON":  # many beacons may share a UUID, major and minor, but not an address
                    time_ms, rssi_dbm = _numbers([fields[0], fields[6]], 2)
                    trace.adverts.append(TraceReading(time_ms, line, fields[8], rssi_dbm, 0.0))
                elif kind in samples:
                    found, count = samples[kind]
                    time_ms, *values = _numbers([fields[0], *fields[2 : 2 + count]], 1 + count)
                    found.append([time_ms / 1000, *values])
                elif text.startswith("#") and (named := _FLOOR_NAME.search(text)):
                    trace.floor_name = named[1]
            except (ValueError, IndexError):
                raise InputError(f"{source.name}, line {line}: {text[:80]!r} is not a whole {kind} line.") from None
    return trace


def _numbers(fields: list[str], count: int) -> list[float]:
    numbers = list(map(float, fields))
    if len(numbers) < count or not isfinite(sum(numbers)):
        raise ValueError(fields)
    return numbers


def _scans(wifi: list[TraceReading], adverts: list[TraceReading]) -> list[TraceReading]:
    """Adverts join the next WiFi scan, each beacon by its median. Without WiFi, each second is a scan."""
    scans_ms = sorted({heard.time_ms for heard in wifi})
    joined: dict[tuple[float, str], list[TraceReading]] = defaultdict(list)
    for heard in adverts:
        at = bisect_left(scans_ms, heard.time_ms)
        if not wifi:
            joined[(heard.time_ms // 1000 + 1) * 1000, heard.anchor].append(heard)
        elif at < len(scans_ms) and scans_ms[at] - heard.time_ms <= ADVERT_AGE_S * 1000:
            joined[scans_ms[at], heard.anchor].append(heard)
    # An access point that has changed its channel is listed twice, and the fresher reading counts.
    freshest = {(heard.time_ms, heard.anchor): heard for heard in sorted(wifi, key=lambda heard: -heard.age_ms)}
    for (scan_ms, anchor), group in joined.items():
        sound = [heard for heard in group if is_heard(heard.rssi_dbm)] or group
        rssi_dbm, age_ms = median(heard.rssi_dbm for heard in sound), scan_ms - max(sound).time_ms
        freshest[scan_ms, anchor] = TraceReading(scan_ms, group[0].line, anchor, rssi_dbm, age_ms)
    return sorted(freshest.values())
