"""Finding a port to listen on."""

import os
import socket
from contextlib import ExitStack

from radiofix.errors import RadiofixError

_markers = ExitStack()  # held until this process ends


def claim_port(host: str, port: int, or_any: bool = False) -> int:
    """`port` if it is free; else a free one if `or_any`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as probe:
            if or_any:
                # A server takes seconds to listen. Meanwhile the UDP port of that number warns off another start.
                _markers.enter_context(socket.socket(family, socket.SOCK_DGRAM)).bind((host, port))
            return probe.getsockname()[1]
    except OSError as error:
        if or_any:
            return claim_port(host, 0)
        raise RadiofixError(
            f"Cannot listen on {host}, port {port}: {os.strerror(error.errno or 0)}. Try --port."
        ) from None
