from dataclasses import replace

import numpy as np
import pytest

from radiofix.models.evaluation.comparison import Side, compare_models
from radiofix.models.inference.locator import Estimates
from radiofix.models.readings import Readings
from radiofix.models.tracks import Place, Tracks

TRACK = np.arange(1000) // 100
ON_FLOOR_1 = TRACK >= 7
PLACES = (Place(0), Place(1))
SILENCE = Readings.of_dense(np.zeros((1000, 0)))
TRACKS = Tracks((), PLACES, SILENCE, np.arange(1000.0), TRACK, np.zeros((1000, 3)), ON_FLOOR_1.astype(int))
ERROR_M = np.random.default_rng(0).uniform(1, 3, 1000)


def side(error_m, radius_m=100.0, tracks=TRACKS):
    xyz_m = np.column_stack([error_m, np.zeros((1000, 2))])
    return Side(Estimates(PLACES, xyz_m, np.full(1000, radius_m), np.ones((1000, 2)), np.ones(1000, bool)), tracks)


def failures(new, weights=None):
    findings = compare_models(new, side(ERROR_M), np.ones(10) if weights is None else weights)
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
    [finding] = compare_models(wrong, right, np.ones(10))
    assert (finding.passed, finding.text[:39]) == (False, "30.0% of zones are wrong, against 0.0%;")


def test_with_few_tracks_doubt_does_not_favour_the_challenger():
    two = replace(TRACKS, track=TRACK // 5)
    lost_for_a_while = np.where(np.arange(1000) < 120, 8.0, 0.5)  # on one of the two tracks, so in no sure share
    new, old = (side(error_m, tracks=two) for error_m in (lost_for_a_while, ERROR_M))
    [text] = [finding.text for finding in compare_models(new, old, np.ones(2)) if not finding.passed]
    assert text.startswith("The 95th percentile is 8.00 m, against 2.89 m (with so few tracks, it may be at most 15%")


def test_a_far_worse_tail_is_refused_even_if_one_track_has_it_all():
    [text] = failures(side(np.where(np.arange(1000) < 60, 20, 0.5)))
    assert text.startswith("The 95th percentile is 20.00 m")


def test_the_gate_and_the_registered_figures_agree():
    assert side(ERROR_M).p95(np.ones(10)) == pytest.approx(np.percentile(ERROR_M, 95), abs=1e-9)
    weights = np.arange(10) % 3 + 1
    assert side(ERROR_M).p95(weights) == pytest.approx(np.percentile(ERROR_M.repeat(weights[TRACK]), 95), abs=1e-9)
    assert all("newer surveys" in finding.text for finding in compare_models(side(ERROR_M), side(ERROR_M), weights))
