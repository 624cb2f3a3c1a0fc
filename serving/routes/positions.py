"""The API: each route with who may call it. The OpenAPI document is made from this table."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import closing
from typing import Annotated

import msgspec

from radiofix.db.connections import connect
from radiofix.serving.http.asgi import EVENTS, LINES
from radiofix.serving.http.calls import READERS, SENDERS, Call, Route
from radiofix.serving.positioning.locate import MANY_TRACKS, locate_many
from radiofix.serving.positioning.record import ScansJob
from radiofix.serving.routes.collectors import COLLECTOR_ROUTES
from radiofix.serving.routes.models import MODEL_ROUTES
from radiofix.serving.routes.sign_in import SESSION_ROUTES
from radiofix.serving.routes.sites import SITE_ROUTES
from radiofix.serving.routes.surveys import SURVEY_ROUTES
from radiofix.serving.state import STREAM_POLL_S
from radiofix.store.live.devices import latest_positions
from radiofix.store.live.events import events_after, last_event
from radiofix.store.live.history import past_positions
from radiofix.store.live.retention import Removed, erase_device, export_device
from radiofix.store.tokens import Role
from radiofix.types.scans import (
    LATEST_TIME_S,
    DevicePosition,
    DevicesReply,
    HistoryReply,
    LocateReply,
    LocateRequest,
    Position,
    ScansReply,
    ScansRequest,
    Time,
    unix_seconds,
)
from radiofix.types.zones import EventsReply, ZoneEvent


class HistoryQuery(msgspec.Struct, forbid_unknown_fields=True):
    since: Time = 0.0
    until: Time = LATEST_TIME_S
    limit: Annotated[int, msgspec.Meta(ge=1, le=100_000)] = 1000


class EventsQuery(msgspec.Struct):
    after: Annotated[int, msgspec.Meta(ge=0, le=1 << 62)] | None = None  # the id of the last event that was seen


async def locate(call: Call) -> LocateReply:
    """One position per track, for its last scan. Nothing is stored."""
    champion, tracks = call.worker.champions.get(call.site.name), call.input.tracks
    if champion is None:
        return LocateReply(None, [Position(status="no_model")] * len(tracks))
    if len(tracks) >= MANY_TRACKS:
        async with call.worker.model_turns:
            return await locate_many(champion, tracks, call.worker.model_thread)
    return await call.worker.locating.submit((champion, tracks))


async def scans(call: Call) -> ScansReply:
    """Store scans durably, then give one position per scan, in the order sent."""
    devices = {scan.device for scan in call.input.scans}
    call.speak_for(devices)
    call.worker.devices.admit(call.site, devices)
    sent_s = None if call.input.sent is None else unix_seconds(call.input.sent)
    sender = None if call.grant.role in READERS or call.grant.collector else call.grant.id
    return await call.worker.recording.submit(ScansJob(call.site.name, call.input.scans, time.time(), sent_s, sender))


async def devices(call: Call) -> DevicesReply:
    """The latest position of each device."""
    return DevicesReply(await call.worker.read(latest_positions, call.site))


async def history(call: Call) -> HistoryReply:
    """A device's latest positions between two times, oldest first."""
    span_s = unix_seconds(call.input.since), unix_seconds(call.input.until)
    page = await call.worker.read(past_positions, call.site.name, call.path["device"], *span_s, call.input.limit)
    return HistoryReply(page.positions)


async def events(call: Call) -> EventsReply:
    """The next thousand zone events after the one with that id."""
    return EventsReply(await call.worker.read(events_after, call.site.name, call.input.after or 0))


async def stream(call: Call) -> AsyncIterator[Sequence[DevicePosition | ZoneEvent | int]]:
    """Server-sent events: each device's latest position, then changes and zone events."""
    sent: dict[str, DevicePosition] = {}
    after = await call.worker.read(last_event, call.site.name) if call.input.after is None else call.input.after
    if call.site.has_events:
        yield [after]
    while True:
        if call.worker.access.site(call.site.name).has_events:
            while new := await call.worker.read(events_after, call.site.name, after):
                yield new
                after = new[-1].id
        latest = await call.worker.snapshot(call.site)
        yield [position for position in latest if sent.get(position.device) is not position]
        sent = {position.device: position for position in latest}
        await asyncio.sleep(STREAM_POLL_S)


async def export(call: Call) -> AsyncIterator[list[dict[str, object]]]:
    """Every stored scan, reading and survey visit of a device, as JSON lines."""
    with closing(connect(call.worker.settings)) as database:
        pages = export_device(database, call.site.name, call.path["device"])
        while page := await asyncio.to_thread(lambda: next(pages, None)):
            yield page


async def erase(call: Call) -> Removed:
    """Erase every stored scan, reading and survey visit of a device, for good."""
    with closing(connect(call.worker.settings)) as database:  # its own, so that scans are stored meanwhile
        removed = await asyncio.to_thread(erase_device, database, call.site.name, call.path["device"])
    call.worker.changes.announce([(call.site.name, call.path["device"])])
    return removed


ROUTES = [
    Route("POST", "locate", tuple(Role), locate, LocateReply, LocateRequest),
    Route("POST", "scans", SENDERS, scans, ScansReply, ScansRequest),
    Route("GET", "devices", READERS, devices, DevicesReply),
    Route("GET", "devices/{device}/history", READERS, history, HistoryReply, HistoryQuery),
    Route("GET", "stream", READERS, stream, DevicePosition, EventsQuery, stream=EVENTS),
    Route("GET", "events", READERS, events, EventsReply, EventsQuery),
    Route("GET", "devices/{device}/export", (Role.ADMIN,), export, dict, stream=LINES),
    Route("DELETE", "devices/{device}", (Role.ADMIN,), erase, Removed),
    *COLLECTOR_ROUTES,
    *SESSION_ROUTES,
    *SITE_ROUTES,
    *SURVEY_ROUTES,
    *MODEL_ROUTES,
]
