"""What is measured of a trained model on held-out tracks: its radius, and how to join its fixes with steps."""

from dataclasses import replace

import msgspec
import numpy as np

from radiofix.models.evaluation.metrics import errors_m
from radiofix.models.inference.card import Card
from radiofix.models.inference.locator import Locator
from radiofix.models.inference.smoothing import Smoothing
from radiofix.models.readings import Readings
from radiofix.models.tracking.area import Area, compact_cells
from radiofix.models.tracking.generator import Generator
from radiofix.models.tracks import Tracks

COVERAGE = 0.9  # the API's promise
# Held-out tracks share their days and pace with the training tracks, and so are easier than later use. On wifine's
# training walks, holding out whole sessions instead of random walks needed a radius 15% wider, which is 0.3 m. A radius
# of many metres comes from gaps in the survey, which later use does not widen, so it gets the 0.3 m and no more.
LATER_USE, LATER_USE_M = 0.15, 0.3
WALKS, WALK_SCANS = 60, 60
LEG_SCANS, ENOUGH_LEGS = 5, 20  # steps are compared with the truth over this many scans, which calms the truth's noise
ENOUGH_PAIRS = 100
FAR_SCANS = 4  # errors this many scans apart show how long they last


def calibrated(uncalibrated: Locator, train: Tracks, validation: Tracks, seed: int) -> Card:
    """`train` and `validation` are in the graph's coordinates, and have a z for every scan.

    Where no walk is held out, generated walks stand in, unless the site is too large to generate them. If the median
    at the real points is worse, the radius goes halfway to that: a device that stands keeps its fades, and one that
    walks averages them.
    """
    card = uncalibrated.card
    if not card.axes:
        return card
    judged, widening = _Errors(uncalibrated, validation), 1.0
    if validation.standing.all() and compact_cells(train) is not None:
        real, judged = judged, _Errors(uncalibrated, generated_walks(train, seed))
        widening = float(np.median(real.in_spreads) / max(np.median(judged.in_spreads), 1e-6)) ** 0.5
    factor = float(np.quantile(judged.in_spreads, COVERAGE))
    factor *= max(widening, 1 + min(LATER_USE, LATER_USE_M / max(factor * float(np.median(judged.spread)), 1e-6)))
    smoothing = Smoothing(**_steps(train.followed_by(validation)), **judged.over_time(factor))  # type: ignore[arg-type]
    return msgspec.structs.replace(card, radius_per_spread=factor, smoothing=smoothing)


def generated_walks(survey: Tracks, seed: int) -> Tracks:
    random = np.random.default_rng([seed, 1])  # a stream that training does not use
    walks = Generator(survey, Area(survey), 0.0, random).draw(WALKS, WALK_SCANS, stay_share=0.0)
    return replace(
        survey,
        readings=Readings.of_dense(walks.rssi_dbm.reshape(-1, len(survey.anchors))),
        moved_m=None,
        time_s=walks.gap_s.cumsum(axis=1).ravel(),
        track=np.arange(WALKS).repeat(WALK_SCANS),
        xyz_m=walks.xyz_m.reshape(-1, 3),
        place=walks.place.ravel(),
    )


class _Errors:
    """Of a model on these tracks, by radio alone."""

    def __init__(self, uncalibrated: Locator, tracks: Tracks) -> None:
        estimates, true_m = uncalibrated.follow(replace(tracks, moved_m=None)), uncalibrated.site_m(tracks.xyz_m)
        self.tracks, self.spread = tracks, estimates.radius_m
        self.in_spreads = errors_m(estimates.xyz_m, true_m) / self.spread
        self.offset_m = (estimates.xyz_m - true_m)[:, :2] @ [1, 1j]

    def over_time(self, radius_per_spread: float) -> dict[str, float]:
        """The fields of `Smoothing` that describe the fixes."""
        tracks, offset = self.tracks, self.offset_m / self.spread
        offset *= np.minimum(1, np.quantile(np.abs(offset), 0.95) / np.abs(offset).clip(1e-9))  # wild ones count less
        walking = ~tracks.standing
        near, far = (_later(tracks, scans) for scans in (1, FAR_SCANS))
        near, far = near[walking[near]], far[walking[far]]
        if len(far) < ENOUGH_PAIRS or not (size := float(np.mean(np.abs(offset[walking]) ** 2))):
            return {}
        # Errors that change from scan to scan are `1 - lasting_share` of the whole. The rest fades slowly.
        near_alike, far_alike = (
            float(np.clip(1 - np.mean(np.abs(offset[rows] - offset[rows - scans]) ** 2) / (2 * size), 0.02, 0.98))
            for rows, scans in ((near, 1), (far, FAR_SCANS))
        )
        fading = max(np.log(near_alike / far_alike), 0.05) / (FAR_SCANS - 1)
        # An error is the lag times the velocity, which is taken over the legs before and after the scan.
        leg_m, middle = _legs_m(tracks.xyz_m, far, FAR_SCANS), far - FAR_SCANS // 2
        velocity = leg_m / (tracks.time_s[far] - tracks.time_s[far - FAR_SCANS]) / self.spread[middle]
        lag_s = -np.vdot(velocity, offset[middle]).real / (np.vdot(velocity, velocity).real + 1e-9)
        error_m = offset * self.spread
        gained = np.vdot(leg_m, error_m[far] - error_m[far - FAR_SCANS]).real / (np.vdot(leg_m, leg_m).real + 1e-9)
        return {
            "error_per_radius": float(size**0.5 / radius_per_spread),
            "lasting_share": float(min(near_alike * np.exp(fading), 0.95)),
            "memory_s": float(tracks.period_s / fading / 2),  # about half of it is the clinging that `following` has
            "following": float(np.clip(1 + gained, 0.5, 1)),
            "speed_m_s": max(float(np.sqrt(np.mean(np.abs(velocity * self.spread[middle]) ** 2))), 0.1),
            "lag_s": float(np.clip(lag_s, 0, 2 * tracks.period_s)),
        }


def _steps(survey: Tracks) -> dict[str, float]:
    """The fields of `Smoothing` that describe the steps, by robust regression of the true legs on the stepped ones."""
    if survey.moved_m is None:
        return {}
    ends, missing = _later(survey, LEG_SCANS), np.isnan(survey.moved_m[:, 0]).cumsum()
    ends = ends[missing[ends] == missing[ends - LEG_SCANS]]
    true_m = _legs_m(survey.xyz_m, ends, LEG_SCANS)
    stepped_m = _legs_m(np.nan_to_num(survey.moved_m).cumsum(axis=0), ends, LEG_SCANS)
    if np.count_nonzero(true_m * stepped_m) < ENOUGH_LEGS:
        return {}
    weight = np.ones(len(ends))
    for _ in range(10):
        gain = np.vdot(weight * stepped_m, true_m) / np.vdot(weight * stepped_m, stepped_m)
        weight = 1 / np.abs(true_m - gain * stepped_m).clip(0.1)
    missed_m2 = np.abs(true_m - gain * stepped_m) ** 2
    if missed_m2.mean() > np.mean(np.abs(true_m) ** 2) / 2:  # this survey's steps say little, but another device's may
        return {}
    leg_s = survey.time_s[ends] - survey.time_s[ends - LEG_SCANS]
    return {
        "steps_measured": True,
        "stride": float(np.abs(gain)),
        "north_rad": float(np.angle(gain)),
        "drift_m2_s": max(float(np.median(missed_m2 / leg_s)), 0.02),
    }


def _later(tracks: Tracks, scans: int) -> np.ndarray:
    """The rows that have a scan of their track this many rows before them, at an earlier time."""
    rows = np.flatnonzero(np.arange(len(tracks)) - scans >= tracks.first)
    return rows[tracks.time_s[rows] > tracks.time_s[rows - scans]]


def _legs_m(xy_m: np.ndarray, ends: np.ndarray, scans: int) -> np.ndarray:
    return (xy_m[ends, :2] - xy_m[ends - scans, :2]) @ [1, 1j]
