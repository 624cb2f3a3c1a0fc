"""The busiest routes: signals in, positions out."""

from collections.abc import Iterable

from litestar.params import JSONBody

from radiofix.errors import InputError
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import READERS, SENDERS, Route
from radiofix.serving.positioning.join import ReadingsJob
from radiofix.serving.positioning.locate import MANY_TRACKS, locate_many
from radiofix.serving.positioning.record import ScansJob
from radiofix.store.tokens import Role
from radiofix.types.scans import (
    MAX_NAME_CHARS,
    LocateReply,
    LocateRequest,
    Position,
    ReadingsReply,
    ReadingsRequest,
    Scan,
    ScansReply,
    ScansRequest,
    anchor_id,
    unix_seconds,
)


async def locate(request: ApiRequest, data: JSONBody[LocateRequest]) -> LocateReply:
    """One position per track, for its last scan. Nothing is stored."""
    champion, tracks = request.worker.champions.get(request.site.name), data.tracks
    if champion is None:
        check_anchor_names(scan for track in tracks for scan in track.scans)  # or else the model's encoder does
        return LocateReply(None, [Position(status="no_model")] * len(tracks))
    if len(tracks) >= MANY_TRACKS:
        async with request.worker.model_turns:
            return await locate_many(champion, tracks, request.worker.model_thread)
    return await request.worker.locating.submit((champion, tracks))


async def scans(request: ApiRequest, data: JSONBody[ScansRequest]) -> ScansReply:
    """Store scans durably, then give one position per scan, in the order sent."""
    devices = {scan.device for scan in data.scans}
    request.speak_for(devices)
    check_anchor_names(data.scans)
    await _admit_devices(request, devices)
    sent_s = None if data.sent is None else unix_seconds(data.sent)
    sender = None if request.grant.role in READERS or request.grant.collector else request.grant.id
    job = ScansJob(request.site.name, data.scans, request.received_s, sent_s, sender)
    return await request.worker.recording.submit(job)


async def readings(request: ApiRequest, data: JSONBody[ReadingsRequest]) -> ReadingsReply:
    """Store the readings of fixed receivers durably, and join them into scans."""
    receivers = {reading.heard_by for reading in data.readings}
    _check_length(receivers)  # an adapter's readings have not been through the decoder
    request.speak_for(map(anchor_id, receivers))
    await _admit_devices(request, {reading.device for reading in data.readings})
    sent_s = None if data.sent is None else unix_seconds(data.sent)
    return await request.worker.joining.submit(
        ReadingsJob(request.site.name, data.readings, request.received_s, sent_s)
    )


def check_anchor_names(scans: Iterable[Scan]) -> None:
    """As a limit in the type, this would switch off msgspec's cache of keys, and slow every request."""
    for scan in scans:
        _check_length(scan.rssi)
        if scan.age_s:
            _check_length(scan.age_s)


def _check_length(anchors: Iterable[str]) -> None:
    if max(map(len, anchors), default=0) > MAX_NAME_CHARS:
        raise InputError(f"An anchor's name has at most {MAX_NAME_CHARS} characters.")


async def _admit_devices(request: ApiRequest, devices: set[str]) -> None:
    limit = request.worker.devices
    if not limit.surely_has_room(request.site, devices):
        await request.worker.access.look_up(limit.admit, request.site, devices)


ROUTES = [
    Route("POST", "locate", tuple(Role), locate, fast=True),
    Route("POST", "scans", SENDERS, scans, fast=True),
    Route("POST", "readings", SENDERS, readings, fast=True),
]
