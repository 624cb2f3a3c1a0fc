from dataclasses import replace

import numpy as np
import pytest

from radiofix.models.evaluation.drift import find_drift
from radiofix.models.readings import Readings
from radiofix.models.tracks import Place, Tracks


@pytest.fixture
def changes(office):
    def changes(rssi_dbm, anchors=office.gate.anchors, survey=office.train, surveyed_s=0.0):
        live = replace(office.gate.with_rssi(rssi_dbm), anchors=anchors)
        drift = find_drift(survey, np.broadcast_to(surveyed_s, len(survey)), live, np.arange(len(live)))
        return {(anchors.index(change.anchor), change.kind): change for change in drift.changes}

    return changes


def shifted(rssi_dbm, columns, by_db):
    rssi_dbm = rssi_dbm.copy()
    rssi_dbm[:, columns] += by_db * (rssi_dbm[:, columns] < 0)
    return rssi_dbm


def test_new_walks_and_a_louder_phone_raise_no_alarm(changes, office):
    assert changes(office.gate.rssi_dbm) == changes(shifted(office.gate.rssi_dbm, slice(None), 7)) == {}


@pytest.mark.parametrize(("by_db", "kind"), [(10, "louder"), (-10, "quieter")])
def test_a_shifted_anchor_is_named(changes, office, by_db, kind):
    assert set(changes(shifted(office.gate.rssi_dbm, 1, by_db))) == {(1, kind)}


def test_a_replaced_anchor_is_gone_and_new_in_the_same_area(changes, office):
    rssi_dbm = np.column_stack([office.gate.rssi_dbm, office.gate.rssi_dbm[:, 1]])
    rssi_dbm[:, 1] = 0
    found = changes(rssi_dbm, (*office.gate.anchors, "successor"))
    assert set(found) == {(1, "gone"), (24, "new")}
    area = found[1, "gone"].areas[0]  # that access point is on the ground floor, near (9, 7)
    assert (area.floor, np.hypot(area.x - 9, area.y - 7) < 4) == (0, True)


def test_swapped_anchors_are_both_named(changes, office):
    rssi_dbm = office.gate.rssi_dbm.copy()
    rssi_dbm[:, [0, 3]] = rssi_dbm[:, [3, 0]]
    assert {anchor for anchor, _ in changes(rssi_dbm)} == {0, 3}


def test_a_newer_survey_ends_the_alarm(changes, office):
    louder = replace(office.train.with_rssi(shifted(office.train.rssi_dbm, 1, 20)), track=office.train.track + 9)
    both, dates_s = office.train.followed_by(louder), np.repeat([0, 1e7], len(louder))
    assert changes(shifted(office.gate.rssi_dbm, 1, 20), survey=both, surveyed_s=dates_s) == {}


def without(tracks, anchor, scans):
    """With that anchor unheard in the scans of a mask."""
    readings = tracks.readings
    return replace(tracks, readings=readings.where((readings.anchor != anchor) | ~scans[readings.scan]))


def found_in(survey, live, arrival):
    drift = find_drift(survey, np.zeros(len(survey)), live, arrival)
    return {(change.anchor, change.kind, change.replaces) for change in drift.changes}


def test_an_anchor_that_dies_after_normal_traffic_is_named_and_one_that_comes_and_goes_is_not(office):
    live = office.gate.followed_by(office.validation)
    since_s = live.time_s - live.time_s[live.first]
    for anchor in (1, 8, 12):
        dead = without(live, anchor, since_s >= 100)
        assert found_in(office.train, dead, since_s) == {(live.anchors[anchor], "gone", None)}
    assert found_in(office.train, without(live, 12, since_s % 100 >= 50), since_s) == set()


def test_a_room_that_people_have_stopped_entering_does_not_make_its_beacon_gone(office):
    survey, live = (
        replace(one, readings=one.readings.where(one.readings.rssi_dbm > -75))  # each beacon reaches little further
        for one in (office.train, office.train)
    )
    zones = np.array([place.zone for place in live.places])[live.place]
    for room in sorted({zone for zone in zones if zone.startswith("room 0")}):
        elsewhere = live.take(zones != room)
        assert found_in(survey, elsewhere, np.arange(len(elsewhere))) == set(), room


def test_a_renamed_node_of_a_small_home_is_offered_as_the_old_ones_replacement(hear):
    rooms = ("kitchen", "study", "hall")

    def stays(visits):
        rssi_dbm = np.array([[*hear(rooms[room]).values(), 0] for room in visits], np.float32)
        count, places = len(visits), tuple(Place(zone=room) for room in rooms)
        nowhere = np.full((count, 3), np.nan)
        readings, time_s = Readings.of_dense(rssi_dbm), 5.0 * np.arange(count)
        return Tracks((*rooms, "pantry"), places, readings, time_s, np.zeros(count, int), nowhere, np.array(visits))

    survey, parked = stays([0, 1, 2] * 30), stays([0] * 60)
    assert found_in(survey, parked, parked.time_s) == set()
    rssi_dbm = parked.rssi_dbm.copy()
    rssi_dbm[45:] = rssi_dbm[45:, [3, 1, 2, 0]]
    renamed = {("kitchen", "gone", None), ("pantry", "new", "kitchen")}
    assert found_in(survey, parked.with_rssi(rssi_dbm), parked.time_s) == renamed
