"""Exchanges written from FIND3's source. tests/servers has the app's, with its websocket."""

import asyncio
import time
from types import SimpleNamespace

import httpx
import pytest

from radiofix.db.connections import opened
from radiofix.store.access.tokens import Role
from radiofix.store.live.scans import latest_scans
from radiofix.store.sites import Site, create_site
from radiofix.store.surveys.found_anchors import ignore_anchor, note_found

pytestmark = pytest.mark.usefixtures("either_database")

ROOMS = ("kitchen", "study", "hall")
TAG, STRANGER = "C2:00:00:00:00:01", "c2:00:00:00:00:99"
BODY = {"f": " Home", "d": "Phone ", "t": 1767225600123, "s": {"wifi": {"02:00:00:00:00:01": -50}}}


@pytest.fixture
def find3(settings, start_api):
    create_site(settings, Site(name="Home", find3=True))
    create_site(settings, Site(name="closed"))

    def call(path, body=None, token=None):
        async def send():
            async with httpx.AsyncClient(transport=httpx.ASGITransport(call.api.app), base_url="http://test") as http:
                return await http.request(
                    "POST" if body else "GET", f"/find3/{token or call.api.admin}/{path}", json=body
                )

        return asyncio.run(send())

    call.api = start_api()
    return call


@pytest.fixture
def clock(monkeypatch):
    """The server's, which a test moves on by adding to `ahead_s`."""
    clock, real = SimpleNamespace(ahead_s=0.0), time.time
    monkeypatch.setattr(time, "time", lambda: real() + clock.ahead_s)
    return clock


def stored(settings, device):
    with opened(settings) as database:
        return latest_scans(database, "Home", device, 100)


def test_data_is_stored_once_as_a_scan(find3):
    for path in ("data", "/data"):
        assert find3(path, BODY).json() == {"success": True, "message": "inserted data"}
    [position] = find3.api("devices/phone/history", site="Home").json()["positions"]
    assert position["time"] == 1767225600.123
    assert "no_model" in find3("api/v1/location/home/phone").json()["message"]
    assert (find3("ping").text, len(find3("now").text)) == ("pong", 13)


def test_a_time_in_seconds_is_not_taken_for_1970(find3, settings):
    assert find3("data", BODY | {"t": 1767225600}).json()["success"]
    assert [row.time_s for row in stored(settings, "phone")] == [1767225600]


def test_the_clients_of_find_learn_and_track(find3, settings):
    body = {"group": "Home", "username": "Ann", "location": "Kitchen", "wifi-fingerprint": [{"mac": "a", "rssi": -45}]}
    for path in ("learn", "track"):
        assert find3(path, body).json() == {"success": True, "message": "inserted data"}
    rows = stored(settings, "ann")
    assert [(row.scan.rssi, row.known_truth.zone) for row in rows] == [({"a": -45}, "kitchen"), ({"a": -45}, None)]
    assert not find3("learn", BODY).json()["success"]


def test_a_scan_in_a_crowd_keeps_the_anchors_that_the_site_knows(find3, settings):
    with opened(settings) as database:
        note_found(database, "Home", "visit", ["02:00:00:00:00:01", "c2:00:00:00:00:01"])
    crowd = {f"5a:{number.to_bytes(5).hex(':')}": -60 for number in range(2500)}
    sensors = {"wifi": {"02:00:00:00:00:01": -90}, "bluetooth": crowd | {TAG: -95}}
    assert "2,000 of its 2,502" in find3("data", BODY | {"s": sensors}).json()["message"]
    [rssi] = (row.scan.rssi for row in stored(settings, "phone"))
    assert (len(rssi), rssi["02:00:00:00:00:01"], rssi[TAG]) == (2000, -90, -95)


def test_an_ignored_scanner_is_not_stored(find3, settings):
    find3("api/v1/settings/passive", {"family": "home", "device": f"wifi-{TAG}", "location": "hall"})
    with opened(settings) as database:
        ignore_anchor(database, "Home", "Car-wifi")
    for scanner in ("car", "hall"):
        find3("passive", {"f": "home", "d": scanner, "s": {"wifi": {TAG: -50}}})
    assert [row.scan.rssi for row in stored(settings, f"wifi-{TAG.lower()}")] == [{"hall-wifi": -50}]


@pytest.mark.parametrize(
    "change", [{"d": " "}, {"s": None}, {"t": -1}, {"s": {"wifi": {"a": "loud"}}}, {"l": "x" * 999}]
)
def test_a_bad_body_is_a_200_without_success(find3, change):
    reply = find3("data", BODY | change)
    assert (reply.status_code, reply.json()["success"]) == (200, False)
    assert not find3.api("devices", site="Home").json()["devices"]


def test_the_roles_and_sites_of_tokens_hold_and_a_site_has_to_switch_it_on(find3):
    collector, reader = find3.api.token(Role.COLLECTOR, "Home"), find3.api.token(Role.READER, "Home")
    tokens = "wrong", find3.api.token(Role.ADMIN, "closed"), collector, reader
    for path, body in (("data", BODY), ("passive", BODY), ("api/v1/settings/passive", {"family": "home"})):
        assert [find3(path, body, token).status_code for token in tokens] == [401, 403, 200, 403], path
    for path in (
        "location/home/phone",
        "location_basic/home/phone",
        "locations/home",
        "devices/home",
        "by_location/home",
    ):
        assert [find3(f"api/v1/{path}", token=token).status_code for token in tokens] == [401, 403, 403, 200], path
    assert "find3=true" in find3("data", BODY | {"f": "closed"}).json()["message"]
    assert find3("now", token="wrong").status_code == 401


def test_passive_scanners_learn_the_rooms_and_a_parked_tag_is_never_stale(find3, hear, clock):
    def scan(room, rounds, deaf=None):
        """Each scanner reports every 45 s, with the time at which its scan began."""
        statuses = set()
        for _ in range(rounds):
            for scanner, dbm in hear(room).items():
                clock.ahead_s += 15
                statuses |= {one["status"] for one in find3.api("devices", site="Home").json()["devices"]}
                began_ms = round(1000 * (time.time() - 40))
                body = {"f": "home", "d": scanner, "t": began_ms, "s": {"wifi": {TAG: dbm, STRANGER: -60}}}
                if scanner == deaf:
                    del body["s"]["wifi"][TAG]
                assert find3("passive", body).json()["success"]
        return statuses

    for room in ROOMS:
        find3("api/v1/settings/passive", {"family": "home", "device": f"wifi-{TAG}", "location": room})
        scan(room, 16)
    find3("api/v1/settings/passive", {"family": "home", "device": f"wifi-{TAG}"})
    find3.api.train("Home")
    for room in ROOMS:
        assert "stale" not in scan(room, 5)
        assert find3(f"api/v1/location_basic/home/wifi-{TAG}").json()["data"]["loc"] == room
    assert find3("api/v1/devices/home").json()["devices"] == [f"wifi-{TAG.lower()}"]

    [room] = find3("api/v1/by_location/home?history=5&num_scanners=3").json()["locations"]
    [device] = room["devices"]
    assert (room["location"], room["total"], device["device"]) == ("hall", 1, f"wifi-{TAG.lower()}")
    assert (device["random_mac"], device["num_scanners"]) == (True, 3) and 44 <= device["active_mins"] <= 48
    for query in ("randomized=0", "num_scanners=4", "active_mins=60", "probability=1.1", "history=0"):
        assert find3(f"api/v1/by_location/home?{query}").json()["locations"] == [], query
    assert "stale" not in scan("hall", 6, deaf="study")
