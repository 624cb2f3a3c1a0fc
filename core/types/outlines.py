"""What a newly drawn zone must be like. Stored and imported zones are not held to it, so that they still open."""

from radiofix.errors import InputError
from radiofix.types.zones import Point, Zone

Edge = tuple[Point, Point]


def check_drawn(zone: Zone) -> None:
    if not zone.name.strip():
        raise InputError("A zone needs a name.")
    for ring in (zone.outline, *zone.holes):
        if _crosses_itself(ring):
            raise InputError(f"The outline of {zone.name!r} crosses itself. Give its corners in order around it.")


def _crosses_itself(ring: tuple[Point, ...]) -> bool:
    """From left to right, so that an edge is compared only with those beside it."""
    passing: list[Edge] = []
    for edge in sorted((min(ends), max(ends)) for ends in zip(ring, (*ring[1:], ring[0]), strict=True)):
        passing = [other for other in passing if other[1] > edge[0]]
        if any(_separates(edge, other) and _separates(other, edge) for other in passing):
            return True
        passing.append(edge)
    return False


def _separates(edge: Edge, other: Edge) -> bool:
    """Whether the other's ends lie on opposite sides of the edge's line. Merely touching it does not count."""
    (ax, ay), (bx, by) = edge
    first, second = ((bx - ax) * (y - ay) - (by - ay) * (x - ax) for x, y in other)
    return first * second < 0
