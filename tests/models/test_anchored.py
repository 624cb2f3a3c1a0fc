"""The method that starts from the anchors' places. Accuracy is left to benchmarks/anchors.py."""

from dataclasses import replace
from itertools import product

import msgspec
import numpy as np
import pytest
import torch

from radiofix.models.anchored.fitting import Known, fit_anchored, no_scans
from radiofix.models.anchored.gains import drifted_gains_db
from radiofix.models.anchored.layout import SiteLayout
from radiofix.models.anchored.memory import load_memory
from radiofix.models.anchored.network import AnchorNetwork
from radiofix.models.anchored.outlines import walls_between
from radiofix.models.anchored.samples import unlabelled_samples
from radiofix.models.evaluation.metrics import measure
from radiofix.models.inference.locator import Locator
from radiofix.models.methods.anchors import Options
from radiofix.models.readings import Readings
from radiofix.models.tracks import Place, Tracks, windows
from radiofix.simulation.office import ROOM_M, office_radio, office_walk
from radiofix.simulation.radio import STOREY_M, Anchor, SimulatedRadio
from radiofix.simulation.recording import parked_tag
from radiofix.types.anchors import AnchorPosition
from radiofix.types.scans import Truth
from radiofix.types.zones import Zone

RADIO = office_radio()


def places(radio):
    return [AnchorPosition(one.id, *one.xyz_m, int(one.xyz_m[2] // STOREY_M)) for one in radio.anchors]


def parked(radio, spots, duration_s=40):
    random = np.random.default_rng(0)
    stays = [parked_tag(radio, random, at, duration_s) for at in spots]
    truth = [at for stay in stays for at in stay.truth]
    return Tracks(
        anchors=tuple(anchor.id for anchor in radio.anchors),
        places=(Place(0), Place(1)),
        readings=Readings.of_dense(np.vstack([stay.rssi_dbm for stay in stays])),
        time_s=np.concatenate([stay.time_s for stay in stays]),
        track=np.arange(len(stays)).repeat(duration_s),
        xyz_m=np.array([(at.x, at.y, at.z) for at in truth]),
        place=np.array([at.floor for at in truth]),
    )


@pytest.fixture
def fit(tmp_path):
    def fitted(known):
        learnt = fit_anchored(known, Options(), tmp_path)[1]
        return Locator(tmp_path), learnt

    return fitted


def judged(locator, tracks):
    return measure(locator.follow(tracks), tracks)


def test_anchors_alone_give_floors_and_a_radius_that_holds(fit, office):
    locator, _ = fit(Known(places(RADIO)))
    found = judged(locator, office.gate)
    assert found.mean_m < 2.5 and found.floor_accuracy > 0.95 and found.radius_coverage > 0.8
    silent = office.gate.take(np.arange(3)).with_rssi(np.zeros((3, 24), np.float32))
    assert np.isfinite(locator.follow(silent).xyz_m).all()
    assert [at.status for at in locator.follow(silent).positions()] == ["no_signal"] * 3


def test_use_is_learnt_from_without_its_truth(fit, office):
    locator, learnt = fit(Known(places(RADIO), traffic=office.train))
    lied_to, _ = fit(Known(places(RADIO), traffic=replace(office.train, xyz_m=office.train.xyz_m[::-1])))
    assert np.array_equal(locator.follow(office.gate).xyz_m, lied_to.follow(office.gate).xyz_m)
    assert (learnt.labelled, learnt.contradicted, learnt.unheard, learnt.unplaced) == (0, (), (), ())


def test_reference_tags_teach_as_tapped_points_do(fit, office):
    tags = parked(
        RADIO, [Truth(x, y, 1.2 + STOREY_M * floor, floor) for x, y in ((3, 3), (20, 11)) for floor in (0, 1)]
    )
    alone_m = judged(fit(Known(places(RADIO)))[0], office.gate).mean_m
    locator, learnt = fit(Known(places(RADIO), references=replace(tags, places=(Place(), Place()))))  # their z tells
    assert learnt.labelled == 4
    assert judged(locator, office.gate).mean_m < 0.9 * alone_m


def test_traffic_from_one_store_room_leaves_the_rest_of_the_site_about_as_it_was(fit, office):
    corner_m = np.random.default_rng(0).uniform(0.5, 5.5, (200, 2)).tolist()
    alone_m = judged(fit(Known(places(RADIO)))[0], office.gate).mean_m
    locator, learnt = fit(Known(places(RADIO), traffic=parked(RADIO, [Truth(*at, 1.2, 0) for at in corner_m])))
    assert judged(locator, office.gate).mean_m < 1.1 * alone_m
    assert learnt.contradicted == ()


def test_anchors_on_the_wrong_floor_swapped_or_far_off_are_named_and_put_right(fit, office):
    true, stated, change = places(RADIO), places(RADIO), msgspec.structs.replace
    stated[4] = change(true[4], floor=1, z=true[4].z + STOREY_M)
    stated[13], stated[22] = change(true[22], anchor=true[13].anchor), change(true[13], anchor=true[22].anchor)
    stated[8] = change(true[8], x=true[8].x * 100)
    stated.append(AnchorPosition("mistyped-id", 12, 7, 2.6, 0))
    locator, learnt = fit(Known(stated[1:], traffic=office.train))
    heard = {one.stated.anchor: one.heard for one in learnt.contradicted}
    assert heard.keys() == {true[at].anchor for at in (4, 8, 13, 22)}
    for at in true[4], true[8], true[13], true[22]:
        assert heard[at.anchor].floor == at.floor
        assert np.hypot(heard[at.anchor].x - at.x, heard[at.anchor].y - at.y) < ROOM_M
    assert (learnt.unheard, learnt.unplaced) == (("mistyped-id",), (true[0].anchor,))
    assert judged(locator, office.gate).mean_m < 1.8


def test_a_large_site_is_learnt_by_regions_and_its_graph_answers_as_its_network(fit, tmp_path):
    spots = product(range(10), range(10))
    radio = SimulatedRadio(
        tuple(Anchor(f"{x}-{y}", (10.0 * x, 10.0 * y, 2.6), -59.0) for x, y in spots), np.empty((0, 2, 2))
    )
    stays = parked(radio, [Truth(x, y, 1.5, 0) for x, y in product(range(3, 88, 12), (5, 27, 52))], 8)
    far = [msgspec.structs.replace(at, x=at.x + 4e5, y=at.y + 5e6) for at in places(radio)]  # as in a map projection
    locator, _ = fit(Known(far, traffic=stays.take(stays.track < 1)))
    memory, layout = load_memory(tmp_path), SiteLayout(far, (), None, 1.5)
    assert len(memory.maps) > 1
    estimates = locator.follow(stays)
    assert measure(estimates, replace(stays, xyz_m=stays.xyz_m + np.array([4e5, 5e6, 0]))).mean_m < 3
    network = AnchorNetwork(layout, memory.maps, stays)
    batch = windows(stays.rssi_dbm, stays.time_s, stays.first, np.arange(len(stays)), network.window, network.history_s)
    expected_m = network(*map(torch.from_numpy, batch)).xyz_m.numpy() + layout.origin_m
    assert np.abs(estimates.xyz_m - expected_m).max() < 1e-2


@pytest.mark.parametrize(
    ("z_m", "floors", "device_z_m"),
    [
        ((2.6, 6.1), (0, 1), [1.5, 5.0]),
        ((2.6, 2.9), (-1, 4), [1.5, 1.5]),  # each above its own floor
        ((2.6, 6.1), (None, None), [1.5, 5.0]),
        ((9.0, 9.0), (0, 0), [1.5]),  # under a warehouse's roof
        ((102.6, 106.6), (1, 2), [101.5, 105.5]),  # above the sea
    ],
)
def test_devices_are_put_at_hand_height_however_z_is_counted(z_m, floors, device_z_m):
    storeys = zip(z_m, floors, strict=True)
    stated = [AnchorPosition(f"{z} {x}", x, x % 3, z, floor) for z, floor in storeys for x in (0, 5, 10)]
    assert SiteLayout(stated, (), None, 1.5).device_z_m == pytest.approx(device_z_m)


@pytest.mark.parametrize("xy_m", [[(0, 0), (5, 0), (10, 0)], [(1, 1)] * 3, [(0, 0), (0, 0.1), (900, 0)]])
def test_three_anchors_in_any_layout_give_positions_in_the_plane(fit, xy_m):
    locator, _ = fit(Known([AnchorPosition(str(number), *at) for number, at in enumerate(xy_m)]))
    one = np.zeros(1, int)
    at = locator.estimate(locator.encode([{"0": -50, "1": -70}]), np.zeros(1), one, one).positions()[0]
    assert (at.status, at.z, at.floor) == ("ok", None, None)
    assert np.hypot(at.x - xy_m[0][0], at.y - xy_m[0][1]) < 2 * at.radius_m


def test_drawn_rooms_give_the_outline_and_the_walls():
    rooms = [Zone(f"room {x}", ((x, 0), (x + 6, 0), (x + 6, 9), (x, 9))) for x in (0, 6, 12)]
    assert walls_between(rooms, np.array([[3.0, 3]]), np.array([[4.0, 4], [9, 3], [15, 3]])).tolist() == [[0, 1, 2]]
    stated = [AnchorPosition(f"{x} {y}", x, y) for x, y in product((3, 9, 15), (0, 3))]
    bare, drawn = (SiteLayout(stated, zones, None, 1.5) for zones in ((), rooms))
    deepest_m = [layout.regions()[0].cells_m[:, 1].max() + layout.origin_m[1] for layout in (bare, drawn)]
    assert deepest_m[0] < 7 < 8 < deepest_m[1] <= 9


def test_a_stay_is_one_sample_and_a_walk_is_many(office):
    assert len(unlabelled_samples(parked(RADIO, [Truth(5, 5, 1.2, 0), Truth(15, 5, 1.2, 0)], 600))) == 2
    assert len(unlabelled_samples(office.validation)) > 80
    assert len(unlabelled_samples(no_scans())) == 0


def test_no_drift_is_found_in_a_louder_device_or_in_one_corner(office):
    louder = office.gate.with_rssi(office.gate.rssi_dbm + 7 * (office.gate.rssi_dbm < 0))
    random = np.random.default_rng(0)
    spots = [at for at in office_walk(RADIO, random, 1500).truth if at.x < 8][::3]
    for traffic in louder, parked(RADIO, spots):
        assert drifted_gains_db(office.train, traffic) == {}
