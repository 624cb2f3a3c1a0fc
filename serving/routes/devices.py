"""Where devices are and were, and all that is stored of one."""

import asyncio
from collections.abc import Iterator
from contextlib import closing
from typing import Annotated, Any, Literal

from litestar import Response
from litestar.params import FromPath, FromQuery, JSONBody
from litestar.response import Stream
from msgspec import Meta

from radiofix.db.connections import connect
from radiofix.errors import InputError, RefusedError
from radiofix.serving.http.cursors import RowId, from_cursor, to_cursor
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import ADMINS, READERS, Limit, Route
from radiofix.serving.http.streams import LINES, line_stream
from radiofix.serving.positioning.hindsight import in_hindsight
from radiofix.store.live.history import Replay, past_positions, sample_history
from radiofix.store.live.retention import Record, Removed, erase_device, export_device
from radiofix.store.whereabouts.details import change_details
from radiofix.store.whereabouts.finding import find_device, find_devices
from radiofix.types.scans import LATEST_TIME_S, HistoryReply, Name, Time, add_degrees, unix_seconds
from radiofix.types.whereabouts.devices import (
    MAX_LABELS,
    DetailsChange,
    Device,
    DeviceFilter,
    DevicesReply,
    Status,
    feature_collection,
)

GEOJSON = "application/geo+json"
Labels = Annotated[list[Name], Meta(max_length=MAX_LABELS)]
Floor = Annotated[int, Meta(ge=-(10**9), le=10**9)]


async def devices(
    request: ApiRequest,
    zone: FromQuery[Name | None] = None,
    floor: FromQuery[Floor | None] = None,
    type: FromQuery[Name | None] = None,
    label: FromQuery[Labels | None] = None,
    status: FromQuery[Status | None] = None,
    q: FromQuery[Name | None] = None,
    format: FromQuery[Literal["json", "geojson"] | None] = None,
    limit: FromQuery[Limit] = 100_000,
    cursor: FromQuery[str | None] = None,
) -> Response[DevicesReply]:
    """The devices that pass the filters, each with its latest position, its details and its last fix."""
    as_geojson = format == "geojson" or (format is None and GEOJSON.encode() in request.raw_headers.get(b"accept", b""))
    if as_geojson and request.site.tie is None:
        raise RefusedError(f"GeoJSON is in degrees: run `radiofix site tie {request.site.name}` first.")
    wanted, after = DeviceFilter(zone, floor, type, label or (), status, q), from_cursor(cursor, Name) or ""
    found = await request.worker.read(find_devices, request.site, wanted, limit + 1, after)
    reply = DevicesReply(found[:limit], to_cursor(found[limit - 1].device) if len(found) > limit else None)
    content: Any = feature_collection(reply) if as_geojson else reply
    return Response(content, media_type=GEOJSON if as_geojson else None, headers={"vary": "accept"})


async def one_device(request: ApiRequest, device: FromPath[Name]) -> Device:
    """One device, by its id or by the id of its tag."""
    return await request.worker.read(find_device, request.site, device)


async def put_device(request: ApiRequest, device: FromPath[Name], data: JSONBody[DetailsChange]) -> Device:
    """Register a device, or change its name, type and labels. What is left out stays, and null clears it."""
    [device] = await request.worker.write(change_details, request.site, {device: data}, merge=False)
    request.worker.access.forget()  # it may have enrolled a tag
    request.worker.changes.announce([(request.site.name, device)])
    return await request.worker.read(find_device, request.site, device)


async def history(
    request: ApiRequest,
    device: FromPath[str],
    since: FromQuery[Time] = 0.0,
    until: FromQuery[Time] = LATEST_TIME_S,
    limit: FromQuery[Limit] = 1000,
    cursor: FromQuery[str | None] = None,
    hindsight: FromQuery[bool] = False,
) -> HistoryReply:
    """A device's latest positions between two times, oldest first. `next` leads to the ones before them."""
    span_s, before = (unix_seconds(since), unix_seconds(until)), from_cursor(cursor, tuple[float, RowId])
    worker, site = request.worker, request.site
    positions, earlier = await worker.read_apart(past_positions, site.name, device, *span_s, limit, before)
    if hindsight:
        if (champion := worker.champions.get(site.name)) is None:
            raise RefusedError("Hindsight takes a model, and the site has no champion yet.")
        positions = await worker.read_apart(in_hindsight, champion, site.name, device, positions)
    add_degrees(positions, site.tie)
    return HistoryReply(positions, to_cursor(earlier))


async def site_history(
    request: ApiRequest,
    since: FromQuery[Time],
    until: FromQuery[Time],
    limit: FromQuery[Limit] = 30_000,
    cursor: FromQuery[str | None] = None,
) -> Replay:
    """Every device's positions between two times, thinned evenly to at most `limit`. `next` leads to more devices."""
    since_s, until_s = unix_seconds(since), unix_seconds(until)
    if since_s >= until_s:
        raise InputError("`since` must be before `until`.")

    def read() -> Replay:
        with closing(connect(request.worker.settings)) as database:  # its own, so that streams go on meanwhile
            return sample_history(database, request.site.name, since_s, until_s, limit, from_cursor(cursor, str) or "")

    replay = await asyncio.to_thread(read)
    replay.next = to_cursor(replay.next)
    return replay


async def export(request: ApiRequest, device: FromPath[str]) -> Stream:
    """All that is stored of a device, as JSON lines."""

    def pages() -> Iterator[list[Record]]:
        with closing(connect(request.worker.settings)) as database:
            yield from export_device(database, request.site.name, device)

    return await line_stream(request, pages())


async def erase(request: ApiRequest, device: FromPath[str]) -> Removed:
    """Erase all that is stored of a device, for good."""

    def remove() -> Removed:
        with closing(connect(request.worker.settings)) as database:  # its own, so that scans are stored meanwhile
            return erase_device(database, request.site.name, device)

    removed = await asyncio.to_thread(remove)
    request.worker.changes.announce([(request.site.name, device)])
    return removed


ROUTES = [
    Route("GET", "devices", READERS, devices),
    Route("GET", "devices/{device}", READERS, one_device),
    Route("PUT", "devices/{device}", ADMINS, put_device),
    Route("GET", "devices/{device}/history", READERS, history),
    Route("GET", "history", READERS, site_history),
    Route("GET", "devices/{device}/export", ADMINS, export, media=LINES),
    Route("DELETE", "devices/{device}", ADMINS, erase),
]
