"""Scans and positions as they cross the wire, shared by the client, the collectors and the server."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from radiofix.errors import InputError
from radiofix.types.geography import Tie

# A reading counts only strictly between these. The floor is the papers' value for "not heard"; the placeholders
# of real drivers (127, 0, -127, -32768) all fall outside.
RSSI_FLOOR_DBM = -100.0
RSSI_CEILING_DBM = 0.0

MAX_TRACKS = 2_000  # in one request
MAX_SCANS = 10_000  # in one track or one request
MAX_ANCHORS = 2_000  # in one scan
MAX_READINGS = 50_000  # in one request
MAX_NAME_CHARS = 200
MAX_STEP_M = 100_000.0  # between two scans; more is a position, and no displacement
LATEST_TIME_S = 1e10  # the year 2286: anything later is a time in milliseconds

_MAC = re.compile(r"[0-9a-f]{2}([:\-. ]?[0-9a-f]{2}){5}")

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_CHARS)]
Time = Annotated[float, Meta(ge=0, le=LATEST_TIME_S)] | datetime
Rssi = Annotated[dict[str, float | None], Meta(max_length=MAX_ANCHORS, description="dBm by anchor id")]
Ages = Annotated[
    dict[str, Annotated[float, Meta(ge=0, le=LATEST_TIME_S)]],
    Meta(max_length=MAX_ANCHORS, description="Seconds since each anchor was last heard"),
]
Step = Annotated[float, Meta(ge=-MAX_STEP_M, le=MAX_STEP_M)]


def anchor_id(text: str) -> str:
    """The one spelling of an anchor: lower case, and a MAC address with colons."""
    text = text.strip().lower()
    return bytes.fromhex(re.sub(r"[:\-. ]", "", text)).hex(":") if _MAC.fullmatch(text) else text


def usable_name(text: str) -> str:
    if not (0 < len(text.strip()) <= MAX_NAME_CHARS and text.isprintable()):
        raise InputError(f"{text[:60]!r} is not usable as a name: give 1 to {MAX_NAME_CHARS} printable characters.")
    return text.strip()


def unix_seconds(time: float | datetime) -> float:
    """A time with no zone is taken as UTC."""
    if isinstance(time, datetime):
        time_s = (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
        if not 0 <= time_s <= LATEST_TIME_S:
            raise InputError(f"The time {time.isoformat()} is not between the years 1970 and 2286.")
        return time_s
    return time


class Truth(Struct, omit_defaults=True, gc=False):
    x: float | None = None
    y: float | None = None
    z: float | None = None
    floor: int | None = None
    zone: Name | None = None
    building: Name | None = None


class Scan(Struct, kw_only=True, omit_defaults=True, gc=False):
    rssi: Rssi
    time: Time | None = None
    age_s: Ages | None = None  # phones repeat old readings; an anchor that is left out was heard just now
    moved_m: tuple[Step, Step] | None = None  # east and north since the device's previous scan


class DeviceScan(Scan, kw_only=True, omit_defaults=True):
    device: Name
    id: Name | None = None
    truth: Truth | None = None


class Reading(Struct, kw_only=True, omit_defaults=True, gc=False):
    """One fixed receiver hears one device."""

    device: Name
    rssi: float
    receiver: Name | None = None
    anchor: Name | None = None  # another name for `receiver`
    time: Time | None = None
    time_known: bool = True  # if not, `time` is a guess: the reading is stored, and joins no scan
    id: Name | None = None
    truth: Truth | None = None

    def __post_init__(self) -> None:
        if not self.heard_by.strip():
            raise ValueError("Object missing required field `receiver`")
        if self.truth and not self.time_known:
            raise ValueError("A reading with `truth` needs a known time")

    @property
    def heard_by(self) -> str:
        return self.receiver or self.anchor or ""


class Track(Struct, gc=False):
    scans: Annotated[list[Scan], Meta(min_length=1, max_length=MAX_SCANS)]


class ModelVersion(Struct, frozen=True):
    name: str
    version: int


class Position(Struct, kw_only=True, gc=False):
    status: Literal["ok", "no_signal", "no_model", "stale"]
    x: float | None = None
    y: float | None = None
    z: float | None = None
    floor: int | None = None
    zone: str | None = None
    radius_m: float | None = None
    floor_probability: float | None = None
    runner_up_floor: int | None = None
    runner_up_floor_probability: float | None = None
    zone_probability: float | None = None
    runner_up_zone: str | None = None
    runner_up_zone_probability: float | None = None
    building: str | None = None
    moving: bool | None = None
    model: ModelVersion | None = None  # the version that gave it
    zones: tuple[str, ...] = ()  # all that it is in, outermost first; `zone` is the last
    latitude: float | None = None  # on a tied site; added to replies, and never stored
    longitude: float | None = None


# Those of its fields that hold one plain value, and so make the columns of a table.
POSITION_COLUMNS = tuple(
    name for name in Position.__struct_fields__ if name not in ("model", "zones", "latitude", "longitude")
)


def add_degrees(positions: Iterable[Position], tie: Tie | None) -> None:
    """Fill in the latitude and longitude of positions that are about to be sent."""
    if tie is None:
        return
    for at in positions:
        if at.x is not None and at.y is not None:
            longitude, latitude = tie.on_floor(at.floor).to_degrees(at.x, at.y)
            at.latitude, at.longitude = round(latitude, 9), round(longitude, 9)  # a tenth of a millimetre


class DevicePosition(Position, kw_only=True):
    device: str
    time: float


class LocateRequest(Struct):
    tracks: Annotated[list[Track], Meta(max_length=MAX_TRACKS)]


class LocateReply(Struct):
    model: ModelVersion | None
    positions: list[Position]


class ScansRequest(Struct, omit_defaults=True):
    scans: Annotated[list[DeviceScan], Meta(max_length=MAX_SCANS)]
    sent: Time | None = None  # the sender's clock as it sends, by which the server corrects a clock that is wrong


class ScansReply(Struct):
    accepted: int
    duplicates: int
    model: ModelVersion | None
    positions: list[Position]


class ReadingsRequest(Struct, omit_defaults=True):
    readings: Annotated[list[Reading], Meta(max_length=MAX_READINGS)]
    sent: Time | None = None  # the sender's clock as it sends, by which the server corrects a clock that is wrong


class ReadingsReply(Struct):
    accepted: int
    duplicates: int


class HistoryReply(Struct):
    positions: list[DevicePosition]
    next: str | None = None  # the cursor for the positions before these


class Problem(Struct):
    """RFC 9457 problem details."""

    status: int
    title: str
    detail: str
    type: str = "about:blank"
