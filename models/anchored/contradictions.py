"""Anchors whose stated place the signals contradict: a mistyped coordinate, the wrong floor, or two that were swapped.

Samples are placed without the anchor in question. Its levels there are then fitted by the law around its stated place,
and around every cell near where it is loudest.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np

from radiofix.models.anchored.law import softened_m
from radiofix.models.anchored.layout import STOREY_M, SiteLayout, storey_of
from radiofix.models.anchored.maps import RegionMap, by_region
from radiofix.models.anchored.samples import Samples
from radiofix.models.nearest import search_tree
from radiofix.types.anchors import AnchorPosition, Contradiction

MIN_SAMPLES, MAX_SAMPLES, JUDGED_SAMPLES = 20, 300, 1_500  # for an anchor; for a region
DECADE_RANGE_DB = 12.0, 45.0  # from a corridor to a building of thick walls
# The stated place must leave this many times the variance, by how far it is from the samples. Traffic at one end of a
# corridor says little of an anchor at the other, though one that is given as far out of earshot should not be heard.
AWAY_SPACINGS, WORSE = (0.8, 2.0, 5.0, 8.0), (1.6, 3.2, 3.2, 1.3)
EVIDENCE = 20.0  # the least log likelihood ratio
LEAST_SPACINGS = 1.0  # an antenna's pattern makes an anchor seem up to this far from where it is
NOISE_DB2 = 4.0  # added to both variances, so that a chance close fit proves nothing
STOREY_DECADES = 0.47  # a floor's loss, 14 dB, where a decade of distance costs 30


def find_contradictions(
    stated: Sequence[AnchorPosition], layout: SiteLayout, maps: Sequence[RegionMap], samples: Samples
) -> list[Contradiction]:
    """The clearest first. The layout may already have some of the anchors elsewhere than they are `stated`."""
    seen: dict[int, list[tuple[np.ndarray, RegionMap]]] = defaultdict(list)
    for radio_map, members in by_region(samples, maps):
        for anchor, rows in _seen(radio_map, samples.take(members[:JUDGED_SAMPLES])).items():
            seen[anchor].append((rows, radio_map))
    spacing_m = float(np.median(search_tree(layout.anchors_m).query(layout.anchors_m, [2, 3])[0]))
    given = np.array([(at.x, at.y, at.z, at.floor) for at in stated], float)
    stated_m = np.nan_to_num(layout.points_m(given[:, :3], given[:, 3]), nan=1e6)  # NaN is on a floor that is no more
    found = []
    for anchor, parts in seen.items():
        rows = np.random.default_rng(0).permutation(np.concatenate([rows for rows, _ in parts]))[:MAX_SAMPLES]
        if len(rows) < MIN_SAMPLES:
            continue
        loudest = max(parts, key=lambda part: np.exp(part[0][:, 3] / 10).sum())[1]
        places_m = np.vstack([stated_m[anchor], loudest.cells_m])
        variance_db2 = _variance_db2(rows, places_m, layout.anchors_m[anchor, 2] - layout.storey[anchor] * STOREY_M)
        best_m, ratio = places_m[variance_db2.argmin()], variance_db2[0] / variance_db2.min()
        is_elsewhere = best_m[2] != places_m[0, 2] or math.dist(best_m, places_m[0]) > LEAST_SPACINGS * spacing_m
        away = search_tree(rows[:, :2]).query(places_m[0, :2], [5])[0][0] / spacing_m
        # A map that covers little of its region misplaces samples, so the case must be that much clearer.
        needed = np.interp(away, AWAY_SPACINGS, WORSE) ** (1 / max(float(loudest.trust), 0.1))
        if is_elsewhere and ratio > needed and len(rows) * np.log(ratio) / 2 > EVIDENCE:
            found.append((ratio, Contradiction(stated[anchor], _moved(layout, anchor, best_m))))
    return [contradiction for _, contradiction in sorted(found, key=lambda pair: -pair[0])]


def _seen(radio_map: RegionMap, samples: Samples) -> dict[int, np.ndarray]:
    """For each anchor, rows of x, y, height and level: where a sample seems to be without it, and its level there."""
    own, seen = samples.take(slice(None), radio_map.anchors), {}

    def placed(anchor: int, rows: np.ndarray, probability: np.ndarray, gain_db: np.ndarray) -> np.ndarray:
        at_m = np.where(samples.labelled[rows, None], samples.at_m[rows], probability @ radio_map.cells_m)
        return np.column_stack([at_m, samples.level_db[rows, anchor] - gain_db])

    probability, gain_db = radio_map.locate(own, radio_map.weights(own))
    for anchor in np.setdiff1d(samples.count.nonzero()[1], radio_map.anchors).tolist():
        rows = np.flatnonzero(samples.count[:, anchor])
        seen[anchor] = placed(anchor, rows, probability[rows], gain_db[rows])
    for column, rows, probability, gain_db in radio_map.each_hidden(own):
        if len(rows):
            seen[radio_map.anchors[column]] = placed(radio_map.anchors[column], rows, probability, gain_db)
    return seen


def _variance_db2(rows: np.ndarray, places_m: np.ndarray, above_m: float) -> np.ndarray:
    """What the law leaves of the levels, for an anchor this high above each of the places."""
    crossed = np.abs(storey_of(rows) - storey_of(places_m)[:, None])
    distance_m = softened_m(rows[:, :3] - places_m[:, None] - np.array([0, 0, above_m]))
    decades = np.log10(distance_m) + STOREY_DECADES * crossed
    decades -= decades.mean(axis=1, keepdims=True)
    level_db = rows[:, 3] - rows[:, 3].mean()
    decade_db = (-decades @ level_db / (np.square(decades).sum(axis=1) + 1e-9)).clip(*DECADE_RANGE_DB)
    return np.square(level_db + decade_db[:, None] * decades).mean(axis=1) + NOISE_DB2


def _moved(layout: SiteLayout, anchor: int, to_m: np.ndarray) -> AnchorPosition:
    (x, y, _), storey = (to_m + layout.origin_m).round(1).tolist(), int(storey_of(to_m))
    moved = msgspec.structs.replace(layout.positions[anchor], x=x, y=y)
    if storey == layout.storey[anchor]:
        return moved
    peers_m = [
        at.z for at, on in zip(layout.positions, layout.storey, strict=True) if on == storey and at.z is not None
    ]
    return msgspec.structs.replace(moved, floor=layout.floors[storey], z=float(np.median(peers_m)) if peers_m else None)
