"""Replies that come bit by bit: server-sent events, and JSON lines. Each lasts only as long as its caller's access."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from litestar.response import Stream

from radiofix.db.connections import FAILURES
from radiofix.errors import ApiError
from radiofix.serving.http.limits import Allowance, Share
from radiofix.serving.http.requests import ApiRequest

EVENTS, LINES = "text/event-stream", "application/x-ndjson"
_encoder = msgspec.json.Encoder()
_LINE_BREAKS = re.compile("\x85|\u2028|\u2029".encode())  # JSON leaves them bare, and httpx splits lines at them


class Event(NamedTuple):
    data: object = None
    name: str | None = None  # a listener for one name never gets the others
    id: int | None = None  # from which a reader that reconnects goes on

    def encode(self) -> bytes:
        lines = []
        if self.name:
            lines.append(b"event: %s\n" % self.name.encode())
        if self.id is not None:
            lines.append(b"id: %d\n" % self.id)
        if self.data is not None:
            text = _LINE_BREAKS.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), _encoder.encode(self.data))
            lines.append(b"data: %s\n" % text)
        return b"".join(lines) + b"\n"


def event_stream(request: ApiRequest, batches: AsyncIterator[Sequence[Event]]) -> Stream:
    """An empty batch is sent as a comment, which keeps proxies patient."""

    async def chunks() -> AsyncIterator[bytes]:
        with suppress(ApiError, *FAILURES):  # the reader finds out why when it reconnects
            async for batch in batches:
                await request.worker.access.identify(request.authorization)
                yield b"".join(event.encode() for event in batch) or b":\n\n"

    return _held(request, request.worker.streams, chunks(), EVENTS)


def line_stream(request: ApiRequest, batches: Iterator[Sequence[Any]]) -> Stream:
    """The batches are read on a thread. A failure breaks the connection, so no part is taken for the whole."""

    async def chunks() -> AsyncIterator[bytes]:
        while (batch := await asyncio.to_thread(next, batches, None)) is not None:
            await request.worker.access.identify(request.authorization)
            yield _encoder.encode_lines(batch)

    return _held(request, request.worker.exports, chunks(), LINES)


def _held(request: ApiRequest, allowance: Allowance, chunks: AsyncIterator[bytes], media: str) -> Stream:
    share = Share(allowance)
    share.take(1)
    request.scope["shares"].append(share)  # type: ignore[typeddict-item]
    return Stream(chunks, media_type=media)
