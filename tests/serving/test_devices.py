"""Devices by name: their details, finding them, their last fix, and their stays."""

import asyncio
import json
import re
import sqlite3
import tarfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from radiofix.cli import device as commands
from radiofix.cli import webhook as hooks
from radiofix.db.connections import opened
from radiofix.errors import InputError, RefusedError
from radiofix.serving.http.cursors import to_cursor
from radiofix.serving.live import background, presence
from radiofix.serving.live.presence import follow_devices
from radiofix.simulation.office import office_radio
from radiofix.store.live.retention import expire, tidy
from radiofix.store.sites import change_site, load_site
from radiofix.store.whereabouts.finding import find_device
from radiofix.store.whereabouts.stays import StayFilter, find_stays
from radiofix.types.geography import Tie
from radiofix.types.zones import Zone

on_both = pytest.mark.usefixtures("either_database")
WEST, EAST = 3, 21


def box(left, right):
    return (left, -9), (right, -9), (right, 30), (left, 30)


ZONES = Zone("west", box(-20, 12)), Zone("east", box(12, 50)), Zone("ward", box(-21, 51))


class Office:
    """`ward` lies round the zones `west` and `east`."""

    def __init__(self, api, zones=ZONES):
        self.api, self.radio = api, office_radio()
        self.set(zones=zones)

    def set(self, **settings):
        self.site = change_site(self.api.settings, "office", lambda site: replace(site, **settings))
        self.api.worker.champions.refresh()
        self.api.worker.access.forget()

    def send(self, device, xs, start_s=None, sent=True):
        """One scan a second along the corridor. By default the last is from just now."""
        start_s = time.time() - len(xs) + 1 if start_s is None else start_s
        heard = self.radio.hear(np.array([[x, 7, 1.2] for x in xs]), np.random.default_rng(0)).tolist()
        rssi = [{a.id: dbm for a, dbm in zip(self.radio.anchors, row, strict=True) if dbm} for row in heard]
        scans = [{"device": device, "time": start_s + n, "rssi": one} for n, one in enumerate(rssi)]
        self.api("scans", {"scans": scans, "sent": time.time() if sent else None}).raise_for_status()

    def put(self, device, **details):
        return self.api(f"devices/{device}", details, method="PUT")

    def ids(self, query=""):
        return [one["device"] for one in self.api(f"devices?{query}").raise_for_status().json()["devices"]]

    def follow(self, **settings):
        with opened(self.api.settings) as database:
            follow_devices(database, replace(self.site, **settings))

    def expire(self, **settings):
        with opened(self.api.settings) as database:
            expire(database, replace(self.site, **settings))

    def stays(self, query=""):
        self.follow()
        return self.api(f"stays?{query}").raise_for_status().json()["stays"]


@pytest.fixture
def ward(api):
    return Office(api)


@on_both
def test_devices_are_found_by_zone_at_any_level_and_by_what_they_are(ward):
    for device, x in ("p1", WEST), ("p2", EAST), ("b1", WEST), ("stranger", EAST):
        ward.send(device, [x] * 3)
    ward.put("p1", name="Pump 1", type="pump", labels={"owner": "ICU", "make": "Braun"})
    ward.put("p2", name="Pump 2", type="Pump", labels={"owner": "A&E"})
    ward.put("b1", name="Bed 1", type="bed", labels={"owner": "ICU"})
    ward.put("p3", name="Pump 3", type="pump")
    for query, expected in {
        "zone=ward&type=pump": "p1 p2",
        "zone=West": "b1 p1",
        "floor=0&label=owner%3Dicu": "b1 p1",
        "floor=1": "",
        "label=owner:ICU&label=make": "p1",
        "status=stale": "p3",
        "q=braun+PUMP": "p1",
    }.items():
        assert ward.ids(query) == expected.split(), query
    first = ward.api("devices?type=pump&limit=2").json()
    assert ward.ids(f"type=pump&limit=2&cursor={first['next']}") == ["p3"]
    one = ward.api("devices/p1").json()
    assert (one["name"], one["zones"], one["zone"]) == ("Pump 1", ["ward", "west"], "west")
    assert 0.5 < one["zone_probability"] <= 1
    assert first["devices"][0] == one
    assert ward.api("devices/p9").status_code == 404


def test_a_change_keeps_what_it_does_not_mention_and_refuses_what_it_does_not_know(ward):
    ward.put("p1", name="Pump 1", type="pump", labels={"owner": "ICU"})
    changed = ward.put("p1", name="Pump one", type=None).json()
    assert (changed["name"], changed["type"], changed["labels"]) == ("Pump one", None, {"owner": "ICU"})
    assert (changed["status"], changed["time"], changed["last_fix"]) == ("stale", 0, None)
    for bad in {"nmae": "x"}, {"name": " "}, {"name": "a\nb"}, {"labels": {"k": "v" * 2000}}:
        assert ward.put("p1", **bad).status_code == 422
    assert ward.put("irk:00112233445566778899aabbccddeeff", name="Phone").status_code == 422
    ward.set(max_devices=1)
    assert "max_devices" in ward.put("p2", name="Pump 2").json()["detail"]


@on_both
def test_the_last_fix_outlives_empty_scans_and_for_a_registered_device_the_scans_themselves(ward):
    ward.put("pump", name="Pump 12")
    for device in ("pump", "stranger"):
        ward.send(device, [WEST] * 5)
    placed = ward.api("devices/pump").json()
    ward.api("scans", {"scans": [{"device": "pump", "rssi": {}}]})
    for _ in ("before it is followed", "and after"):
        deaf = ward.api("devices/pump").json()
        assert (deaf["status"], deaf["x"], deaf["last_fix"]) == ("no_signal", None, placed["last_fix"])
        ward.follow()
    assert (placed["last_fix"]["x"], placed["last_fix"]["time"]) == (placed["x"], placed["time"])

    ward.expire(keep_scans_days=1e-12)
    [kept] = ward.api("devices?zone=west").json()["devices"]
    assert (kept["device"], kept["status"], kept["last_fix"]) == ("pump", "stale", placed["last_fix"])
    assert [(stay["device"], stay["duration_s"]) for stay in ward.stays("zone=west")] == [("pump", 4), ("stranger", 4)]
    kinds = {json.loads(line)["kind"] for line in ward.api("devices/pump/export").text.splitlines()}
    assert kinds == {"details", "presence", "stay", "span"}

    ward.api("devices/pump", method="DELETE")
    assert (ward.ids(), {stay["device"] for stay in ward.stays()}) == ([], {"stranger"})
    with opened(ward.api.settings) as database:
        for table in ("device_details", "presence", "stays", "spans"):
            assert not database.execute(f"SELECT 1 FROM {table} WHERE device = 'pump'").fetchall()
    ward.expire(keep_stays_days=1e-12)
    assert ward.stays() == []


@on_both
def test_stays_are_kept_at_every_level_and_say_how_they_ended(ward):
    start_s = round(time.time()) - 3000
    ward.put("pump", name="Pump 12", type="pump")
    ward.send("pump", [WEST] * 100 + [EAST] * 100, start_s)
    ward.send("pump", [WEST] * 50, start_s + 1000)
    ward.send("bed", [EAST] * 20, start_s)
    stays = ward.stays("type=pump")
    assert [(stay["zone"], stay["reason"], stay["end"] is None) for stay in stays] == [
        ("west", "moved", False),
        ("ward", "silent", False),
        ("east", "silent", False),
        ("ward", None, True),
        ("west", None, True),
    ]
    assert [stay["duration_s"] for stay in stays] == pytest.approx([100, 199, 99, 49, 49], abs=5)
    assert (stays[1]["start"], stays[1]["end"], stays[1]["name"]) == (start_s, start_s + 199, "Pump 12")
    assert ward.stays(f"device=pump&since={start_s + 150}&until={start_s + 900}") == stays[1:3]
    assert [stay["device"] for stay in ward.stays("zone=east")] == ["pump", "bed"]

    paged, cursor = [], ""
    while cursor is not None:
        page = ward.api(f"stays?limit=2&cursor={cursor}").json()
        paged, cursor = paged + page["stays"], page["next"]
    assert paged == ward.stays()
    leaves = ward.api("events?event=leave").json()["events"]
    assert [(one["zone"], one["reason"], one["name"]) for one in leaves] == [
        ("west", "moved", "Pump 12"),
        ("east", "silent", "Pump 12"),
        ("ward", "silent", "Pump 12"),
    ]


def test_a_stay_is_not_broken_by_scans_that_were_held_up(ward):
    start_s = round(time.time()) - 100
    ward.send("pump", [WEST] * 20, start_s)
    ward.follow()
    ward.follow(stale_after_s=1e-6)
    assert [stay["reason"] for stay in ward.stays("zone=ward")] == ["silent"]
    ward.send("pump", [WEST] * 20, start_s + 20)
    assert [(stay["start"], stay["end"], stay["duration_s"]) for stay in ward.stays("zone=ward")] == [
        (start_s, None, 39)
    ]


def test_stays_move_with_the_scans_when_a_clock_turns_out_to_be_slow(ward, eventually):
    ward.send("pump", [WEST] * 40 + [EAST] * 40, time.time() - 500 - 79, sent=False)
    before = ward.stays()

    def corrected():
        ward.send("pump", [EAST], time.time() - 500, sent=False)
        return (stays := ward.stays())[0]["start"] > before[0]["start"] and stays

    after = eventually(corrected)
    assert [stay["zone"] for stay in after] == [stay["zone"] for stay in before] == ["west", "ward", "east"]
    assert [one["start"] for one in after] == pytest.approx([one["start"] + 500 for one in before], abs=2)
    assert after[0]["duration_s"] == before[0]["duration_s"]


def test_a_site_without_events_has_stays_in_its_learned_zones_and_events_once_they_are_switched_on(api, eventually):
    ward = Office(api, zones=())
    ward.send("pump", [WEST] * 5)
    [stay] = eventually(lambda: ward.api("stays").json()["stays"])
    assert ward.api("events").json()["events"] == []
    ward.set(zone_events=True)
    ward.send("pump", [WEST])
    [event] = eventually(lambda: ward.api("events").json()["events"])
    assert (event["event"], event["zone"], round(event["time"], 3)) == ("enter", stay["zone"], stay["start"])


def test_a_tag_counts_for_its_device_however_it_is_sent_and_a_swap_keeps_the_history(ward):
    def read(tag):
        ward.api("readings", {"readings": [{"device": tag, "receiver": "02:00:00:00:00:00", "rssi": -50}]})

    ward.send("c3:00:00:1a:2b:3c", [WEST] * 3, time.time() - 60)
    assert ward.put("C3-00-00-1A-2B-3C", name="Pump 12").json()["device"] == "c3:00:00:1a:2b:3c"
    ward.send("C300001A2B3C", [WEST], time.time() - 50)
    commands.swap("office", "pump 12", "c3:00:00:4d:5e:6f")
    ward.api.worker.access.forget()
    read("C3:00:00:4D:5E:6F")
    assert ward.ids() == ward.ids("q=pump") == ["c3:00:00:1a:2b:3c"]
    assert len(ward.api("devices/c3:00:00:1a:2b:3c/history").json()["positions"]) == 5
    assert ward.api("devices/c3:00:00:4d:5e:6f").json()["name"] == "Pump 12"
    ward.put("bed", name="Bed")
    with pytest.raises(RefusedError, match="stands for"):
        commands.swap("office", "bed", "c3:00:00:4d:5e:6f")


def test_each_subscription_gets_the_events_that_it_asks_for(ward, webhook, eventually):
    ward.put("pump", name="Pump 12", type="pump")
    hooks.add("office", "left", webhook.url, ["leave"], ["West"], ["pump"], "moved")
    hooks.add("office", "missing", webhook.url, ["silent"], ["ward"], ["pump"])
    ward.site = load_site(ward.api.settings, "office")
    with opened(ward.api.settings) as database:
        eventually(lambda: ward.api.worker._background._running.get("office", [None])[0] == ward.site)
        for device in ("pump", "bed"):
            ward.send(device, [WEST] * 10 + [EAST] * 40)
        ward.follow()
        follow_devices(database, replace(ward.site, stale_after_s=1e-6, silent_after_s=1e-6), running_s=0)
        assert ward.api("events?event=silent").json()["events"] == []  # the server has only just started
        for _ in ("once", "however long it lasts"):
            ward.follow(silent_after_s=1e-6)
        eventually(lambda: not database.execute("SELECT 1 FROM outbox").fetchall())
    assert sorted((one["event"], one["zone"], one["name"]) for one in webhook.messages) == [
        ("leave", "west", "Pump 12"),
        ("silent", "east", "Pump 12"),
    ]
    assert "silent" not in {event["event"] for event in ward.api("events").json()["events"]}
    assert len(ward.api("events?event=silent").json()["events"]) == 2

    hooks.remove("office", "left")
    assert [hook.name for hook in load_site(ward.api.settings, "office").webhooks] == ["missing"]
    for url, events in ("ftp://host/secret", None), ("http://host:secret/", None), (webhook.url, ["exit"]):
        with pytest.raises(InputError) as refusal:
            hooks.add("office", "bad", url, events)
        assert "secret" not in str(refusal.value)


def test_a_tied_site_speaks_degrees_and_geojson(ward):
    ward.send("pump", [WEST] * 3)
    ward.put("lost", name="Never heard")
    assert "site tie" in ward.api("devices?format=geojson").json()["detail"]
    ward.set(tie=Tie(0, 10))
    at = ward.api("devices/pump").json()
    assert (at["longitude"], at["latitude"]) == pytest.approx((10 + at["x"] / 111_319.5, at["y"] / 110_574.3), abs=1e-8)
    assert ward.api("devices/pump/history").json()["positions"][-1]["latitude"] == at["latitude"]
    scan = {"rssi": {"02:00:00:00:00:00": -50}}
    for path, body in ("locate", {"tracks": [{"scans": [scan]}]}), ("scans", {"scans": [{"device": "z", **scan}]}):
        assert ward.api(path, body).json()["positions"][0]["longitude"] == pytest.approx(10, abs=0.001)
    ward.api("devices/z", method="DELETE")
    reply = ward.api("devices", headers={"accept": "application/geo+json"})
    assert reply.headers["content-type"] == "application/geo+json"
    assert reply.json() == ward.api("devices?format=geojson").json()
    lost, pump = reply.json()["features"]
    assert (lost["geometry"], pump["geometry"]["coordinates"]) == (None, [at["longitude"], at["latitude"]])
    assert pump["properties"] == at


def test_a_filtered_stream_says_when_a_device_stops_passing(ward):
    ward.put("pump", type="pump")
    for device in ("pump", "bed"):
        ward.send(device, [WEST] * 3, time.time() - 60)
    ward.follow()

    async def scenario():
        scope = {
            "type": "http",
            "method": "GET",
            "path": (path := "/v1/sites/office/stream"),
            "raw_path": path.encode(),
        }
        scope["query_string"] = b"zone=west&type=pump&after=0"
        scope["headers"] = [(b"authorization", f"Bearer {ward.api.admin}".encode())]
        outgoing, body = asyncio.Queue(), b""
        streaming = asyncio.create_task(ward.api.app(scope, asyncio.Queue().get, outgoing.put))
        async with asyncio.timeout(60):
            while b"last_fix" not in body:
                body += (await outgoing.get()).get("body", b"")
            await asyncio.to_thread(ward.send, "pump", [EAST] * 40)
            while b"event: gone" not in body:
                body += (await outgoing.get()).get("body", b"")
        streaming.cancel()
        return body

    text = asyncio.run(scenario()).decode()
    assert set(re.findall(r'"device":"(\w+)"', text)) == {"pump"}
    assert set(re.findall(r'"zone":"(\w+)"', text)) == {"west"}
    assert "event: enter" in text


def test_the_events_and_presence_of_format_1_become_stays_and_last_fixes(settings):
    with tarfile.open(Path(__file__).parents[1] / "servers" / "format_1" / "home.tar.xz") as archive:
        archive.extractall(settings.home.parent, filter="data")
    with closing(sqlite3.connect(settings.home / "radiofix.db")) as old, old:
        (last, last_s, _), (_, fix_s, fix) = old.execute(
            "SELECT seq, time_s, position FROM scans ORDER BY time_s DESC LIMIT 2"
        )
        old.execute("UPDATE scans SET position = ? WHERE seq = ?", (b'{"status":"no_signal"}', last))
        state = {"zone": "lab", "since_s": fix_s - 5, "dwelt": False, "next_zone": "lab", "next_since_s": None}
        state = json.dumps(state | {"present": True, "time_s": fix_s}).encode()
        old.execute("INSERT INTO presence VALUES ('office', 'cart', ?, 1, ?)", (last, state))
        event = "INSERT INTO events VALUES (NULL, 'office', 'cart', 'leave', 'hall', ?, 30, ?, 0, 0)"
        old.execute(event, (fix_s - 5, time.time()))
    site = load_site(settings, "office")
    with opened(settings) as database:
        follow_devices(database, site)
        stays, _ = find_stays(database, "office", StayFilter(), 10)
        cart = find_device(database, site, "cart")
    assert [(stay.zone, stay.duration_s, stay.reason) for stay in stays] == [("hall", 30, None), ("lab", 5, "silent")]
    assert (cart.time, cart.last_fix.time, cart.last_fix.x) == (last_s, fix_s, json.loads(fix)["x"])


@on_both
@pytest.mark.parametrize("archived", [False, True])
def test_a_backlog_is_followed_in_pages_and_gives_the_same_stays(ward, monkeypatch, archived):
    xs, start_s, pages = ([WEST] * 20 + [EAST] * 20) * 3, time.time() - 5000, []
    read = presence.scans_between

    def stays(device):
        with opened(ward.api.settings) as database:
            ward.send(device, xs, start_s, sent=False)
            database.execute("UPDATE devices SET received_s = ?", (start_s + len(xs),))  # the server was down since
            if archived:
                tidy(database, ward.site, now=True)
        return [(one["zone"], one["start"], one["end"], one["reason"]) for one in ward.stays(f"device={device}")]

    def noting(*arguments):
        pages.append(read(*arguments))
        return pages[-1]

    monkeypatch.setattr("radiofix.serving.live.background.follow_devices", lambda *_: None)
    at_once = stays("whole")
    monkeypatch.setattr(presence, "SCANS_AT_ONCE", 7)
    monkeypatch.setattr(presence, "scans_between", noting)
    assert stays("paged") == at_once and len(at_once) == 7
    assert sum(map(len, pages)) == len(xs) and max(map(len, pages)) <= 1 + presence.SHORT_S


@on_both
def test_odd_queries_get_an_answer_or_a_refusal_and_never_a_failure(ward):
    ward.send("pump", [WEST] * 3)
    ward.follow()
    cursors = [to_cursor(key) for key in ("\0", [1e300, "\0", -1e300, ""], [-1e300, "a", 0, "b"], {}, 5)]
    for path in (
        *(f"{path}?cursor={cursor}" for path in ("devices", "stays") for cursor in cursors),
        *(f"{path}?{key}=%00'%25" for path in ("stays", "report") for key in ("device", "zone", "type")),
        "devices/%00",
        "devices?floor=99999999999999999999&label=%3D&q=%20",
        "stays?since=1e10",
        "report?until=0",
        "report?since=0&timezone=America/Adak&format=html",
        "report?since=0&until=1e-9&format=csv&table=occupancy",
        "report?timezone=%00",
        "report?timezone=Europe",
    ):
        assert ward.api(path).status_code in (200, 404, 422), path


def test_a_lasting_failure_of_stays_is_logged_once_and_they_go_on_after_it(api, monkeypatch, caplog, eventually):
    rounds = []

    def disk_full(database, site):
        rounds.append(site.name)
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(background, "follow_devices", disk_full)
        eventually(lambda: rounds.count("office") >= 3)
        api("scans", {"scans": [{"device": "pump", "rssi": {office_radio().anchors[0].id: -50}}]})
    eventually(lambda: api("stays").json()["stays"])
    logged = [record for record in caplog.records if record.message == "Stays could not be followed"]
    assert [record.fields["site"] for record in logged].count("office") == 1
