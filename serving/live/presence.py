"""Which zone each device counts as being in. It follows the stored scans, so no request waits for it.

Events have the times of the scans. Only silence is judged by receipt, so a backlog that is arriving is no silence.
"""

import math
import time
from collections.abc import Iterator

import msgspec

from radiofix.db.connections import Database, transaction
from radiofix.serving.positioning.join import SETTLE_S, joined_until_s
from radiofix.store.live.devices import read_devices
from radiofix.store.live.events import (
    Event,
    Followed,
    add_events,
    devices_to_follow,
    presence_states,
    read_presence,
    save_presence,
    shift_events,
)
from radiofix.store.live.packing import unpack_position
from radiofix.store.live.scans import ScanRow, scans_between, scans_by_seq
from radiofix.types.sites import Site

DEVICES_AT_ONCE = 200  # in one transaction, so that the API never waits long to write


class Arrival(msgspec.Struct):
    """The scan with which a device appeared. If its time is corrected later, so are those of all that followed."""

    seq: int
    time_s: float
    followed_s: float


class Presence(msgspec.Struct):
    zone: str | None = None
    since_s: float = 0.0
    dwelt: bool = False
    next_zone: str | None = None  # where the latest scans put it instead
    next_since_s: float | None = None
    present: bool = False  # it has a position that is not stale
    time_s: float = 0.0  # of the latest scan with a position
    arrival: Arrival | None = None

    def see(self, zone: str | None, time_s: float, site: Site) -> Iterator[Event]:
        """A change counts once it has held for `zone_hold_s`, so a device on a boundary does not flap."""
        if time_s - self.time_s > site.stale_after_s:
            yield from self.vanish()
        if zone == self.zone:
            self.next_since_s = None
        else:
            if self.next_since_s is None or (zone != self.next_zone and self.zone is None):
                self.next_since_s = time_s
            settled = zone == self.next_zone or not site.zone_hold_s
            if not self.present or (settled and time_s - self.next_since_s >= site.zone_hold_s):
                yield from self._move(zone, self.next_since_s)
        self.next_zone, self.time_s, self.present = zone, time_s, True
        if self.zone and not self.dwelt and self.next_since_s is None and time_s - self.since_s >= site.dwell_s:
            self.dwelt = True
            yield Event("dwell", self.zone, time_s, time_s - self.since_s)

    def vanish(self) -> Iterator[Event]:
        yield from self._move(None, self.time_s)
        self.present = False

    def shift(self, by_s: float) -> None:
        self.since_s += by_s
        self.time_s += by_s
        if self.next_since_s is not None:
            self.next_since_s += by_s

    def _move(self, zone: str | None, time_s: float) -> Iterator[Event]:
        if self.zone:
            yield Event("leave", self.zone, time_s, time_s - self.since_s)
        self.zone, self.since_s, self.dwelt, self.next_since_s = zone, time_s, False, None
        if zone:
            yield Event("enter", zone, time_s, 0.0)


def follow_devices(database: Database, site: Site) -> None:
    """Store the events of the scans that came since the last call, and of the devices that fell silent."""
    now_s = time.time()
    changed = devices_to_follow(database, site.name, now_s - site.stale_after_s)
    complete_s = joined_until_s(database, site.name, now_s) if changed else 0.0
    for start in range(0, len(changed), DEVICES_AT_ONCE):
        with transaction(database, site.name):
            for device in changed[start : start + DEVICES_AT_ONCE]:
                _follow(database, site, device, now_s, complete_s)
        time.sleep(0.01)  # SQLite's lock has no queue, so other writers need a gap to get it


def present_zones(database: Database, site: str) -> dict[str, str | None]:
    states = presence_states(database, site)
    return {device: msgspec.json.decode(state, type=Presence).zone for device, state in states.items()}


def _follow(database: Database, site: Site, name: str, now_s: float, complete_s: float) -> None:
    [device] = read_devices(database, [(site.name, name)]).values()
    if not (latest := scans_by_seq(database, [device.seq])):  # erased meanwhile
        return
    followed, fresh_s = read_presence(database, site.name, name), now_s - site.stale_after_s
    presence = msgspec.json.decode(followed.state, type=Presence) if followed else Presence()
    _correct_times(database, site, name, presence)
    events: list[Event] = []
    seq = device.seq
    # A late scan changes no events, and a device that is new here brings none from before it was followed.
    for row in scans_between(database, site.name, name, math.nextafter(presence.time_s, math.inf), latest[0].time_s):
        if row.bin_s is not None and row.time_s + row.bin_s > complete_s and row.received_s > now_s - SETTLE_S:
            seq = 0  # other receivers may yet add to it, so this device is looked at again
            break
        if (position := unpack_position(row.position)).status != "ok" or (not followed and row.received_s < fresh_s):
            continue
        time_s = min(row.time_s, now_s)
        if not presence.present or time_s - presence.time_s > site.stale_after_s:
            if _is_stray(row, latest[0]):
                continue
            presence.arrival = Arrival(row.seq, row.time_s, now_s)
        events += presence.see(position.zone, time_s, site)
    hears_nothing = seq and device.seen_s - presence.time_s > site.stale_after_s
    if device.received_s < fresh_s or hears_nothing:
        events += presence.vanish()
    save_presence(database, site.name, name, Followed(seq, presence.present, msgspec.json.encode(presence)))
    add_events(database, site, name, events)


def _correct_times(database: Database, site: Site, name: str, presence: Presence) -> None:
    if (arrival := presence.arrival) is None:
        return
    for row in scans_by_seq(database, [arrival.seq]):
        if by_s := row.time_s - arrival.time_s:
            presence.shift(by_s)
            shift_events(database, site.name, name, arrival.followed_s, by_s)
            arrival.time_s = row.time_s


def _is_stray(row: ScanRow, latest: ScanRow) -> bool:
    """One receiver alone seems to hear the tag before the others do, if its clock is behind and not yet corrected."""
    return row.bin_s is not None and len(row.scan.rssi) == 1 and len(latest.scan.rssi) > 2
