"""Files of anchors' places: a table, or the `.dev` file that comes with a survey in `.mbd` files."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from radiofix.errors import InputError
from radiofix.flows.readers.formats.lists import read_table
from radiofix.tables.columns import METRES_PER, Naming, naming, role_of
from radiofix.types.anchors import AnchorPosition
from radiofix.types.scans import anchor_id

DEV_SUFFIX, DEV_PREFIX = ".dev", b"Dongles:"
_OTHER_NAMES = {"id": Naming("anchor", 2, None), "level": Naming("floor", 1, None)}
Row = tuple[str, dict[str, Any]]  # where it is in the file, and its fields


def read_anchor_file(path: Path) -> list[AnchorPosition]:
    positions = []
    for where, fields in _receivers(path) if path.suffix == DEV_SUFFIX else _rows(path):
        try:
            at = msgspec.convert(fields, AnchorPosition, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"{path}, {where}: {error}.") from None
        positions.append(msgspec.structs.replace(at, anchor=anchor_id(at.anchor)))
    if not positions:
        raise InputError(f"{path} lists no anchors.")
    return positions


def _receivers(path: Path) -> Iterator[Row]:
    with path.open("rb") as file:
        listed = file.readline().removeprefix(DEV_PREFIX)
    try:
        receivers = msgspec.json.decode(listed, type=dict[str, tuple[list[float], int, str]])
    except msgspec.DecodeError as error:
        raise InputError(f"{path} does not begin with a list of receivers: {error}.") from None
    for anchor, (xyz_m, _, _) in receivers.items():
        yield anchor, {"anchor": anchor, **dict(zip("xyz", xyz_m, strict=False))}


def _rows(path: Path) -> Iterator[Row]:
    sheet = read_table(path, lambda name: role_of(name) in ("x", "anchor"))
    named = [(_OTHER_NAMES.get(name.lower()) or naming(name), at) for at, name in enumerate(sheet.header or ())]
    best_last = sorted(((found, at) for found, at in named if found), key=lambda pair: (-pair[0].rank, -pair[1]))
    columns = {
        found.role: (at, found.unit) for found, at in best_last if found.role in AnchorPosition.__struct_fields__
    }
    if lacking := [role for role in ("anchor", "x", "y") if role not in columns]:
        raise InputError(f"{path} needs the columns anchor, x and y, and has no {' or '.join(lacking)}.")
    names = sheet.labels(columns.pop("anchor")[0]).to_pylist()
    numbers = {role: sheet.numbers(at) * METRES_PER.get(unit or "m", 1.0) for role, (at, unit) in columns.items()}
    for row, name in enumerate(names):
        given = {role: round(float(values[row]), 4) for role, values in numbers.items() if not math.isnan(values[row])}
        yield f"line {sheet.line[row]}", {"anchor": name, **given}
