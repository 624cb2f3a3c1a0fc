"""Exchanges written from FIND3's source. tests/servers has the app's, with its websocket."""

import asyncio

import httpx
import pytest

from radiofix.store.sites import Site, create_site
from radiofix.store.tokens import Role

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


def test_data_is_stored_once_as_a_scan(find3):
    for path in ("data", "/data"):
        assert find3(path, BODY).json() == {"success": True, "message": "inserted data"}
    [position] = find3.api("devices/phone/history", site="Home").json()["positions"]
    assert position["time"] == 1767225600.123
    assert "no_model" in find3("api/v1/location/home/phone").json()["message"]
    assert (find3("ping").text, len(find3("now").text)) == ("pong", 13)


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
    for path in ("location/home/phone", "location_basic/home/phone", "locations/home", "devices/home"):
        assert [find3(f"api/v1/{path}", token=token).status_code for token in tokens] == [401, 403, 403, 200], path
    assert "find3=true" in find3("data", BODY | {"f": "closed"}).json()["message"]
    assert find3("now", token="wrong").status_code == 401


def test_passive_scanners_go_from_learning_to_the_right_room(find3, hear):
    time_ms = 1767225600000

    def scan(room, rounds):
        nonlocal time_ms
        for _ in range(rounds):
            for scanner, dbm in hear(room).items():
                time_ms += 13_000
                body = {"f": "home", "d": scanner, "t": time_ms, "s": {"wifi": {TAG: dbm, STRANGER: -60}}}
                assert find3("passive", body).json()["success"]

    for room in ROOMS:
        find3("api/v1/settings/passive", {"family": "home", "device": f"wifi-{TAG}", "location": room})
        scan(room, 16)
    find3("api/v1/settings/passive", {"family": "home", "device": f"wifi-{TAG}"})
    find3.api.train("Home")
    for room in ROOMS:
        scan(room, 4)
        assert find3(f"api/v1/location_basic/home/wifi-{TAG}").json()["data"]["loc"] == room
    assert find3("api/v1/devices/home").json()["devices"] == [f"wifi-{TAG.lower()}"]
