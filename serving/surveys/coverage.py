"""Where more survey would help most."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from statistics import median

from msgspec import Struct

from radiofix.store.evidence import Cell, Comparison, SurveyMap
from radiofix.types.upkeep.health import Health
from radiofix.types.visits import Visit
from radiofix.types.zones import Zone

REACH_M = 3.0  # a survey says something of places this near, and suggestions keep twice as far apart
PER_FLOOR = 4
WORSE = 1.5  # times the usual error, before a place is called bad
THIN = 0.4  # of the usual number of scans, before a place is called thin
ZONE_PROBES = 8  # along each side of a drawn zone

Square = tuple[int, int, int | None]


class Suggestion(Struct, frozen=True):
    x: float
    y: float
    floor: int | None
    why: str


def suggest(
    survey: SurveyMap,
    waiting: Sequence[Visit],
    zones: Sequence[Zone],
    champion: Comparison | None,
    health: Health | None,
) -> list[Suggestion]:
    """In order of need. A place that has been visited since the last training needs nothing."""
    visited = {_square(cell) for visit in waiting for cell in _passed(visit)}
    scans: Counter[Square] = Counter()
    for cell in survey.cells:
        scans[_square(cell)] += round(cell.value)
    chosen: dict[int | None, list[Suggestion]] = {}
    for place in (*_drifted(health), *_bare(zones, survey.cells), *_wrong(champion), *_thin(survey.cells, scans)):
        others = chosen.setdefault(place.floor, [])
        if (
            len(others) < PER_FLOOR
            and visited.isdisjoint(_around(_square(place)))
            and all(math.dist((place.x, place.y), (other.x, other.y)) > 2 * REACH_M for other in others)
        ):
            others.append(place)
    return [place for places in chosen.values() for place in places]


def _drifted(health: Health | None) -> Iterator[Suggestion]:
    for change in health.anchors if health else ():
        for area in change.areas[:1]:
            if area.x is not None and area.y is not None:
                yield Suggestion(area.x, area.y, area.floor, f"The anchor {change.anchor} is {change.kind}.")


def _bare(zones: Iterable[Zone], cells: Sequence[Cell]) -> Iterator[Suggestion]:
    surveyed: dict[Square, list[Cell]] = {}
    for cell in cells:
        surveyed.setdefault(_square(cell), []).append(cell)
    floors = {cell.floor for cell in cells} or {None}
    shares = sorted(((n + 0.5) / ZONE_PROBES for n in range(ZONE_PROBES)), key=lambda share: abs(share - 0.5))
    for zone in zones:
        xs, ys = zip(*zone.outline, strict=True)
        probes = product(*([min(axis) + share * (max(axis) - min(axis)) for share in shares] for axis in (xs, ys)))
        for floor, (x, y) in product(floors if zone.floor is None or floors == {None} else [zone.floor], probes):
            place = Suggestion(round(x, 1), round(y, 1), floor, f"This part of {zone.name} has no survey.")
            near = (cell for square in _around(_square(place)) for cell in surveyed.get(square, ()))
            if all(math.dist((x, y), (cell.x, cell.y)) > REACH_M for cell in near) and zone.holds(x, y):
                yield place


def _wrong(champion: Comparison | None) -> Iterator[Suggestion]:
    if champion and champion.version.cells:
        usual_m = champion.version.metrics["mean_m"]
        for cell in sorted(champion.version.cells, key=lambda cell: -cell.value)[: 2 * PER_FLOOR]:
            if cell.value > WORSE * usual_m:
                why = f"The model is {cell.value:.1f} m off here, and {usual_m:.1f} m on average."
                yield Suggestion(cell.x, cell.y, cell.floor, why)


def _thin(cells: Sequence[Cell], scans: Counter[Square]) -> Iterator[Suggestion]:
    nearby = {square: sum(scans[other] for other in _around(square)) for square in list(scans)}
    usual = median(nearby.values()) if nearby else 0
    for cell in sorted(cells, key=lambda cell: nearby[_square(cell)]):
        if (count := nearby[_square(cell)]) < THIN * usual:
            yield Suggestion(cell.x, cell.y, cell.floor, f"Scans near here: {count:,}, where {usual:,.0f} is usual.")


def _passed(visit: Visit) -> Iterator[Cell]:
    for second in range(math.ceil(visit.end_s - visit.start_s) + 1):
        at = visit.truth_at(visit.start_s + second)
        if at.x is not None and at.y is not None:
            yield Cell(at.x, at.y, at.floor, 1)


def _square(place: Cell | Suggestion) -> Square:
    return round(place.x / REACH_M), round(place.y / REACH_M), place.floor


def _around(square: Square) -> list[Square]:
    x, y, floor = square
    return [(x + across, y + up, floor) for across, up in product((-1, 0, 1), repeat=2)]
