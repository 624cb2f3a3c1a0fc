"""Reading and decoding a request's body: whole, and within the limits of size, time and memory."""

import asyncio
import zlib
from collections.abc import Mapping
from typing import Any

import msgspec

from radiofix.errors import ApiError
from radiofix.serving.http.asgi import Receive
from radiofix.serving.http.limits import Share

MAX_BODY_BYTES = 32 << 20  # also after decompression
# A list's length is checked only once it is decoded, and tiny values take far more memory than their bytes.
MAX_VALUES, MAX_OBJECTS = 2_500_000, 300_000
UPLOAD_S = 60.0


async def read_body(receive: Receive, headers: Mapping[bytes, bytes], memory: Share, max_bytes: int) -> bytes:
    if int(headers.get(b"content-length", 0)) > max_bytes:
        raise _too_large(max_bytes)
    body, more = _chunk(await receive(), memory, max_bytes)
    if more:
        chunks = [body]
        try:
            async with asyncio.timeout(UPLOAD_S):  # a stalled upload must not keep its share of memory
                while more:
                    chunk, more = _chunk(await receive(), memory, max_bytes)
                    chunks.append(chunk)
        except TimeoutError:
            raise ApiError(408, f"The body took over {UPLOAD_S:.0f} s to arrive. Send smaller requests.") from None
        body = b"".join(chunks)
    encoding = headers.get(b"content-encoding", b"identity").lower()
    if encoding == b"identity":
        return body
    if encoding != b"gzip":
        raise ApiError(415, "Content-Encoding must be gzip, or left out.")
    body = _gunzip(body, max_bytes)
    memory.release()
    memory.take(len(body))
    return body


def decode_json(body: bytes, kind: Any) -> Any:
    if len(body) > 2 * MAX_OBJECTS and (body.count(b",") > MAX_VALUES or body.count(b"{") > MAX_OBJECTS):
        raise ApiError(413, f"The body has over {MAX_VALUES:,} values or {MAX_OBJECTS:,} objects. Split it up.")
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.ValidationError as error:
        remedy = " Give Unix seconds or ISO 8601." if str(error).endswith(".time`") else ""
        raise ApiError(422, f"{str(error)[-300:]}.{remedy}") from None
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise ApiError(400, f"The body is not usable JSON: {error}.") from None


def _chunk(message: Mapping[str, Any], memory: Share, max_bytes: int) -> tuple[bytes, bool]:
    if message["type"] == "http.disconnect":
        raise ApiError(400, "The connection closed before the whole body had arrived.")
    chunk = message.get("body", b"")
    if memory.taken + len(chunk) > max_bytes:
        raise _too_large(max_bytes)
    memory.take(len(chunk))
    return chunk, message.get("more_body", False)


def _gunzip(packed: bytes, max_bytes: int) -> bytes:
    stream = zlib.decompressobj(wbits=31)
    try:
        body = stream.decompress(packed, max_bytes + 1)
    except zlib.error as error:
        raise ApiError(400, f"The body is not gzip: {error}.") from None
    if len(body) > max_bytes:
        raise _too_large(max_bytes)
    if not stream.eof or stream.unused_data:
        raise ApiError(400, "The body is not one whole gzip stream: it is cut short, or more follows its end.")
    return body


def _too_large(max_bytes: int) -> ApiError:
    limit = f"{max_bytes >> 20} MiB. Split it over several requests" if max_bytes >> 20 else f"{max_bytes} bytes"
    return ApiError(413, f"The body is over {limit}.")
