from dataclasses import replace

import numpy as np
import pytest

from radiofix.models.evaluation.drift import find_drift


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
