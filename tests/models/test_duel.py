from dataclasses import replace

import numpy as np
import pytest

from radiofix.models.evaluation.comparison import Side, duel
from radiofix.models.inference.locator import Estimates
from radiofix.models.readings import Readings
from radiofix.models.tracks import Place, Tracks

TRACK = np.arange(1000) // 100
ON_FLOOR_1 = TRACK >= 7
PLACES = (Place(0), Place(1))
SILENCE = Readings.of_dense(np.zeros((1000, 0)))
TRACKS = Tracks((), PLACES, SILENCE, np.arange(1000.0), TRACK, np.zeros((1000, 3)), ON_FLOOR_1.astype(int))
ERROR_M = np.random.default_rng(0).uniform(1, 3, 1000)


def side(error_m, radius_m=100.0):
    xyz_m = np.column_stack([error_m, np.zeros((1000, 2))])
    return Side(Estimates(PLACES, xyz_m, np.full(1000, radius_m), np.ones((1000, 2)), np.ones(1000, bool)), TRACKS)


def failures(new, weights=None):
    findings = duel(new, side(ERROR_M), np.ones(10) if weights is None else weights)
    return [finding.text for finding in findings if not finding.passed]


def test_an_equal_or_better_model_passes():
    assert failures(side(ERROR_M)) == failures(side(0.9 * ERROR_M)) == []


@pytest.mark.parametrize(
    ("new", "cause"),
    [
        (side(1.02 * ERROR_M), "Mean error is 2.07 m, against 2.03 m"),
        (side(np.where(np.arange(1000) % 10, 0.5, 9)), "The 95th percentile is 9.00 m"),
        (side(np.where(ON_FLOOR_1, 2.9, 0.5)), "Mean error on floor 1"),
        (side(0.9 * ERROR_M, radius_m=1.5), "Its radius holds the truth for 3"),
    ],
)
def test_each_fault_alone_refuses_a_model_and_is_named(new, cause):
    [text] = failures(new)
    assert text.startswith(cause)


def test_one_unlucky_track_does_not_refuse_a_better_model():
    assert failures(side(np.where(TRACK == 0, 5, 0.5 * ERROR_M))) == []


def test_tracks_that_count_for_more_can_decide():
    better_on_newer = side(ERROR_M * np.where(TRACK < 2, 0.7, 1.1))
    assert failures(better_on_newer) != []
    assert failures(better_on_newer, np.where(np.arange(10) < 2, 4, 1)) == []


def test_without_coordinates_zones_decide():
    rooms = (Place(zone="a"), Place(zone="b"))
    tracks = replace(TRACKS, places=rooms, xyz_m=np.full((1000, 3), np.nan))
    right, wrong = (
        Side(Estimates(rooms, tracks.xyz_m, tracks.xyz_m[:, 0], np.eye(2)[guess], np.ones(1000, bool)), tracks)
        for guess in (tracks.place, np.zeros(1000, int))
    )
    [finding] = duel(wrong, right, np.ones(10))
    assert (finding.passed, finding.text[:39]) == (False, "30.0% of zones are wrong, against 0.0%;")
