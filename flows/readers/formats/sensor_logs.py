"""The logs of GetSensorData, the IPIN competition's app: one walk, with its landmarks in latitude and longitude."""

import re
from collections import defaultdict
from collections.abc import Iterator
from math import isfinite
from statistics import median
from typing import NamedTuple

import numpy as np

from radiofix.errors import InputError
from radiofix.flows.readers.sheet import NoSurveyError, Sheet
from radiofix.flows.readers.sources import Source

SCAN_GAP_S = 0.2  # the lines of one WiFi scan are written within milliseconds, and scans are seconds apart
ADVERT_AGE_S = 5.0  # a Bluetooth reading joins the next WiFi scan if that comes this soon
_RECORD = re.compile(rb"(?i)[\r\n](ACCE|GYRO|MAGN|WIFI|BLE4|POSI);\d+[.,]\d+;")
_MAC = re.compile(r"(?i)[0-9a-f]{2}(:[0-9a-f]{2}){5}")


class LogReading(NamedTuple):
    time_s: float
    line: int
    anchor: str
    rssi_dbm: float


def is_sensor_log(source: Source) -> bool:
    with source.path.open("rb") as file:
        return _RECORD.search(b"\n" + file.read(1 << 16)) is not None


def read_sensor_log(source: Source) -> Iterator[Sheet]:
    wifi, adverts, landmarks = _records(source)
    if not (wifi or adverts):
        raise NoSurveyError(f"{source.name} has no WIFI or BLE4 lines.")
    time_s, line, anchor, rssi_dbm = zip(*(_scans(sorted(wifi), adverts) if wifi else adverts), strict=True)
    columns = {"time (s)": time_s, "anchor": anchor, "rssi": rssi_dbm}
    columns |= {"scan": time_s} if wifi else {}
    if landmarks:
        # At a steady pace between landmarks, on the floor of the nearer one. Outside them nothing is known.
        marked_s, latitude, longitude, floor = np.array(sorted(landmarks)).T
        for name, values in (("latitude (deg)", latitude), ("longitude (deg)", longitude)):
            columns[name] = tuple(np.interp(time_s, marked_s, values, np.nan, np.nan).tolist())
        nearest = np.interp(time_s, marked_s, np.arange(len(floor))).round().astype(int)
        columns["floor"] = tuple(np.where(np.isnan(columns["latitude (deg)"]), np.nan, floor[nearest]).tolist())
    yield Sheet.from_columns(source.name, columns, line)


def _records(source: Source) -> tuple[list[LogReading], list[LogReading], list[list[float]]]:
    wifi, adverts, landmarks = [], [], []
    # The app writes degree signs and network names in whatever encoding the phone has. Neither is needed.
    with source.path.open(encoding="utf-8-sig", errors="replace") as file:
        for line, text in enumerate(file, 1):
            if (kind := text[:5].upper()) not in ("WIFI;", "BLE4;", "POSI;"):
                continue
            fields = text.strip().rstrip(";").split(";")
            try:
                if kind == "WIFI;":  # a network's name may hold semicolons, and only later versions log the frequency
                    address = fields[-2] if _MAC.fullmatch(fields[-2]) else fields[-3]
                    wifi.append(LogReading(_number(fields[1]), line, address, _number(fields[-1])))
                elif kind == "BLE4;":  # early versions log major and minor where later ones log a type and an address
                    at = next((at for at, field in enumerate(fields) if _MAC.fullmatch(field)), None)
                    address = fields[at] if at else "-".join(fields[2:4])
                    adverts.append(LogReading(_number(fields[1]), line, address, _number(fields[(at or 3) + 1])))
                elif any((landmark := [_number(fields[at]) for at in (1, 3, 4, 5)])[1:3]):  # 0, 0 is a bare mark
                    landmarks.append(landmark)
            except (ValueError, IndexError):
                raise InputError(f"{source.name}, line {line}: {text[:80]!r} is not a whole {kind[:4]} line.") from None
    return wifi, adverts, landmarks


def _scans(wifi: list[LogReading], adverts: list[LogReading]) -> Iterator[LogReading]:
    time_s = np.array([heard.time_s for heard in wifi])
    scans_s = time_s[np.append(np.diff(time_s) > SCAN_GAP_S, True)]
    joined: dict[tuple[float, str], list[LogReading]] = defaultdict(list)
    for heard in (*wifi, *adverts):
        scan_s = float(scans_s[min(np.searchsorted(scans_s, heard.time_s), len(scans_s) - 1)])
        if 0 <= scan_s - heard.time_s <= ADVERT_AGE_S:
            joined[scan_s, heard.anchor].append(heard)
    for (scan_s, anchor), group in sorted(joined.items()):
        yield LogReading(scan_s, group[0].line, anchor, median(heard.rssi_dbm for heard in group))


def _number(text: str) -> float:
    if not isfinite(value := float(text.replace(",", "."))) or abs(value) > 1e12:
        raise ValueError(text)
    return value
