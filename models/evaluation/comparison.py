"""A challenger against the champion on the same tracks, with a paired bootstrap by track."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from radiofix.models.evaluation.metrics import errors_m
from radiofix.models.inference.locator import Estimates
from radiofix.models.tracks import Tracks

RESAMPLES = 400
SURE = 0.9  # the share of resamples in which a second figure must be bad before it refuses a model
SAME_ERROR = 1e-4  # rounding between two runs of one model
FEW_TRACKS = 5  # under this, resampling shows little of the real spread, so only a gross fault counts
WORSE, GROSSLY_WORSE = 1.15, 1.5
LOW_COVERAGE, GROSSLY_LOW_COVERAGE = 0.8, 0.6  # of a radius that promises 0.9


@dataclass(frozen=True)
class Finding:
    passed: bool
    text: str


class Side:
    """One model's errors, in rising order. Without coordinates, a wrong zone is an error of 1."""

    def __init__(self, estimates: Estimates, tracks: Tracks) -> None:
        if tracks.has_xy:
            error = np.nan_to_num(errors_m(estimates.xyz_m, tracks.xyz_m), nan=1e6)
        else:
            guessed, true = (
                np.array([place.zone for place in side.places])[side.place] for side in (estimates, tracks)
            )
            error = (guessed != true).astype(float)
        order = np.argsort(error)
        self.has_xy, self.error, self.track = tracks.has_xy, error[order], tracks.track[order]
        self.covered = (error <= estimates.radius_m)[order]
        self.floor = np.array([place.floor for place in tracks.places], float)[tracks.place][order]

    def mean(self, weights: np.ndarray, floor: float | None = None) -> float:
        weight = weights[self.track] * (True if floor is None else self.floor == floor)
        return float(weight @ self.error / weight.sum()) if weight.any() else np.nan

    def p95(self, weights: np.ndarray) -> float:
        reached = weights[self.track].cumsum()
        return float(self.error[np.searchsorted(reached, 0.95 * reached[-1])])

    def coverage(self, weights: np.ndarray) -> float:
        return float(np.average(self.covered, weights=weights[self.track]))


def duel(new: Side, old: Side, weights: np.ndarray) -> Iterator[Finding]:
    """`weights` says how much each track counts. The mean decides by itself; the rest refuse only when it is sure."""
    count, random = len(weights), np.random.default_rng(0)
    resamples = [weights * np.bincount(random.integers(count, size=count), minlength=count) for _ in range(RESAMPLES)]
    worse, low = (WORSE, LOW_COVERAGE) if count >= FEW_TRACKS else (GROSSLY_WORSE, GROSSLY_LOW_COVERAGE)

    def paired(figure: Callable[[Side, np.ndarray], float]) -> tuple[float, float, np.ndarray]:
        """The figure of each side, and of both in every resample that has it [R, 2]."""
        pairs = np.array([[figure(new, sample), figure(old, sample)] for sample in resamples])
        return figure(new, weights), figure(old, weights), pairs[np.isfinite(pairs).all(axis=1)]

    def not_surely_worse(name: str, figure: Callable[[Side, np.ndarray], float]) -> Finding:
        ours, theirs, pairs = paired(figure)
        passed = bool((pairs[:, 0] > worse * pairs[:, 1]).mean() < SURE)
        return Finding(passed, f"{name} is {ours:.2f} m, against {theirs:.2f} m.")

    ours, theirs, pairs = paired(Side.mean)
    figures = "Mean error is {:.2f} m, against {:.2f} m" if new.has_xy else "{:.1%} of zones are wrong, against {:.1%}"
    lower = f"it is lower in {(pairs[:, 0] < pairs[:, 1]).mean():.0%} of resamples of the {count} gate tracks"
    yield Finding(ours <= theirs + SAME_ERROR, f"{figures.format(ours, theirs)}; {lower}.")
    if not new.has_xy:
        return
    yield not_surely_worse("The 95th percentile", Side.p95)
    floors = np.unique(new.floor[np.isfinite(new.floor)])
    for floor in floors if len(floors) > 1 else ():
        yield not_surely_worse(f"Mean error on floor {floor:.0f}", partial(Side.mean, floor=floor))
    ours, theirs, pairs = paired(Side.coverage)
    too_small = (pairs[:, 0] < np.minimum(low, pairs[:, 1])).mean() >= SURE
    yield Finding(not too_small, f"Its radius holds the truth for {ours:.0%} of scans, against {theirs:.0%}.")
