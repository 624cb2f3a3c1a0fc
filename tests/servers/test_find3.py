"""The exchange of FIND3's phone app, written from its source, against the real server."""

import asyncio
import json
import time
from contextlib import closing
from itertools import count

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect as open_socket

from radiofix import AsyncClient, Client, ZoneEvent
from radiofix.db.connections import connect
from radiofix.flows.training.registry import Registry
from radiofix.settings import Settings
from radiofix.store.access.tokens import Role, create_token


def test_the_app_learns_rooms_and_is_told_the_right_one(platform, hear, eventually, tmp_path):
    platform.run("site", "create", "flat", "--set", "find3=true", "--set", "zone_events=true")
    with closing(connect(Settings(platform.path))) as database:
        token, other = (create_token(database, Role.COLLECTOR, "flat")[0] for _ in range(2))
    address, clock_ms = f"{platform.urls['api']}/find3/{token}/", count(round(time.time() - 400) * 1000, 3001)

    def post(room, learning=""):
        *wifi, beacon = hear(room).items()
        body = {"f": "flat", "d": "phone", "l": learning, "t": next(clock_ms)}
        body["s"] = {"wifi": dict(wifi), "bluetooth": dict([beacon])}
        assert app.post(f"{address}/data", json=body).json() == {"success": True, "message": "inserted data"}
        return body

    admin = f"{platform.urls['api']}/find3/{platform.token}/api/v1"

    def rooms_known():
        return app.get(f"{admin}/efficacy/flat").json().get("efficacy", {}).get("accuracy_breakdown", {})

    def socket(token):
        return open_socket(f"{platform.urls['api'].replace('http', 'ws')}/find3/{token}/ws?family=flat&device=phone")

    with httpx.Client(timeout=60) as app, Client(platform.urls["api"], platform.token) as client:
        for room in ("kitchen", "study", "hall"):
            for _ in range(24):
                post(room, room)
        for _ in range(24):
            post("study", "attic")
        assert "no model yet" in app.get(f"{admin}/efficacy/flat").json()["message"]
        platform.run("schedule", "flat", "--cron", "0 3 1 1 *", "--model", "wknn")
        assert app.get(f"{address}api/v1/calibrate/flat").json()["success"]
        eventually(lambda: "attic" in rooms_known(), 240)
        assert app.delete(f"{address}api/v1/location/flat/attic").status_code == 403
        assert app.delete(f"{admin}/location/flat/Attic").json()["success"]
        eventually(lambda: rooms_known() == {"kitchen": 1, "study": 1, "hall": 1}, 240)
        stats = app.get(f"{admin}/efficacy/flat").json()["efficacy"]["confusion_metrics"]["wknn"]["hall"]
        assert (stats["true_positives"], stats["true_negatives"], stats["false_positives"], stats["mcc"]) == (
            8,
            16,
            0,
            1,
        )
        platform.run("discovered", "flat", "--ignore", "Hall")
        assert platform.run("zone", "rename", "flat", "hall", "landing")["promoted"]
        assert rooms_known().keys() == {"kitchen", "study", "landing"}
        eventually(lambda: (model := client.locate("flat", []).model) and model.version == 3)
        stream = client.stream("flat")
        assert next(stream).device == "phone"
        with socket(token) as own, socket(other) as stranger:
            own.send("Hello")
            for room in ("study", "kitchen"):
                body = [post(room) for _ in range(4)][-1]
                while (pushed := json.loads(own.recv(30)))["time"] != body["t"]:
                    pass
                assert (pushed["location"], pushed["guesses"][0]["location"]) == (room, room)
                assert (pushed["sensors"]["s"], pushed["sensors"]["t"]) == (body["s"], body["t"])
            with pytest.raises(TimeoutError):
                stranger.recv(0.6)
        with pytest.raises(InvalidStatus), socket("wrong"):
            pass
        entered = next(news for news in stream if isinstance(news, ZoneEvent) and news.zone == "kitchen")
        assert entered.event == "enter"

    platform.run("tags", "flat", "--add", "tile:c00000000003")
    status = platform.run("status", "flat")
    assert (status["unheard_tags"], status["scans"], status["anchors"]) == (["c0:00:00:00:00:03"], 104, [])
    assert Registry(Settings(platform.path), "flat").locator(3).card.anchors == ("kitchen", "study")

    async def first():
        async with AsyncClient(platform.urls["api"], platform.token) as client:
            return await anext(client.stream("flat", after=entered.id - 1))

    assert asyncio.run(first()) == entered
    assert platform.run("export", "flat", "history", "--out", tmp_path / "history.csv")["n"] == 104
    assert not any(token in path.read_text() for path in (platform.path / "logs").iterdir())
