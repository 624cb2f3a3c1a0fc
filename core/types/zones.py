"""Zones that are drawn as polygons, and which of them hold a position."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Annotated

from msgspec import Meta, Struct

from radiofix.types.geography import Metres
from radiofix.types.scans import Name, Position

MAX_CORNERS = 1000
MAX_ZONES = 2000
CELL_M, CELLS_KEPT = 8.0, 50_000  # of the grid that finds the outlines near a point
# Errors are taken to follow a round Student's t distribution with four degrees of freedom, whose tails are heavier than
# a normal one's, as those of real errors are. A tenth of it lies beyond the radius: (1 + r²/s²)⁻² = 0.1.
SCALE_PER_RADIUS = 1 / math.sqrt(math.sqrt(10) - 1)

Point = tuple[Metres, Metres]
Ring = Annotated[tuple[Point, ...], Meta(min_length=3, max_length=MAX_CORNERS)]


class Zone(Struct, frozen=True, omit_defaults=True):
    name: Name
    outline: Ring
    floor: int | None = None  # None is every floor
    holes: tuple[Ring, ...] = ()

    def __post_init__(self) -> None:
        if not self.area_m2 > 0:
            raise ValueError(f"The corners of {self.name!r} enclose no area; give them in order around it")

    @property
    def area_m2(self) -> float:
        return _area_m2(self.outline) - sum(map(_area_m2, self.holes))

    def holds(self, x: float, y: float) -> bool:
        return _holds((edge for ring in (self.outline, *self.holes) for edge in _edges(ring)), x, y)


class _Outline:
    """A zone, laid out for many look-ups."""

    def __init__(self, zone: Zone) -> None:
        self.name, self.floor = zone.name, zone.floor
        xs, ys = zip(*zone.outline, strict=True)
        self._box = min(xs), max(xs), min(ys), max(ys)
        rings = [_wound(zone.outline, 1), *(_wound(hole, -1) for hole in zone.holes)]
        self.edges = [(start, end) for ring in rings for start, end in _edges(ring) if start != end]
        self._sides = [_side(*edge) for edge in self.edges]

    def is_near(self, floor: int | None, x: float, y: float, reach_m: float) -> bool:
        left, right, bottom, top = self._box
        on_floor = self.floor is None or floor is None or floor == self.floor
        return on_floor and left - reach_m <= x <= right + reach_m and bottom - reach_m <= y <= top + reach_m

    def share(self, x: float, y: float, scale_m: float) -> float:
        """How much of the error around a point falls inside: the sum over the triangles from it to each edge."""
        total, scale = 0.0, scale_m * scale_m
        for ax, ay, along_x, along_y, length_m in self._sides:
            height = (ax - x) * along_y - (ay - y) * along_x
            start = (ax - x) * along_x + (ay - y) * along_y
            end, square = start + length_m, height * height + scale
            root, tail = math.sqrt(square), scale / (2 * square)
            angle = math.atan2(root * length_m, square + start * end)
            ends = end / (square + end * end) - start / (square + start * start)
            total += height * (angle / root * (1 + tail) + tail * ends)
        return total / math.tau


class ZoneMap:
    """A position is in every drawn zone that holds it. They count as nested by their size."""

    def __init__(self, zones: Iterable[Zone]) -> None:
        self._outlines = [_Outline(zone) for zone in sorted(zones, key=lambda zone: zone.area_m2)]
        self._named: dict[str, list[_Outline]] = defaultdict(list)
        for outline in self._outlines:
            self._named[outline.name].append(outline)
        self._in_cell = lru_cache(CELLS_KEPT)(self._find_in_cell)

    def label(self, position: Position) -> None:
        """A drawn zone comes before a learned one. Outside them all, a learned zone stays unless it is also drawn."""
        x, y = position.x, position.y
        if x is None or y is None:
            return
        around = [one for one in self._in_cell(position.floor, x // CELL_M, y // CELL_M) if _holds(one.edges, x, y)]
        if not around and position.zone not in self._named:
            return
        position.zones = tuple(dict.fromkeys([one.name for one in around]))[::-1]
        if not around or around[0].name != position.zone:
            position.zone = around[0].name if around else None
            position.zone_probability = self._probability(around[0], position, x, y) if around else None
            position.runner_up_zone = position.runner_up_zone_probability = None

    def _find_in_cell(self, floor: int | None, column: float, row: float) -> list[_Outline]:
        x, y = (column + 0.5) * CELL_M, (row + 0.5) * CELL_M
        return [outline for outline in self._outlines if outline.is_near(floor, x, y, CELL_M / 2)]

    def _probability(self, outline: _Outline, position: Position, x: float, y: float) -> float | None:
        """Outlines of the same name nearby count too, such as the two halves of a corridor."""
        if (radius_m := position.radius_m) is None:
            return None
        share, scale_m = 0.0, max(radius_m, 0.01) * SCALE_PER_RADIUS
        for one in self._named[outline.name]:
            if one is outline or (one.floor == outline.floor and one.is_near(None, x, y, 2 * radius_m)):
                share += one.share(x, y, scale_m)
        on_floor = 1.0 if outline.floor is None else position.floor_probability or 1.0
        return round(max(min(share, 1.0), 0.0) * on_floor, 4)


def _holds(edges: Iterable[tuple[Point, Point]], x: float, y: float) -> bool:
    """By the number of edges to its right, so a point on a wall between two zones is in exactly one."""
    inside = False
    for (ax, ay), (bx, by) in edges:
        if (ay > y) != (by > y) and x < ax + (y - ay) * (bx - ax) / (by - ay):
            inside = not inside
    return inside


def _side(start: Point, end: Point) -> tuple[float, float, float, float, float]:
    """An edge as its start, its direction and its length."""
    length_m = math.dist(start, end)
    return *start, (end[0] - start[0]) / length_m, (end[1] - start[1]) / length_m, length_m


def _wound(ring: Ring, sign: int) -> Ring:
    """Anticlockwise for 1, and clockwise for -1."""
    return ring if sign * _signed_area_m2(ring) > 0 else ring[::-1]


def _edges(ring: Ring) -> Iterator[tuple[Point, Point]]:
    return zip(ring, (*ring[1:], ring[0]), strict=True)


def _area_m2(ring: Ring) -> float:
    return abs(_signed_area_m2(ring))


def _signed_area_m2(ring: Ring) -> float:
    x, y = ring[0]  # measured from a corner, since projected coordinates are in the millions
    return sum((ax - x) * (by - y) - (bx - x) * (ay - y) for (ax, ay), (bx, by) in _edges(ring)) / 2
