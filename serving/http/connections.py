"""Sends a reply's head and body in one packet. uvicorn writes them apart, and a write costs a tenth of a request."""

import asyncio
from typing import Any

from uvicorn import config
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class JoiningTransport:
    """Holds a write until the next one, or until the event loop's turn ends. All else goes to the real transport."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._held = transport, b""
        self._soon, self.is_closing = asyncio.get_running_loop().call_soon, transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._held:
            self._transport.writelines([self._held, data])
            self._held = b""
        elif data.startswith(b"HTTP/1.1 200 "):
            self._held = data
            self._soon(self._flush)
        else:
            self._transport.write(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._held and not self.is_closing():
            self._transport.write(self._held)
        self._held = b""


class JoiningProtocol(HttpToolsProtocol):
    def connection_made(self, transport: Any) -> None:
        super().connection_made(JoiningTransport(transport))  # type: ignore[arg-type]


def join_writes() -> None:
    """Call it before the server starts. BentoML has no setting for the protocol, and asks uvicorn for its default."""
    config.HTTP_PROTOCOLS["auto"] = f"{__name__}:{JoiningProtocol.__name__}"
