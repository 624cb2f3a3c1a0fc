"""A pandas DataFrame as scans. pandas itself is never imported, so the base install does without it."""

from collections.abc import Iterator
from datetime import datetime
from numbers import Real
from typing import Any, Protocol, runtime_checkable

import msgspec

from radiofix.errors import InputError
from radiofix.types.binning import is_heard
from radiofix.types.columns import METRES_PER, PER_SECOND, Naming, may_name_anchor, naming
from radiofix.types.scans import LATEST_TIME_S, DeviceScan, Reading, Truth, unix_seconds

UNNAMED = "unnamed"


@runtime_checkable
class Frame(Protocol):
    @property
    def columns(self) -> Any: ...

    def to_dict(self, *args: Any, **kwargs: Any) -> Any: ...


def frame_scans(frame: Frame, device: str | None = None, truth: bool = False) -> list[tuple[object, DeviceScan]]:
    """Each scan with its track. A row is a scan; or, with columns anchor and rssi, one of its readings."""
    roles = _roles(frame)
    if "rssi" in roles and not ("anchor" in roles and roles.keys() & {"time", "scan"}):
        raise InputError("A table with one reading a row needs the columns anchor, rssi, and time or scan.")
    anchors = [name for name in frame.columns if may_name_anchor(str(name)) and name != "id"]
    scans: dict[object, dict[str, Any]] = {}
    for number, (row, fields) in enumerate(_rows(frame, roles, device, truth)):
        key = (fields["device"], *map(fields.get, ("track", "scan", "time"))) if "rssi" in roles else number
        heard = [(fields.get("anchor"), fields.get("rssi"))] if "rssi" in roles else [(a, row.get(a)) for a in anchors]
        scans.setdefault(key, fields | {"rssi": {}})["rssi"].update(
            (str(anchor), float(dbm)) for anchor, dbm in heard if isinstance(dbm, Real) and is_heard(float(dbm))
        )
    if scans and not any(scan["rssi"] for scan in scans.values()):
        raise InputError("No column of the table holds signal strengths, which are numbers in dBm, such as -67.")
    return [((scan["device"], scan.get("track")), _checked(scan, DeviceScan)) for scan in scans.values()]


def frame_readings(frame: Frame, truth: bool = False) -> list[Reading]:
    return [_checked(fields, Reading) for _, fields in _rows(frame, _roles(frame), None, truth)]


def _roles(frame: Frame) -> dict[str, tuple[Any, Naming]]:
    roles: dict[str, tuple[Any, Naming]] = {}
    named = [(name, found) for name in frame.columns if (found := naming(str(name)))]
    for name, found in sorted(named, key=lambda pair: pair[1].rank):
        first, chosen = roles.setdefault(found.role, (name, found))
        if first != name and chosen.rank == found.rank and found.role != "ignored":
            raise InputError(f"The columns {first!r} and {name!r} both give the {found.role}. Rename or drop one.")
    return roles


def _rows(
    frame: Frame, roles: dict[str, tuple[Any, Naming]], device: str | None, truth: bool
) -> Iterator[tuple[dict[Any, Any], dict[str, Any]]]:
    """Each row without its empty cells, and the fields that it gives."""
    for record in frame.to_dict("records"):
        row = {name: value for name, value in record.items() if value is not None and value == value}
        fields = {role: _converted(row[name], found) for role, (name, found) in roles.items() if name in row}
        fields |= {"id": str(row["id"])} if "id" in row else {}
        if not fields.setdefault("device", device):
            raise InputError("The table does not say whose scans these are. Add a column device, or pass `device`.")
        if truth and (known := {name: fields[name] for name in Truth.__struct_fields__ if name in fields}):
            fields["truth"] = known
        yield row, fields


def _converted(value: Any, column: Naming) -> Any:
    if column.role in ("device", "anchor", "zone"):
        return str(value)
    if isinstance(value, datetime):
        return unix_seconds(value)
    if column.role == "time" and isinstance(value, Real):
        time_s = float(value) / PER_SECOND.get(column.unit or "", 1)
        return next((time_s / per for per in PER_SECOND.values() if time_s / per <= LATEST_TIME_S), time_s)
    return float(value) * METRES_PER.get(column.unit or "", 1) if isinstance(value, Real) else value


def _checked(fields: dict[str, Any], kind: type[Any]) -> Any:
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"A row of the table is not usable: {error}.") from None
