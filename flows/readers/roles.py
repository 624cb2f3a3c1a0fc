"""Which column gives what, by the user's word else by its name, and else by what it holds."""

import re

import numpy as np

from radiofix.errors import InputError
from radiofix.flows.readers.hints import IGNORED, SIGNAL, Hints
from radiofix.flows.readers.sheet import Sheet
from radiofix.tables.columns import naming
from radiofix.tables.roles import Roles, TwoColumnsError, choose_roles

_TAG_NAME = re.compile(
    r"(?i)(animal|asset|badge|beacon|cart|item|object|person|subject|target|tracker|vehicle|watch|worker)"
    r"([\W_]?(id|name|mac))?|serial([\W_]?(no|number))?"
)
_MAC = re.compile(r"(?i)[0-9a-f]{2}([:-][0-9a-f]{2}){5}")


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
    """Longitude and latitude have the roles x and y as well."""
    given = hinted(sheet, hints)
    try:
        roles = choose_roles(sheet.header or [], given)
    except TwoColumnsError as error:
        first, second = map(sheet.name, error.columns)
        raise InputError(
            f"{sheet.path}: {first} and {second} both give the {error.role}. Choose with --column {error.role}=NAME."
        ) from None
    roles |= {axis: roles[name] for axis, name in (("x", "longitude"), ("y", "latitude")) if name in roles}
    for pair in (("x", "y"), ("moved_east", "moved_north")):
        if len(lacking := [role for role in pair if role not in roles]) == 1:
            raise InputError(
                f"{sheet.path} has only one of the columns {' and '.join(pair)}. "
                f"Name the other: --column {lacking[0]}=NAME."
            )
    if "device" not in roles and sheet.header:
        spare = (at for at in range(len(sheet.header)) if at not in given and at not in roles.values())
        if (column := next((at for at in spare if _names_tags(sheet, at, roles.get("anchor"))), None)) is not None:
            roles["device"] = column
    return roles


def unit_of(sheet: Sheet, column: int) -> str | None:
    found = naming(sheet.header[column]) if sheet.header else None
    return found.unit if found else None


def _names_tags(sheet: Sheet, column: int, anchor_column: int | None) -> bool:
    """Whether a column such as `name` tells apart the rows of several tags: its few values come again and again."""
    name = sheet.header[column] if sheet.header else ""
    found, is_id = naming(name), name.lower() == "id"
    by_name = is_id or _TAG_NAME.fullmatch(name) or (found and found.role == "anchor")
    by_value = not found and sheet.cells.num_columns < 100 and _MAC.fullmatch(sheet.text(0, column))
    # In a wide table, a column named bssid or ap more likely gives the access point that the phone had joined.
    if not (by_name or by_value) or re.search(r"(?i)ssid|^ap|gateway|connect|assoc", name):
        return False
    labels = sheet.labels(column)
    code, count = labels.indices.fill_null(-1).to_numpy(), len(labels.dictionary)
    if (code < 0).any() or 2 * count > len(code) or any(text.startswith("-") for text in labels.dictionary.to_pylist()):
        return False
    if is_id and np.count_nonzero(np.diff(code)) < 2 * count:  # as likely a point's, unless they take turns
        return False
    if anchor_column is None:
        return True
    # Beside an anchor's address, a name is the anchor's own, unless most anchors come with several.
    anchor = sheet.labels(anchor_column).indices.fill_null(-1).to_numpy()
    return bool(np.median(np.unique(np.unique(anchor * np.int64(count) + code) // count, return_counts=True)[1]) > 1)
