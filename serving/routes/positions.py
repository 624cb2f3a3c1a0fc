"""The busiest routes: signals in, positions out."""

import asyncio
from collections.abc import Iterable
from itertools import chain

from litestar.params import FromQuery, JSONBody, RawBody

from radiofix.errors import ApiError, InputError
from radiofix.serving.champions import Champion
from radiofix.serving.http.bodies import decode_json
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import JSON, READERS, SENDERS, Route
from radiofix.serving.positioning.ahead import ScansJob
from radiofix.serving.positioning.clocks import STALL_S
from radiofix.serving.positioning.join import ReadingsJob
from radiofix.serving.positioning.locating.column_tracks import ColumnTracks
from radiofix.store.access.tokens import Role
from radiofix.types.scans import (
    MAX_NAME_CHARS,
    DeviceScan,
    LocateReply,
    LocateRequest,
    Name,
    Position,
    Reading,
    ReadingsReply,
    ReadingsRequest,
    Scan,
    ScansReply,
    ScansRequest,
    Time,
    add_degrees,
    anchor_id,
    unix_seconds,
)
from radiofix.types.signals.track_columns import COLUMNS_MEDIA, TrackColumns
from radiofix.types.upkeep.jobs import VersionNumber
from radiofix.types.whereabouts.devices import name_tags

LOADING = "The server is still loading its models. Send the request again in a second."
_COLUMNS_MEDIA = COLUMNS_MEDIA.encode()


async def locate(
    request: ApiRequest,
    body: RawBody,
    version: FromQuery[VersionNumber | None] = None,
    alias: FromQuery[Name | None] = None,
) -> LocateReply:
    """One position per track, for its last scan: by the champion, or by the version named. Nothing is stored."""
    worker, site = request.worker, request.site
    if version and alias:
        raise InputError("Give `version` or `alias`, not both.")
    if version or alias:
        champion: Champion | None = await asyncio.to_thread(worker.champions.version, site.name, version, alias)
    else:
        _require_loaded(request)
        champion = worker.champions.get(site.name)
    is_columns = request.raw_headers.get(b"content-type") == _COLUMNS_MEDIA
    if champion is None:
        count = len(ColumnTracks(body)) if is_columns else _count_tracks(body)
        return LocateReply(None, [Position(status="no_model")] * count)
    run = worker.locating.from_columns if is_columns else worker.locating.from_json
    positions = await run(body, champion)
    add_degrees(positions, site.tie)
    return LocateReply(champion.model, positions)


def _require_loaded(request: ApiRequest) -> None:
    """While the site's champion may still be loading, `no_model` would be a wrong answer, and would be stored."""
    champions = request.worker.champions
    if not champions.ready and champions.get(request.site.name) is None:
        raise ApiError(503, LOADING)


def _count_tracks(body: bytes) -> int:
    tracks = decode_json(body, LocateRequest).tracks
    check_anchor_names(scan for track in tracks for scan in track.scans)  # as a model's encoder would
    return len(tracks)


async def scans(request: ApiRequest, data: JSONBody[ScansRequest]) -> ScansReply:
    """Store scans durably, then give one position per scan, in the order sent."""
    _require_loaded(request)
    await _name_tags(request, data.scans)
    devices = {scan.device for scan in data.scans}
    request.speak_for(devices)
    check_anchor_names(data.scans)
    await _admit_devices(request, devices)
    sent_s = _sent_s(request, data.sent)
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
    _require_loaded(request)
    request.speak_for(anchor_id(reading.heard_by) for reading in data.readings)
    await _admit_devices(request, {reading.device for reading in data.readings})
    sent_s = _sent_s(request, data.sent)
    return await request.worker.joining.submit(
        ReadingsJob(request.site.name, data.readings, request.received_s, sent_s)
    )


def _sent_s(request: ApiRequest, sent: Time | None) -> float | None:
    """An enrolled Pi keeps to the server's clock, so even its first request can only have been held up."""
    sent_s = None if sent is None else unix_seconds(sent)
    if request.grant.collector and (sent_s is None or 0 <= request.received_s - sent_s <= STALL_S):
        return request.received_s
    return sent_s


def check_anchor_names(scans: Iterable[Scan]) -> None:
    """As a limit in the type, this would switch off msgspec's cache of keys, and slow every request."""
    for scan in scans:
        names = chain(scan.rssi, scan.age_s) if scan.age_s else scan.rssi
        if max(map(len, names), default=0) > MAX_NAME_CHARS:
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
