"""The factor that turns a model's spread into the radius that the API promises."""

from dataclasses import replace

import numpy as np

from radiofix.models.evaluation.metrics import errors_m
from radiofix.models.inference.locator import Estimates, Locator
from radiofix.models.readings import Readings
from radiofix.models.tracking.area import Area
from radiofix.models.tracking.generator import Generator
from radiofix.models.tracks import Tracks

COVERAGE = 0.9  # the API's promise
# Held-out tracks share their days and pace with the training tracks, and so are easier than later use. On wifine's
# training walks, holding out whole sessions instead of random walks needed a radius this much wider.
LATER_USE = 1.15
WALKS, WALK_SCANS = 60, 60


def radius_per_spread(
    uncalibrated: Locator, train: Tracks, validation: Tracks, estimates: Estimates, seed: int
) -> float:
    """`train` and `validation` are relative to the card's origin, and have a z for every scan. `estimates` are
    those of `validation`.

    A handful of held-out points has no tail to measure: its quantile would be its one worst point. So where no real
    walk is held out, generated walks give the quantile, and it is widened by as much as the points' median is worse.
    """
    real = _errors_in_spreads(uncalibrated, estimates, validation)
    if not validation.standing.all():
        return float(np.quantile(real, COVERAGE)) * LATER_USE
    walks = generated_walks(train, seed)
    walked = _errors_in_spreads(uncalibrated, uncalibrated.follow(walks), walks)
    return float(np.quantile(walked, COVERAGE) * max(LATER_USE, np.median(real) / max(np.median(walked), 1e-6)))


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


def _errors_in_spreads(uncalibrated: Locator, estimates: Estimates, tracks: Tracks) -> np.ndarray:
    return errors_m(estimates.xyz_m, tracks.xyz_m + uncalibrated.card.origin_m) / estimates.radius_m
