"""Which column gives what, by the user's word and else by its name."""

from collections import defaultdict

from radiofix.errors import InputError
from radiofix.flows.readers.hints import IGNORED, SIGNAL, Hints
from radiofix.flows.readers.sheet import Sheet
from radiofix.types.columns import LAST_RESORT, naming

Roles = dict[str, int]


def hinted(sheet: Sheet, hints: Hints) -> dict[int, str]:
    """The role that the user gave each column. A number counts columns from 1, unless a column has it as its name."""
    names = [name.lower() for name in sheet.header or ()]
    found = {}
    for name, role in hints.columns.items():
        if name in names:
            found[names.index(name)] = role
        elif name.isdecimal() and 0 < int(name) <= sheet.cells.num_columns:
            found[int(name) - 1] = role
        elif role not in (IGNORED, SIGNAL):
            shown = ", ".join(names[-12:]) or f"1 to {sheet.cells.num_columns}"
            raise InputError(f"{sheet.path} has no column {name!r} for --column {role}=. Its last columns: {shown}.")
    return found


def find_roles(sheet: Sheet, hints: Hints) -> Roles:
    given = hinted(sheet, hints)
    ranked: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for column, role in given.items():
        ranked[role].append((-1, column))
    for column, name in enumerate(sheet.header or ()):
        if column not in given and (found := naming(name)):
            ranked[found.role].append((found.rank, column))
    for role in (IGNORED, SIGNAL):
        ranked.pop(role, None)
    if "rssi" in ranked and "anchor" not in ranked and _is_called(sheet, column := min(ranked["rssi"])[1], "level"):
        ranked["floor"].append((1, column))
        del ranked["rssi"]
    if "rssi" not in ranked:
        ranked.pop("anchor", None)
        ranked.pop("age", None)
    for axis, geographic in (("x", "longitude"), ("y", "latitude")):
        ranked[axis] += [(rank if rank < 0 else 9, column) for rank, column in ranked.pop(geographic, ())]
    if ranked["x"]:  # beside coordinates, a label is more often a point's than a zone's
        ranked["zone"] = [(rank, column) for rank, column in ranked["zone"] if rank < LAST_RESORT]
    roles = {role: _best(sheet, role, sorted(columns)) for role, columns in ranked.items() if columns}
    for pair in (("x", "y"), ("moved_east", "moved_north")):
        if len(lacking := [role for role in pair if role not in roles]) == 1:
            raise InputError(
                f"{sheet.path} has only one of the columns {' and '.join(pair)}. "
                f"Name the other: --column {lacking[0]}=NAME."
            )
    for _, column in ranked.get("time", ()):
        if column != roles["time"] and _is_called(sheet, column, "date"):
            roles["date"] = column
    return roles


def unit_of(sheet: Sheet, column: int) -> str | None:
    found = naming(sheet.header[column]) if sheet.header else None
    return found.unit if found else None


def _is_called(sheet: Sheet, column: int, name: str) -> bool:
    return bool(sheet.header and sheet.header[column].lower() == name)


def _best(sheet: Sheet, role: str, ranked: list[tuple[int, int]]) -> int:
    if len(ranked) > 1 and ranked[0][0] == ranked[1][0] and role not in ("user", "building"):
        first, second = (sheet.name(column) for _, column in ranked[:2])
        raise InputError(f"{sheet.path}: {first} and {second} both give the {role}. Choose with --column {role}=NAME.")
    return ranked[0][1]
