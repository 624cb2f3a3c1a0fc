"""A report's tables as CSV for a spreadsheet: with names, local times and hours."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Literal
from zoneinfo import ZoneInfo

from radiofix.db.connections import Database
from radiofix.errors import RefusedError
from radiofix.serving.reports.report import HOUR_S, make_report
from radiofix.store.whereabouts.stays import StayFilter, find_stays
from radiofix.types.sites import Site
from radiofix.types.whereabouts.local_times import local_time
from radiofix.types.whereabouts.reports import Report

MAX_STAYS = 250_000
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

TableName = Literal["zones", "occupancy", "devices", "unseen", "heat", "stays"]
Table = tuple[list[str], Iterable[Sequence[object]]]


def report_csv(database: Database, site: Site, selection: StayFilter, zone: ZoneInfo, name: TableName) -> bytes:
    if name == "stays":
        header, rows = _stays(database, site, selection, zone)
    else:
        header, rows = _table(make_report(database, site, selection, zone), name, zone)
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in (header, *rows))
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel takes it for the machine's old code page


def _table(report: Report, name: TableName, zone: ZoneInfo) -> Table:
    match name:
        case "zones":
            return ["zone", "hours", "stays", "devices", "mean_devices"], (
                (one.zone, _hours(one.duration_s), one.stays, one.devices, one.mean_devices) for one in report.zones
            )
        case "occupancy":
            found = report.occupancy
            starts = [local_time(time_s, zone) for time_s in found.times[:-1]]
            return [f"from ({zone})", "all", *found.zones], zip(starts, found.total, *found.zones.values(), strict=True)
        case "devices":
            return ["device", "name", "type", "hours", "moving_share"], (
                (one.device, one.name, one.type, _hours(one.duration_s), one.moving_share) for one in report.devices
            )
        case "unseen":
            return ["device", "name", "type", f"last_seen ({zone})", "zone"], (
                (one.device, one.name, one.type, _time(one.time, zone), one.zone) for one in report.unseen
            )
    return ["x", "y", "floor", "hours"], ((*cell, _hours(seconds)) for *cell, seconds in report.heat.cells)


def _stays(database: Database, site: Site, selection: StayFilter, zone: ZoneInfo) -> Table:
    stays, more = find_stays(database, site.name, selection, MAX_STAYS)
    if more:
        raise RefusedError(f"That is over {MAX_STAYS:,} stays. Choose a shorter period, or one type, zone or device.")
    return ["device", "name", "zone", f"start ({zone})", f"end ({zone})", "hours", "reason"], (
        (
            one.device,
            one.name,
            one.zone,
            _time(one.start, zone),
            _time(one.end, zone),
            _hours(one.duration_s),
            one.reason,
        )
        for one in stays
    )


def _hours(seconds: float) -> float:
    return round(seconds / HOUR_S, 4)


def _time(time_s: float | None, zone: ZoneInfo) -> str | None:
    return None if time_s is None else local_time(time_s, zone)


def _as_text(value: object) -> object:
    """A leading apostrophe keeps a would-be formula as text."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
