"""Steps and hindsight, which the locator gives to every method."""

from dataclasses import replace

import numpy as np
import pytest

from radiofix.models.evaluation.metrics import measure
from radiofix.models.inference.encoding import displacements
from radiofix.models.inference.locator import Locator
from radiofix.models.methods import method_options
from radiofix.models.training.fitting import fit_model

SITE = 1.25 * np.exp(2j)  # the office's axes are 2 radians from north, and the phone's strides are a fifth short


def stepping(tracks, change=lambda step_m, random: step_m):
    random = np.random.default_rng(0)
    step_m = np.diff(tracks.xyz_m[:, :2] @ [1, 1j], prepend=0) / SITE
    step_m = change(step_m + random.normal(0, 0.1, (len(tracks), 2)) @ [1, 1j], random)
    step_m[tracks.first == np.arange(len(tracks))] = complex(np.nan, np.nan)
    return replace(tracks, moved_m=np.column_stack([step_m.real, step_m.imag]))


@pytest.fixture(scope="module")
def locator(office, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stepped")
    fit_model("wknn", method_options("wknn", {}), stepping(office.train), stepping(office.validation), 1.0, folder)
    return Locator(folder)


def error_m(locator, tracks, **options):
    return measure(locator.follow(tracks, **options), tracks).mean_m


def test_the_stride_and_the_angle_to_north_are_learnt(locator):
    assert locator.card.smoothing.stride == pytest.approx(1.25, abs=0.05)
    assert locator.card.smoothing.north_rad == pytest.approx(2, abs=0.05)


def test_steps_help_and_so_does_hindsight(locator, office):
    radio_m, stepped_m = error_m(locator, office.gate), error_m(locator, stepping(office.gate))
    assert stepped_m < 0.8 * radio_m
    assert error_m(locator, office.gate, hindsight=True) < 0.95 * radio_m
    assert error_m(locator, stepping(office.gate), hindsight=True) < 0.9 * stepped_m


def test_a_model_that_never_saw_steps_finds_north_for_itself(office, office_model):
    unaware = Locator(office_model())
    assert error_m(unaware, stepping(office.gate)) < error_m(unaware, office.gate)


@pytest.mark.parametrize(
    "fault",
    [
        lambda step_m, random: step_m * np.exp(1j * np.radians(30)),
        lambda step_m, random: -step_m,
        lambda step_m, random: step_m * np.exp(2j * np.pi * random.random(len(step_m))),
        lambda step_m, random: step_m * 0,
        lambda step_m, random: step_m * 3.28,
        lambda step_m, random: np.where(random.random(len(step_m)) < 0.05, 5e4, step_m),
    ],
    ids=["compass 30 degrees off", "backwards", "in a pocket", "on an escalator", "in feet", "wild values"],
)
def test_wrong_steps_are_no_worse_than_none(locator, office, fault):
    assert error_m(locator, stepping(office.gate, fault)) < 1.05 * error_m(locator, office.gate)


def test_a_position_with_steps_needs_only_the_scans_that_the_card_names(locator, office):
    walks, (count, _) = stepping(office.gate), locator.card.reach(moved=True)
    whole_m = locator.follow(walks).xyz_m
    for last in 3, 50, 199:
        part = walks.take(np.arange(max(0, last + 1 - count), last + 1))
        moved_m = displacements([None if np.isnan(step[0]) else step for step in part.moved_m.tolist()])
        ends = np.array([0]), np.array([len(part) - 1])
        alone = locator.estimate(locator.encode(part.heard()), part.time_s, *ends, moved_m)
        assert np.abs(alone.xyz_m[0] - whole_m[last]).max() < 1e-3


@pytest.mark.parametrize("hindsight", [False, True])
def test_silence_gaps_and_equal_times_leave_every_position_finite(locator, office, hindsight):
    walks, number = stepping(office.gate), np.arange(len(office.gate))
    odd = replace(
        walks.with_rssi(walks.rssi_dbm * (number % 50 > 20)[:, None]), time_s=number // 3 + 1e4 * (number // 70)
    )
    estimates = locator.follow(odd, hindsight=hindsight)
    assert np.isfinite(estimates.xyz_m).all()
    assert np.isfinite(estimates.radius_m).all()
    assert np.array_equal(estimates.heard, number % 50 > 20)
    assert locator.follow(odd.take(np.arange(0)), hindsight=hindsight).positions() == []
