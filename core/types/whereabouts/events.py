"""What happens to a device (it enters, leaves or dwells in a zone, or falls silent), and who is told of it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from radiofix.types.scans import Name
from radiofix.types.whereabouts.devices import is_same

MAX_WEBHOOKS = 20  # of a site; each has a thread

EventKind = Literal["enter", "leave", "dwell", "silent"]
Reason = Literal["moved", "silent"]
ZONE_KINDS: tuple[EventKind, ...] = ("enter", "leave", "dwell")  # `silent` goes only to those who ask for it


class ZoneEvent(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: int  # rises from one event to the next
    event: EventKind
    site: str
    device: str
    zone: str  # for `silent`, where it was last, or empty
    time: float
    dwell_s: float  # how long the device has been in the zone
    reason: Reason | None = None  # of a `leave`
    name: str | None = None  # of the device
    type: str | None = None


class EventsReply(Struct):
    events: list[ZoneEvent]
    next: str | None = None  # the cursor for the events after these


class Subscription(Struct, frozen=True):
    """A webhook that gets the events which meet all its filters. An empty filter lets everything through."""

    name: Name
    url: Annotated[str, Meta(pattern=r"^https?://\S+$", max_length=2000)]
    events: tuple[EventKind, ...] = ()
    zones: tuple[Name, ...] = ()
    types: tuple[Name, ...] = ()
    reason: Reason | None = None  # of the `leave` events that it gets

    @property
    def outlet(self) -> str:
        return f"subscription {self.name}"

    def wants(self, event: ZoneEvent, zones: tuple[str, ...]) -> bool:
        """`zones` are those that the event concerns."""
        return (
            (not self.events or event.event in self.events)
            and (not self.zones or any(is_same(asked, zone) for asked in self.zones for zone in zones))
            and (not self.types or any(is_same(asked, event.type) for asked in self.types))
            and (event.event != "leave" or self.reason in (None, event.reason))
        )


class Stay(Struct, frozen=True, gc=False):
    device: str
    zone: str
    start: float
    end: float | None  # None while it goes on
    duration_s: float  # up to the latest position, while it goes on
    reason: Reason | None = None  # for which it ended
    name: str | None = None  # of the device


class StaysReply(Struct):
    stays: list[Stay]
    next: str | None = None  # the cursor for the stays after these
