"""One contract for every method."""

from functools import cache

import numpy as np
import pytest
import torch

from radiofix.errors import InputError
from radiofix.models.evaluation.metrics import measure
from radiofix.models.inference.locator import Locator
from radiofix.models.methods import METHODS, load_method, method_options
from radiofix.models.training import fitting
from radiofix.models.training.fitting import fit_model
from radiofix.models.training.loop import Batches

pytestmark = pytest.mark.parametrize("method", METHODS)


def quick(method, epochs=8):
    return method_options(
        method, {"epochs": epochs} if "epochs" in load_method(method).Options.__struct_fields__ else {}
    )


@pytest.fixture(scope="module")
def fitted(office, tmp_path_factory):
    """fitted(method) is the stored model, and the torch network that it was exported from."""

    @cache
    def fit(method):
        folder, networks = tmp_path_factory.mktemp(method), []
        with pytest.MonkeyPatch.context() as patch:
            export = fitting.export
            patch.setattr(fitting, "export", lambda network, *rest: (networks.append(network), export(network, *rest)))
            fit_model(method, quick(method), office.train, office.validation, 1.0, folder)
        return Locator(folder), networks[-1]

    return fit


def test_it_learns_the_building(method, fitted, office):
    metrics = measure(fitted(method)[0].follow(office.gate), office.gate)
    guessing_the_centre_m = np.linalg.norm(office.gate.xyz_m - office.train.xyz_m.mean(axis=0), axis=1).mean()
    assert metrics.n == len(office.gate)
    assert metrics.mean_m < 0.6 * guessing_the_centre_m
    assert metrics.floor_accuracy > 0.85
    assert 0.75 < metrics.radius_coverage < 0.99


def test_the_stored_model_answers_as_the_network_does(method, fitted, office):
    locator, network = fitted(method)
    tracks = office.gate.with_anchors(locator.card.anchors)
    with torch.no_grad():
        expected_m = network(*Batches(tracks, network)[np.arange(len(tracks))]).xyz_m.numpy() + locator.card.origin_m
    assert np.abs(locator.follow(office.gate).xyz_m - expected_m).max() < 1e-3


def test_a_position_ignores_later_scans_and_other_tracks(method, fitted, office):
    locator = fitted(method)[0]
    whole_m = locator.follow(office.gate).xyz_m
    start = office.gate.first[-1]
    for length in (1, 2, 5, 40):
        rows = np.arange(start, start + length)
        assert np.abs(locator.follow(office.gate.take(rows)).xyz_m - whole_m[rows]).max() < 1e-3


def test_silence_gives_no_signal_and_no_scans_give_nothing(method, fitted, office):
    locator = fitted(method)[0]
    silent = office.gate.with_rssi(np.zeros_like(office.gate.rssi_dbm)).take(np.arange(3))
    assert np.isfinite(locator.follow(silent).xyz_m).all()
    assert [(at.status, at.x) for at in locator.follow(silent).positions()] == [("no_signal", None)] * 3
    assert locator.follow(office.gate.take(np.arange(0))).positions() == []


def test_one_seed_gives_one_model(method, office, tmp_path):
    few = office.train.take(office.train.track < 2)
    for name in "ab":
        fit_model(method, quick(method, epochs=1), few, office.validation, 1.0, tmp_path / name)
    a, b = (Locator(tmp_path / name).follow(office.validation).xyz_m for name in "ab")
    assert np.array_equal(a, b)


def test_an_unknown_key_lists_the_known_ones(method):
    with pytest.raises(InputError, match=r"Unknown key 'epoch'.*seed"):
        method_options(method, {"epoch": "3"})
