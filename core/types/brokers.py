"""An MQTT broker's address, and the state of a site's link to it."""

import re
from typing import Literal, NamedTuple
from urllib.parse import unquote

from msgspec import Struct

# The host follows the last @, so a password may hold @, #, / and : as they are.
_URL = re.compile(
    r"(?P<scheme>mqtts?)://((?P<user>[^:]*)(:(?P<password>.*))?@)?(?P<host>[\w.-]+|\[[\da-f:]+\])(:(?P<port>\d{1,5}))?/?",
    re.IGNORECASE,
)


class Broker(NamedTuple):
    host: str
    port: int
    tls: bool
    user: str
    password: str


class BrokerLink(Struct, frozen=True):
    state: Literal["connected", "connecting", "failed"]
    text: str  # a sentence, with the remedy if there is one
    since: float


def parse_broker(url: str) -> Broker:
    """The error never repeats the address, which may hold a password."""
    if not (found := _URL.fullmatch(url)) or int(found["port"] or 0) > 65535:
        raise ValueError(
            "write the broker as mqtt://USER:PASSWORD@HOST:PORT, or with mqtts://; only the host is required"
        )
    tls = found["scheme"].lower() == "mqtts"
    port = int(found["port"] or (8883 if tls else 1883))
    return Broker(found["host"].strip("[]"), port, tls, unquote(found["user"] or ""), unquote(found["password"] or ""))


def without_password(url: str) -> str:
    return re.sub(r"(//[^:]*):.*@", r"\1:***@", url)
