"""Anchors whose stated place the signals contradict: a mistyped coordinate, the wrong floor, or two that were swapped.

Samples are placed without the anchor in question. Its levels there are then fitted by the law around its stated place,
and around every cell near where it is loudest.
"""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np

from radiofix.models.anchored.law import DECADE_DB, STOREY_DB, softened_m
from radiofix.models.anchored.layout import STOREY_M, Layout, storey_of
from radiofix.models.anchored.maps import RegionMap, by_region
from radiofix.models.anchored.samples import Samples
from radiofix.models.nearest import search_tree
from radiofix.types.anchors import Contradiction

MIN_SAMPLES, MAX_SAMPLES, JUDGED_SAMPLES = 20, 300, 1_500  # for an anchor; for a region
DECADE_RANGE_DB = 12.0, 45.0  # from a corridor to a building of thick walls
# The stated place must leave this many times the variance, by how far it is from the samples. Traffic at one end of a
# corridor says little of an anchor at the other, though one that is given as far out of earshot should not be heard.
AWAY_SPACINGS, WORSE = (0.8, 2.0, 5.0, 8.0), (1.6, 3.2, 3.2, 1.3)
EVIDENCE = 12.0  # the least log likelihood ratio
LEAST_SPACINGS = 1.0  # an antenna's pattern makes an anchor seem up to this far from where it is
NOISE_DB2 = 4.0


def find_contradictions(layout: Layout, maps: Sequence[RegionMap], samples: Samples) -> list[Contradiction]:
    """The clearest first."""
    seen: dict[int, list[np.ndarray]] = defaultdict(list)  # rows of x, y, height and level
    loudest: dict[int, tuple[float, RegionMap]] = {}
    for radio_map, members in by_region(samples, maps):
        some = samples.take(members[:JUDGED_SAMPLES])
        for anchor, rows in _seen(radio_map, some).items():
            seen[anchor].append(rows)
            loudness = float(np.exp(rows[:, 3] / 10).sum())
            loudest[anchor] = max(
                loudest.get(anchor, (0.0, radio_map)), (loudness, radio_map), key=lambda pair: pair[0]
            )
    spacing_m = float(np.median(search_tree(layout.anchors_m).query(layout.anchors_m, [2, 3])[0]))
    found = []
    for anchor, parts in seen.items():
        rows = np.random.default_rng(0).permutation(np.concatenate(parts))[:MAX_SAMPLES]
        if len(rows) < MIN_SAMPLES:
            continue
        stated_m, storey = layout.anchors_m[anchor], layout.storey[anchor]
        cells_m = loudest[anchor][1].cells_m
        places_m = np.vstack([stated_m, cells_m + np.array([0, 0, stated_m[2] - storey * STOREY_M])])
        storeys = np.append(storey, storey_of(cells_m))
        variance_db2 = _variance_db2(rows, places_m, storeys)
        elsewhere = (storeys != storey) | (np.linalg.norm(places_m - stated_m, axis=1) > LEAST_SPACINGS * spacing_m)
        best = int(variance_db2.argmin())
        ratio = variance_db2[0] / variance_db2[best]
        away = search_tree(rows[:, :2]).query(stated_m[:2], [5])[0][0] / spacing_m
        if (
            elsewhere[best]
            and ratio > np.interp(away, AWAY_SPACINGS, WORSE)
            and len(rows) * np.log(ratio) / 2 > EVIDENCE
        ):
            found.append((ratio, _moved(layout, anchor, places_m[best], storeys[best])))
    return [contradiction for _, contradiction in sorted(found, key=lambda pair: -pair[0])]


def _seen(radio_map: RegionMap, samples: Samples) -> dict[int, np.ndarray]:
    """For each anchor, where the samples that heard it seem to be without it, and its level less the device's gain."""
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


def _variance_db2(rows: np.ndarray, places_m: np.ndarray, storeys: np.ndarray) -> np.ndarray:
    """What the law leaves of the levels, for each place that the anchor might have."""
    crossed = np.abs(storey_of(rows) - storeys[:, None])
    decades = np.log10(softened_m(rows[:, :3] - places_m[:, None])) + crossed * STOREY_DB[0] / DECADE_DB[0] * 0.7
    decades -= decades.mean(axis=1, keepdims=True)
    level_db = rows[:, 3] - rows[:, 3].mean()
    decade_db = (-decades @ level_db / (np.square(decades).sum(axis=1) + 1e-9)).clip(*DECADE_RANGE_DB)
    return np.square(level_db + decade_db[:, None] * decades).mean(axis=1) + NOISE_DB2


def _moved(layout: Layout, anchor: int, to_m: np.ndarray, storey: int) -> Contradiction:
    stated, (x, y, _) = layout.positions[anchor], (to_m + layout.origin_m).round(1).tolist()
    heard = msgspec.structs.replace(stated, x=x, y=y)
    if storey != layout.storey[anchor]:
        peers_m = [at.z for at, on in zip(layout.positions, layout.storey, strict=True) if on == storey and at.z]
        heard = msgspec.structs.replace(
            heard, floor=layout.floors[storey], z=float(np.median(peers_m)) if peers_m else None
        )
    return Contradiction(stated, heard)
