"""What a user can rely on from the tracker, beyond the contract that every method keeps."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch

from radiofix.flows.datasets.scans import to_tracks
from radiofix.flows.readers import read_survey
from radiofix.flows.training.choice import better_method
from radiofix.models.evaluation.metrics import measure
from radiofix.models.inference.locator import Locator
from radiofix.models.methods import method_options
from radiofix.models.nearest import search_tree
from radiofix.models.readings import Readings
from radiofix.models.tracking.area import Area
from radiofix.models.tracking.matcher import Matcher, forgetting
from radiofix.models.tracking.misfit import Misfit
from radiofix.models.tracking.propagation import locate_anchors
from radiofix.models.tracking.radio_map import RadioMap
from radiofix.models.tracking.sequences import Sequences
from radiofix.models.training.fitting import fit_model
from radiofix.models.training.network import with_hysteresis
from radiofix.simulation.office import office_radio
from radiofix.simulation.warehouse import FORKLIFT_M_S, pallet_tag, warehouse_radio, warehouse_trip

SMALL = {"width": 64, "memory": 48, "window": 12}


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    def fitted(train, validation, epochs=6):
        folder = tmp_path_factory.mktemp("tracker")
        fit_model("tracker", method_options("tracker", {**SMALL, "epochs": epochs}), train, validation, 1.0, folder)
        return Locator(folder)

    return fitted


@pytest.fixture(scope="module")
def walked(fit, office):
    return fit(office.train, office.validation, epochs=12)


def judged(locator, tracks):
    return measure(locator.follow(tracks), tracks)


def stays(walks, every, scans):
    """A standing survey: the device stays at some of the points that these walks pass."""
    points, radio = walks.take(np.arange(0, len(walks), every).repeat(scans)), office_radio()
    random = np.random.default_rng(0)
    fades_db = random.normal(0, 2, (len(points) // scans, len(radio.anchors))).repeat(scans, axis=0)
    return replace(
        points,
        anchors=tuple(anchor.id for anchor in radio.anchors),
        readings=Readings.of_dense(radio.hear(points.xyz_m, random, fades_db)),
        time_s=np.arange(len(points), dtype=float),
        track=np.arange(len(points)) // scans,
    )


def singles(tracks):
    return replace(tracks.take(np.random.default_rng(0).permutation(len(tracks))), track=np.arange(len(tracks)))


def test_earlier_scans_improve_a_position(walked, office):
    assert judged(walked, office.gate).mean_m < judged(walked, singles(office.gate)).mean_m


def test_it_is_right_from_the_first_scan(walked, office):
    assert judged(walked, singles(office.gate)).mean_m < 2.2


def test_it_recovers_within_three_scans_of_a_jump(walked, office):
    starts = np.random.default_rng(0).integers(0, 180, (60, 2)) + np.array([0, 200])  # one in each of the two walks
    rows = np.hstack([starts[:, :1] + np.arange(12), starts[:, 1:] + np.arange(3)]).ravel()
    jumping = replace(office.gate.take(rows), time_s=np.arange(len(rows), dtype=float), track=np.arange(60).repeat(15))
    third = np.arange(14, len(rows), 15)
    after = measure(walked.follow(jumping, third), jumping.take(third))
    assert after.mean_m < 2.0
    assert after.floor_accuracy > 0.9


def test_scans_before_a_long_gap_are_forgotten(walked, office):
    walk = office.gate.take(np.arange(30))
    paused = replace(walk, time_s=walk.time_s + 3600 * (np.arange(30) >= 20))
    afresh_m = walked.follow(walk.take(np.arange(20, 30))).xyz_m
    assert np.abs(walked.follow(paused).xyz_m[20:] - afresh_m).max() < 1e-3


def test_a_tenth_of_the_scan_rate_is_no_worse_than_single_scans(walked, office):
    slow = office.gate.take(np.arange(len(office.gate)).reshape(-1, 10).T.ravel())
    slow = replace(slow, track=np.arange(20).repeat(20))
    assert judged(walked, slow).mean_m < 1.1 * judged(walked, singles(office.gate)).mean_m


@pytest.mark.parametrize("shift_db", [-8, 8])
def test_another_device_costs_at_most_a_quarter(walked, office, shift_db):
    shifted = office.gate.with_rssi(office.gate.rssi_dbm + shift_db * (office.gate.rssi_dbm < 0).astype("f4"))
    assert judged(walked, shifted).mean_m < 1.25 * judged(walked, office.gate).mean_m


def test_a_position_has_probabilities_and_runners_up(walked, office):
    for at in walked.follow(office.gate).positions():
        assert at.runner_up_floor == 1 - at.floor
        assert at.floor_probability + at.runner_up_floor_probability == pytest.approx(1, abs=1e-3)
        assert at.runner_up_zone not in (at.zone, None)
        assert at.zone_probability >= at.runner_up_zone_probability


def test_a_place_is_held_through_doubt_and_left_on_good_evidence():
    doubt = [[0.6, 0.4], [0.35, 0.65], [0.55, 0.45], [0.3, 0.7]]
    for steps, place in (doubt, 0), ([*doubt, [0.1, 0.9]], 1), ([*doubt, [0.1, 0.9], [0.6, 0.4]], 1):
        assert with_hysteresis(torch.tensor([steps]), len(steps)).argmax() == place


@pytest.mark.parametrize("kind", ["points", "single scans", "points on one floor, walks on the other"])
def test_it_follows_walks_whatever_the_survey_and_its_radius_holds(kind, fit, office):
    if kind == "single scans":
        train, validation = singles(office.train), singles(office.validation)
    elif kind == "points":
        train, validation = stays(office.train, 9, 10), stays(office.validation, 10, 10)
    else:
        upstairs = office.train.xyz_m[:, 2] > 3
        walks = office.train.take(upstairs)
        points = stays(office.train.take(~upstairs), 9, 10).with_anchors(walks.anchors)
        train = walks.followed_by(points)
        validation = office.validation
    metrics = judged(fit(train, validation, epochs=1), office.gate)
    assert metrics.mean_m < 2.2
    assert metrics.floor_accuracy > 0.95
    assert 0.8 < metrics.radius_coverage < 0.995


def test_room_names_alone_give_zones_and_no_coordinates(fit, office):
    train, validation = (replace(part, xyz_m=part.xyz_m * np.nan) for part in (office.train, office.validation))
    locator = fit(train, validation, epochs=2)
    assert judged(locator, office.gate).zone_accuracy > 0.8
    at = locator.follow(office.gate).positions()[0]
    assert (at.status, at.x, at.radius_m) == ("ok", None, None)
    assert at.zone_probability > at.runner_up_zone_probability


def test_forklifts_and_pallets_are_found_in_their_aisle(fit, tmp_path):
    def recorded(name, recordings):
        for number, recording in enumerate(recordings):
            recording.write(tmp_path / name / f"{number:03}.csv")
        return to_tracks(read_survey([tmp_path / name]), 1.0)[0]

    radio, random = warehouse_radio(), np.random.default_rng(0)
    survey = recorded("survey", [warehouse_trip(radio, random, 400) for _ in range(11)])
    locator = fit(survey.take(survey.track < 10), survey.take(survey.track == 10), epochs=4)
    forklifts = recorded("forklifts", [warehouse_trip(radio, random, 100, FORKLIFT_M_S) for _ in range(5)])
    pallets = recorded("pallets", [pallet_tag(radio, random, 60) for _ in range(200)])
    assert judged(locator, forklifts).zone_accuracy > 0.75
    assert judged(locator, pallets).zone_accuracy > 0.75


def test_the_automatic_choice_replaces_only_a_model_that_is_clearly_worse(office, tmp_path):
    figures = fit_model("wknn", method_options("wknn", {}), office.train, office.validation, 1.0, tmp_path).validation
    assert better_method(figures, office) is None
    assert better_method(msgspec.structs.replace(figures, mean_m=2 * figures.mean_m), office) in ("wknn", "srl-knn")


def test_validation_tracks_are_judged_unseen_and_then_learnt(office, tmp_path):
    upstairs = office.train.xyz_m[:, 2] > 3
    train, validation = office.train.take(~upstairs), office.train.take(upstairs)
    options = method_options("tracker", {**SMALL, "epochs": 2, "refit": 0.5})
    fitted = fit_model("tracker", options, train, validation, 1.0, tmp_path)
    assert fitted.validation.floor_accuracy < 0.1
    assert [epoch.validation_error is None for epoch in fitted.curve] == [False, True]
    assert judged(Locator(tmp_path), office.gate).floor_accuracy > 0.9


def test_the_radius_widens_for_readings_unlike_the_surveys_and_not_for_another_gain(office):
    cells_m = office.train.cells()[1]
    misfit = Misfit(office.train, cells_m, office.validation)
    cell, heard_dbm = torch.tensor(search_tree(cells_m).query(office.gate.xyz_m)[1]), office.gate.rssi_dbm
    anchors = np.arange(heard_dbm.shape[1])

    def widening(rssi_dbm):
        return float(misfit(torch.tensor(rssi_dbm * (heard_dbm < 0)).float(), cell).median())

    assert widening(heard_dbm - 8) == pytest.approx(widening(heard_dbm), abs=1e-3)
    assert widening(heard_dbm * (anchors % 5 > 0)) < 1.15
    assert widening(heard_dbm - 15 * (anchors % 2)) > 1.8
    assert widening(heard_dbm * (anchors == 0)) > 1.25


def test_a_model_owns_up_to_readings_unlike_the_surveys(walked, office):
    heard_dbm = office.gate.rssi_dbm
    shade_db = np.resize(np.float32([0, 15]), heard_dbm.shape[1])
    shaded = office.gate.with_rssi(heard_dbm - shade_db * (heard_dbm < 0))
    assert judged(walked, shaded).mean_m > 1.3 * judged(walked, office.gate).mean_m
    assert judged(walked, shaded).radius_coverage > 0.9


def test_an_anchor_is_found_although_its_antenna_favours_one_side():
    spots_m, anchor_m = np.mgrid[0:20:2, 0:16:2, 1:2].reshape(3, -1).T.astype(float), np.array([9.0, 7.0, 1.0])
    distance_m = np.hypot(np.linalg.norm(spots_m - anchor_m, axis=1), 1.2)
    level_dbm = -50 - 20 * np.log10(distance_m) + 5 * (spots_m - anchor_m)[:, 0] / distance_m
    [found_m] = locate_anchors(spots_m, level_dbm[:, None], np.ones((len(spots_m), 1), bool))
    assert np.linalg.norm(found_m - anchor_m) < 0.7


def test_the_map_averages_a_stay_allows_for_gain_and_forgets_when_told_to(office):
    survey, radio, random = stays(office.train, 9, 10), office_radio(), np.random.default_rng(0)
    area = Area(survey)
    nodes = np.arange(0, len(area.nodes_m), 3)
    matcher, cells_m = Matcher(RadioMap(survey, area), nodes, method_options("tracker", {})), area.nodes_m[nodes]
    here_m, there_m = random.choice(office.gate.xyz_m, (2, 100))

    def error_m(places_m, rate, gain_db=0.0):
        rssi_dbm = torch.tensor(np.stack([radio.hear(at_m, random, gain_db) for at_m in places_m], axis=1)).float()
        age = torch.arange(len(places_m)).flip(0).expand(100, -1)
        belief = matcher(torch.zeros(100, len(nodes)), rssi_dbm, age, torch.full((100, 1), rate)).numpy()
        return np.linalg.norm(belief @ cells_m / belief.sum(1, keepdims=True) - here_m, axis=1).mean()

    one_m = error_m([here_m], 0.0)
    assert error_m([here_m] * 8, 0.0) < 0.85 * one_m
    assert error_m([here_m] * 8, 0.0, gain_db=8.0) < one_m
    assert error_m([there_m] * 7 + [here_m], 8.0) < 1.25 * one_m < error_m([there_m] * 7 + [here_m], 0.0)


def test_scans_from_before_a_move_are_stale_although_the_device_stands_again():
    xyz_m = np.zeros((1, 6, 3), np.float32)
    xyz_m[0, 3:, 0] = 2
    rate = forgetting(Sequences(np.zeros((1, 6, 1)), np.ones((1, 6)), xyz_m, np.zeros((1, 6))), 1.0)[0]
    assert rate[2] == 0 < rate[5] < rate[4] < rate[3]
