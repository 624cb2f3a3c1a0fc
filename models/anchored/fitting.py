"""From the anchors' places, and whatever else a site has, to a stored model."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from radiofix.errors import RefusedError
from radiofix.models.anchored.contradictions import find_contradictions
from radiofix.models.anchored.layout import SiteLayout
from radiofix.models.anchored.learning import learn_maps
from radiofix.models.anchored.maps import RegionMap, save_maps
from radiofix.models.anchored.memory import Memory, remembered_contradictions, remembered_samples, save_findings
from radiofix.models.anchored.network import AnchorNetwork
from radiofix.models.anchored.samples import Samples, labelled_samples, unlabelled_samples
from radiofix.models.catalogue import FROM_ANCHORS
from radiofix.models.evaluation.metrics import Metrics
from radiofix.models.inference.card import GRAPH_FILE, Card, write_card
from radiofix.models.methods.anchors import Options
from radiofix.models.nearest import search_tree
from radiofix.models.readings import Readings
from radiofix.models.tracks import Place, Tracks
from radiofix.models.training.export import export
from radiofix.models.training.fitting import Fitted, one_thread
from radiofix.types.anchors import MIN_PLACED, AnchorPosition, Contradiction, Learnt
from radiofix.types.signals.binning import DEFAULT_BIN_S
from radiofix.types.zones import Zone

# No truth is needed for the radius: it is this many times the error that the model expects. Chosen on simulations.
RADIUS_PER_SPREAD, RADIUS_PER_SPREAD_UNLEARNT = 1.9, 1.6
RELEARNINGS = 3  # with contradicted anchors moved to where the signals put them
MOST_CONTRADICTED = 0.25  # of the anchors; with more, the others are no sound base to judge by
SURVEYED_SPACINGS = 0.35  # a known point covers the ground this near
OFTEN_HEARD, ENOUGH_TO_MISS = 0.05, 20  # a share of the scans; samples


def no_scans() -> Tracks:
    nothing = np.empty(0, int)
    return Tracks((), (Place(),), Readings.of_dense(np.empty((0, 0))), np.empty(0), nothing, np.empty((0, 3)), nothing)


@dataclass(frozen=True)
class Known:
    """All that the method learns from."""

    positions: Sequence[AnchorPosition]
    zones: Sequence[Zone] = ()
    survey: Tracks = field(default_factory=no_scans)
    traffic: Tracks = field(default_factory=no_scans)  # its truth is not looked at
    references: Tracks = field(default_factory=no_scans)  # recent scans of devices that stand at known places
    memory: Memory | None = None  # the model that is served now
    bin_s: float = DEFAULT_BIN_S


@one_thread()
def fit_anchored(known: Known, options: Options, folder: Path) -> tuple[Fitted, Learnt]:
    started_s = time.perf_counter()
    if len(known.positions) < MIN_PLACED:
        raise RefusedError(
            f"Training from anchors needs the places of {MIN_PLACED} or more, and the site has {len(known.positions)}. "
            "Give them with `radiofix site anchors SITE --import FILE`."
        )
    names = tuple(at.anchor for at in known.positions)
    use = unlabelled_samples(known.traffic.with_anchors(names))
    moved = remembered = remembered_contradictions(known.memory, known.positions, len(use))
    for attempt in range(RELEARNINGS + 1):
        layout = _layout(known, moved, options)
        points, recalled = _points(known, layout), remembered_samples(known.memory, known.positions, layout, len(use))
        maps = learn_maps(layout, Samples.join([use, points, recalled]), options.seed)
        if attempt == RELEARNINGS:
            break
        # One wrong anchor can make its neighbour look wrong, so each round judges every stated place afresh.
        found = find_contradictions(known.positions, layout, maps, Samples.join([use, points]))
        now = remembered | {one.stated.anchor: one for one in found[: round(MOST_CONTRADICTED * len(names))]}
        if now.keys() == moved.keys():
            break
        moved = now

    heard = (use.count > 0).any(axis=0) | (points.count > 0).any(axis=0)
    learnt = Learnt(
        unlabelled=len(use) + len(recalled),
        labelled=len(points),
        surveyed_share=surveyed_share(layout, points.at_m),
        contradicted=tuple(moved.values()),
        unheard=tuple(np.array(names)[~heard].tolist()) if len(use) >= ENOUGH_TO_MISS else (),
        unplaced=_unplaced([known.traffic, known.survey], names),
    )
    _store(folder, known, layout, maps, learnt)
    return Fitted(folder, [], time.perf_counter() - started_s, Metrics(n=0, no_signal=0)), learnt


def surveyed_share(layout: SiteLayout, points_m: np.ndarray) -> float:
    """How much of the site's ground is near one of these points."""
    points_m = points_m[np.isfinite(points_m[:, 0])]
    if not len(points_m):
        return 0.0
    tree, shares = search_tree(points_m * [1, 1, 1e3]), []
    for region in layout.regions():
        near = tree.query(region.cells_m * [1, 1, 1e3])[0] < SURVEYED_SPACINGS * region.spacing_m
        shares.append(np.average(near, weights=np.exp(region.log_prior)))
    return round(float(np.mean(shares)), 2)


def _layout(known: Known, moved: Mapping[str, Contradiction], options: Options) -> SiteLayout:
    positions = [moved[at.anchor].heard if at.anchor in moved else at for at in known.positions]
    return SiteLayout(positions, known.zones, known.survey if len(known.survey) else None, options.height_m)


def _points(known: Known, layout: SiteLayout) -> Samples:
    return Samples.join(
        [
            labelled_samples(tracks.with_anchors(layout.names), layout.truth_m(tracks), earlier)
            for tracks, earlier in ((known.references, False), (known.survey, True))
        ]
    )


def _unplaced(sources: Sequence[Tracks], placed: Sequence[str]) -> tuple[str, ...]:
    often = set[str]()
    for tracks in sources:
        scans = np.bincount(tracks.readings.anchor)
        often |= {tracks.anchors[anchor] for anchor in np.flatnonzero(scans > OFTEN_HEARD * len(tracks))}
    return tuple(sorted(often.difference(placed)))


def _store(folder: Path, known: Known, layout: SiteLayout, maps: Sequence[RegionMap], learnt: Learnt) -> None:
    scans = max(known.traffic, known.survey, key=len)
    has_learnt = bool(learnt.unlabelled or learnt.labelled)
    network = AnchorNetwork(layout, maps, scans)
    folder.mkdir(parents=True, exist_ok=True)
    export(network, len(layout.names), folder / GRAPH_FILE)
    card = Card(
        method=FROM_ANCHORS,
        anchors=layout.names,
        places=tuple(Place(floor) for floor in layout.floors),
        window=network.window,
        history_s=network.history_s,
        period_s=scans.period_s if len(scans) else known.bin_s,
        bin_s=known.bin_s,
        origin_m=tuple(layout.origin_m.tolist()),
        axes=3 if layout.has_z else 2,
        radius_per_spread=RADIUS_PER_SPREAD if has_learnt else RADIUS_PER_SPREAD_UNLEARNT,
    )
    write_card(folder, card)
    save_maps(folder, maps)
    save_findings(folder, known.positions, layout, learnt)
