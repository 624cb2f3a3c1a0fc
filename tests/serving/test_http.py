"""What holds for every route: whole bodies, known parameters, cursors, streams and the OpenAPI document."""

import asyncio
import gzip
import json
import re
import sqlite3
import subprocess
import sys
import time
from collections import defaultdict

import pytest

from radiofix.serving.routes import ROUTES

RSSI = {"02:00:00:00:00:00": -50}
CONSOLE = {"x-radiofix-console": "1"}


def scans(count, **fields):
    return {"scans": [{"device": "cart", "time": 1.7e9 + n // 3, "rssi": RSSI, **fields} for n in range(count)]}


def start(api, method, path, headers, messages=()):
    """A request whose client sends `messages` and then waits. Gives its task, and a queue of what it is sent."""
    incoming, outgoing = asyncio.Queue(), asyncio.Queue()
    for message in messages:
        incoming.put_nowait(message)
    path, _, query = f"/v1/sites/office/{path}".partition("?")
    scope = {"type": "http", "method": method, "path": path, "raw_path": path.encode(), "query_string": query.encode()}
    scope["headers"] = [(name.encode(), value.encode()) for name, value in headers.items()]

    async def send(message):
        outgoing.put_nowait(message)
        if message["type"] == "http.response.body" and not message.get("more_body"):
            incoming.put_nowait({"type": "http.disconnect"})  # as a server says once a reply is complete

    return asyncio.create_task(api.app(scope, incoming.get, send)), outgoing


async def until(outgoing, text):
    body = b""
    async with asyncio.timeout(60):
        while text not in body:
            body += (await outgoing.get()).get("body", b"")
    return body


@pytest.mark.parametrize(("method", "path"), [("POST", "scans"), ("PUT", "uploads/monday/walk.csv")])
def test_a_body_cut_by_a_disconnect_is_refused(new_api, method, path):
    async def scenario():
        part = {"type": "http.request", "body": json.dumps(scans(1)).encode(), "more_body": True}
        headers = {"authorization": f"Bearer {new_api.admin}", "content-length": "1000"}
        task, outgoing = start(new_api, method, path, headers, [part, {"type": "http.disconnect"}])
        await task
        return outgoing.get_nowait()["status"]

    assert asyncio.run(scenario()) == 400
    assert (new_api("devices").json()["devices"], new_api.worker.bodies.taken) == ([], 0)


def test_gzip_that_is_cut_short_or_goes_on_is_refused(new_api):
    packed = gzip.compress(json.dumps(scans(1)).encode())
    bodies = packed[:-4], packed + packed, packed
    replies = [new_api("scans", content=body, headers={"content-encoding": "gzip"}) for body in bodies]
    assert [reply.status_code for reply in replies] == [400, 400, 200]


def test_every_route_refuses_a_query_parameter_that_it_does_not_know(new_api):
    names = defaultdict(lambda: "1", site="office", id="00000000-0000-4000-8000-000000000000")
    for route in ROUTES:
        reply = new_api(route.full_path.format_map(names) + "?colour=red", method=route.method)
        assert (reply.status_code, "`colour`" in reply.json()["detail"]) == (422, True), route.path


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("limit=0", 422),
        ("since=nan", 422),
        ("since=1e12", 422),
        ("limit=1&limit=2", 422),
        ("cursor=x", 422),
        ("limit=", 200),
    ],
)
def test_a_query_parameter_is_held_to_its_limits(new_api, query, status):
    assert new_api(f"devices/cart/history?{query}").status_code == status


def test_a_body_is_read_as_strictly_on_any_route(new_api):
    reply = new_api("zones", {"name": "lab", "floor": "2", "outline": [[0, 0], [4, 0], [4, 4]]})
    assert (reply.status_code, "$.floor" in reply.json()["detail"]) == (422, True)
    assert [new_api(path, content=b"").status_code for path in ("zones", "scans")] == [400, 400]


def test_a_cut_history_leads_to_the_rest_even_among_scans_of_one_time(new_api):
    new_api("scans", scans(25))
    pages = [new_api("devices/cart/history?limit=10").json()]
    while pages[-1]["next"]:
        pages.append(new_api(f"devices/cart/history?limit=10&cursor={pages[-1]['next']}").json())
    times = [[at["time"] for at in page["positions"]] for page in reversed(pages)]
    assert [len(page) for page in times] == [5, 10, 10]
    assert [at for page in times for at in page] == [scan["time"] for scan in scans(25)["scans"]]


def test_a_replay_with_no_room_for_every_device_leads_to_the_others(api):
    now = time.time()
    api("scans", {"scans": [{"device": name, "time": now, "rssi": RSSI} for name in ("a", "b/&", "c")]})
    path = f"history?since={now - 9}&until={now + 9}&limit=2"
    first = api(path).json()
    second = api(f"{path}&cursor={first['next']}").json()
    assert ([*first["devices"]], [*second["devices"]], second["next"]) == (["a", "b/&"], ["c"], None)


@pytest.mark.parametrize("site", ["office", "empty"])
def test_an_endless_anchor_name_is_refused_on_every_path(api, site):
    name = "a" * 201
    scan = {"device": "cart", "time": 5, "rssi": {name: -50}}
    visit = {"id": "v", "device": "cart", "waypoints": [{"time": at, "truth": {"zone": "lab"}} for at in (0, 9)]}
    replies = [
        api("scans", {"scans": [scan]}, site=site),
        api("scans", scans(1, age_s={name: 1}), site=site),
        api("locate", {"tracks": [{"scans": [scan]}]}, site=site),
        api("readings", {"readings": [{"receiver": name, "device": "cart", "rssi": -50}]}, site=site),
        api("visits", visit | {"scans": [scan]}, site=site),
    ]
    assert [(reply.status_code, "200" in reply.json()["detail"]) for reply in replies] == [(422, True)] * 5


def test_idle_streams_do_not_block_an_export(new_api):
    new_api("scans", scans(1))
    new_api.worker.streams.limit = 1

    async def scenario():
        task, outgoing = start(new_api, "GET", "stream", {"authorization": f"Bearer {new_api.admin}"})
        await until(outgoing, b"cart")
        replies = await new_api.send("stream"), await new_api.send("devices/cart/export")
        task.cancel()
        await asyncio.wait([task])
        return [reply.status_code for reply in replies]

    assert asyncio.run(scenario()) == [503, 200]
    assert (new_api.worker.streams.taken, new_api.worker.exports.taken) == (0, 0)


def test_an_export_that_cannot_start_says_why(new_api, monkeypatch):
    def unreadable(*_):
        raise sqlite3.OperationalError("disk I/O error")

    monkeypatch.setattr("radiofix.serving.routes.devices.export_device", unreadable)
    reply = new_api("devices/cart/export")
    assert (reply.status_code, "disk I/O" in reply.json()["detail"], new_api.worker.exports.taken) == (503, True, 0)


def test_a_stream_with_a_pulse_says_that_it_is_alive_and_who_is_gone(new_api):
    new_api("scans", scans(1))

    async def scenario():
        _, outgoing = start(new_api, "GET", "stream?pulse=true", {"authorization": f"Bearer {new_api.admin}"})
        first = await until(outgoing, b"event: pulse")
        await new_api.send("devices/cart", method="DELETE")
        return first, await until(outgoing, b"event: gone")

    first, later = asyncio.run(scenario())
    assert re.search(rb'"cart".*event: pulse\ndata: {"time":\d', first, re.DOTALL)
    assert b'event: gone\ndata: {"device":"cart"}' in later


@pytest.mark.parametrize("method", ["DELETE", "POST"])
def test_a_sessions_end_ends_its_streams_on_any_worker_and_no_other_session(new_api, start_api, method):
    def sign_in():
        reply = new_api("/v1/session", {"token": new_api.admin}, token="", headers=CONSOLE)
        return CONSOLE | {"cookie": reply.headers["set-cookie"].partition(";")[0]}

    ended, kept, other = sign_in(), sign_in(), start_api()

    async def scenario():
        task, outgoing = start(other, "GET", "stream?pulse=true", ended)
        await until(outgoing, b"pulse")
        await new_api.send("/v1/session", {"token": new_api.admin}, method=method, token="", headers=ended)
        await asyncio.wait_for(task, 60)

    asyncio.run(scenario())
    assert [new_api("devices", token="", headers=session).status_code for session in (ended, kept)] == [401, 200]


def test_a_slow_look_up_holds_up_no_other_request(new_api):
    async def scenario():
        loop, answered = asyncio.get_running_loop(), asyncio.Event()
        database = new_api.worker.access._database
        database.set_trace_callback(lambda _: asyncio.run_coroutine_threadsafe(answered.wait(), loop).result(60))
        waiting = asyncio.create_task(new_api.send("devices"))
        page = await new_api.send("/console/main.js")
        held_up = not waiting.done()
        answered.set()
        return page.status_code, held_up, (await waiting).status_code

    assert asyncio.run(scenario()) == (200, True, 200)


def test_the_openapi_document_has_every_route_and_no_loose_reference(new_api):
    reply = new_api("/openapi.json", token="")
    document = reply.json()
    listed = {(method.upper(), path) for path, operations in document["paths"].items() for method in operations}
    assert listed == {(route.method, route.full_path) for route in ROUTES}
    assert set(re.findall(r'"#/components/schemas/(.*?)"', reply.text)) <= set(document["components"]["schemas"])
    assert document["components"]["schemas"]["ScansRequest"]["properties"]["scans"]["maxItems"] == 10_000
    assert document["components"]["schemas"]["Cell"]["type"] == "array"


def test_the_commands_start_without_litestar():
    code = "import sys, radiofix.cli, radiofix.serving.launch.commands; sys.exit('litestar' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
