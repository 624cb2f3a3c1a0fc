import time
from contextlib import closing

import numpy as np
import pytest

from radiofix.db.connections import connect
from radiofix.flows.datasets.manifests import current_dataset, exclude_tracks, load_readings
from radiofix.flows.ingest.uploads import ingest_uploads, uploads_waiting
from radiofix.serving.champions import Champions, FolderRegistry
from radiofix.serving.positioning.ahead import ScansJob
from radiofix.serving.positioning.join import Joiner, ReadingsJob
from radiofix.serving.positioning.record import Recorder
from radiofix.store.access.tokens import Role, create_token
from radiofix.store.live.retention import expire
from radiofix.store.sites import Site, create_site
from radiofix.store.surveys.visits import site_visits, store_tapped_visit, store_visit, withdraw_visit
from radiofix.types.scans import DeviceScan, Reading, Scan, Truth
from radiofix.types.visits import Visit, Waypoint


@pytest.fixture
def recorder(either_database, settings, tmp_path):
    create_site(settings, Site(name="lab"))
    with closing(connect(settings)) as database:
        yield Recorder(database, Champions(settings, FolderRegistry(tmp_path)))


def walk(device, start_s, speed_m_s=1.0):
    return [
        DeviceScan(
            device=device, time=start_s + n, rssi={"a": -50.0 - n, "phone": -40.0}, truth=Truth(n * speed_m_s, 0)
        )
        for n in range(10)
    ]


def stored(settings):
    return load_readings(settings, "lab", current_dataset(settings, "lab").tracks)


def test_scans_and_readings_with_truth_are_taken_once_and_bad_ones_hold_nothing_up(settings, recorder):
    recorder.record([ScansJob("lab", [DeviceScan(device="live", rssi={"a": -50.0})], 0)])
    assert not uploads_waiting(settings, "lab")
    recorder.database.execute("INSERT INTO ignored_anchors VALUES ('lab', 'phone')")
    recorder.record(
        [ScansJob("lab", [*walk("cart", 1000), *walk("cart", 5000), *walk("millimetres", 0, 1000)], time.time())]
    )
    readings = [Reading(receiver="b", device="tag", time=n / 2, rssi=-70.0, truth=Truth(3, 3)) for n in range(7)]
    Joiner(recorder).record([ReadingsJob("lab", readings, time.time())])
    assert uploads_waiting(settings, "lab")

    (note,) = ingest_uploads(settings, "lab").notes
    assert "move faster" in note and len(list(settings.home.glob("sites/lab/refused/*.csv"))) == 1
    assert stored(settings).groupby("track")["anchor"].agg(lambda a: "".join(a)).sort_values().tolist() == [
        "a" * 10,
        "a" * 10,
        "b" * 7,
    ]
    assert not uploads_waiting(settings, "lab") and not ingest_uploads(settings, "lab").ingested


def test_a_visit_of_a_tag_waits_for_a_receiver_that_is_behind(settings, recorder):
    database, start_s = recorder.database, time.time() // 1 - 60
    grant = create_token(database, Role.COLLECTOR)[1]
    database.execute(
        "INSERT INTO collectors VALUES ('lab', 'late', true, ?, ?, ?, NULL, NULL)", (grant.id, start_s, start_s)
    )

    def upload(receiver):
        readings = [Reading(receiver=receiver, device="tag", time=start_s + n, rssi=-70.0) for n in range(-5, 15)]
        Joiner(recorder).record([ReadingsJob("lab", readings, time.time())])

    waypoints = [Waypoint(start_s + at_s, Truth(x, y)) for at_s, x, y in ((0, 0, 0), (4, 4, 0), (8, 4, 2))]
    store_visit(database, "lab", Visit(id="walk", device="tag", waypoints=waypoints), grant)
    upload("prompt")
    assert "late" in str(ingest_uploads(settings, "lab")) and uploads_waiting(settings, "lab")
    upload("late")
    ingest_uploads(settings, "lab")
    late = stored(settings).query("anchor == 'late'")
    assert np.array_equal(late[["x", "y"]], [(min(n, 4), max(n - 4, 0) / 2) for n in range(9)])


def test_visits_to_named_rooms_fill_all_three_splits(settings, recorder):
    grant = create_token(recorder.database, Role.COLLECTOR)[1]
    for start_s, zone in ((100, "kitchen"), (200, "room 12")):
        scans = [Scan(time=start_s + n, rssi={"a": -start_s / 4, "b": -60.0 - n % 5}) for n in range(20)]
        waypoints = [Waypoint(start_s + at_s, Truth(zone=zone)) for at_s in (0, 20)]
        store_visit(recorder.database, "lab", Visit(id=zone, device="pi", waypoints=waypoints, scans=scans), grant)
    assert ingest_uploads(settings, "lab").notes == []
    assert len({(track.kind, track.split) for track in current_dataset(settings, "lab").tracks}) == 2 * 3


def test_the_readings_of_a_visit_do_not_expire_while_it_waits(recorder):
    readings = [Reading(receiver="a", device="tag", time=time_s, rssi=-70.0) for time_s in (50, 100, 105)]
    Joiner(recorder).record([ReadingsJob("lab", readings, 200)])
    visit = Visit(id="stay", device="tag", waypoints=[Waypoint(time_s, Truth(1, 1)) for time_s in (100, 110)])
    store_visit(recorder.database, "lab", visit, create_token(recorder.database, Role.COLLECTOR)[1])
    assert expire(recorder.database, Site(name="lab")).readings == 1
    assert sorted(recorder.database.execute("SELECT time_s FROM readings")) == [(100,), (105,)]


def stay(name, start_s, **fields):
    scans = [Scan(time=start_s + n, rssi={"a": -50.0 - n}, **fields) for n in range(5)]
    waypoints = [Waypoint(start_s + at_s, Truth(start_s / 100, 0, building="east")) for at_s in (0, 5)]
    return Visit(id=name, device="pi", waypoints=waypoints, scans=scans)


def states(database):
    return {stored.visit.id: stored.state for stored in site_visits(database, "lab")}


def test_a_visit_keeps_its_ages_steps_and_building_and_can_be_excluded_by_its_id(settings, recorder):
    grant = create_token(recorder.database, Role.COLLECTOR)[1]
    store_visit(recorder.database, "lab", stay("one", 100, age_s={"a": 3.0}, moved_m=(0.5, -1.0)), grant)
    ingest_uploads(settings, "lab")
    assert stored(settings).loc[1, ["age_s", "moved_north_m", "building"]].tolist() == [3, -1, "east"]
    assert (exclude_tracks(settings, "lab", ["one"], False)[0].used, states(recorder.database)) == (
        [],
        {"one": "excluded"},
    )
    assert exclude_tracks(settings, "lab", ["one"], True)[0].used and states(recorder.database) == {"one": "taken"}


def test_a_visit_undone_during_ingest_is_either_left_out_or_said_to_be_taken(settings, recorder, monkeypatch):
    database, answers = recorder.database, {}
    grant = create_token(database, Role.COLLECTOR)[1]
    for name, start_s in (("first", 100), ("second", 200)):
        store_visit(database, "lab", stay(name, start_s), grant)

    def undo_both(*_):
        answers.update({name: withdraw_visit(database, "lab", name, grant).state for name in ("first", "second")})

    monkeypatch.setattr("radiofix.flows.ingest.uploads.note_heard", undo_both)  # once the first is claimed
    ingest_uploads(settings, "lab")
    assert answers == {"first": "taken", "second": "withdrawn"}
    assert [track.visit for track in current_dataset(settings, "lab").tracks] == ["first"]


def test_a_tapped_walk_waits_for_the_scans_that_are_still_on_their_way(settings, recorder):
    start_s = time.time() // 1 - 70
    scans = [DeviceScan(device="pi", time=start_s + n, rssi={"a": -30.0 - n}) for n in range(61)]
    recorder.record([ScansJob("lab", scans[:3], time.time())])
    visit = Visit(id="walk", device="pi", waypoints=[Waypoint(start_s + n, Truth(n, 0)) for n in (0, 60)])
    store_tapped_visit(recorder.database, "lab", visit, create_token(recorder.database, Role.ADMIN)[1])
    assert "waits for the scans of its last 58 s" in str(ingest_uploads(settings, "lab"))
    recorder.record([ScansJob("lab", scans[3:], time.time())])
    ingest_uploads(settings, "lab")
    assert sorted(stored(settings)["x"]) == list(range(61))
