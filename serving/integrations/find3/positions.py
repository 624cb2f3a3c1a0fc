"""Where devices are, in FIND3's terms."""

import asyncio
import re
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from litestar import WebSocket, get, websocket
from litestar.exceptions import WebSocketDisconnect
from litestar.params import FromPath, FromQuery
from litestar.status_codes import WS_1008_POLICY_VIOLATION

from radiofix.db.connections import Database
from radiofix.errors import ApiError, InputError
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import READERS
from radiofix.serving.integrations.find3.access import Reply, access, admit, success
from radiofix.serving.state import STREAM_POLL_S, Worker
from radiofix.store.access.tokens import Role
from radiofix.store.live.devices import latest_scan_rows
from radiofix.store.live.packing import unpack_position
from radiofix.store.live.scans import first_times_s
from radiofix.types.scans import Position

ALL_DEVICES = "all"
# A scan's id holds its token's id, the number of its WiFi readings, which come first, and its `t` as sent.
_SCAN_ID = re.compile(r"find3-(?P<token>\w+)-(?P<wifi>\d+)-((?P<time_ms>\d+)|.*)")
_RANDOM_ADDRESS = re.compile(r"wifi-[\da-f][26ae](:[\da-f]{2}){5}")  # its bit for "locally administered" is set


@dataclass(frozen=True)
class LatestScan:
    """A device's latest scan."""

    device: str
    seq: int
    id: str | None
    time_s: float
    rssi: dict[str, float | None]
    position: Position

    def sensors(self, family: str) -> Reply:
        sent = _SCAN_ID.fullmatch(self.id or "")
        heard, wifi = list(self.rssi.items()), int(sent["wifi"]) if sent else len(self.rssi)
        radios = {"wifi": dict(heard[:wifi]), "bluetooth": dict(heard[wifi:])}
        # The app knows its scan by its own `t`, even if the stored time is corrected for its clock.
        time_ms = int(sent["time_ms"]) if sent and sent["time_ms"] else round(self.time_s * 1000)
        return {"t": time_ms, "f": family, "d": self.device, "s": radios, "gps": {}}

    def guesses(self) -> list[Reply]:
        at = self.position
        ranked = (at.zone, at.zone_probability), (at.runner_up_zone, at.runner_up_zone_probability)
        return [{"location": zone, "probability": 1.0 if share is None else share} for zone, share in ranked if zone]

    def in_room(self, first_s: float) -> Reply:
        return {
            "device": self.device,
            "timestamp": datetime.fromtimestamp(self.time_s, UTC),
            "probability": self.guesses()[0]["probability"],
            "random_mac": bool(_RANDOM_ADDRESS.fullmatch(self.device)),
            "num_scanners": len(self.rssi),
            "active_mins": int((self.time_s - first_s) // 60),
            "first_seen": datetime.fromtimestamp(first_s, UTC),
        }


@get("api/v1/location/{family:str}/{device:path}")
async def location(request: ApiRequest, family: FromPath[str], device: FromPath[str]) -> Reply:
    found = await _located(request, family, device)
    return success("got location", sensors=found.sensors(family), analysis={"guesses": found.guesses()})


@get("api/v1/location_basic/{family:str}/{device:path}")
async def location_basic(request: ApiRequest, family: FromPath[str], device: FromPath[str]) -> Reply:
    found = await _located(request, family, device)
    best, seen_s = found.guesses()[0], max(round(time.time() - found.time_s), 0)
    return success("ok", data={"loc": best["location"], "prob": best["probability"], "seen": seen_s})


@get("api/v1/locations/{family:str}")
async def locations(request: ApiRequest, family: FromPath[str]) -> Reply:
    await admit(request, family, READERS)
    found = [
        {"device": one.device, "sensors": one.sensors(family), "prediction": guesses[0]}
        for one in await request.worker.read(_latest, request.site.name, None)
        if (guesses := one.guesses())
    ]
    return success("got locations", locations=found)


@get("api/v1/devices/{family:str}")
async def devices(request: ApiRequest, family: FromPath[str]) -> Reply:
    await admit(request, family, READERS)
    latest = await request.worker.read(_latest, request.site.name, None)
    return success("got devices", devices=[one.device for one in latest])


@get("api/v1/by_location/{family:str}")
async def by_location(
    request: ApiRequest,
    family: FromPath[str],
    history: FromQuery[int] = 120,
    randomized: FromQuery[int] = 1,
    active_mins: FromQuery[int] = 0,
    num_scanners: FromQuery[int] = 0,
    probability: FromQuery[float] = 0.0,
) -> Reply:
    """The devices in each room, of those heard in the last `history` minutes. The other options are least values."""
    await admit(request, family, READERS)
    latest = await request.worker.read(_latest, request.site.name, None)
    recent = [one for one in latest if one.guesses() and (time.time() - one.time_s) / 60 <= history]
    firsts_s = await request.worker.read(first_times_s, request.site.name, [one.device for one in recent])
    rooms: dict[str, list[Reply]] = defaultdict(list)
    for one, first_s in zip(recent, firsts_s, strict=True):
        entry = one.in_room(first_s or one.time_s)
        least = {"active_mins": active_mins, "num_scanners": num_scanners, "probability": probability}
        if all(entry[key] >= value for key, value in least.items()) and (randomized or not entry["random_mac"]):
            rooms[one.guesses()[0]["location"]].append(entry)
    found = [{"location": room, "devices": inside, "total": len(inside)} for room, inside in sorted(rooms.items())]
    return success("got locations", locations=found)


@websocket("ws")
async def push(socket: WebSocket[Any, Any, Any], family: FromQuery[str], device: FromQuery[str]) -> None:
    """Pushes each new position. A collector's token is told only of the scans that it sent, as by `/scans`."""
    worker: Worker = socket.scope["worker"]  # type: ignore[typeddict-item]
    wanted = None if (device := device.strip().lower()) == ALL_DEVICES else device

    async def left() -> None:
        while (await socket.receive())["type"] != "websocket.disconnect":  # the app says "Hello"
            pass

    await access(socket, family, tuple(Role))
    with worker.streams.held():
        await socket.accept()
        leaving, sent = asyncio.create_task(left()), set[int]()
        try:
            while not leaving.done():
                grant, site = await access(socket, family, tuple(Role))
                latest = await worker.read(_latest, site.name, wanted)
                for one in latest:
                    allowed = grant.role in READERS or (one.id or "").startswith(f"find3-{grant.id}-")
                    if allowed and one.seq not in sent and (guesses := one.guesses()):
                        sensors, zone = one.sensors(family), one.position.zone
                        body = {"sensors": sensors, "guesses": guesses, "location": zone, "time": sensors["t"]}
                        with suppress(OSError, WebSocketDisconnect):  # it has just left
                            await socket.send_json(body)
                sent = {one.seq for one in latest}
                await asyncio.wait([leaving], timeout=STREAM_POLL_S)
        except ApiError:  # its token has been revoked
            await socket.close(WS_1008_POLICY_VIOLATION)
        finally:
            leaving.cancel()


async def _located(request: ApiRequest, family: str, device: str) -> LatestScan:
    await admit(request, family, READERS)
    latest = await request.worker.read(_latest, request.site.name, device)
    if not (latest and latest[0].guesses()):
        cause = f"its latest scan is in no zone ({latest[0].position.status})" if latest else "it has sent no scan"
        raise InputError(f"{device!r} has no location: {cause}.")
    return latest[0]


def _latest(database: Database, site: str, device: str | None) -> list[LatestScan]:
    return [
        LatestScan(row.device, row.seq, row.id, row.time_s, row.scan.rssi, unpack_position(row.position))
        for row in latest_scan_rows(database, site, None if device is None else [device])
    ]


HANDLERS = [location, location_basic, locations, devices, by_location, push]
