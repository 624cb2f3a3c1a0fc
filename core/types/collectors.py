"""What collectors and the server tell each other, besides scans and readings."""

from typing import Annotated

from msgspec import Meta, Struct

from radiofix.types.scans import Name
from radiofix.types.signals.binning import DEFAULT_BIN_S

Count = Annotated[int, Meta(ge=0, le=1 << 53)]
Text = Annotated[str, Meta(max_length=1000)]


class EnrolRequest(Struct):
    secret: Name
    name: Name  # used unless the code was issued for a name


class EnrolReply(Struct):
    site: str
    name: str
    fixed: bool
    token: str


class Heartbeat(Struct, kw_only=True):
    clock: float  # the collector's own idea of Unix time
    backlog: Count = 0  # scans or readings in the spool
    dropped: Count = 0  # those lost to the spool's cap, ever
    readings_per_s: Annotated[float, Meta(ge=0)] = 0.0
    version: Text = ""
    problems: Annotated[list[Text], Meta(max_length=20)] = []


class Orders(Struct, frozen=True, kw_only=True):
    """What a site's collectors listen for."""

    anchors: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()  # never to be taken for anchors
    tags: dict[str, str] = {}  # a tag's address or beacon id, to the device that it stands for
    discover: bool = False  # whether carried collectors also keep new senders that are steady, for a survey by tapping
    scan_s: float = DEFAULT_BIN_S  # how much of a carried Pi's time makes one scan


class OrdersReply(Struct):
    orders: Orders
    received: float  # the server's clock when the request came
    answered: float  # and when it was answered


class HeardReply(Struct):
    readings: dict[str, int]  # by receiver
