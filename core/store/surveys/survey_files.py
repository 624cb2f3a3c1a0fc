"""Scans and readings with truth, written as a file that `radiofix ingest` reads."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import asdict

from radiofix.settings import Settings
from radiofix.store.files import Stored, replacing
from radiofix.store.sites import site_folder
from radiofix.types.scans import Scan, Truth, unix_seconds
from radiofix.types.visits import Visit


class SurveyRow(NamedTuple):
    """One reading. New columns go at the end, so that an older file can be continued."""

    track: str
    device: str
    time: float
    anchor: str
    rssi: float | None
    x: float | None
    y: float | None
    z: float | None
    floor: int | None
    zone: str | None
    scan: int | None = None  # None for a loose reading
    building: str | None = None
    age_s: float | None = None
    moved_east_m: float | None = None
    moved_north_m: float | None = None


COLUMNS = SurveyRow._fields


def reading_row(track: str, device: str, time_s: float, anchor: str, rssi_dbm: float | None, truth: Truth) -> SurveyRow:
    return SurveyRow(track, device, round(time_s, 3), anchor, rssi_dbm, **asdict(truth))


def scan_rows(track: str, device: str, time_s: float, scan: Scan, number: int, truth: Truth) -> Iterator[SurveyRow]:
    east_m, north_m = scan.moved_m or (None, None)
    heard = scan.rssi or ({"": None} if scan.moved_m else {})  # its displacement counts even if nothing was heard
    for anchor, rssi_dbm in heard.items():
        row, age_s = reading_row(track, device, time_s, anchor, rssi_dbm, truth), (scan.age_s or {}).get(anchor)
        yield row._replace(scan=number, age_s=age_s, moved_east_m=east_m, moved_north_m=north_m)


def visit_rows(visit: Visit) -> Iterator[SurveyRow]:
    for number, scan in enumerate(visit.scans or ()):
        time_s = unix_seconds(scan.time or 0.0)
        yield from scan_rows(visit.id, visit.device, time_s, scan, number, visit.truth_at(time_s))


def write_survey(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([COLUMNS, *rows])


def uploads_folder(settings: Settings, site: str) -> Stored:
    """Files wait here, in a folder for each upload, until a job has read them."""
    return site_folder(settings, site) / "uploads"
