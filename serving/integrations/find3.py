"""FIND3's protocol under /find3/TOKEN/, since its clients send no header. It translates to the API's own calls."""

import asyncio
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import msgspec

from radiofix.db.connections import Database
from radiofix.errors import ApiError, InputError
from radiofix.serving.http.asgi import Request, Send, send_body
from radiofix.serving.http.calls import READERS, SENDERS, Call
from radiofix.serving.routes import collectors as collector_routes
from radiofix.serving.routes import positions as routes
from radiofix.serving.state import STREAM_POLL_S, Worker
from radiofix.store.live.devices import latest_scan_rows
from radiofix.store.live.packing import unpack_position
from radiofix.store.sites import site_names
from radiofix.store.tags import LONGEST_LESSON_S, Sighting, set_lesson, to_readings
from radiofix.store.tokens import Role
from radiofix.types.find3 import Fingerprint
from radiofix.types.scans import MAX_READINGS, Position, ReadingsRequest, ScansRequest

PREFIX = "/find3/"
ALL_DEVICES = "all"
_SCAN_ID = re.compile(r"find3-(?P<token>\w+)-(?P<wifi>\d+)-.*")  # the number of WiFi readings, which come first

Reply = dict[str, Any]


class PassiveSettings(msgspec.Struct):
    family: str
    device: str = ""
    location: str = ""


class SocketQuery(msgspec.Struct):
    family: str
    device: str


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


class Exchange:
    """One request or websocket. The family is the site's name."""

    def __init__(self, worker: Worker, request: Request) -> None:
        self.worker, self.request = worker, request
        token, _, path = re.sub("/+", "/", request.scope["raw_path"].decode("latin-1"))[len(PREFIX) :].partition("/")
        self.authorization, self.path = f"Bearer {token}".encode("latin-1"), path.rstrip("/")

    async def answer(self, send: Send) -> int:
        """Gives the status. As in FIND3, a body that is turned down is still a 200."""
        status = 200
        try:
            self.worker.rates.admit(self.worker.access.identify(self.authorization).id)
            reply = await self._handle()
        except (InputError, msgspec.ValidationError) as error:
            reply = {"success": False, "message": str(error)}
        except ApiError as error:
            status = 200 if error.status in (400, 422) else error.status
            reply = {"success": False, "message": str(error)}
        if isinstance(reply, str):
            await send_body(send, reply.encode(), "text/plain")
        else:
            await send_body(send, msgspec.json.encode({"success": True, **reply}), "application/json", status)
        return status

    async def socket(self, send: Send) -> None:
        """Pushes each new position. A collector's token is told only of the scans that it sent, as by `/scans`."""
        await self.request.receive()
        try:
            if self.path != "ws":
                raise ApiError(404, "There is no such path.")
            query = self.request.query(SocketQuery)
            self.worker.rates.admit(self._call(query.family, tuple(Role)).grant.id)
            with self.worker.streams.held():
                await send({"type": "websocket.accept"})
                await self._push(query.family, query.device.strip().lower(), send)
        except ApiError:
            await send({"type": "websocket.close", "code": 1008})

    async def _push(self, family: str, device: str, send: Send) -> None:
        async def left() -> None:
            while (await self.request.receive())["type"] != "websocket.disconnect":  # the app says "Hello"
                pass

        leaving, sent = asyncio.create_task(left()), set[int]()
        try:
            while not leaving.done():
                call = self._call(family, tuple(Role))
                latest = await self.worker.read(_latest, call.site.name, None if device == ALL_DEVICES else device)
                for one in latest:
                    allowed = call.grant.role in READERS or (one.id or "").startswith(f"find3-{call.grant.id}-")
                    if allowed and one.seq not in sent and (guesses := one.guesses()):
                        sensors = one.sensors(family)
                        body = {
                            "sensors": sensors,
                            "guesses": guesses,
                            "location": one.position.zone,
                            "time": sensors["t"],
                        }
                        with suppress(OSError):  # it has just left
                            await send({"type": "websocket.send", "text": msgspec.json.encode(body).decode()})
                sent = {one.seq for one in latest}
                await asyncio.wait([leaving], timeout=STREAM_POLL_S)
        finally:
            leaving.cancel()

    async def _handle(self) -> Reply | str:
        if self.path in ("now", "ping"):
            return str(time.time_ns() // 1_000_000) if self.path == "now" else "pong"
        for method, pattern, handle in _ROUTES:
            if method == self.request.scope["method"] and (found := re.fullmatch(pattern, self.path)):
                return await handle(self, *(unquote(part).strip().lower() for part in found.groups()))
        raise ApiError(404, "radiofix does not have this part of FIND3.")

    def _call(self, family: str, roles: Collection[Role], body: object = None) -> Call:
        access, family = self.worker.access, family.strip().lower()
        own = access.identify(self.authorization).site
        names = [own] if own else site_names(self.worker.settings)
        name = next((name for name in names if name.lower() == family), family)
        grant, site = access.grant(self.authorization, roles, name), access.site(name)
        if not site.find3:
            raise ApiError(403, f"FIND3's protocol is off for this site. Run `radiofix site set {name} find3=true`.")
        return Call(self.worker, grant, site, {}, body)

    async def data(self) -> Reply:
        sent = await self.request.json(Fingerprint)
        call, rssi = self._call(sent.family, SENDERS), {address: dbm for _, address, dbm in sent.heard()}
        moment = f"{sent.time_ms:.0f}" if sent.time_ms else secrets.token_hex(8)
        scan = {
            "id": f"find3-{call.grant.id}-{len(sent.sensors.get('wifi') or ())}-{moment}",
            "device": sent.device,
            "time": sent.time_ms / 1000 or None,
            "rssi": rssi,
            "truth": {"zone": sent.location} if sent.location else None,
        }
        call.input = msgspec.convert({"scans": [scan]}, ScansRequest)
        await routes.scans(call)
        return {"message": "inserted data"}

    async def passive(self) -> Reply:
        sent = await self.request.json(Fingerprint)
        call, heard, time_s = self._call(sent.family, SENDERS), sent.heard(), sent.time_ms / 1000 or None
        if not sent.device or len(heard) > MAX_READINGS:
            raise InputError(f"`d` names the scanner, which sends at most {MAX_READINGS:,} readings at a time.")
        # The names are those of FIND3's own dumps, so that a model trained on one takes these.
        sightings = [
            Sighting(
                f"{sent.device}-{radio}", f"{radio}-{mac.lower()}", dbm, time_s, f"{time_s}-{mac}" if time_s else None
            )
            for radio, mac, dbm in heard
        ]
        call.input = ReadingsRequest(await self.worker.read(to_readings, call.site, sightings))
        await collector_routes.readings(call)
        return {"message": f"inserted {len(call.input.readings)} fingerprints for {sent.family}"}

    async def passive_settings(self) -> Reply:
        sent = await self.request.json(PassiveSettings)
        call, device, zone = (
            self._call(sent.family, SENDERS),
            sent.device.strip().lower(),
            sent.location.strip().lower(),
        )
        if not device:
            return {"message": "Nothing to set: readings are pooled over as long as the scanners take."}
        call.speak_for([device])
        await self.worker.write(set_lesson, call.site.name, device, zone, LONGEST_LESSON_S)
        return {"message": f"Learning {zone!r} with {device}." if zone else f"Tracking {device}."}

    async def location(self, family: str, device: str) -> Reply:
        found = await self._located(family, device)
        return {"message": "got location", "sensors": found.sensors(family), "analysis": {"guesses": found.guesses()}}

    async def location_basic(self, family: str, device: str) -> Reply:
        found = await self._located(family, device)
        best, seen_s = found.guesses()[0], max(round(time.time() - found.time_s), 0)
        return {"message": "ok", "data": {"loc": best["location"], "prob": best["probability"], "seen": seen_s}}

    async def locations(self, family: str) -> Reply:
        latest = await self.worker.read(_latest, self._call(family, READERS).site.name, None)
        found = [
            {"device": one.device, "sensors": one.sensors(family), "prediction": guesses[0]}
            for one in latest
            if (guesses := one.guesses())
        ]
        return {"message": "got locations", "locations": found}

    async def devices(self, family: str) -> Reply:
        latest = await self.worker.read(_latest, self._call(family, READERS).site.name, None)
        return {"message": "got devices", "devices": [one.device for one in latest]}

    async def calibrate(self, family: str) -> Reply:
        name = self._call(family, SENDERS).site.name
        raise InputError(f"Run `radiofix train {name}`, or have it done for you: `radiofix schedule {name} --on-data`.")

    async def _located(self, family: str, device: str) -> Located:
        latest = await self.worker.read(_latest, self._call(family, READERS).site.name, device)
        if not (latest and latest[0].guesses()):
            cause = f"its latest scan is in no zone ({latest[0].position.status})" if latest else "it has sent no scan"
            raise InputError(f"{device!r} has no location: {cause}.")
        return latest[0]


def _latest(database: Database, site: str, device: str | None) -> list[Located]:
    return [
        Located(row.device, row.seq, row.id, row.time_s, row.scan.rssi, unpack_position(row.position))
        for row in latest_scan_rows(database, site, None if device is None else [device])
    ]


_ROUTES: list[tuple[str, str, Callable[..., Awaitable[Reply]]]] = [
    ("POST", "data", Exchange.data),
    ("POST", "passive", Exchange.passive),
    ("POST", "api/v1/settings/passive", Exchange.passive_settings),
    ("GET", "api/v1/location/([^/]+)/(.+)", Exchange.location),
    ("GET", "api/v1/location_basic/([^/]+)/(.+)", Exchange.location_basic),
    ("GET", "api/v1/locations/([^/]+)", Exchange.locations),
    ("GET", "api/v1/devices/([^/]+)", Exchange.devices),
    ("GET", "api/v1/calibrate/([^/]+)", Exchange.calibrate),
]
