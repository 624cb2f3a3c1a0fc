"""The typed clients of the HTTP API."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from itertools import count
from typing import Any, ClassVar, Self, Unpack

import httpx
from httpx_sse import EventSource

from radiofix.client import exchanges
from radiofix.client.dataframes import Frame
from radiofix.client.exchanges import (
    Clock,
    Connection,
    DeviceDetails,
    DeviceFilters,
    Exchange,
    Following,
    Reply,
    StayFilters,
    Tracks,
    is_stream,
    joined,
    read_reply,
    site_path,
)
from radiofix.errors import ApiError
from radiofix.types.collectors import EnrolReply, EnrolRequest, HeardReply, Heartbeat, OrdersReply
from radiofix.types.scans import DevicePosition, DeviceScan, LocateReply, Reading, ReadingsReply, ScansReply
from radiofix.types.visits import Visit, VisitReply
from radiofix.types.whereabouts.devices import Device, Gone
from radiofix.types.whereabouts.events import EventKind, Stay, ZoneEvent
from radiofix.types.whereabouts.reports import Report

_ENDED = "The stream ended"


class _Base:
    _transport: ClassVar[type[Any]]

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout_s: float = 30.0,
        certificate_pem: str | None = None,
        compress: bool = False,
        retries: int = 3,
        clock: Clock | None = time.time,
    ) -> None:
        """`url` and `token` default to RADIOFIX_URL and RADIOFIX_TOKEN.

        `certificate_pem` pins the server's own certificate, and defaults to the content of the file
        RADIOFIX_CERTIFICATE. A request that gets no answer, or is told to come back, is sent `retries` more times.

        `clock` is the one that dates the scans and readings. Its time goes with them, so that the server can correct
        it. With None, their times are taken as they are.
        """
        self._link, self._retries = Connection(url, token, timeout_s, certificate_pem, compress, clock), retries
        self._http = self._transport(**self._link.options)


class Client(_Base):
    """Calls one server. Any number of scans may be given: they go in as many requests as it takes."""

    _transport = httpx.Client

    def locate(self, site: str, tracks: Tracks, *, version: int | None = None, alias: str | None = None) -> LocateReply:
        """One position per track, for its last scan. Nothing is stored. In a DataFrame, each device is a track.

        The champion answers, unless a `version` or an `alias` is named.
        """
        return joined([self._call(one) for one in exchanges.locating(site, tracks, version, alias)])

    def send(
        self, site: str, scans: Iterable[DeviceScan] | Frame, *, device: str | None = None, truth: bool = False
    ) -> ScansReply:
        """Store scans, and get one position for each. Give them ids to make repeating the whole call safe.

        For a DataFrame, `device` stands in for a column of that name, and `truth` sends its x, y, z, floor and zone.
        """
        return joined([self._call(one) for one in exchanges.sending(site, scans, device, truth)])

    def send_readings(self, site: str, readings: Iterable[Reading] | Frame, *, truth: bool = False) -> ReadingsReply:
        """Store what fixed receivers heard, for the server to join into scans."""
        return joined([self._call(one) for one in exchanges.sending_readings(site, readings, truth)])

    def devices(self, site: str, **filters: Unpack[DeviceFilters]) -> list[Device]:
        """All those that pass the filters."""
        return [device for page in self._pages(exchanges.devices(site, filters)) for device in page.devices]

    def device(self, site: str, device: str) -> Device:
        return self._call(exchanges.device(site, device))

    def set_device(self, site: str, device: str, **details: Unpack[DeviceDetails]) -> Device:
        """Register a device or change it. What is left out stays, and None clears it."""
        return self._call(exchanges.device(site, device, details))

    def stays(self, site: str, **filters: Unpack[StayFilters]) -> list[Stay]:
        """All that overlap the period, in the order in which they ended. Those that go on come last."""
        return [stay for page in self._pages(exchanges.stays(site, filters)) for stay in page.stays]

    def report(self, site: str, *, timezone: str = "UTC", **filters: Unpack[StayFilters]) -> Report:
        """Where devices spent their time, by default in the last week."""
        return self._call(exchanges.report(site, timezone, filters))

    def history(
        self,
        site: str,
        device: str,
        *,
        since: float | None = None,
        until: float | None = None,
        limit: int | None = None,
        hindsight: bool = False,
    ) -> list[DevicePosition]:
        """The device's positions between two Unix times, oldest first: all of them, or the latest `limit`.

        With `hindsight`, each position also uses the scans that came after it.
        """
        exchange = exchanges.history(site, device, since, until, limit, hindsight)
        pages = self._pages(exchange) if limit is None else [self._call(exchange)]
        return [position for page in reversed(pages) for position in page.positions]

    def events(self, site: str, *, after: int = 0, kinds: Sequence[EventKind] = ()) -> list[ZoneEvent]:
        """All the events after the one with that id: those of zones, or of these kinds."""
        return [event for page in self._pages(exchanges.events(site, after, kinds)) for event in page.events]

    def stream(
        self, site: str, *, after: int | None = None, **filters: Unpack[DeviceFilters]
    ) -> Iterator[Device | ZoneEvent | Gone]:
        """Each device's latest position, then changes and zone events without end. It reconnects by itself.

        With filters, a device that no longer passes them comes as `Gone`.
        """
        following = Following(site, after, self._retries, filters)
        while True:
            try:
                with self._http.stream(**self._link.request(following.exchange())) as response:
                    if not is_stream(response):
                        response.read()
                        read_reply(response, type(None))
                    following.opened()
                    for event in EventSource(response).iter_sse():
                        if news := following.read(event):
                            yield news
                raise httpx.ReadError(_ENDED)
            except (httpx.RequestError, ApiError) as error:
                time.sleep(self._link.wait_s(error, following.attempt, following.retries))
                following.attempt += 1

    def enrol(self, secret: str, name: str) -> EnrolReply:
        return self._call(Exchange("POST", "/v1/enrol", EnrolReply, EnrolRequest(secret, name), repeatable=False))

    def orders(self, site: str) -> OrdersReply:
        return self._call(Exchange("GET", site_path(site, "orders"), OrdersReply))

    def heartbeat(self, site: str, heartbeat: Heartbeat) -> OrdersReply:
        return self._call(Exchange("POST", site_path(site, "heartbeat"), OrdersReply, heartbeat))

    def add_visit(self, site: str, visit: Visit) -> VisitReply:
        return self._call(Exchange("POST", site_path(site, "visits"), VisitReply, visit))

    def undo_visit(self, site: str, visit_id: str) -> VisitReply:
        return self._call(Exchange("DELETE", site_path(site, "visits", visit_id), VisitReply))

    def heard(self, site: str, device: str, since: float) -> dict[str, int]:
        """How often each fixed receiver has heard the device since a Unix time."""
        path = site_path(site, "devices", device, "heard")
        return self._call(Exchange("GET", path, HeardReply, query={"since": since})).readings

    def ready(self) -> bool:
        try:
            return bool(self._http.get("/readyz").is_success)
        except httpx.TransportError:
            return False

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _pages(self, exchange: Exchange[Reply]) -> list[Reply]:
        pages = [self._call(exchange)]
        while rest := exchange.after(pages[-1]):
            pages.append(self._call(rest))
        return pages

    def _call(self, exchange: Exchange[Reply]) -> Reply:
        attempts, retries = count(), self._retries if exchange.repeatable else 0
        while True:
            try:
                return read_reply(self._http.request(**self._link.request(exchange)), exchange.reply)
            except (httpx.RequestError, ApiError) as error:
                time.sleep(self._link.wait_s(error, next(attempts), retries))


class AsyncClient(_Base):
    """Client's calls for positions, to be awaited."""

    _transport = httpx.AsyncClient

    async def locate(
        self, site: str, tracks: Tracks, *, version: int | None = None, alias: str | None = None
    ) -> LocateReply:
        return joined([await self._call(one) for one in exchanges.locating(site, tracks, version, alias)])

    async def send(
        self, site: str, scans: Iterable[DeviceScan] | Frame, *, device: str | None = None, truth: bool = False
    ) -> ScansReply:
        return joined([await self._call(one) for one in exchanges.sending(site, scans, device, truth)])

    async def send_readings(
        self, site: str, readings: Iterable[Reading] | Frame, *, truth: bool = False
    ) -> ReadingsReply:
        return joined([await self._call(one) for one in exchanges.sending_readings(site, readings, truth)])

    async def devices(self, site: str, **filters: Unpack[DeviceFilters]) -> list[Device]:
        return [device for page in await self._pages(exchanges.devices(site, filters)) for device in page.devices]

    async def device(self, site: str, device: str) -> Device:
        return await self._call(exchanges.device(site, device))

    async def set_device(self, site: str, device: str, **details: Unpack[DeviceDetails]) -> Device:
        return await self._call(exchanges.device(site, device, details))

    async def stays(self, site: str, **filters: Unpack[StayFilters]) -> list[Stay]:
        return [stay for page in await self._pages(exchanges.stays(site, filters)) for stay in page.stays]

    async def report(self, site: str, *, timezone: str = "UTC", **filters: Unpack[StayFilters]) -> Report:
        return await self._call(exchanges.report(site, timezone, filters))

    async def history(
        self,
        site: str,
        device: str,
        *,
        since: float | None = None,
        until: float | None = None,
        limit: int | None = None,
        hindsight: bool = False,
    ) -> list[DevicePosition]:
        exchange = exchanges.history(site, device, since, until, limit, hindsight)
        pages = await self._pages(exchange) if limit is None else [await self._call(exchange)]
        return [position for page in reversed(pages) for position in page.positions]

    async def events(self, site: str, *, after: int = 0, kinds: Sequence[EventKind] = ()) -> list[ZoneEvent]:
        return [event for page in await self._pages(exchanges.events(site, after, kinds)) for event in page.events]

    async def stream(
        self, site: str, *, after: int | None = None, **filters: Unpack[DeviceFilters]
    ) -> AsyncIterator[Device | ZoneEvent | Gone]:
        following = Following(site, after, self._retries, filters)
        while True:
            try:
                async with self._http.stream(**self._link.request(following.exchange())) as response:
                    if not is_stream(response):
                        await response.aread()
                        read_reply(response, type(None))
                    following.opened()
                    async for event in EventSource(response).aiter_sse():
                        if news := following.read(event):
                            yield news
                raise httpx.ReadError(_ENDED)
            except (httpx.RequestError, ApiError) as error:
                await asyncio.sleep(self._link.wait_s(error, following.attempt, following.retries))
                following.attempt += 1

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _pages(self, exchange: Exchange[Reply]) -> list[Reply]:
        pages = [await self._call(exchange)]
        while rest := exchange.after(pages[-1]):
            pages.append(await self._call(rest))
        return pages

    async def _call(self, exchange: Exchange[Reply]) -> Reply:
        attempts = count()
        while True:
            try:
                return read_reply(await self._http.request(**self._link.request(exchange)), exchange.reply)
            except (httpx.RequestError, ApiError) as error:
                await asyncio.sleep(self._link.wait_s(error, next(attempts), self._retries))
