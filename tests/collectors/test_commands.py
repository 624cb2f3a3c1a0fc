"""`survey`, `doctor` and `collect --replay`, run without the platform's packages."""

import json
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

from radiofix.collectors.doctor import _check_readings
from radiofix.collectors.radios import HeardAdvert, Sweep
from radiofix.collectors.radios.recordings import read_recording
from radiofix.collectors.survey.discovery import Discovery
from radiofix.collectors.survey.places import parse_places
from radiofix.errors import InputError
from radiofix.flows.datasets.scans import to_tracks
from radiofix.flows.readers import read_survey
from radiofix.simulation.bluez import Advert
from radiofix.types.collectors import Orders
from radiofix.types.scans import Truth

BEACONS = ["00:00:00:00:00:01", "00:00:00:00:00:02"]
BRIEFLY = ["--seconds=1", "--readings=3"]


@pytest.fixture
def beacons(bluez):
    """Its `adverts` are sent twenty times a second, and `rounds` counts how often they have been."""
    over, air = threading.Event(), SimpleNamespace(rounds=0)
    air.adverts = [*(Advert(one, -60) for one in BEACONS), Advert("5a:00:00:00:00:01", -40, random=True)]

    def send():
        while not over.wait(0.05):
            bluez.advertise(air.adverts)
            air.rounds += 1

    thread = threading.Thread(target=send)
    thread.start()
    yield air
    over.set()
    thread.join()


def test_an_offline_survey_resumes_undoes_and_is_read_by_ingest(command, beacons, tmp_path, eventually):
    out = tmp_path / "survey.csv"
    command("survey", "--out", out, "--at", "-1.5,2", "--floor=1", "--zone=lab, east", *BRIEFLY)
    command("survey", "--out", out, "--at=9,9", *BRIEFLY)
    assert command("survey", "--out", out, "--undo")["visits"] == ["-1.5,2 lab, east on floor 1"]
    assert "other kind" in command("survey", "--out", out, "--zone=hall", status=1)["error"]

    walking = command.start("survey", "--out", out, "--walk", "0,0 4,0 4,3")
    for waypoint in ("0,0", "4,0", "4,3"):
        while f"to {waypoint}," not in (said := walking.stderr.readline()):
            assert said
        if waypoint != "0,0":
            eventually(lambda arrival=beacons.rounds + 40: beacons.rounds >= arrival)
        print(file=walking.stdin, flush=True)
    assert json.loads(walking.communicate()[0])["anchors"] == BEACONS

    tracks, _ = to_tracks(read_survey([out]), 1.0)
    stay, walk = (tracks.xyz_m[tracks.track == number, :2] for number in (0, 1))
    assert list(tracks.anchors) == BEACONS and (stay == (-1.5, 2)).all() and tracks.track.max() == 1
    assert ((walk[:, 1] == 0) | (walk[:, 0] == 4)).all() and (np.diff(walk.sum(axis=1)) > 0).all() and len(walk) > 3


def test_beacons_that_share_an_id_are_separate_anchors_even_if_never_heard_together(command, beacons, tmp_path):
    def stand(point, *senders):
        frames = [
            (f"00:00:00:00:00:{number:02}", b"\x02\x15" + bytes(19) + bytes([minor, 197])) for number, minor in senders
        ]
        beacons.adverts = [Advert(address, -60, apple=frame) for address, frame in frames]
        return command("survey", "--out", tmp_path / "survey.csv", f"--at={point}", *BRIEFLY)["anchors"]

    alone = "ibeacon:00000000-0000-0000-0000-000000000000:0:9"
    assert stand("0,0", (1, 7), (2, 7), (3, 9)) == [*BEACONS, alone]
    assert stand("50,0", (4, 9), (5, 7)) == [*BEACONS, "00:00:00:00:00:04", "00:00:00:00:00:05", alone]


def test_a_file_of_another_kind_is_not_overwritten(command, tmp_path):
    (tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    assert "left alone" in command("survey", "--out", tmp_path / "notes.csv", "--at=1,1", status=1)["error"]
    assert (tmp_path / "notes.csv").read_text() == "a,b\n1,2\n"


def test_visits_made_out_of_range_are_sent_later_and_an_undone_one_never(command, server, settings, beacons):
    server.enrol(settings)
    server.stop()
    for zone in ("kitchen", "slip"):
        command("survey", "--zone", zone, *BRIEFLY)
    assert command("survey", "--undo")["unsent"] == 2
    server.start()
    assert command("survey", "--list") == {"visits": ["kitchen"], "anchors": BEACONS, "unsent": 0}
    assert server.rows("SELECT state FROM visits ORDER BY received_s") == [("waiting",), ("withdrawn",)]
    assert server.rows("SELECT anchor FROM anchors") == [(one,) for one in BEACONS]


def test_a_survey_keeps_the_steady_and_leaves_out_passers_by():
    events = [HeardAdvert(second, "beacon", -70) for second in range(0, 30, 3)]
    events += [HeardAdvert(10 + tenth / 10, "watch", -50) for tenth in range(100)] + [HeardAdvert(5, "known", -95)]
    events += [
        Sweep(second, {"ap": -60, "mine": -30, **({"hotspot": -55} if second < 15 else {})})
        for second in range(0, 30, 5)
    ]
    discovery = Discovery(Orders(anchors=("known",), ignored=("mine",)), (), {})
    assert discovery.steady(events, 30, walking=False) == {"beacon": 10, "known": 1, "ap": 6}
    assert set(discovery.steady(events, 30, walking=True)) == {"beacon", "known", "ap", "hotspot"}


def test_places_are_read_as_typed():
    assert parse_places("1.5, -2 meeting room", 3) == [Truth(1.5, -2, None, 3, "meeting room")]
    for text in ("1", "1,2,3,4", "1,nan", "1,2 3,4,5", "", "3;4"):
        with pytest.raises(InputError):
            parse_places(text)


@pytest.mark.parametrize(
    ("fault", "check", "remedy"),
    [
        ({"has_adapter": False}, "bluetooth", "Plug one in"),
        ({"errors": {"GetManagedObjects": ["org.freedesktop.DBus.Error.AccessDenied"] * 9}}, "bluetooth", "usermod"),
        ({}, "readings", "Bring a beacon near"),
    ],
)
def test_doctor_fails_with_a_remedy_when_nothing_can_be_collected(
    command, server, settings, bluez, fault, check, remedy
):
    server.enrol(settings)
    vars(bluez).update(fault)
    checks = command("doctor", "--seconds=0.5", "--radio=ble", status=1)["checks"]
    assert [(one["name"], remedy in one["detail"]) for one in checks if one["result"] == "failed"] == [(check, True)]


def test_doctor_shows_the_rate_and_the_nearest_steady_ids(command, server, settings, beacons):
    assert "radiofix invite" in command("doctor", "--seconds=0.5", status=1)["checks"][0]["detail"]
    server.enrol(settings)
    checks = {one["name"]: one["detail"] for one in command("doctor", "--seconds=1")["checks"]}
    assert "a second" in checks["readings"] and BEACONS[0] in checks["readings"] and "5a:" not in checks["readings"]
    assert {"clock", "server", "spool", "bluetooth"} < checks.keys()


@pytest.mark.parametrize(("phone_period_s", "blamed"), [(10.24, "adapter"), (0.2, "anchors")])
def test_doctor_blames_slow_beacons_only_if_the_adapter_lets_repeats_through(phone_period_s, blamed):
    beacons = [
        HeardAdvert(at_s + part_s, one, -60) for one in BEACONS for at_s in (1, 11.24) for part_s in (0, 0.001, 0.002)
    ]
    phone = [HeardAdvert(at_s, "passing 5a", -50) for at_s in np.arange(0, 12, phone_period_s)]
    checks = _check_readings(sorted(beacons + phone), 12, {one: one for one in BEACONS}, SimpleNamespace(fixed=False))
    assert [check.name for check in checks if check.result != "ok"] == [blamed]


def test_wifi_that_does_not_work_leaves_bluetooth_to_collect(command, server, settings, beacons):
    server.enrol(settings)
    checks = command("doctor", "--seconds=0.5", "--radio=both", "--interface=absent0")["checks"]
    (wifi,) = (one for one in checks if one["name"] == "wifi")
    assert wifi["result"] == "warning" and ("no WiFi" in wifi["detail"] or "does not scan" in wifi["detail"])


@pytest.mark.parametrize("path", ["tetam/tracks/straight_03_all_sensors.mbd", "wifine/val", "wifi220/val"])
def test_a_replay_stores_the_scans_that_the_file_holds(command, server, settings, survey, path):
    path = survey(path.partition("/")[0]).parent / path
    path = min(path.glob("*.csv")) if path.is_dir() else path
    tracks, _ = to_tracks(read_survey([path]), 1.0)
    server.enrol(settings)
    assert "listens for" in command("collect", "--replay", path, status=1)["error"]
    server.listen_for(anchors=[anchor for anchor in tracks.anchors if anchor])
    for _ in range(2):
        assert command("collect", "--replay", path, "--speed=inf", "--start=recorded")["backlog"] == 0
    stored = [(row.time_s, row.scan.rssi) for row in server.scans()]
    scans = [{a: r for a, r in zip(tracks.anchors, row, strict=True) if r} for row in tracks.rssi_dbm.tolist()]
    assert stored == list(zip(tracks.time_s.tolist(), scans, strict=True))


def test_a_replay_from_now_ends_in_the_present(command, server, settings, tmp_path):
    (tmp_path / "walk.csv").write_text("time;a;note\n2020-01-01T00:00:00;-60;door\n2020-01-01T01:00:00;-61;\n")
    server.enrol(settings)
    server.listen_for(anchors=["a"])
    command("collect", "--replay", tmp_path / "walk.csv", "--speed=inf")
    assert [time.time() - at for (at,) in server.rows("SELECT time_s FROM scans")] == pytest.approx([3600, 0], abs=60)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no signal strengths"),
        (b"\xff\xfe\0a", "UTF-8"),
        (b"time,anchor,rssi\n1,a,loud\n", "line 2: 'loud'"),
        (b"time,anchor,rssi\n1,a\n", "line 2: 2 fields"),
        (b"time,anchor,rssi\nnoon,a,-60\n", "'noon' is not a time"),
        (b"time,a\n46024.41667,-60\n46024.41672,-61\n", "count days"),
        (b"time,device,anchor,rssi\n1,x,a,-60\n1,y,a,-60\n", "It has: x, y"),
    ],
)
def test_a_recording_that_cannot_be_played_says_why(tmp_path, content, cause):
    (tmp_path / "bad.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_recording(tmp_path / "bad.csv", "pi", fixed=False)
