"""What has changed: zone events by the page, and the live stream."""

import asyncio
import time
from collections.abc import AsyncIterator

import msgspec
from litestar.params import FromQuery
from litestar.response import Stream

from radiofix.db.connections import Database
from radiofix.serving.http.cursors import RowId, from_cursor, to_cursor
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import READERS, Limit, Route
from radiofix.serving.http.streams import EVENTS, StreamEvent, event_stream
from radiofix.serving.routes.devices import Floor, Labels
from radiofix.serving.state import STREAM_POLL_S
from radiofix.store.live.events import PAGE, events_after, last_event
from radiofix.store.whereabouts.finding import device_rows, to_devices
from radiofix.types.scans import Name
from radiofix.types.sites import Site
from radiofix.types.whereabouts.devices import Device, DeviceFilter, Gone, Status, is_same
from radiofix.types.whereabouts.events import ZONE_KINDS, EventKind, EventsReply, ZoneEvent


async def events(
    request: ApiRequest,
    after: FromQuery[RowId] = 0,
    event: FromQuery[list[EventKind] | None] = None,
    limit: FromQuery[Limit] = PAGE,
    cursor: FromQuery[str | None] = None,
) -> EventsReply:
    """The events after the one with that id, oldest first: those of zones, or the kinds that are named."""
    after, kinds = from_cursor(cursor, RowId) or after, set(event or ZONE_KINDS)
    found = await request.worker.read(events_after, request.site.name, after, limit + 1, kinds)
    return EventsReply(found[:limit], to_cursor(found[limit - 1].id) if len(found) > limit else None)


async def stream(
    request: ApiRequest,
    after: FromQuery[RowId | None] = None,
    pulse: FromQuery[bool] = False,
    zone: FromQuery[Name | None] = None,
    floor: FromQuery[Floor | None] = None,
    type: FromQuery[Name | None] = None,
    label: FromQuery[Labels | None] = None,
    status: FromQuery[Status | None] = None,
    q: FromQuery[Name | None] = None,
) -> Stream:
    """Server-sent events: each device that passes the filters, then changes and zone events."""
    if after is None:
        after = await request.worker.read(last_event, request.site.name)
    wanted = DeviceFilter(zone, floor, type, label or (), status, q)
    return event_stream(request, _changes(request, after, pulse, None if wanted == DeviceFilter() else wanted))


async def _changes(
    request: ApiRequest, after: int, pulse: bool, wanted: DeviceFilter | None
) -> AsyncIterator[list[StreamEvent]]:
    """With `pulse` or a filter, it says which devices are gone. A pulse shows a browser that the stream is alive."""
    worker = request.worker
    before: dict[str, Device] = {}
    shown: set[str] = set()
    yield [StreamEvent(id=after)]
    while True:
        site = await worker.access.site(request.site.name)
        while site.has_events and (new := await worker.read(events_after, site.name, after)):
            after = new[-1].id
            if wanted:
                new = await worker.read(_wanted_events, site, wanted, new)
            yield [StreamEvent(event, event.event, event.id) for event in new]
        latest = {device.device: device for device in await worker.snapshot(site)}
        changed = [device for name, device in latest.items() if before.get(name) is not device]
        passed = {device.device: device for device in changed if not wanted or wanted.passes(device)}
        gone = (shown - latest.keys()) | (shown & {device.device for device in changed}) - passed.keys()
        batch = [StreamEvent(device) for device in passed.values()]
        if pulse or wanted:
            batch += [StreamEvent(Gone(name), "gone") for name in sorted(gone)]
        if pulse:
            batch.append(StreamEvent({"time": time.time()}, "pulse"))
        yield batch
        before, shown = latest, (shown - gone) | passed.keys()
        await asyncio.sleep(STREAM_POLL_S)


def _wanted_events(database: Database, site: Site, wanted: DeviceFilter, found: list[ZoneEvent]) -> list[ZoneEvent]:
    """Those of the filter's zone, and of the devices that pass the rest of it."""
    found = [event for event in found if not wanted.zone or is_same(wanted.zone, event.zone)]
    devices = to_devices(database, site, device_rows(database, site.name, {event.device for event in found}))
    anywhere = msgspec.structs.replace(wanted, zone=None)
    passing = {device.device for device in devices if anywhere.passes(device)}
    return [event for event in found if event.device in passing]


ROUTES = [Route("GET", "events", READERS, events), Route("GET", "stream", READERS, stream, media=EVENTS)]
