"""Where devices are and were, and all that is stored of one."""

import asyncio
from collections.abc import Iterator
from contextlib import closing

from litestar.params import FromPath, FromQuery
from litestar.response import Stream

from radiofix.db.connections import connect
from radiofix.errors import InputError
from radiofix.serving.http.cursors import RowId, from_cursor, to_cursor
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import ADMINS, READERS, Limit, Route
from radiofix.serving.http.streams import LINES, line_stream
from radiofix.store.live.devices import latest_positions
from radiofix.store.live.history import Replay, past_positions, sample_history
from radiofix.store.live.retention import Record, Removed, erase_device, export_device
from radiofix.types.scans import LATEST_TIME_S, DevicesReply, HistoryReply, Time, unix_seconds


async def devices(request: ApiRequest) -> DevicesReply:
    """The latest position of each device."""
    return DevicesReply(await request.worker.read(latest_positions, request.site))


async def history(
    request: ApiRequest,
    device: FromPath[str],
    since: FromQuery[Time] = 0.0,
    until: FromQuery[Time] = LATEST_TIME_S,
    limit: FromQuery[Limit] = 1000,
    cursor: FromQuery[str | None] = None,
) -> HistoryReply:
    """A device's latest positions between two times, oldest first. `next` leads to the ones before them."""
    span_s, before = (unix_seconds(since), unix_seconds(until)), from_cursor(cursor, tuple[float, RowId])
    page = await request.worker.read(past_positions, request.site.name, device, *span_s, limit, before)
    return HistoryReply(page.positions, to_cursor(page.earlier))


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
    """Every stored scan, reading and survey visit of a device, as JSON lines."""

    def pages() -> Iterator[list[Record]]:
        with closing(connect(request.worker.settings)) as database:
            yield from export_device(database, request.site.name, device)

    return line_stream(request, pages())


async def erase(request: ApiRequest, device: FromPath[str]) -> Removed:
    """Erase every stored scan, reading and survey visit of a device, for good."""

    def remove() -> Removed:
        with closing(connect(request.worker.settings)) as database:  # its own, so that scans are stored meanwhile
            return erase_device(database, request.site.name, device)

    removed = await asyncio.to_thread(remove)
    request.worker.changes.announce([(request.site.name, device)])
    return removed


ROUTES = [
    Route("GET", "devices", READERS, devices),
    Route("GET", "devices/{device}/history", READERS, history),
    Route("GET", "history", READERS, site_history),
    Route("GET", "devices/{device}/export", ADMINS, export, media=LINES),
    Route("DELETE", "devices/{device}", ADMINS, erase),
]
