"""What a user says about files that do not explain themselves: --column, --missing, --unit and --sheet."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from radiofix.errors import InputError
from radiofix.tables.columns import METRES_PER, PER_SECOND, ROLES

SIGNAL, IGNORED = "signal", "ignored"
DATE_ORDERS = ("day-first", "month-first")


@dataclass
class Hints:
    columns: dict[str, str] = field(default_factory=dict)  # a column's lower-case name or its number, to its role
    missing: list[float] | None = None  # more values for "not heard"; None leaves it to the file
    metres_per_unit: float | None = None
    degrees: bool = False
    time_unit: str | None = None
    day_first: bool | None = None
    positive_dbm: bool = False
    sheets: list[str] = field(default_factory=list)  # of workbooks, in lower case; none is all


def parse_hints(
    columns: Sequence[str] | None,
    missing: Sequence[str] | None,
    units: Sequence[str] | None,
    sheets: Sequence[str] | None = None,
) -> Hints:
    hints = Hints(sheets=[" ".join(title.lower().split()) for title in sheets or ()])
    for pair in columns or ():
        role, _, name = (" ".join(part.lower().split()) for part in pair.partition("="))
        if role not in (*ROLES, SIGNAL) or not name:
            raise InputError(f"--column takes ROLE=COLUMN, not {pair!r}. The roles are: {', '.join(ROLES)}, {SIGNAL}.")
        hints.columns[name] = role
    if missing:
        hints.missing = [_number(text) for text in missing if text.lower() != "none"]
        if not all(map(math.isfinite, hints.missing)):
            raise InputError(f"--missing takes a number or `none`, not {' '.join(missing)!r}.")
    for unit in map(str.lower, units or ()):
        if unit in PER_SECOND:
            hints.time_unit = unit
        elif unit in DATE_ORDERS:
            hints.day_first = unit == DATE_ORDERS[0]
        elif unit == "deg":
            hints.degrees = True
        elif unit == "positive-dbm":
            hints.positive_dbm = True
        elif 0 < (metres := METRES_PER.get(unit) or _number(unit)) < 1e6:
            hints.metres_per_unit = metres
        else:
            known = ", ".join([*METRES_PER, "deg", *PER_SECOND, *DATE_ORDERS, "positive-dbm"])
            raise InputError(f"--unit takes one of {known}, or the metres in one unit of x and y; not {unit!r}.")
    return hints


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
