"""Large sites: many anchors, and buildings that share their coordinates. All of it is simulated."""

from dataclasses import replace

import numpy as np
import pytest

from radiofix.flows.datasets.scans import to_tracks
from radiofix.flows.readers import read_survey
from radiofix.models.evaluation.metrics import measure
from radiofix.models.inference.locator import Locator
from radiofix.models.methods import method_options
from radiofix.models.training.fitting import fit_model
from radiofix.simulation.campus import Campus

WALKS = 8  # on each floor


@pytest.fixture(scope="module")
def campus(tmp_path_factory):
    """Training, validation and judged walks."""
    folder = tmp_path_factory.mktemp("campus")
    for number, walk in enumerate(Campus(3, 2, 350, (2, 1)).walks(WALKS, np.random.default_rng(0))):
        walk.write(folder / f"{number:03}.csv")
    tracks = to_tracks(read_survey([folder]), 1.0)[0]
    turn = tracks.track % WALKS
    return tracks.take(turn > 1), tracks.take(turn == 1), tracks.take(turn == 0)


def fitted(method, train, validation, folder):
    fit_model(method, method_options(method, {}), train, validation, 1.0, folder)
    return Locator(folder)


@pytest.fixture(scope="module")
def locator(campus, tmp_path_factory):
    return fitted("tracker", *campus[:2], tmp_path_factory.mktemp("grid"))


def test_the_default_method_keeps_every_anchor_and_tells_the_buildings_apart(locator, campus):
    judged = campus[2]
    metrics = measure(estimates := locator.follow(judged), judged)
    assert len(locator.card.anchors) == 2100
    assert (metrics.no_signal, metrics.building_accuracy, metrics.floor_accuracy) == (0, 1, 1)
    assert metrics.mean_m < 2
    assert estimates.positions()[-1].building == "building 2"


def test_a_baseline_keeps_the_buildings_apart_too(campus, tmp_path):
    metrics = measure(fitted("wknn", *campus[:2], tmp_path).follow(campus[2]), campus[2])
    assert metrics.building_accuracy == 1
    assert metrics.mean_m < 3


def test_neither_the_order_of_readings_nor_other_scans_change_a_code(locator, campus):
    scans = campus[2].take(np.arange(20)).heard()
    backwards = [locator.encode([dict(reversed(scan.items()))])[0] for scan in scans]
    assert np.abs(locator.encode(scans) - backwards).max() < 1e-3


def test_ages_from_a_wrong_clock_change_nothing(locator, campus):
    scans = campus[2].take(np.arange(20)).heard()
    assert np.array_equal(locator.encode(scans, [dict.fromkeys(scan, 3600.0) for scan in scans]), locator.encode(scans))


def test_another_device_costs_little(locator, campus):
    judged = campus[2]
    louder = judged.with_rssi(judged.rssi_dbm + 8 * (judged.rssi_dbm < 0))
    assert measure(locator.follow(louder), judged).mean_m < 1.5 * measure(locator.follow(judged), judged).mean_m


def test_room_names_alone_give_zones(office, tmp_path):
    train, validation = (replace(part, xyz_m=part.xyz_m * np.nan) for part in (office.train, office.validation))
    assert measure(fitted("grid", train, validation, tmp_path).follow(office.gate), office.gate).zone_accuracy > 0.7
