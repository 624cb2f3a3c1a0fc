"""Follows the stored scans, and derives each device's events, stays and last fix. No request waits for it.

All of them have the times of the scans. Only silence is judged by receipt, so a backlog that is arriving is no silence.
"""

import math
import time
from dataclasses import dataclass, field

from radiofix.db.connections import Database
from radiofix.db.turns import turn
from radiofix.serving.positioning.clocks import DOUBT_S
from radiofix.serving.positioning.join import SETTLE_S, joined_until_s
from radiofix.store.live.devices import DeviceState, read_devices
from radiofix.store.live.events import add_events, shift_events
from radiofix.store.live.packing import unpack_position
from radiofix.store.live.scans import ScanRow, scans_between, scans_by_seq
from radiofix.store.whereabouts.presence import Followed, devices_to_follow, page_end_s, read_followed, save_followed
from radiofix.store.whereabouts.timelines import add_ended, reopen_stays, shift_timelines
from radiofix.types.sites import Site
from radiofix.types.whereabouts.presence import Arrival, Event, Presence, PresenceChanges

DEVICES_AT_ONCE, TURN_S = 100, 0.02  # the most that one transaction takes, so that the API never waits long to write
SCANS_AT_ONCE, SHORT_S = 500, 60.0  # of one device; and a backlog that is too short to be worth counting
_FOLLOWERS = ""  # no device's name. They all lock it, so that one at a time numbers events and zones.


def follow_devices(database: Database, site: Site, running_s: float = math.inf) -> int:
    """Take in the scans that came since the last call, and the devices that fell silent. Gives how many devices.

    A server that has been `running_s` only a moment has not had the time to hear anyone, so it calls nobody silent.
    """
    count = 0
    while True:
        now_s = time.time()
        silent_s = now_s - site.silent_after_s if running_s > min(site.stale_after_s, site.silent_after_s) else 0.0
        if not (waiting := devices_to_follow(database, site.name, now_s - site.stale_after_s, silent_s)):
            return count
        count = max(count, len(waiting))
        follower = _Follower(database, site, now_s, joined_until_s(database, site.name, now_s), silent_s)
        while waiting:
            names = waiting[:DEVICES_AT_ONCE]
            with turn(database, site.name, [(site.name, name) for name in (_FOLLOWERS, *names)], many_pages=False):
                del waiting[: follower.follow_some(names)]
        if not follower.behind:  # a backlog takes a page a round, so that other devices do not wait for all of it
            return count


def present_zones(database: Database, site: str) -> dict[str, str | None]:
    """The innermost zone of each device that is present."""
    followed = read_followed(database, site)
    return {device: next(reversed(one.presence.zones), None) for device, one in followed.items()}


@dataclass(frozen=True)
class _Follower:
    database: Database
    site: Site
    now_s: float
    complete_s: float  # up to then, every fixed receiver has uploaded
    silent_s: float  # a device that has not been heard since then is silent
    behind: set[str] = field(default_factory=set)  # the devices that have more pages of scans

    def follow_some(self, names: list[str]) -> int:
        """Gives how many of them it had the time for."""
        site, until = self.site.name, time.thread_time() + TURN_S
        devices = read_devices(self.database, [(site, name) for name in names])
        before, after, count = read_followed(self.database, site, names), {}, 0
        arrivals = [one.presence.arrival.seq for one in before.values() if one.presence.arrival]
        arrivals_s = {row.seq: row.time_s for row in scans_by_seq(self.database, arrivals)}
        for name in names:
            if devices[site, name].seq:  # or else it has been erased meanwhile
                followed = before.get(name) or Followed(0, False, Presence())
                self._correct_times(name, followed.presence, arrivals_s)
                after[name] = self._follow(name, devices[site, name], followed)
            count += 1
            if time.thread_time() > until:
                break
        save_followed(self.database, site, after)
        return count

    def _follow(self, name: str, device: DeviceState, followed: Followed) -> Followed:
        site, presence, changes = self.site, followed.presence, PresenceChanges([], [])
        if site.has_events and not presence.announced and presence.present:  # events have just been switched on
            changes.events.extend(Event("enter", stay.zone, stay.since_s, 0.0) for stay in presence.stays)
        presence.announced = site.has_events
        is_whole = followed.seq == device.seq or self._see_scans(name, device, presence, changes)
        hears_nothing = is_whole and device.seen_s - presence.time_s > site.stale_after_s
        received_s = self.now_s if name in self.behind else device.received_s  # its next page is no silence
        if received_s < self.now_s - site.stale_after_s or hears_nothing:
            presence.vanish(changes)
        was_silent, silent = followed.silent and followed.seq == device.seq, received_s < self.silent_s
        last_in = presence.fix.zones if presence.fix else ()
        if silent and not was_silent:
            changes.events.append(Event("silent", last_in[-1] if last_in else "", device.seen_s, 0.0))
        if changes.events or changes.spans:
            add_ended(self.database, site.name, name, changes)
        if site.has_events:
            add_events(self.database, site, name, changes.events, last_in)
        return Followed(device.seq if is_whole else 0, silent or was_silent, presence)

    def _see_scans(self, name: str, device: DeviceState, presence: Presence, changes: PresenceChanges) -> bool:
        """False if some must wait: for the next page, or since other receivers may yet add to them.

        A late scan changes nothing.
        """
        site, now_s = self.site, self.now_s
        since_s = max(math.nextafter(presence.time_s, math.inf), presence.seen_s - site.stale_after_s)
        archived = device.may_have_archived(since_s)
        after_s, until_s = max(presence.seen_s, presence.time_s), math.inf
        if device.seen_s - after_s > SHORT_S:
            until_s = page_end_s(self.database, site.name, name, after_s, SCANS_AT_ONCE, archived)
        is_last = until_s >= min(device.seen_s, now_s)
        rows = scans_between(self.database, site.name, name, since_s, device.seen_s if is_last else until_s, archived)
        latest = rows[-1:] if is_last else scans_by_seq(self.database, [device.seq])
        for row in rows:
            if row.bin_s is not None and row.time_s + row.bin_s > self.complete_s and row.received_s > now_s - SETTLE_S:
                return False
            time_s = presence.seen_s = min(row.time_s, now_s)
            if (position := unpack_position(row.position)).status != "ok":
                continue
            if not presence.present or time_s - presence.time_s > site.stale_after_s:
                if any(_is_stray(row, one) for one in latest):
                    continue
                if presence.can_resume(position, time_s, site):
                    reopen_stays(self.database, site.name, name, presence.time_s - 0.001)
                    presence.resume(changes)
                presence.arrival = Arrival(row.seq, row.time_s, now_s)
            presence.see(position, time_s, site, changes)
        if not is_last:
            self.behind.add(name)
        return is_last

    def _correct_times(self, name: str, presence: Presence, arrivals_s: dict[int, float]) -> None:
        """`arrivals_s` has the times of scans as they are stored now, by their `seq`."""
        if (arrival := presence.arrival) is None:
            return
        if by_s := arrivals_s.get(arrival.seq, arrival.time_s) - arrival.time_s:
            since_s = min(arrival.time_s, arrival.followed_s) - 0.001
            presence.shift(since_s, by_s)
            shift_timelines(self.database, self.site.name, name, since_s, by_s)
            shift_events(self.database, self.site.name, name, arrival.followed_s, by_s)
            arrival.time_s = arrivals_s[arrival.seq]
        if arrival.followed_s < self.now_s - 2 * DOUBT_S:  # its time can no longer be moved
            presence.arrival = None


def _is_stray(row: ScanRow, latest: ScanRow) -> bool:
    """One receiver alone seems to hear the tag before the others do, if its clock is behind and not yet corrected."""
    return row.bin_s is not None and len(row.scan.rssi) == 1 and len(latest.scan.rssi) > 2
