"""Which column of a table gives what, by its name."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from radiofix.tables.columns import LAST_RESORT, naming

Roles = dict[str, int]  # each role's column
GIVEN = -1  # the rank of a column whose role the user states


class TwoColumnsError(ValueError):
    def __init__(self, role: str, columns: tuple[int, int]) -> None:
        super().__init__(role, columns)
        self.role, self.columns = role, columns


def choose_roles(header: Sequence[str], given: Mapping[int, str] | None = None) -> Roles:
    """A table has x and y, or else longitude and latitude. Without a column rssi it is wide, and has no anchor."""
    given = given or {}
    ranked: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for column, role in given.items():
        ranked[role].append((GIVEN, column))
    for column, name in enumerate(header):
        if column not in given and (found := naming(name)):
            ranked[found.role].append((found.rank, column))

    def is_called(column: int, name: str) -> bool:
        return column not in given and header[column].strip().lower() == name

    if ranked["rssi"] and not ranked["anchor"] and is_called(column := min(ranked["rssi"])[1], "level"):
        ranked["floor"].append((1, column))
        ranked["rssi"] = []
    if not ranked["rssi"]:
        ranked["anchor"] = ranked["age"] = []
    for axis, geographic in (("x", "longitude"), ("y", "latitude")):
        if any(rank == GIVEN for rank, _ in ranked[geographic]):
            ranked[axis] = []
        elif ranked[axis]:
            ranked[geographic] = []
    if ranked["x"] or ranked["longitude"]:  # beside coordinates, a label is more often a point's than a zone's
        ranked["zone"] = [(rank, column) for rank, column in ranked["zone"] if rank < LAST_RESORT]
    ranked["ignored"] = ranked["signal"] = []
    roles = {role: _best(role, sorted(columns)) for role, columns in ranked.items() if columns}
    for _, column in ranked["time"]:
        if column != roles["time"] and is_called(column, "date"):
            roles["date"] = column
    return roles


def _best(role: str, ranked: list[tuple[int, int]]) -> int:
    if len(ranked) > 1 and ranked[0][0] == ranked[1][0] and role not in ("user", "building"):
        raise TwoColumnsError(role, (ranked[0][1], ranked[1][1]))
    return ranked[0][1]
