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
FEW_TRACKS = 5  # under this, resampling shows little of the real spread, so the figures count as they stand
WORSE, FAR_WORSE = 1.15, 2.0
CLOSE_M = 0.25  # errors this near each other are alike, whatever their ratio
LOW_COVERAGE, FAR_TOO_LOW_COVERAGE = 0.8, 0.65  # of a radius that promises 0.9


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
        weight = weights[self.track]
        if floor is not None:
            weight = np.where(self.floor == floor, weight, 0)
        return float(weight @ self.error / weight.sum()) if weight.any() else np.nan

    def p95(self, weights: np.ndarray) -> float:
        """What `np.percentile` gives when each error is repeated by its weight, as the registered figure is."""
        reached = weights[self.track].cumsum()
        rank = 0.95 * (reached[-1] - 1)
        below, above = self.error[np.searchsorted(reached, [np.floor(rank), np.ceil(rank)], side="right")]
        return float(below + (above - below) * (rank % 1))

    def coverage(self, weights: np.ndarray) -> float:
        return float(np.average(self.covered, weights=weights[self.track]))


Figure = Callable[[Side, np.ndarray], float]


class Pairing:
    """Both sides on the same tracks, and on the same resamples of them. `weights` says how much each track counts."""

    def __init__(self, new: Side, old: Side, weights: np.ndarray) -> None:
        self.new, self.old, self.weights, self.count = new, old, weights, len(weights)
        random = np.random.default_rng(0)
        draws = (
            np.bincount(random.integers(self.count, size=self.count), minlength=self.count) for _ in range(RESAMPLES)
        )
        self._resamples = [weights * drawn for drawn in draws]
        self._weighted = ", counting newer surveys for more," if np.ptp(weights) else ""

    def mean_error(self, allowed: float) -> Finding:
        ours, theirs, pairs = self._paired(Side.mean)
        if self.new.has_xy:
            figures = f"Mean error{self._weighted} is {ours:.2f} m, against {theirs:.2f} m"
        else:
            figures = f"{ours:.1%} of zones{self._weighted} are wrong, against {theirs:.1%}"
        lower = f"it is lower in {(pairs[:, 0] < pairs[:, 1]).mean():.0%} of resamples of the {self.count} gate tracks"
        rule = "it may not be higher" if allowed == 1 else f"it may be up to {allowed - 1:.0%} higher"
        return Finding(ours <= allowed * theirs + SAME_ERROR, f"{figures}; {lower} ({rule}).")

    def other_error(self, name: str, figure: Figure) -> Finding:
        ours, theirs, pairs = self._paired(figure)
        if self.count < FEW_TRACKS:
            is_worse = ours > WORSE * theirs
            rule = f"with so few tracks, it may be at most {WORSE - 1:.0%} or {CLOSE_M} m higher"
        else:
            is_worse = ours > FAR_WORSE * theirs or (pairs[:, 0] > WORSE * pairs[:, 1]).mean() >= SURE
            rule = f"it may be neither twice as high, nor {WORSE - 1:.0%} higher in nine resamples of ten"
        passed = not is_worse or ours <= theirs + CLOSE_M
        return Finding(passed, f"{name}{self._weighted} is {ours:.2f} m, against {theirs:.2f} m ({rule}).")

    def coverage(self) -> Finding:
        ours, theirs, pairs = self._paired(Side.coverage)
        too_small = ours < min(FAR_TOO_LOW_COVERAGE, theirs)
        rule = f"if it is the lower, it may not be under {FAR_TOO_LOW_COVERAGE:.0%}"
        if self.count >= FEW_TRACKS:
            too_small |= bool((pairs[:, 0] < np.minimum(LOW_COVERAGE, pairs[:, 1])).mean() >= SURE)
            rule += f", nor under {LOW_COVERAGE:.0%} in nine resamples of ten"
        text = f"Its radius{self._weighted} holds the truth for {ours:.0%} of scans, against {theirs:.0%} ({rule})."
        return Finding(not too_small, text)

    def _paired(self, figure: Figure) -> tuple[float, float, np.ndarray]:
        """The figure of each side, and of both in every resample that has it [R, 2]."""
        pairs = np.array([[figure(self.new, sample), figure(self.old, sample)] for sample in self._resamples])
        return figure(self.new, self.weights), figure(self.old, self.weights), pairs[np.isfinite(pairs).all(axis=1)]


def compare_models(new: Side, old: Side, weights: np.ndarray, allowed: float = 1.0) -> Iterator[Finding]:
    """Each finding states its rule. With `allowed` above 1, only the mean counts, and may be that much higher."""
    pairing = Pairing(new, old, weights)
    yield pairing.mean_error(allowed)
    if not new.has_xy or allowed > 1:
        return
    yield pairing.other_error("The 95th percentile", Side.p95)
    floors = np.unique(new.floor[np.isfinite(new.floor)])
    for floor in floors if len(floors) > 1 else ():
        yield pairing.other_error(f"Mean error on floor {floor:.0f}", partial(Side.mean, floor=floor))
    yield pairing.coverage()
