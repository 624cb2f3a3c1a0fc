"""Reads a table row by row, where there may be no pandas or Arrow: in the client, and on a Pi."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from numbers import Real
from typing import Any

from radiofix.errors import InputError
from radiofix.tables.columns import METRES_PER, PER_SECOND, may_name_anchor, naming
from radiofix.tables.roles import TwoColumnsError, choose_roles
from radiofix.types.scans import LATEST_TIME_S, unix_seconds
from radiofix.types.signals.binning import is_heard

_NUMERIC = ("x", "y", "z", "floor", "rssi", "age", "moved_east", "moved_north")


@dataclass(frozen=True)
class Row:
    """A scan of a wide table, or a reading of a long one."""

    fields: dict[str, Any]  # by role, in metres and Unix seconds; an empty cell gives none
    rssi: dict[str, float]
    age_s: dict[str, float]

    @property
    def moved_m(self) -> tuple[float, float] | None:
        east_m, north_m = self.fields.get("moved_east"), self.fields.get("moved_north")
        return None if east_m is None or north_m is None else (east_m, north_m)


class RowReader:
    """It raises ValueError, to which the caller adds where the row is from."""

    def __init__(self, header: Sequence[str]) -> None:
        try:
            self.roles = choose_roles(header)
        except TwoColumnsError as error:
            first, second = (header[column] for column in error.columns)
            raise ValueError(f"the columns {first!r} and {second!r} both give the {error.role}") from None
        self.is_long = "rssi" in self.roles
        self._units = {role: found.unit or "" for role, at in self.roles.items() if (found := naming(header[at]))}
        self._anchors = {at: name for at, name in enumerate(header) if may_name_anchor(name) and name != "id"}

    def read(self, cells: Sequence[Any]) -> Row:
        fields = {role: self._value(role, cells[at]) for role, at in self.roles.items() if not _is_empty(cells[at])}
        if self.is_long:
            heard = {fields["anchor"]: fields["rssi"]} if fields.keys() >= {"anchor", "rssi"} else {}
        else:  # a note, or n/a, is no reading
            heard = {name: _number(cells[at]) for at, name in self._anchors.items() if _may_be_dbm(cells[at])}
        rssi = {anchor: rssi_dbm for anchor, rssi_dbm in heard.items() if is_heard(rssi_dbm)}
        return Row(fields, rssi, dict.fromkeys(rssi, fields["age"]) if "age" in fields else {})

    def _value(self, role: str, cell: Any) -> Any:
        unit = self._units.get(role, "")
        if role == "time":
            return parse_time(cell, unit)
        if role == "age":
            return _number(cell) / PER_SECOND.get(unit, 1)
        return _number(cell) * METRES_PER.get(unit, 1) if role in _NUMERIC else str(cell)


def join_scans(rows: Iterable[Row]) -> Iterator[Row]:
    """The readings of a long table, joined by their device, track, scan and time."""
    scans: dict[tuple[object, ...], Row] = {}
    for row in rows:
        scan = scans.setdefault(tuple(map(row.fields.get, ("device", "track", "scan", "time"))), row)
        scan.rssi.update(row.rssi)
        scan.age_s.update(row.age_s)
    yield from scans.values()


def parse_time(value: str | float | datetime, unit: str = "") -> float:
    """Unix seconds, from a Unix time in any unit, a datetime or ISO 8601."""
    try:
        time_s = unix_seconds(value) if isinstance(value, datetime) else float(value) / PER_SECOND.get(unit, 1)
    except (ValueError, TypeError):
        try:
            time_s = unix_seconds(datetime.fromisoformat(str(value)))
        except (ValueError, InputError):
            time_s = math.nan
    for per_second in PER_SECOND.values():
        if 0 <= time_s / per_second <= LATEST_TIME_S:
            return round(time_s / per_second, 3)
    raise ValueError(f"{str(value)[:40]!r} is not a time in Unix seconds or ISO 8601")


def _is_empty(cell: Any) -> bool:
    return cell is None or cell == "" or cell != cell


def _may_be_dbm(cell: Any) -> bool:
    return isinstance(cell, Real) or (isinstance(cell, str) and cell[:1] == "-" and cell[1:2].isdigit())


def _number(cell: Any) -> float:
    try:
        return float(cell)
    except (ValueError, TypeError):
        raise ValueError(f"{str(cell)[:40]!r} is not a number") from None
