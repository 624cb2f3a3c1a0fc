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


class StreamEvent(NamedTuple):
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


def event_stream(request: ApiRequest, batches: AsyncIterator[Sequence[StreamEvent]]) -> Stream:
    """An empty batch is sent as a comment, which keeps proxies patient."""

    async def chunks() -> AsyncIterator[bytes]:
        with suppress(ApiError, *FAILURES):  # the reader finds out why when it reconnects
            async for batch in batches:
                await request.worker.access.identify(request.authorization)
                yield b"".join(event.encode() for event in batch) or b":\n\n"

    _hold(request, request.worker.streams)
    return Stream(chunks(), media_type=EVENTS)


async def line_stream(request: ApiRequest, batches: Iterator[Sequence[Any]]) -> Stream:
    """The batches are read on a thread. A failure after the first breaks the connection, so no part passes for all."""

    async def chunks(batch: Sequence[Any] | None) -> AsyncIterator[bytes]:
        while batch is not None:
            await request.worker.access.identify(request.authorization)
            yield _encoder.encode_lines(batch)
            batch = await asyncio.to_thread(next, batches, None)

    _hold(request, request.worker.exports)
    return Stream(chunks(await asyncio.to_thread(next, batches, None)), media_type=LINES)


def _hold(request: ApiRequest, allowance: Allowance) -> None:
    """Until the reply has ended."""
    share = Share(allowance)
    share.take(1)
    request.scope["shares"].append(share)  # type: ignore[typeddict-item]
