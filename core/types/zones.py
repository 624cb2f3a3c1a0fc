"""Zones that are drawn as polygons, and the events of a device entering, leaving and dwelling in a zone."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

from msgspec import Meta, Struct

from radiofix.types.geography import Metres
from radiofix.types.scans import Name, Position

MAX_CORNERS = 1000
MAX_ZONES = 2000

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
        """By the number of edges to its right, so a point on a wall between two zones is in exactly one."""
        edges = (edge for ring in (self.outline, *self.holes) for edge in _edges(ring))
        crossings = sum(
            (ay > y) != (by > y) and x < ax + (y - ay) * (bx - ax) / (by - ay) for (ax, ay), (bx, by) in edges
        )
        return crossings % 2 == 1


class ZoneEvent(Struct, frozen=True, kw_only=True):
    id: int  # rises from one event to the next
    event: Literal["enter", "leave", "dwell"]
    site: str
    device: str
    zone: str
    time: float
    dwell_s: float  # how long the device has been in the zone


class EventsReply(Struct):
    events: list[ZoneEvent]
    next: str | None = None  # the cursor for the events after these


class ZoneMap:
    """Where zones overlap, the smallest counts."""

    def __init__(self, zones: Iterable[Zone]) -> None:
        self._boxed = []
        for zone in sorted(zones, key=lambda zone: zone.area_m2):
            xs, ys = zip(*zone.outline, strict=True)
            self._boxed.append((min(xs), max(xs), min(ys), max(ys), zone))
        self._names = {zone.name for *_, zone in self._boxed}

    def label(self, position: Position) -> None:
        """A drawn zone comes before a learned one. Outside them all, a learned zone stays unless it is also drawn."""
        x, y = position.x, position.y
        if x is None or y is None:
            return
        name = None if position.zone in self._names else position.zone
        for left, right, bottom, top, zone in self._boxed:
            on_floor = zone.floor is None or position.floor in (None, zone.floor)
            if left <= x <= right and bottom <= y <= top and on_floor and zone.holds(x, y):
                name = zone.name
                break
        if name != position.zone:
            position.zone = name
            position.zone_probability = position.runner_up_zone = position.runner_up_zone_probability = None


def _edges(ring: Ring) -> Iterator[tuple[Point, Point]]:
    return zip(ring, (*ring[1:], ring[0]), strict=True)


def _area_m2(ring: Ring) -> float:
    x, y = ring[0]  # measured from a corner, since projected coordinates are in the millions
    return abs(sum((ax - x) * (by - y) - (bx - x) * (ay - y) for (ax, ay), (bx, by) in _edges(ring))) / 2
