"""A spreadsheet of devices: a column of ids, perhaps names and types, and any others, which become labels."""

import re
from collections import Counter
from pathlib import Path

import msgspec

from radiofix.errors import InputError
from radiofix.flows.readers.formats.lists import read_table
from radiofix.flows.readers.sheet import Sheet, tidy
from radiofix.types.scans import usable_name
from radiofix.types.whereabouts.devices import DetailsChange

# The headings of each column, in order of preference.
HEADINGS = {
    "device": (("device", "deviceid"), ("mac", "macaddress", "tag", "tagid", "beacon", "beaconid", "id")),
    "name": (("name",), ("devicename",)),
    "type": (("type",), ("devicetype",)),
}
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)  # what a spreadsheet makes of a long number
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060\ufeff]")  # marks that come with pasted text


def read_device_list(path: Path) -> dict[str, DetailsChange]:
    """By each device's id. An empty cell clears a name or a type, and gives an empty label."""
    ids = {heading for choice in HEADINGS["device"] for heading in choice}
    headings = ids | {"name", "type"}
    sheet = read_table(path, lambda cell: _plain(cell) in headings)
    header = [name or f"column {number + 1}" for number, name in enumerate(sheet.header or ())]
    for name, count in Counter(name.casefold() for name in header).items():
        if count > 1:
            raise InputError(f"{path} has {count} columns called {name!r}. Give each a name of its own.")
    roles = {role: found for role in HEADINGS if (found := _column(path, header, role))}
    if "device" not in roles:
        raise InputError(f"{path} has no column 'device', for the ids. Its columns are {', '.join(header)[:200]}.")
    changes: dict[str, DetailsChange] = {}
    first_rows: dict[str, int] = {}
    for row, cells in enumerate(zip(*(column.to_pylist() for column in sheet.cells.columns), strict=True)):
        values = dict(zip(header, (tidy(_INVISIBLE.sub("", cell or "")) for cell in cells), strict=True))
        if _is_no_device(values, roles):
            continue
        device, change = _entry(sheet, row, values, roles)
        if changes.setdefault(device, change) != change:
            raise sheet.fault(row, f"{device!r} is also on line {sheet.line[first_rows[device]]}, with other details.")
        first_rows.setdefault(device, row)
    if not changes:
        raise InputError(f"{path} has a header, and no devices under it.")
    return changes


def _is_no_device(values: dict[str, str], roles: dict[str, str]) -> bool:
    """The header again, as where two files were joined; a row of totals; or a rule such as `-----`."""
    device = values[roles["device"]]
    is_named = any(_plain(values[name]) for role, name in roles.items() if role != "device")
    is_rule = bool(device) and not _plain("".join(values.values()))
    return device == roles["device"] or is_rule or (_plain(device) in ("total", "totals", "sum") and not is_named)


def _entry(sheet: Sheet, row: int, values: dict[str, str], roles: dict[str, str]) -> tuple[str, DetailsChange]:
    given = {role: values.pop(name) or None for role, name in roles.items()}
    if not (device := given.pop("device")):
        raise sheet.fault(row, f"the column {roles['device']!r} is empty. Every row needs the device's id.")
    if _ROUNDED.fullmatch(device):
        raise sheet.fault(row, f"the id {device!r} has been rounded. Format the column as text, and enter it again.")
    labels = {key: text for key, text in values.items() if text or key in (sheet.header or ())}
    try:
        for text in filter(None, given.values()):
            usable_name(text)
        return usable_name(device), msgspec.convert({**given, "labels": labels}, DetailsChange)
    except (InputError, msgspec.ValidationError) as error:
        raise sheet.fault(row, f"{str(error).rstrip('.')}.") from None


def _column(path: Path, header: list[str], role: str) -> str | None:
    for choice in HEADINGS[role]:
        found = [name for name in header if _plain(name) in choice]
        if len(found) > 1:
            raise InputError(f"In {path}, both {found[0]!r} and {found[1]!r} could be the {role}. Call one {role!r}.")
        if found:
            return found[0]
    return None


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())
