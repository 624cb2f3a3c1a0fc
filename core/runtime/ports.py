"""Finding a port to listen on."""

import os
import random
import socket
from contextlib import ExitStack

from radiofix.errors import RadiofixError

SPARE = range(11_000, 20_000)  # below those that the system hands out, and so may hand to another before we listen
TRIES = 20
_markers = ExitStack()  # held until this process ends


def claim_port(host: str, port: int, or_any: bool = False) -> int:
    """`port` if it is free; else a free one if `or_any`, or if `port` is 0."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    wanted = [port] if port else []
    spare = random.SystemRandom().sample(SPARE, TRIES) if or_any or not port else []
    for one in wanted + spare:
        try:
            with socket.create_server((host, one), family=family):
                if spare:
                    # A server takes seconds to listen. Meanwhile the UDP port of that number warns off another start.
                    _markers.enter_context(socket.socket(family, socket.SOCK_DGRAM)).bind((host, one))
                return one
        except OSError as error:
            reason = os.strerror(error.errno or 0)
    raise RadiofixError(f"Cannot listen on {host}, port {port}: {reason}. Try --port.")
