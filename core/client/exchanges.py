"""What the sync and async clients share: requests and their batches, replies, and when to try again."""

import gzip
import random
import secrets
import ssl
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypedDict, TypeVar
from urllib.parse import quote

import httpx
import msgspec
from httpx_sse import ServerSentEvent

from radiofix.client.dataframes import UNNAMED, Frame, frame_readings, frame_scans
from radiofix.client.pinning import trusting
from radiofix.errors import ApiError, RadiofixError, UnreachableError
from radiofix.settings import Settings
from radiofix.types.scans import (
    MAX_TRACKS,
    DeviceScan,
    HistoryReply,
    LocateReply,
    LocateRequest,
    Problem,
    Reading,
    ReadingsReply,
    ReadingsRequest,
    Scan,
    ScansReply,
    ScansRequest,
    Track,
)
from radiofix.types.signals.track_columns import COLUMNS_MEDIA, TrackColumns, to_columns
from radiofix.types.whereabouts.devices import DetailsChange, Device, DevicesReply, Gone, Status
from radiofix.types.whereabouts.events import EventKind, EventsReply, StaysReply, ZoneEvent
from radiofix.types.whereabouts.reports import Report

Reply = TypeVar("Reply")
Item = TypeVar("Item")
Sent = TypeVar("Sent", DeviceScan, Reading)
Tracks = Iterable[Sequence[Scan]] | Frame
Clock = Callable[[], float]

COMPRESS_FROM_BYTES = 500  # a smaller body shares one packet with its headers anyway
BATCH_VALUES = 200_000  # signal strengths in a request: about 5 MB, which is well inside the server's limits
COLUMNS_FROM_TRACKS = 16  # the server joins smaller requests with others, which gains more than columns do
HISTORY_PAGE = 10_000  # positions in one reply
PASSING_STATUSES = (429, 502, 503, 504)
FIRST_WAIT_S, LONGEST_WAIT_S = 0.5, 10.0


class DeviceFilters(TypedDict, total=False):
    zone: str  # at any level of nesting
    floor: int
    type: str
    label: str | Sequence[str]  # each KEY=VALUE
    status: Status
    q: str  # words to look for in the id, name, type and labels


class DeviceDetails(TypedDict, total=False):
    name: str | None
    type: str | None
    labels: dict[str, str] | None


class StayFilters(TypedDict, total=False):
    device: str
    zone: str
    type: str
    since: float  # Unix seconds
    until: float


@dataclass(frozen=True)
class Exchange(Generic[Reply]):
    method: str
    path: str
    reply: type[Reply]
    body: object = None
    query: Mapping[str, Any] = field(default_factory=dict)
    repeatable: bool = True

    def after(self, reply: Any) -> "Exchange[Reply] | None":
        """The exchange for the rest of a reply that was cut."""
        return replace(self, query={**self.query, "cursor": reply.next}) if reply.next else None


class Connection:
    """How a server is reached."""

    def __init__(
        self,
        url: str | None,
        token: str | None,
        timeout_s: float,
        certificate_pem: str | None,
        compress: bool,
        clock: Clock | None,
    ) -> None:
        settings = Settings.load(url=url, token=token)
        headers = {"content-type": "application/json"}
        if settings.token:
            headers["authorization"] = f"Bearer {settings.token}"
        if certificate_pem is None and settings.certificate:
            certificate_pem = settings.certificate.read_text()
        verify: ssl.SSLContext | bool = True if certificate_pem is None else trusting(certificate_pem)
        self.options: dict[str, Any] = {
            "base_url": settings.url,
            "headers": headers,
            "timeout": timeout_s,
            "verify": verify,
        }
        self._url, self._compress, self._clock = settings.url, compress, clock

    def request(self, exchange: Exchange[Any]) -> dict[str, Any]:
        """The arguments of one attempt. Each has its own `sent`, or the wait before it would pass for a slow clock."""
        if self._clock and isinstance(exchange.body, ScansRequest | ReadingsRequest):
            exchange.body.sent = self._clock()
        content, headers = None, {}
        if isinstance(exchange.body, TrackColumns):
            content, headers["content-type"] = msgspec.msgpack.encode(exchange.body), COLUMNS_MEDIA
        elif exchange.body is not None:
            # NumPy numbers are common in callers' scans, and `float` turns them into plain ones.
            content = msgspec.json.encode(exchange.body, enc_hook=float)
        params = {key: value for key, value in exchange.query.items() if value is not None}
        if self._compress and content and len(content) >= COMPRESS_FROM_BYTES:
            content, headers["content-encoding"] = gzip.compress(content, 6), "gzip"
        return {
            "method": exchange.method,
            "url": exchange.path,
            "content": content,
            "params": params,
            "headers": headers,
        }

    def wait_s(self, error: httpx.RequestError | ApiError, attempt: int, retries: float) -> float:
        """How long to wait before the next attempt. Raises if there is to be none."""
        failure: RadiofixError
        if isinstance(error, ApiError):
            failure, passing = error, error.status in PASSING_STATUSES
        elif passing := "CERTIFICATE_VERIFY_FAILED" not in str(error):
            cause = str(error).rstrip(".") or type(error).__name__
            failure = UnreachableError(f"No answer from {self._url}: {cause}. Is `radiofix up` running?")
        else:
            failure = UnreachableError(
                f"{self._url} shows a certificate that is not trusted. Enrol again, or for a client "
                "point RADIOFIX_CERTIFICATE at a copy of the server's tls/certificate.pem."
            )
        if not passing or attempt >= retries:
            raise failure from None
        return min(FIRST_WAIT_S * 2.0 ** min(attempt, 10), LONGEST_WAIT_S) * random.uniform(1, 1.25)


class Following:
    """A stream's state across its connections. Once it has been open, it is opened again for as long as it takes."""

    def __init__(self, site: str, after: int | None, retries: int, filters: DeviceFilters) -> None:
        self._site, self._after, self._filters = site, after, filters
        self.attempt, self.retries = 0, float(retries)

    def exchange(self) -> Exchange[None]:
        return Exchange(
            "GET", site_path(self._site, "stream"), type(None), query={"after": self._after, **self._filters}
        )

    def opened(self) -> None:
        self.attempt, self.retries = 0, float("inf")

    def read(self, event: ServerSentEvent) -> Device | ZoneEvent | Gone | None:
        """An event comes here only once it is whole, so its id never counts without its data."""
        if event.id:
            self._after = int(event.id)
        if not event.data:
            return None
        kinds: dict[str, type[Device | ZoneEvent | Gone]] = {"message": Device, "gone": Gone}
        return msgspec.json.decode(event.data, type=kinds.get(event.event, ZoneEvent))


def is_stream(response: httpx.Response) -> bool:
    return response.is_success and response.headers.get("content-type", "").startswith("text/event-stream")


def read_reply(response: httpx.Response, reply: type[Reply]) -> Reply:
    try:
        if response.is_success:
            return msgspec.json.decode(response.content, type=reply)
        detail = msgspec.json.decode(response.content, type=Problem).detail
    except msgspec.DecodeError:
        detail = f"{response.url} answered {response.status_code}, and not as a radiofix server does."
    raise ApiError(response.status_code, detail)


def joined(replies: Sequence[Reply]) -> Reply:
    """The replies to a call's batches as one: counts add up, positions follow on, and the model is the last one's."""
    whole: Any = replies[-1]
    for name in {"accepted", "duplicates", "positions"} & set(whole.__struct_fields__):
        parts = [getattr(reply, name) for reply in replies]
        setattr(whole, name, [one for part in parts for one in part] if name == "positions" else sum(parts))
    return replies[-1]


def locating(site: str, tracks: Tracks, version: int | None, alias: str | None) -> list[Exchange[LocateReply]]:
    if isinstance(tracks, Frame):
        grouped: dict[object, list[Scan]] = {}
        for track, scan in frame_scans(tracks, UNNAMED):
            grouped.setdefault(track, []).append(
                Scan(rssi=scan.rssi, time=scan.time, age_s=scan.age_s, moved_m=scan.moved_m)
            )
        tracks = grouped.values()
    batches = _batches([Track(list(scans)) for scans in tracks], lambda track: sum(map(_size, track.scans)))
    query = {"version": version, "alias": alias}
    return [Exchange("POST", site_path(site, "locate"), LocateReply, _locate_body(batch), query) for batch in batches]


def _locate_body(tracks: list[Track]) -> TrackColumns | LocateRequest:
    columns = to_columns(tracks) if len(tracks) >= COLUMNS_FROM_TRACKS else None
    return columns or LocateRequest(tracks)


def sending(
    site: str, scans: Iterable[DeviceScan] | Frame, device: str | None, truth: bool
) -> list[Exchange[ScansReply]]:
    if isinstance(scans, Frame):
        scans = [scan for _, scan in frame_scans(scans, device, truth)]
    batches = _batches(_with_ids(scans), _size)
    return [Exchange("POST", site_path(site, "scans"), ScansReply, ScansRequest(batch)) for batch in batches]


def sending_readings(site: str, readings: Iterable[Reading] | Frame, truth: bool) -> list[Exchange[ReadingsReply]]:
    if isinstance(readings, Frame):
        readings = frame_readings(readings, truth)
    batches = _batches(_with_ids(readings), lambda _: 1, most=10 * MAX_TRACKS)
    return [Exchange("POST", site_path(site, "readings"), ReadingsReply, ReadingsRequest(batch)) for batch in batches]


def devices(site: str, filters: DeviceFilters) -> Exchange[DevicesReply]:
    return Exchange("GET", site_path(site, "devices"), DevicesReply, query=filters)


def device(site: str, name: str, details: DeviceDetails | None = None) -> Exchange[Device]:
    if details is None:
        return Exchange("GET", site_path(site, "devices", name), Device)
    return Exchange("PUT", site_path(site, "devices", name), Device, DetailsChange(**details))


def stays(site: str, filters: StayFilters) -> Exchange[StaysReply]:
    return Exchange("GET", site_path(site, "stays"), StaysReply, query=filters)


def report(site: str, timezone: str, filters: StayFilters) -> Exchange[Report]:
    return Exchange("GET", site_path(site, "report"), Report, query={**filters, "timezone": timezone})


def history(
    site: str, device: str, since: float | None, until: float | None, limit: int | None, hindsight: bool
) -> Exchange[HistoryReply]:
    query = {
        "since": since,
        "until": until,
        "limit": HISTORY_PAGE if limit is None else limit,
        "hindsight": hindsight or None,
    }
    return Exchange("GET", site_path(site, "devices", device, "history"), HistoryReply, query=query)


def events(site: str, after: int, kinds: Sequence[EventKind]) -> Exchange[EventsReply]:
    return Exchange("GET", site_path(site, "events"), EventsReply, query={"after": after, "event": list(kinds)})


def site_path(*parts: str) -> str:
    # Dots are escaped too, or a device named ".." would climb the path.
    return "/v1/sites/" + "/".join(quote(part, safe="").replace(".", "%2E") for part in parts)


def _with_ids(items: Iterable[Sent]) -> list[Sent]:
    """The server stores an id once, which is what makes a second attempt safe."""
    call = secrets.token_hex(8)
    return [item if item.id else msgspec.structs.replace(item, id=f"{call}-{n}") for n, item in enumerate(items)]


def _size(scan: Scan) -> int:
    return len(scan.rssi) + len(scan.age_s or ()) + 2


def _batches(items: list[Item], size: Callable[[Item], int], most: int = MAX_TRACKS) -> list[list[Item]]:
    batches: list[list[Item]] = [[]]
    held = 0
    for item in items:
        held += size(item)
        if batches[-1] and (held > BATCH_VALUES or len(batches[-1]) == most):
            batches.append([])
            held = size(item)
        batches[-1].append(item)
    return batches
