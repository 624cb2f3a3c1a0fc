"""Both clients against the API's routes, over a link that loses answers."""

import asyncio
import json
import time
from datetime import datetime
from itertools import count, islice

import httpx
import numpy as np
import pandas as pd
import pytest

from radiofix import ApiError, AsyncClient, Client, DeviceScan, InputError, Reading, Scan, UnreachableError, ZoneEvent
from radiofix.simulation.office import office_radio, office_walk


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr("radiofix.client.exchanges.FIRST_WAIT_S", 0)


def linked(kind, handle, **options):
    client = kind("http://test", **options)
    client._http = client._transport(**client._link.options, transport=httpx.MockTransport(handle))
    return client


@pytest.fixture(params=["sync", "async"])
def call(request, api):
    """The server gets every request, and every other answer is lost."""

    async def handle(sent):
        answer = await httpx.ASGITransport(api.app).handle_async_request(sent)
        call.requests += 1
        call.media = sent.headers["content-type"]
        if call.requests % 2:
            raise httpx.ReadTimeout("lost")
        return httpx.Response(answer.status_code, content=await answer.aread())

    def call(method, *args, **options):
        if request.param == "async":
            return asyncio.run(getattr(linked(AsyncClient, handle, token=api.admin), method)(*args, **options))
        return getattr(linked(Client, lambda sent: asyncio.run(handle(sent)), token=api.admin), method)(
            *args, **options
        )

    call.requests = 0
    return call


def test_a_dataframe_goes_in_batches_and_is_stored_once_despite_retries(call, api, office_files, monkeypatch):
    monkeypatch.setattr("radiofix.client.exchanges.BATCH_VALUES", 200)
    walk = pd.read_csv(min(office_files.iterdir()), nrows=30).assign(device="cart")
    reply = call("send", "office", walk)
    assert call.requests > 4
    stored = call("history", "office", "cart")
    assert [position.x for position in stored] == [position.x for position in reply.positions]
    assert (len(stored), reply.accepted + reply.duplicates) == (30, 30)
    assert '"truth":{' not in api("devices/cart/export").text
    assert call("locate", "office", walk).positions[0].x == pytest.approx(stored[-1].x, abs=1e-3)


def test_many_tracks_go_as_columns_unless_a_value_does_not_fit(call):
    track = [Scan(rssi={"02:00:00:00:00:00": np.float32(-50), "b": -60}, time=datetime(2026, 1, 1), moved_m=(1, 2))]
    [one] = call("locate", "office", [track]).positions
    for last, media in ((track, "application/msgpack"), ([Scan(rssi={"b": None})], "application/json")):
        *positions, _ = call("locate", "office", [track] * 20 + [last]).positions
        assert ([at.x for at in positions], call.media) == (pytest.approx([one.x] * 20, abs=1e-3), media)


def test_history_follows_the_cursor_to_its_start(call, monkeypatch):
    monkeypatch.setattr("radiofix.client.exchanges.HISTORY_PAGE", 4)
    call("send", "empty", [DeviceScan(device="cart", time=1.7e9 + n, rssi={}) for n in range(10)])
    assert [at.time - 1.7e9 for at in call("history", "empty", "cart")] == list(range(10))
    assert [at.time - 1.7e9 for at in call("history", "empty", "cart", limit=2)] == [8, 9]


def test_hindsight_is_asked_for_and_changes_nothing_that_is_stored(call):
    walk = office_walk(office_radio(), np.random.default_rng(7), 20).scans("cart", time.time() - 200)
    live = [at.x for at in call("send", "office", walk).positions]
    later = [at.x for at in call("history", "office", "cart", hindsight=True)]
    assert len(later) == len(live) and later != pytest.approx(live, abs=1e-3)
    assert [at.x for at in call("history", "office", "cart")] == live
    with pytest.raises(ApiError, match="no champion"):
        call("history", "empty", "cart", hindsight=True)


def test_a_long_dataframe_is_scans_or_readings(call, api):
    times = pd.to_datetime([5, 5, 9], unit="s")
    table = pd.DataFrame({"Time": times, "tag": 7, "BSSID": ["a", "b", "a"], "RSSI": [-50, -60, -55], "room": "lab"})
    assert len(call("send", "empty", table, truth=True).positions) == 2
    assert '"rssi":{"a":-50.0,"b":-60.0},"truth":{"zone":"lab"}' in api("devices/7/export", site="empty").text
    assert call("send_readings", "empty", table).duplicates == 3
    with pytest.raises(InputError, match="device"):
        call("send", "empty", table.drop(columns="tag"))


def test_devices_are_named_found_and_reported_on(call, eventually):
    for device in ("a/b", "c"):
        call("send", "office", [DeviceScan(device=device, rssi={"02:00:00:00:00:00": -40})])
    call("set_device", "office", "a/b", name="Pump 12", type="pump", labels={"owner": "ICU", "make": "B"})
    pump = call("set_device", "office", "a/b", name=None)
    assert (pump.name, pump.type, pump.last_fix.zones) == (None, "pump", (pump.zone,))
    assert call("devices", "office", zone=pump.zone, label=["owner=ICU", "make"]) == [pump]
    assert call("device", "office", "a/b") == pump
    [stay] = eventually(lambda: call("stays", "office", type="pump"))
    assert (stay.device, stay.zone, stay.end) == ("a/b", pump.zone, None)
    assert [one.zone for one in call("report", "office", type="pump", timezone="Asia/Tokyo").zones] == [pump.zone]


def test_a_refusal_is_not_retried_and_retries_end(call):
    with pytest.raises(ApiError, match="nowhere"):
        call("send", "nowhere", [DeviceScan(device="cart", rssi={})])
    assert call.requests == 2

    def refuse(sent):
        attempts.append(sent)
        raise httpx.ConnectError("refused")

    attempts = []
    with pytest.raises(UnreachableError):
        linked(Client, refuse, retries=2).devices("office")
    assert len(attempts) == 3


@pytest.mark.parametrize("cut", ["", "event: enter\nid: 5\n", 'event: enter\nid: 5\ndata: {"id"'])
def test_a_stream_that_breaks_goes_on_from_its_last_whole_event(cut):
    event = '{"id":%d,"event":"enter","site":"s","device":"d","zone":"z","time":1,"dwell_s":0}'
    answers = [(200, f"id: 4\n\n{cut}"), (503, ""), (200, f"event: enter\nid: 5\ndata: {event % 5}\n\n"), (401, "")]
    asked = []

    def handle(sent):
        asked.append(sent.url.params.get("after"))
        status, text = answers[len(asked) - 1]
        return httpx.Response(status, text=text, headers={"content-type": "text/event-stream"})

    stream = linked(Client, handle, retries=0).stream("s")
    assert [(type(news), news.id) for news in islice(stream, 1)] == [(ZoneEvent, 5)]
    with pytest.raises(ApiError):
        next(stream)
    assert asked == [None, "4", "4", "5"]


def test_each_attempt_says_when_it_was_sent():
    def refuse(sent):
        times.append(json.loads(sent.content).get("sent"))
        raise httpx.ConnectError("refused")

    times, ticks = [], count(100.0)
    for clock in (lambda: next(ticks), None):
        client = linked(Client, refuse, retries=1, clock=clock)
        with pytest.raises(UnreachableError):
            client.send("office", [DeviceScan(device="cart", rssi={})])
        with pytest.raises(UnreachableError):
            client.send_readings("office", [Reading(device="cart", receiver="door", rssi=-50)])
    assert times == [100, 101, 102, 103, None, None, None, None]
