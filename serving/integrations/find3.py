"""FIND3's protocol under /find3/TOKEN/, since its clients send no header. It translates to the API's own calls."""

import asyncio
import re
import secrets
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import msgspec
from litestar import Response, Router, WebSocket, get, post, websocket
from litestar.exceptions import WebSocketDisconnect
from litestar.params import FromPath, FromQuery
from litestar.status_codes import WS_1008_POLICY_VIOLATION

from radiofix.db.connections import Database
from radiofix.errors import ApiError, InputError
from radiofix.serving.http.problems import as_api_error
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import READERS, SENDERS
from radiofix.serving.routes import positions as routes
from radiofix.serving.state import STREAM_POLL_S, Worker
from radiofix.store.live.devices import latest_scan_rows
from radiofix.store.live.packing import unpack_position
from radiofix.store.sites import Site, site_names
from radiofix.store.tags import LONGEST_LESSON_S, Sighting, set_lesson, to_readings
from radiofix.store.tokens import Grant, Role
from radiofix.types.find3 import Fingerprint
from radiofix.types.scans import MAX_READINGS, Position, ReadingsRequest, ScansRequest

ALL_DEVICES = "all"
_SCAN_ID = re.compile(r"find3-(?P<token>\w+)-(?P<wifi>\d+)-.*")  # the number of WiFi readings, which come first

Reply = dict[str, Any]


class PassiveSettings(msgspec.Struct):
    family: str
    device: str = ""
    location: str = ""


@dataclass(frozen=True)
class Located:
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
        return {"t": round(self.time_s * 1000), "f": family, "d": self.device, "s": radios, "gps": {}}

    def guesses(self) -> list[Reply]:
        at = self.position
        ranked = (at.zone, at.zone_probability), (at.runner_up_zone, at.runner_up_zone_probability)
        return [{"location": zone, "probability": 1.0 if share is None else share} for zone, share in ranked if zone]


@get("now")
async def now() -> str:
    return str(time.time_ns() // 1_000_000)


@get("ping")
async def ping() -> str:
    return "pong"


@post("data", status_code=200)
async def data(request: ApiRequest) -> Reply:
    sent: Fingerprint = await request.decode(Fingerprint)
    await _admit(request, sent.family, SENDERS)
    moment = f"{sent.time_ms:.0f}" if sent.time_ms else secrets.token_hex(8)
    scan = {
        "id": f"find3-{request.grant.id}-{len(sent.sensors.get('wifi') or ())}-{moment}",
        "device": sent.device,
        "time": sent.time_ms / 1000 or None,
        "rssi": {address: dbm for _, address, dbm in sent.heard()},
        "truth": {"zone": sent.location} if sent.location else None,
    }
    await routes.scans(request, msgspec.convert({"scans": [scan]}, ScansRequest))
    return _success("inserted data")


@post("passive", status_code=200)
async def passive(request: ApiRequest) -> Reply:
    sent: Fingerprint = await request.decode(Fingerprint)
    await _admit(request, sent.family, SENDERS)
    heard, time_s = sent.heard(), sent.time_ms / 1000 or None
    if not sent.device or len(heard) > MAX_READINGS:
        raise InputError(f"`d` names the scanner, which sends at most {MAX_READINGS:,} readings at a time.")
    # The names are those of FIND3's own dumps, so that a model trained on one takes these.
    sightings = [
        Sighting(f"{sent.device}-{radio}", f"{radio}-{mac.lower()}", dbm, time_s, f"{time_s}-{mac}" if time_s else None)
        for radio, mac, dbm in heard
    ]
    readings = await request.worker.read(to_readings, request.site, sightings)
    await routes.store_readings(request, ReadingsRequest(readings))
    return _success(f"inserted {len(readings)} fingerprints for {sent.family}")


@post("api/v1/settings/passive", status_code=200)
async def passive_settings(request: ApiRequest) -> Reply:
    sent: PassiveSettings = await request.decode(PassiveSettings)
    await _admit(request, sent.family, SENDERS)
    device, zone = sent.device.strip().lower(), sent.location.strip().lower()
    if not device:
        return _success("Nothing to set: readings are pooled over as long as the scanners take.")
    request.speak_for([device])
    await request.worker.write(set_lesson, request.site.name, device, zone, LONGEST_LESSON_S)
    return _success(f"Learning {zone!r} with {device}." if zone else f"Tracking {device}.")


@get("api/v1/location/{family:str}/{device:path}")
async def location(request: ApiRequest, family: FromPath[str], device: FromPath[str]) -> Reply:
    found = await _located(request, family, device)
    return _success("got location", sensors=found.sensors(family), analysis={"guesses": found.guesses()})


@get("api/v1/location_basic/{family:str}/{device:path}")
async def location_basic(request: ApiRequest, family: FromPath[str], device: FromPath[str]) -> Reply:
    found = await _located(request, family, device)
    best, seen_s = found.guesses()[0], max(round(time.time() - found.time_s), 0)
    return _success("ok", data={"loc": best["location"], "prob": best["probability"], "seen": seen_s})


@get("api/v1/locations/{family:str}")
async def locations(request: ApiRequest, family: FromPath[str]) -> Reply:
    await _admit(request, family, READERS)
    found = [
        {"device": one.device, "sensors": one.sensors(family), "prediction": guesses[0]}
        for one in await request.worker.read(_latest, request.site.name, None)
        if (guesses := one.guesses())
    ]
    return _success("got locations", locations=found)


@get("api/v1/devices/{family:str}")
async def devices(request: ApiRequest, family: FromPath[str]) -> Reply:
    await _admit(request, family, READERS)
    latest = await request.worker.read(_latest, request.site.name, None)
    return _success("got devices", devices=[one.device for one in latest])


@get("api/v1/calibrate/{family:str}")
async def calibrate(request: ApiRequest, family: FromPath[str]) -> Reply:
    await _admit(request, family, SENDERS)
    name = request.site.name
    raise InputError(f"Run `radiofix train {name}`, or have it done for you: `radiofix schedule {name} --on-data`.")


@websocket("ws")
async def push(socket: WebSocket[Any, Any, Any], family: FromQuery[str], device: FromQuery[str]) -> None:
    """Pushes each new position. A collector's token is told only of the scans that it sent, as by `/scans`."""
    worker: Worker = socket.scope["worker"]  # type: ignore[typeddict-item]
    wanted = None if (device := device.strip().lower()) == ALL_DEVICES else device

    async def left() -> None:
        while (await socket.receive())["type"] != "websocket.disconnect":  # the app says "Hello"
            pass

    await _access(socket, family, tuple(Role))
    with worker.streams.held():
        await socket.accept()
        leaving, sent = asyncio.create_task(left()), set[int]()
        try:
            while not leaving.done():
                grant, site = await _access(socket, family, tuple(Role))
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


async def _guard(connection: Any, _: object) -> None:
    """Every path takes a token. Names are matched as FIND3 does: trimmed, and in lower case."""
    path, worker = connection.path_params, connection.scope["worker"]
    names = {name: unquote(text.removeprefix("/")).strip().lower() for name, text in path.items()}
    connection.scope["path_params"] = names | {"token": path["token"]}
    worker.rates.admit((await worker.access.identify(_authorization(connection))).id)


def _authorization(connection: Any) -> bytes:
    return f"Bearer {connection.path_params['token']}".encode("latin-1")


async def _access(connection: Any, family: str, roles: Collection[Role]) -> tuple[Grant, Site]:
    """The family is the site's name."""
    worker: Worker = connection.scope["worker"]
    authorization, family = _authorization(connection), family.strip().lower()
    own = (await worker.access.identify(authorization)).site
    names = [own] if own else await worker.access.look_up(site_names, worker.settings)
    name = next((name for name in names if name.lower() == family), family)
    grant, site = await worker.access.grant(authorization, roles, name), await worker.access.site(name)
    if not site.find3:
        raise ApiError(403, f"FIND3's protocol is off for this site. Run `radiofix site set {name} find3=true`.")
    return grant, site


async def _admit(request: ApiRequest, family: str, roles: Collection[Role]) -> None:
    request.grant, request.site = await _access(request, family, roles)


def _success(message: str, **fields: object) -> Reply:
    return {"success": True, "message": message, **fields}


def _failure(_: object, error: Exception) -> Response[Reply]:
    """As in FIND3, a body that is turned down is still a 200."""
    status = 422 if isinstance(error, msgspec.ValidationError) else as_api_error(error, "find3").status
    message = str(error) if status < 500 else "The server failed, or is overloaded. Send the request again."
    return Response({"success": False, "message": message}, status_code=200 if status in (400, 422) else status)


async def _located(request: ApiRequest, family: str, device: str) -> Located:
    await _admit(request, family, READERS)
    latest = await request.worker.read(_latest, request.site.name, device)
    if not (latest and latest[0].guesses()):
        cause = f"its latest scan is in no zone ({latest[0].position.status})" if latest else "it has sent no scan"
        raise InputError(f"{device!r} has no location: {cause}.")
    return latest[0]


def _latest(database: Database, site: str, device: str | None) -> list[Located]:
    return [
        Located(row.device, row.seq, row.id, row.time_s, row.scan.rssi, unpack_position(row.position))
        for row in latest_scan_rows(database, site, None if device is None else [device])
    ]


router = Router(
    "/find3/{token:str}",
    route_handlers=[
        now,
        ping,
        data,
        passive,
        passive_settings,
        location,
        location_basic,
        locations,
        devices,
        calibrate,
        push,
    ],
    guards=[_guard],
    exception_handlers={Exception: _failure},
    opt={"route_name": "find3"},
)
