"""One device's positions, taken in time order, become events, stays and spans. This is the state between them."""

import math
from typing import NamedTuple

from msgspec import Struct, field

from radiofix.types.scans import Position
from radiofix.types.sites import Site
from radiofix.types.whereabouts.events import EventKind, Reason

SHORTEST_SPAN_S = 30.0  # so a device that walks all day makes 2,880 spans, and one that is parked makes one
SPAN_REACH_M = 2.0


class Event(NamedTuple):
    event: EventKind
    zone: str
    time_s: float
    dwell_s: float
    reason: Reason | None = None
    level: int = 0  # of a `leave`: how many zones lay around this one


class Span(Struct):
    """A stretch of time at about one point. Heat maps and the share of time in motion are made of these."""

    start_s: float
    end_s: float
    x: float | None = None
    y: float | None = None
    floor: int | None = None
    moving: bool | None = None  # as of its latest position
    moving_s: float = 0.0
    judged_s: float = 0.0  # for which it is known whether it moved

    def extend(self, at: Position, time_s: float) -> bool:
        """False if the position belongs to the next span. A walker's span is one sample of where it walks."""
        step_s, held_s = time_s - self.end_s, time_s - self.start_s - SHORTEST_SPAN_S
        self.end_s = time_s
        if self.moving is not None:
            self.judged_s += step_s
            self.moving_s += step_s if self.moving else 0.0
        if held_s <= 0:
            self.x, self.y, self.floor, self.moving = at.x, at.y, at.floor, at.moving
            return True
        if at.floor != self.floor or not self._is_near(at):
            return False
        if at.moving is False and self.moving is not False:  # a stop takes a while to show, and it was here all along
            self.moving, self.moving_s = False, min(self.moving_s, SHORTEST_SPAN_S / 2)
            self.judged_s = time_s - self.start_s
        if at.moving != self.moving:
            return False
        if self.x is None or self.y is None or at.x is None or at.y is None:
            return True
        weight = min(step_s / held_s, 1.0)  # which keeps the point at the mean
        self.x, self.y = self.x + weight * (at.x - self.x), self.y + weight * (at.y - self.y)
        return True

    def _is_near(self, at: Position) -> bool:
        if self.x is None or self.y is None or at.x is None or at.y is None:
            return self.x == at.x
        return math.hypot(at.x - self.x, at.y - self.y) <= SPAN_REACH_M


class OpenStay(Struct):
    zone: str
    since_s: float
    dwelt: bool = False
    away_s: float | None = None  # since when its positions have been outside the zone


class Arrival(Struct):
    """The scan with which a device appeared. If its time is corrected later, so are those of all that followed."""

    seq: int
    time_s: float
    followed_s: float


class PresenceChanges(NamedTuple):
    events: list[Event]  # each `leave` ends a stay
    spans: list[Span]  # that have ended


class Presence(Struct, omit_defaults=True):
    stays: list[OpenStay] = field(default_factory=list)  # outermost first; if it is not present, those that ended last
    next_zones: tuple[str, ...] = ()  # where the latest position puts it
    next_since_s: float | None = None  # since when that has differed from its stays
    present: bool = False  # it has a position that is not stale
    time_s: float = 0.0  # of the latest scan with a position
    fix: Position | None = None  # that position
    seen_s: float = 0.0  # of the latest scan that has been followed
    span: Span | None = None
    arrival: Arrival | None = None
    announced: bool = True  # its stays have had their `enter` events

    @property
    def zones(self) -> tuple[str, ...]:
        return tuple([stay.zone for stay in self.stays]) if self.present else ()

    def see(self, at: Position, time_s: float, site: Site, changes: PresenceChanges) -> None:
        if time_s - self.time_s > site.stale_after_s:
            self.vanish(changes)
        self._trace(at, time_s, changes)
        self._settle(at.zones, time_s, site.zone_hold_s, changes)
        self.next_zones, self.time_s, self.fix, self.present = at.zones, time_s, at, True
        for stay in self.stays:
            if not stay.dwelt and stay.away_s is None and time_s - stay.since_s >= site.dwell_s:
                stay.dwelt = True
                changes.events.append(Event("dwell", stay.zone, time_s, time_s - stay.since_s))

    def vanish(self, changes: PresenceChanges) -> None:
        if self.present:
            for level, stay in reversed(list(enumerate(self.stays))):
                changes.events.append(_leave(stay, self.time_s, "silent", level))
        if self.span and self.span.end_s > self.span.start_s:
            changes.spans.append(self.span)
        self.present, self.span, self.next_since_s = False, None, None

    def can_resume(self, at: Position, time_s: float, site: Site) -> bool:
        """Whether it only seemed to be gone, because its scans were held up on their way."""
        in_time = not self.present and time_s - self.time_s <= site.stale_after_s
        return in_time and self.fix is not None and at.zones == tuple(stay.zone for stay in self.stays)

    def resume(self, changes: PresenceChanges) -> None:
        """Its stays go on unbroken. Those who were told that it had left are told that it is back."""
        self.present, self.span = True, Span(self.time_s, self.time_s)
        changes.events.extend(Event("enter", stay.zone, self.time_s, 0.0) for stay in self.stays)

    def shift(self, since_s: float, by_s: float) -> None:
        """Correct the times from `since_s` on."""

        def moved(time_s: float) -> float:
            return time_s + by_s if time_s >= since_s else time_s

        self.time_s, self.seen_s = moved(self.time_s), moved(self.seen_s)
        self.next_since_s = self.next_since_s and moved(self.next_since_s)
        for stay in self.stays:
            stay.since_s, stay.away_s = moved(stay.since_s), stay.away_s and moved(stay.away_s)
        if self.span:
            self.span.start_s, self.span.end_s = moved(self.span.start_s), moved(self.span.end_s)

    def _trace(self, at: Position, time_s: float, changes: PresenceChanges) -> None:
        if self.span and self.span.extend(at, time_s):
            return
        if self.span:
            changes.spans.append(self.span)
        self.span = Span(time_s, time_s, at.x, at.y, at.floor, at.moving)

    def _settle(self, zones: tuple[str, ...], time_s: float, hold_s: float, changes: PresenceChanges) -> None:
        """A change counts once two positions in a row agree and it has held, so a device on a wall does not flap."""
        if not self.present:
            self.stays = []
            return self._move(zones, time_s, changes)
        for stay in self.stays:
            if stay.zone in zones:
                stay.away_s = None
            elif stay.away_s is None:
                stay.away_s = time_s
        if zones == self.zones:
            self.next_since_s = None
            return None
        left_s = [stay.away_s for stay in self.stays if stay.away_s is not None]
        if self.next_since_s is None or (zones != self.next_zones and not left_s):
            self.next_since_s = time_s
        since_s = max(left_s, default=self.next_since_s)
        if not hold_s or (zones == self.next_zones and time_s - since_s >= hold_s):
            self._move(zones, since_s, changes)
        return None

    def _move(self, zones: tuple[str, ...], time_s: float, changes: PresenceChanges) -> None:
        for level, stay in reversed(list(enumerate(self.stays))):
            if stay.away_s is not None:
                changes.events.append(_leave(stay, stay.away_s, "moved", level))
        kept = {stay.zone: stay for stay in self.stays}
        changes.events.extend(Event("enter", zone, time_s, 0.0) for zone in zones if zone not in kept)
        self.stays, self.next_since_s = [kept.get(zone) or OpenStay(zone, time_s) for zone in zones], None


def _leave(stay: OpenStay, time_s: float, reason: Reason, level: int) -> Event:
    return Event("leave", stay.zone, time_s, time_s - stay.since_s, reason, level)
