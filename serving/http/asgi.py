"""A request and a response over bare ASGI. A framework's layers would cost more than the model does."""

import asyncio
import re
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, MutableMapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import msgspec

from radiofix.errors import ApiError
from radiofix.serving.http.limits import Allowance
from radiofix.serving.http.sessions import cookie_authorization
from radiofix.types.scans import Problem
from radiofix.types.zones import ZoneEvent

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Body = TypeVar("Body")

JSON, EVENTS, LINES = "application/json", "text/event-stream", "application/x-ndjson"
QUERIED = ("GET", "DELETE")
MAX_BODY_BYTES = 32 << 20  # also after decompression
# A list's length is checked only once it is decoded, and tiny values take far more memory than their bytes.
MAX_VALUES, MAX_OBJECTS = 2_500_000, 300_000
UPLOAD_S = 60.0
_encoder = msgspec.json.Encoder()
_LINE_BREAKS = re.compile("\x85|\u2028|\u2029".encode())  # JSON leaves them bare, and httpx splits lines at them
_GUARDS = [(b"x-content-type-options", b"nosniff"), (b"referrer-policy", b"same-origin")]
_HEADERS = {401: [(b"www-authenticate", b"Bearer")], 429: [(b"retry-after", b"1")], 503: [(b"retry-after", b"1")]}


@dataclass(slots=True)
class Request:
    scope: Message
    receive: Receive
    headers: dict[bytes, bytes]
    memory: Allowance
    held_bytes: int = 0

    @property
    def authorization(self) -> bytes:
        return self.headers.get(b"authorization") or cookie_authorization(self.scope.get("method", "GET"), self.headers)

    async def read(self, kind: Any, max_bytes: int = MAX_BODY_BYTES) -> Any:
        """The query of a GET or a DELETE, and else the body: as it is for `bytes`, or as JSON."""
        if self.scope["method"] in QUERIED:
            return self.query(kind)
        return await (self._body(max_bytes) if kind is bytes else self.json(kind, max_bytes))

    async def json(self, kind: type[Body], max_bytes: int = MAX_BODY_BYTES) -> Body:
        body = await self._body(max_bytes)
        if len(body) > 2 * MAX_OBJECTS and (body.count(b",") > MAX_VALUES or body.count(b"{") > MAX_OBJECTS):
            raise ApiError(413, f"The body has over {MAX_VALUES:,} values or {MAX_OBJECTS:,} objects. Split it up.")
        try:
            return msgspec.json.decode(body, type=kind)
        except msgspec.ValidationError as error:
            remedy = "Give Unix seconds or ISO 8601." if str(error).endswith(".time`") else "See /openapi.json."
            raise ApiError(422, f"{str(error)[-300:]}. {remedy}") from None
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
            raise ApiError(400, f"The body is not usable JSON: {error}.") from None

    def query(self, kind: type[Body]) -> Body:
        try:
            return msgspec.convert(dict(parse_qsl(self.scope["query_string"].decode("latin-1"))), kind, strict=False)
        except msgspec.ValidationError as error:
            raise ApiError(422, f"In the query: {error}. See /openapi.json.") from None

    def release(self) -> None:
        self.memory.taken -= self.held_bytes

    async def _body(self, max_bytes: int) -> bytes:
        if int(self.headers.get(b"content-length", 0)) > max_bytes:
            raise _too_large(max_bytes)
        message = await self.receive()
        body = self._hold(message.get("body", b""), max_bytes)
        if message.get("more_body"):
            body = await self._rest(body, max_bytes)
        encoding = self.headers.get(b"content-encoding", b"identity").lower()
        if encoding == b"identity":
            return body
        if encoding != b"gzip":
            raise ApiError(415, "Content-Encoding must be gzip, or left out.")
        self.release()
        self.held_bytes = 0
        try:
            return self._hold(zlib.decompressobj(wbits=31).decompress(body, max_bytes + 1), max_bytes)
        except zlib.error as error:
            raise ApiError(400, f"The body is not gzip: {error}.") from None

    async def _rest(self, start: bytes, max_bytes: int) -> bytes:
        chunks, more = [start], True
        try:
            async with asyncio.timeout(UPLOAD_S):  # a stalled upload must not keep its share of memory
                while more:
                    message = await self.receive()
                    chunks.append(self._hold(message.get("body", b""), max_bytes))
                    more = message.get("more_body", False)
        except TimeoutError:
            raise ApiError(408, f"The body took over {UPLOAD_S:.0f} s to arrive. Send smaller requests.") from None
        return b"".join(chunks)

    def _hold(self, chunk: bytes, max_bytes: int) -> bytes:
        if self.held_bytes + len(chunk) > max_bytes:
            raise _too_large(max_bytes)
        self.memory.take(len(chunk))
        self.held_bytes += len(chunk)
        return chunk


@dataclass(frozen=True)
class Content:
    """A reply that is not plain JSON, or that needs headers of its own."""

    body: bytes
    media: str
    headers: Sequence[tuple[bytes, bytes]] = ()
    cache: str = "no-store"
    status: int = 200

    @classmethod
    def json(cls, value: object, *headers: tuple[bytes, bytes]) -> "Content":
        return cls(_encoder.encode(value), JSON, headers)


def _too_large(max_bytes: int) -> ApiError:
    limit = f"{max_bytes >> 20} MiB. Split it over several requests" if max_bytes >> 20 else f"{max_bytes} bytes"
    return ApiError(413, f"The body is over {limit}.")


async def send_body(
    send: Send, body: bytes, media: str, status: int = 200, more: Sequence[tuple[bytes, bytes]] = ()
) -> None:
    headers = [(b"content-type", media.encode()), (b"content-length", b"%d" % len(body)), *more]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


def send_content(send: Send, content: Content) -> Awaitable[None]:
    headers = [*content.headers, (b"cache-control", content.cache.encode()), *_GUARDS]
    return send_body(send, content.body, content.media, content.status, headers)


def send_json(send: Send, value: object) -> Awaitable[None]:
    return send_body(send, _encoder.encode(value), JSON)


def send_problem(send: Send, error: ApiError) -> Awaitable[None]:
    problem = Problem(error.status, HTTPStatus(error.status).phrase, str(error))
    return send_body(
        send, _encoder.encode(problem), "application/problem+json", error.status, _HEADERS.get(error.status, ())
    )


def _event(value: object) -> bytes:
    """A position is a plain message and a zone event has a name, so a listener for either never gets the other."""
    if isinstance(value, int):  # the id of the last zone event, from which a reader that reconnects goes on
        return b"id: %d\n\n" % value
    name = b"event: %s\nid: %d\n" % (value.event.encode(), value.id) if isinstance(value, ZoneEvent) else b""
    text = _LINE_BREAKS.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), _encoder.encode(value))
    return b"%sdata: %s\n\n" % (name, text)


async def send_stream(send: Send, batches: AsyncIterator[list[Any]], media: str) -> None:
    """An event or a line for each value. An empty batch of events is sent as a comment, which keeps proxies patient."""
    headers = [(b"content-type", media.encode()), (b"cache-control", b"no-store")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    async for batch in batches:
        body = (b"".join(map(_event, batch)) or b":\n\n") if media == EVENTS else _encoder.encode_lines(batch)
        await send({"type": "http.response.body", "body": body, "more_body": True})
    await send({"type": "http.response.body", "body": b""})
