"""The busiest routes: signals in, positions out."""

from collections.abc import Iterable

from litestar.params import JSONBody, RawBody

from radiofix.errors import InputError
from radiofix.serving import monitoring
from radiofix.serving.http.bodies import decode_json
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import JSON, READERS, SENDERS, Route
from radiofix.serving.positioning.join import ReadingsJob
from radiofix.serving.positioning.locating.column_tracks import ColumnTracks
from radiofix.serving.positioning.record import ScansJob
from radiofix.store.tokens import Role
from radiofix.types.devices import name_tags
from radiofix.types.scans import (
    MAX_NAME_CHARS,
    DeviceScan,
    LocateReply,
    LocateRequest,
    Position,
    Reading,
    ReadingsReply,
    ReadingsRequest,
    Scan,
    ScansReply,
    ScansRequest,
    add_degrees,
    anchor_id,
    unix_seconds,
)
from radiofix.types.track_columns import COLUMNS_MEDIA, TrackColumns

_COLUMNS_MEDIA = COLUMNS_MEDIA.encode()


async def locate(request: ApiRequest, body: RawBody) -> LocateReply:
    """One position per track, for its last scan. Nothing is stored."""
    worker, site = request.worker, request.site
    is_columns = request.raw_headers.get(b"content-type") == _COLUMNS_MEDIA
    if (champion := worker.champions.get(site.name)) is None:
        count = len(ColumnTracks(body)) if is_columns else _count_tracks(body)
        return LocateReply(None, [Position(status="no_model")] * count)
    positions = await (worker.locating.from_columns if is_columns else worker.locating.from_json)(
        body, champion.locator
    )
    monitoring.positions(site.name).inc(len(positions))
    add_degrees(positions, site.tie)
    return LocateReply(champion.model, positions)


def _count_tracks(body: bytes) -> int:
    tracks = decode_json(body, LocateRequest).tracks
    check_anchor_names(scan for track in tracks for scan in track.scans)  # as a model's encoder would
    return len(tracks)


async def scans(request: ApiRequest, data: JSONBody[ScansRequest]) -> ScansReply:
    """Store scans durably, then give one position per scan, in the order sent."""
    await _name_tags(request, data.scans)
    devices = {scan.device for scan in data.scans}
    request.speak_for(devices)
    check_anchor_names(data.scans)
    await _admit_devices(request, devices)
    sent_s = None if data.sent is None else unix_seconds(data.sent)
    sender = None if request.grant.role in READERS or request.grant.collector else request.grant.id
    job = ScansJob(request.site.name, data.scans, request.received_s, sent_s, sender)
    reply = await request.worker.recording.submit(job)
    add_degrees(reply.positions, request.site.tie)
    return reply


async def readings(request: ApiRequest, data: JSONBody[ReadingsRequest]) -> ReadingsReply:
    """Store the readings of fixed receivers durably, and join them into scans."""
    await _name_tags(request, data.readings)
    return await store_readings(request, data)


async def store_readings(request: ApiRequest, data: ReadingsRequest) -> ReadingsReply:
    """Also for adapters, which name their tags themselves."""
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


async def _name_tags(request: ApiRequest, heard: Iterable[DeviceScan | Reading]) -> None:
    if not request.grant.collector:  # an enrolled Pi has named them
        name_tags(heard, await request.worker.access.tags(request.site.name))


async def _admit_devices(request: ApiRequest, devices: set[str]) -> None:
    limit = request.worker.devices
    if not limit.surely_has_room(request.site, devices):
        await request.worker.access.look_up(limit.admit, request.site, devices)


ROUTES = [
    Route("POST", "locate", tuple(Role), locate, fast=True, accepts={JSON: LocateRequest, COLUMNS_MEDIA: TrackColumns}),
    Route("POST", "scans", SENDERS, scans, fast=True),
    Route("POST", "readings", SENDERS, readings, fast=True),
]
