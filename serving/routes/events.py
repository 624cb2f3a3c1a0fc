"""What has changed: zone events by the page, and the live stream."""

import asyncio
import time
from collections.abc import AsyncIterator

from litestar.params import FromQuery
from litestar.response import Stream

from radiofix.serving.http.cursors import RowId, from_cursor, to_cursor
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import READERS, Limit, Route
from radiofix.serving.http.streams import EVENTS, Event, event_stream
from radiofix.serving.state import STREAM_POLL_S
from radiofix.store.live.events import PAGE, events_after, last_event
from radiofix.types.scans import DevicePosition
from radiofix.types.zones import EventsReply


async def events(
    request: ApiRequest,
    after: FromQuery[RowId] = 0,
    limit: FromQuery[Limit] = PAGE,
    cursor: FromQuery[str | None] = None,
) -> EventsReply:
    """The zone events after the one with that id, oldest first."""
    found = await request.worker.read(events_after, request.site.name, from_cursor(cursor, RowId) or after, limit + 1)
    return EventsReply(found[:limit], to_cursor(found[limit - 1].id) if len(found) > limit else None)


async def stream(request: ApiRequest, after: FromQuery[RowId | None] = None, pulse: FromQuery[bool] = False) -> Stream:
    """Server-sent events: each device's latest position, then changes and zone events."""
    if after is None:
        after = await request.worker.read(last_event, request.site.name)
    return event_stream(request, _changes(request, after, pulse))


async def _changes(request: ApiRequest, after: int, pulse: bool) -> AsyncIterator[list[Event]]:
    """With `pulse`, it also says that it is alive in a way that a browser can see, and which devices are gone."""
    worker = request.worker
    sent: dict[str, DevicePosition] = {}
    yield [Event(id=after)]
    while True:
        site = await worker.access.site(request.site.name)
        while site.has_events and (new := await worker.read(events_after, site.name, after)):
            yield [Event(event, event.event, event.id) for event in new]
            after = new[-1].id
        latest = {position.device: position for position in await worker.snapshot(site)}
        batch = [Event(position) for device, position in latest.items() if sent.get(device) is not position]
        if pulse:
            batch += [Event({"device": device}, "gone") for device in sent.keys() - latest.keys()]
            batch.append(Event({"time": time.time()}, "pulse"))
        yield batch
        sent = latest
        await asyncio.sleep(STREAM_POLL_S)


ROUTES = [Route("GET", "events", READERS, events), Route("GET", "stream", READERS, stream, media=EVENTS)]
