import numpy as np
import pytest

from radiofix.models.inference.estimates import Estimates
from radiofix.models.inference.stillness import steadied, steadied_tracks
from radiofix.models.readings import Readings
from radiofix.models.tracks import Place, Tracks
from radiofix.simulation.office import office_radio

RADIO = office_radio()
PARKED_M = np.array([5.0, 7.0, 1.2])


def recorded(xyz_m, period_s=1.0, rssi_dbm=None, seed=0):
    """One track along these positions, with estimates that scatter by half a metre on each axis."""
    random, count = np.random.default_rng(seed), len(xyz_m)
    rssi_dbm = RADIO.hear(xyz_m, random) if rssi_dbm is None else rssi_dbm
    names, zeros = tuple(anchor.id for anchor in RADIO.anchors), np.zeros(count, int)
    tracks = Tracks(names, (Place(),), Readings.of_dense(rssi_dbm), np.arange(count) * period_s, zeros, xyz_m, zeros)
    estimated_m = xyz_m + random.normal(0, 0.5, xyz_m.shape) * [1, 1, 0]
    return tracks, Estimates((Place(),), estimated_m, np.full(count, 2.0), np.ones((count, 1)), rssi_dbm.any(axis=1))


def parked_then_walking(parked, walking, step_m=1.1):
    return PARKED_M + np.append(np.zeros(parked), np.arange(1, walking + 1))[:, None] * [step_m, 0, 0]


def on_three_channels(count, seed=1):
    """As a real Bluetooth tag is heard while it stands: in one of three fades from each anchor."""
    random = np.random.default_rng(seed)
    fades_dbm = RADIO.hear(np.tile(PARKED_M, (3, 1)), random, random.normal(0, 4, (3, len(RADIO.anchors))))
    return fades_dbm[random.integers(3, size=count)]


def travel_m(xyz_m):
    return np.linalg.norm(np.diff(xyz_m, axis=0), axis=1).sum()


def test_a_parked_device_stays_put_at_the_mean_of_its_estimates():
    tracks, raw = recorded(parked_then_walking(600, 0))
    steady = steadied_tracks(raw, tracks)
    assert (steady.moving[30:] == 0).all()
    assert travel_m(steady.xyz_m[30:]) < 1 < 400 < travel_m(raw.xyz_m[30:])
    assert np.linalg.norm(steady.xyz_m[-1] - PARKED_M) < 0.55
    assert [at.moving for at in steady.positions()[::599]] == [None, False]


@pytest.mark.parametrize("seed", range(5))
def test_a_device_that_leaves_is_followed_within_three_seconds(seed):
    tracks, raw = recorded(parked_then_walking(120, 15), seed=seed)
    steady = steadied_tracks(raw, tracks)
    assert steady.moving[119] == 0
    assert (steady.moving[122:] == 1).all()
    assert np.array_equal(steady.xyz_m[122:], raw.xyz_m[122:])


def test_readings_that_repeat_show_a_stop_and_the_first_steps_at_once():
    xyz_m = parked_then_walking(60, 10, step_m=0.15)
    rssi_dbm = np.vstack([on_three_channels(60), RADIO.hear(xyz_m[60:], np.random.default_rng(2))])
    tracks, raw = recorded(xyz_m, 0.5, rssi_dbm)
    moving = steadied_tracks(raw, tracks).moving
    assert (moving[12:60] == 0).all()
    assert (moving[64:] == 1).all()


def test_a_walking_phone_that_repeats_its_last_scan_is_not_taken_for_parked():
    xyz_m = parked_then_walking(0, 45, step_m=0.4)
    tracks, raw = recorded(xyz_m, rssi_dbm=RADIO.hear(xyz_m, np.random.default_rng(0))[::5].repeat(5, axis=0))
    assert np.array_equal(steadied_tracks(raw, tracks).xyz_m, raw.xyz_m)


def test_a_model_of_zones_alone_holds_a_zone_that_flickers_and_lets_go_of_one_that_is_left():
    tracks, raw = recorded(parked_then_walking(200, 0))
    first = np.append(np.random.default_rng(0).uniform(0.3, 0.95, 190), np.full(10, 0.01))
    first[:20] = 0.9
    places, nothing = (Place(zone="store"), Place(zone="hall")), np.full((200, 3), np.nan)
    raw = Estimates(places, nothing, nothing[:, 0], np.column_stack([first, 1 - first]), raw.heard)
    steady = steadied_tracks(raw, tracks)
    assert raw.place[:190].sum() > 30
    assert steady.place[:190].sum() == 0
    assert (steady.place[193:] == 1).all()
    assert np.allclose(steady.place_probability.sum(axis=1), 1)
    assert np.isnan(steady.xyz_m).all()
    assert np.isnan(steady.radius_m).all()


def spelled(name, row):
    return name.replace(":", "-") if row % 3 else name.upper().replace(":", "")


def test_answers_do_not_depend_on_batches_or_on_how_a_scan_is_spelled():
    xyz_m = parked_then_walking(2_100, 10)
    rssi_dbm = RADIO.hear(xyz_m, np.random.default_rng(0))
    rssi_dbm[50] = 0
    tracks, raw = recorded(xyz_m, rssi_dbm=rssi_dbm)
    whole, state = steadied_tracks(raw, tracks), b"a state of another format"
    for row, scan in enumerate(tracks.heard()):
        sent = {"gone": None, "unknown": 127} | {spelled(name, row): scan[name] for name in reversed(scan)}
        one, (state,) = steadied(raw.take([row]), [sent], [tracks.time_s[row]], [state])
        assert one.positions() == whole.take([row]).positions()
    assert whole.moving[51] == 0
    assert len(state) < 600
