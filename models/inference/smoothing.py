"""Improves any method's positions with the device's steps, and with later scans when hindsight is asked for.

A method's position for one scan is called a fix. The fixes around a scan are carried to its time along the steps and
averaged by generalised least squares, which allows for their errors being much alike from one scan to the next. Steps
may be wrong, so that is done for each error that compass and stride may have, and for steps that mean nothing. The
answers are weighted by how well each explains the fixes. Points in the plane are complex numbers here.
"""

from dataclasses import dataclass, replace
from functools import cache

import msgspec
import numpy as np

from radiofix.models.inference.estimates import Estimates

SCANS, SPAN_S = 15, 90.0  # at most this many fixes on each side of a scan, within this time of it
TURNS = np.exp(2j * np.pi * np.arange(24) / 24)  # by which a compass may be off
STRIDES, STRIDE_PRIOR = np.array([0.35, 0.7, 1.0, 1.4]), np.array([0.01, 0.03, 0.92, 0.04])  # against the survey's
GAINS = np.outer(STRIDES, TURNS).ravel()
COMPASS_RAD = 0.3  # the deviation of a good compass indoors, where steel bends the field
# The chances of a good compass, of one that points anywhere, and of steps that mean nothing.
PRIOR = 0.8, 0.18, 0.02
PRIOR_IF_UNMEASURED = 0.45, 0.5, 0.05  # where the survey had no steps, y may not point north
FASTEST_M_S = 10.0  # a faster step is a fault
STANDING_M_S = 0.1  # steps slower than this say nothing, as the device may be on an escalator or a trolley
STRAIGHT, STRAIGHTNESS = 0.4, 3.0  # a walker's turns have a greater mean cosine; log-odds lost for each unit short
SWERVE = 0.3  # this share of the squared change between two steps counts as their error
MOVE_COST = 6.0  # without steps, hindsight discounts a fix by this times the squared distance that may lie between
EVIDENCE = 0.7  # the share of the log-likelihood that is believed, since the errors are only roughly as modelled
TURNING_S = 8.0  # a walker keeps a direction for about this long
PLACE_S = 3.0  # in hindsight, the probabilities of floor and zone are averaged over about this long each way
TAIL = 4.0  # errors have the tails of Student's t, so one wild fix does not decide between the answers


class Smoothing(msgspec.Struct, frozen=True, kw_only=True):
    """What training measures. The defaults are for a walker with a phone, and stand in where it cannot."""

    steps_measured: bool = False
    stride: float = 1.0  # true metres for each metre of `moved_m`
    north_rad: float = 0.0  # turns east and north into the site's x and y, anticlockwise
    drift_m2_s: float = 0.3  # how fast the squared error of added-up steps grows
    speed_m_s: float = 1.0
    following: float = 0.85  # fixes cling to well-surveyed spots, and so cover only this share of a short move
    lag_s: float = 0.0  # a fix trails the device by this long
    error_per_radius: float = 0.5  # a fix's root mean square error
    lasting_share: float = 0.8  # of its squared error, this share fades over `memory_s`, and the rest at once
    memory_s: float = 10.0


@dataclass(frozen=True)
class Neighbours:
    """The fixes around each of B scans. All arrays are [B, S]."""

    own: int  # the column of the scan itself
    usable: np.ndarray
    xy_m: np.ndarray
    radius_m: np.ndarray
    time_s: np.ndarray  # from the scan itself
    step_m: np.ndarray  # since the column before; NaN where unknown


class Around:
    """Which fixes each of the scans `last` needs. The arguments are those of `Locator.estimate`."""

    def __init__(
        self,
        time_s: np.ndarray,
        first: np.ndarray,
        last: np.ndarray,
        moved_m: np.ndarray | None,
        until: np.ndarray | None,
    ) -> None:
        self.hindsight = until is not None
        wanted = last[:, None] + np.arange(-SCANS, SCANS + 1 if self.hindsight else 1)
        rows = wanted.clip(first[:, None], (last if until is None else until)[:, None])
        times_s = time_s[rows].round(3)
        self.time_s = times_s - times_s[:, SCANS, None]
        self.usable = (rows == wanted) & (np.abs(self.time_s) <= SPAN_S)
        self.step_m = np.full(rows.shape, np.nan, complex)
        if moved_m is not None:
            follows = self.usable[:, 1:] & self.usable[:, :-1]
            self.step_m[:, 1:][follows] = moved_m[rows[:, 1:][follows]] @ [1, 1j]
            self.step_m[np.abs(self.step_m) > FASTEST_M_S * (1 + np.diff(self.time_s, prepend=0).clip(0))] = np.nan
        if not self.hindsight:
            self.usable[np.isnan(self.step_m[:, SCANS]), :SCANS] = False
        self.time_s = self.time_s.clip(-SPAN_S, SPAN_S)
        # A fix is made once, however many scans need it.
        keys = first[:, None] * len(time_s) + np.where(self.usable, rows, last[:, None])
        distinct, self.index = np.unique(keys, return_inverse=True)
        self.first, self.rows = np.divmod(distinct, max(len(time_s), 1))

    def smoothed(self, fixes: Estimates, storey: np.ndarray, settings: Smoothing) -> Estimates:
        """`fixes` are those of `rows`. `storey` numbers each place's floor and building: fixes on others are no use."""
        result, index = fixes.take(self.index[:, SCANS]), self.index
        usable, probability = self.usable & fixes.heard[index], result.place_probability
        usable[:, SCANS] |= ~usable.any(axis=1)
        closeness = usable * np.exp(-np.abs(self.time_s) / PLACE_S)
        if self.hindsight:
            shares = closeness / closeness.sum(axis=1, keepdims=True)
            probability = np.zeros(probability.shape)
            for column in range(index.shape[1]):
                probability += shares[:, [column]] * fixes.place_probability[index[:, column]]
        alike = usable & (storey[fixes.place][index] == storey[probability.argmax(axis=1), None])
        usable = np.where(alike.any(axis=1, keepdims=True), alike, usable)
        xyz_m = fixes.xyz_m[index[np.arange(len(index)), (closeness * usable).argmax(axis=1)]]
        radius_m = result.radius_m
        if np.isfinite(radius_m).any():
            xy_m = (fixes.xyz_m[:, :2] @ [1, 1j])[index]
            around = Neighbours(SCANS, usable, xy_m, fixes.radius_m[index], self.time_s, self.step_m)
            xy_m, radius_m = _combined(around, settings, self.hindsight)
            xyz_m[:, 0], xyz_m[:, 1] = xy_m.real, xy_m.imag
        return replace(result, xyz_m=xyz_m, radius_m=radius_m, place_probability=probability)


def _combined(fixes: Neighbours, settings: Smoothing, hindsight: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each scan's position [B] and radius [B]."""
    own, seen_s = fixes.own, fixes.time_s - settings.lag_s
    own_m, own_radius_m = fixes.xy_m[:, own], fixes.radius_m[:, own]
    offset_m = (fixes.xy_m - own_m[:, None]) * fixes.usable
    apart_s = np.abs(fixes.time_s[:, :, None] - fixes.time_s[:, None])
    error_m = settings.error_per_radius * fixes.radius_m
    alike = settings.lasting_share * np.exp(-apart_s / settings.memory_s)
    alike += (1 - settings.lasting_share) * np.eye(error_m.shape[1])
    errors_m2 = error_m[:, :, None] * error_m[:, None] * alike

    def free_m2(over_s: np.ndarray) -> np.ndarray:
        """The mean squared distance that a walker covers."""
        turns = over_s / TURNING_S
        return 2 * (settings.speed_m_s * TURNING_S) ** 2 * (turns + np.expm1(-turns))

    def between(from_own_m2: np.ndarray, apart_m2: np.ndarray) -> np.ndarray:
        return (from_own_m2[:, :, None] + from_own_m2[:, None] - apart_m2) / 2

    path_m, unknown_m2 = _path(fixes, settings, free_m2(np.diff(fixes.time_s, prepend=fixes.time_s[:, :1])))
    drift_m2 = between(np.abs(unknown_m2), np.abs(unknown_m2[:, :, None] - unknown_m2[:, None]))
    stepped = _Fit(errors_m2 + drift_m2, fixes.usable, offset_m, path_m)
    wandering_m2 = settings.following**2 * between(free_m2(np.abs(seen_s)), free_m2(apart_s))
    free, no_gain = _Fit(errors_m2 + wandering_m2, fixes.usable, offset_m, path_m), np.zeros(1)
    # Without steps, the method has already made what it can of the earlier scans. Later ones are simply averaged in.
    nearness = fixes.usable / (error_m**2 + MOVE_COST * free_m2(np.abs(seen_s))) ** 2
    unstepped_m = (nearness * offset_m).sum(axis=1) / nearness.sum(axis=1) if hindsight else np.zeros_like(own_m)
    shift_m = np.column_stack([stepped.position_m(GAINS), unstepped_m])
    variance_m2 = np.column_stack([1 / stepped.precision.repeat(len(GAINS), axis=1), error_m[:, own] ** 2])

    log_likelihood = np.hstack([stepped.log_likelihood(settings.following * GAINS), free.log_likelihood(no_gain)])
    prior = _prior(*PRIOR if settings.steps_measured else PRIOR_IF_UNMEASURED)
    weight = prior * np.exp(EVIDENCE * (log_likelihood - log_likelihood.max(axis=1, keepdims=True)))
    weight[:, :-1] *= _steadiness(fixes)[:, None]
    weight[~(_stepping(fixes) & fixes.usable).any(axis=1)] = np.arange(len(prior)) == len(GAINS)
    weight /= weight.sum(axis=1, keepdims=True)
    mean_m = (weight * shift_m).sum(axis=1)
    spread_m2 = (weight * (variance_m2 + np.abs(shift_m - mean_m[:, None]) ** 2)).sum(axis=1)
    # On held-out walks, the error falls by about half as much as this model expects.
    return own_m + mean_m, own_radius_m * (spread_m2 / error_m[:, own] ** 2) ** 0.25


@cache
def _prior(good: float, anywhere: float, meaningless: float) -> np.ndarray:
    """For each of `GAINS`, and then for steps that mean nothing."""
    near_north = np.exp(-0.5 * (np.angle(TURNS) / COMPASS_RAD) ** 2)
    return np.append(np.outer(STRIDE_PRIOR, good * near_north / near_north.sum() + anywhere / len(TURNS)), meaningless)


def _steadiness(fixes: Neighbours) -> np.ndarray:
    """[B] 1 if the steps keep their direction as a walker's do, and near 0 if each points anywhere."""
    step_m = np.nan_to_num(fixes.step_m)
    turn = step_m[:, 1:] * step_m[:, :-1].conj()
    straight, pairs = (turn.real / np.abs(turn).clip(1e-9)).sum(axis=1), np.count_nonzero(turn, axis=1)
    return np.exp(STRAIGHTNESS * np.minimum(straight - STRAIGHT * pairs, 0))


def _stepping(fixes: Neighbours) -> np.ndarray:
    return np.abs(fixes.step_m) > STANDING_M_S * np.diff(fixes.time_s, prepend=fixes.time_s[:, :1])


def _path(fixes: Neighbours, settings: Smoothing, unknown_step_m2: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the steps put each fix, from the scan itself, and the variance that builds up on the way, with its sign."""
    known, gap_s = _stepping(fixes), np.diff(fixes.time_s, prepend=fixes.time_s[:, :1])
    step_m = np.nan_to_num(fixes.step_m) * settings.stride * np.exp(1j * settings.north_rad)
    path_m = step_m.cumsum(axis=1)
    swerve_m2 = SWERVE * np.abs(np.diff(step_m, prepend=step_m[:, :1])) ** 2 * np.roll(known, 1, axis=1)
    variance_m2 = np.where(known, settings.drift_m2_s * gap_s + swerve_m2, 2 * unknown_step_m2).cumsum(axis=1)
    # Each fix goes back by its lag, step by step.
    since_s = fixes.time_s[:, :, None] - fixes.time_s[:, None]
    undone = ((settings.lag_s - since_s) / gap_s[:, None].clip(1e-3)).clip(0, 1) * np.tri(gap_s.shape[1])
    path_m -= path_m[:, fixes.own, None] + (undone @ step_m[:, :, None])[:, :, 0]
    return path_m, variance_m2 - variance_m2[:, fixes.own, None]


class _Fit:
    """Least squares for: observed = position + gain × path + noise of the given covariance. Results are [B, gains]."""

    def __init__(self, covariance: np.ndarray, usable: np.ndarray, observed_m: np.ndarray, path_m: np.ndarray) -> None:
        covariance = np.where(usable[:, :, None] & usable[:, None], covariance, np.eye(usable.shape[1]))
        terms = np.stack([np.ones_like(path_m), path_m, observed_m], axis=2) * usable[:, :, None]
        solved = np.linalg.solve(covariance, terms.view(float)).view(complex)
        self._products = (terms.conj().mT @ solved).transpose(1, 2, 0)[..., None]  # [3, 3, B, 1]
        self._log_determinant, self._count = np.linalg.slogdet(covariance)[1][:, None], usable.sum(axis=1)[:, None]
        self.precision = self._products[0, 0].real

    def position_m(self, gain: np.ndarray) -> np.ndarray:
        return (self._products[0, 2] - gain * self._products[0, 1]) / self.precision

    def log_likelihood(self, gain: np.ndarray) -> np.ndarray:
        products = self._products
        squares = products[2, 2] - 2 * gain * products[2, 1] + np.abs(gain) ** 2 * products[1, 1]
        misfit = (squares.real - self.precision * np.abs(self.position_m(gain)) ** 2).clip(0)
        return -(self._count - 1 + TAIL) * np.log1p(misfit / TAIL) - self._log_determinant - np.log(self.precision)
