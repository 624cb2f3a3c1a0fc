"""A pandas DataFrame as scans. pandas itself is never imported, so the base install does without it."""

from typing import Any, Protocol, TypeVar, runtime_checkable

import msgspec

from radiofix.errors import InputError
from radiofix.tables.nested import flatten, is_container
from radiofix.tables.rows import Row, RowReader, join_scans
from radiofix.types.scans import DeviceScan, Reading, Truth

UNNAMED = "unnamed"
Sent = TypeVar("Sent", DeviceScan, Reading)


@runtime_checkable
class Frame(Protocol):
    @property
    def columns(self) -> Any: ...

    def to_dict(self, *args: Any, **kwargs: Any) -> Any: ...


def frame_scans(frame: Frame, device: str | None = None, truth: bool = False) -> list[tuple[object, DeviceScan]]:
    """Each scan with its track. A row is a scan; or, with columns anchor and rssi, one of its readings."""
    reader, rows = _read(frame, device)
    if reader.is_long:
        if not ("anchor" in reader.roles and reader.roles.keys() & {"time", "scan"}):
            raise InputError("A table with one reading a row needs the columns anchor, rssi, and time or scan.")
        rows = list(join_scans(rows))
    if rows and not any(row.rssi for row in rows):
        raise InputError("No column of the table holds signal strengths, which are numbers in dBm, such as -67.")
    scans: list[tuple[object, DeviceScan]] = []
    for row in rows:
        measured = {"rssi": row.rssi, "age_s": row.age_s or None, "moved_m": row.moved_m}
        scan = _checked(row.fields | measured, truth, DeviceScan)
        scans.append(((scan.device, row.fields.get("track")), scan))
    return scans


def frame_readings(frame: Frame, truth: bool = False) -> list[Reading]:
    return [_checked(row.fields, truth, Reading) for row in _read(frame, None)[1]]


def _read(frame: Frame, device: str | None) -> tuple[RowReader, list[Row]]:
    records = [{str(name): value for name, value in record.items()} for record in frame.to_dict("records")]
    header = list(map(str, frame.columns))
    if any(is_container(value) for record in records for value in record.values()):
        records = [row for _, row in flatten(enumerate(records))]
        header = list(dict.fromkeys(name for record in records for name in record))
    try:
        reader = RowReader(header)
        rows = [reader.read([record.get(name) for name in header]) for record in records]
    except ValueError as error:
        raise InputError(f"The table is not usable: {error}.") from None
    for row, record in zip(rows, records, strict=True):
        if (name := record.get("id")) is not None and name == name:
            row.fields["id"] = str(name)
        if not row.fields.setdefault("device", device):
            raise InputError("The table does not say whose scans these are. Add a column device, or pass `device`.")
    return reader, rows


def _checked(fields: dict[str, Any], truth: bool, kind: type[Sent]) -> Sent:
    known = {name: fields[name] for name in Truth.__struct_fields__ if name in fields}
    try:
        return msgspec.convert(fields | {"truth": known if truth and known else None}, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"A row of the table is not usable: {error}.") from None
