"""What FIND3's app and scanners send."""

import secrets
import time

import msgspec
from litestar import get, post

from radiofix.errors import InputError
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import SENDERS
from radiofix.serving.integrations.find3.access import Reply, admit, success
from radiofix.serving.routes import positions as routes
from radiofix.store.access.collectors import site_orders
from radiofix.store.surveys.tags import LONGEST_LEARNING_S, Sighting, set_learning, to_readings
from radiofix.types.scans import MAX_ANCHORS, MAX_READINGS, ReadingsRequest, ScansRequest
from radiofix.types.signals.crowds import within_limit
from radiofix.types.signals.find3 import FindFingerprint, Fingerprint


class PassiveSettings(msgspec.Struct):
    family: str
    device: str = ""
    location: str = ""


@get("now")
async def now() -> str:
    return str(time.time_ns() // 1_000_000)


@get("ping")
async def ping() -> str:
    return "pong"


@post("data", status_code=200)
async def data(request: ApiRequest) -> Reply:
    return await _store(request, await request.decode(Fingerprint))


@post("learn", status_code=200)
async def learn(request: ApiRequest) -> Reply:
    sent: FindFingerprint = await request.decode(FindFingerprint)
    return await _store(request, sent.converted(learning=True))


@post("track", status_code=200)
async def track(request: ApiRequest) -> Reply:
    sent: FindFingerprint = await request.decode(FindFingerprint)
    return await _store(request, sent.converted(learning=False))


@post("passive", status_code=200)
async def passive(request: ApiRequest) -> Reply:
    """Readings are timed by their arrival, as in FIND3, since a scanner stamps `t` before a scan of 40 s."""
    sent: Fingerprint = await request.decode(Fingerprint)
    await admit(request, sent.family, SENDERS)
    if not sent.device or len(heard := sent.heard()) > MAX_READINGS:
        raise InputError(f"`d` names the scanner, which sends at most {MAX_READINGS:,} readings at a time.")
    # The names are those of FIND3's own dumps, so that a model trained on one takes these.
    sightings = [
        Sighting(
            f"{sent.device}-{radio}", f"{radio}-{mac.lower()}", dbm, id=f"{sent.time_s}-{mac}" if sent.time_s else None
        )
        for radio, mac, dbm in heard
    ]
    readings = await request.worker.read(to_readings, request.site, sightings)
    await routes.store_readings(request, ReadingsRequest(readings))
    return success(f"inserted {len(readings)} fingerprints for {sent.family}")


@post("api/v1/settings/passive", status_code=200)
async def passive_settings(request: ApiRequest) -> Reply:
    sent: PassiveSettings = await request.decode(PassiveSettings)
    await admit(request, sent.family, SENDERS)
    device, zone = sent.device.strip().lower(), sent.location.strip().lower()
    if not device:
        return success("Nothing to set: readings are pooled over as long as the scanners take.")
    request.speak_for([device])
    await request.worker.write(set_learning, request.site.name, device, zone, LONGEST_LEARNING_S)
    return success(f"Learning {zone!r} with {device}." if zone else f"Tracking {device}.")


async def _store(request: ApiRequest, sent: Fingerprint) -> Reply:
    await admit(request, sent.family, SENDERS)
    rssi = {address: dbm for _, address, dbm in sent.heard()}
    message = "inserted data"
    if (count := len(rssi)) > MAX_ANCHORS:
        rssi = within_limit(msgspec.convert(rssi, dict[str, float | None]), await _known_anchors(request))
        message += f", with {len(rssi):,} of its {count:,} addresses: those that the site knows, and the strongest"
    wifi = len(rssi.keys() & (sent.sensors.get("wifi") or {}).keys())
    moment = f"{sent.time_ms:.0f}" if sent.time_ms else f"at{secrets.token_hex(8)}"
    scan = {
        "id": f"find3-{request.grant.id}-{wifi}-{moment}",
        "device": sent.device,
        "time": sent.time_s,
        "rssi": rssi,
        "truth": {"zone": sent.location} if sent.location else None,
    }
    await routes.scans(request, msgspec.convert({"scans": [scan]}, ScansRequest))
    return success(message)


async def _known_anchors(request: ApiRequest) -> set[str]:
    champion = request.worker.champions.get(request.site.name)
    of_model = champion.locator.card.anchors if champion else ()
    orders = await request.worker.read(site_orders, request.site.name, of_model)
    return {*orders.anchors, *request.site.successors}


HANDLERS = [now, ping, data, learn, track, passive, passive_settings]
