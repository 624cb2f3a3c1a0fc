"""How far estimates are from the truth, and how long they take."""

import statistics
import time
from collections.abc import Sequence

import msgspec
import numpy as np

from radiofix.cli.output import table
from radiofix.models.inference.locator import Estimates, Locator
from radiofix.models.nearest import search_tree
from radiofix.models.tracks import Place, Tracks


class Metrics(msgspec.Struct, frozen=True, kw_only=True):
    """A figure is None where the survey has no truth to measure it by. Shares run from 0 to 1."""

    n: int  # scans with truth
    no_signal: int  # scans with no known anchor; they count in every figure, at the model's best guess
    mean_m: float | None = None
    median_m: float | None = None
    p95_m: float | None = None
    max_m: float | None = None
    under_1m: float | None = None
    under_2m: float | None = None
    under_4m: float | None = None
    under_6m: float | None = None
    radius_coverage: float | None = None
    building_accuracy: float | None = None
    floor_accuracy: float | None = None
    zone_accuracy: float | None = None

    @property
    def error(self) -> float:
        """The figure that models are ranked by: mean error, or the share of wrong places without coordinates."""
        if self.mean_m is not None:
            return self.mean_m
        return 1 - next((share for share in (self.zone_accuracy, self.floor_accuracy) if share is not None), 0.0)

    def known(self) -> dict[str, float]:
        return {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}

    def __str__(self) -> str:
        return table(["figure", "value"], self.known().items())


def errors_m(estimated_m: np.ndarray, true_m: np.ndarray) -> np.ndarray:
    """Distance in 3D, or in the plane where either side has no z. NaN where either has no coordinates."""
    offset_m = estimated_m - true_m
    return np.hypot(np.hypot(offset_m[:, 0], offset_m[:, 1]), np.nan_to_num(offset_m[:, 2]))


def in_right_cell(estimated_m: np.ndarray, tracks: Tracks) -> np.ndarray:
    """For each scan, whether its own cell is the nearest to the estimate, of those that the tracks occupy."""
    cell, centre_m, _ = tracks.cells()
    axes = np.isfinite(estimated_m[0] + tracks.xyz_m[0])
    return search_tree(centre_m[:, axes]).query(estimated_m[:, axes])[1] == cell


def measure(estimates: Estimates, tracks: Tracks) -> Metrics:
    figures: dict[str, float | None] = {}
    error_m = errors_m(estimates.xyz_m, tracks.xyz_m)
    known = np.isfinite(error_m)
    if known.any():
        error_m = error_m[known]
        figures["mean_m"] = float(error_m.mean())
        figures["median_m"], figures["p95_m"], figures["max_m"] = np.percentile(error_m, [50, 95, 100]).tolist()
        figures |= {f"under_{limit_m}m": float((error_m < limit_m).mean()) for limit_m in (1, 2, 4, 6)}
        figures["radius_coverage"] = float((error_m <= estimates.radius_m[known]).mean())
    for label in ("building", "floor", "zone"):
        guessed, true = ([getattr(place, label) for place in side.places] for side in (estimates, tracks))
        figures[f"{label}_accuracy"] = _accuracy(guessed, estimates.place, true, tracks.place)
    labelled = np.array([place != Place() for place in tracks.places])[tracks.place] | np.isfinite(tracks.xyz_m[:, 0])
    return Metrics(n=int(labelled.sum()), no_signal=int((labelled & ~estimates.heard).sum()), **figures)


def latency_ms(locator: Locator, tracks: Tracks) -> float:
    """The median time to locate one scan, with no batching."""
    tracks = tracks.take(np.arange(min(len(tracks), 100))).with_anchors(locator.card.anchors)
    first, codes, times_s = tracks.first, locator.codes(tracks.readings), []
    for row in range(len(tracks)):
        started_s = time.perf_counter()
        codes[row] = locator.codes(tracks.readings.take(np.array([row])))
        locator.estimate(codes, tracks.time_s, first[row : row + 1], np.array([row]))
        times_s.append(time.perf_counter() - started_s)
    return 1000 * statistics.median(times_s)


def _accuracy(guessed: Sequence[object], guess: np.ndarray, true: Sequence[object], truth: np.ndarray) -> float | None:
    labelled = np.array([label is not None for label in true])[truth]
    if not labelled.any() or all(label is None for label in guessed):
        return None
    return float((np.array(guessed, object)[guess] == np.array(true, object)[truth])[labelled].mean())
