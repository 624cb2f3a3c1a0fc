"""Which zone each device counts as being in. It follows the stored scans, so no request waits for it."""

import time
from collections.abc import Iterator

import msgspec

from radiofix.db.connections import Database, transaction, upsert
from radiofix.store.sites import Site
from radiofix.types.scans import Position

DEVICES_AT_ONCE = 200  # in one transaction, so that the API never waits long to write

Event = tuple[str, str, float, float]  # its kind, zone, time and dwell_s


class Presence(msgspec.Struct):
    zone: str | None = None
    since_s: float = 0.0
    dwelt: bool = False
    next_zone: str | None = None  # where the latest scans put it instead
    next_since_s: float | None = None
    present: bool = False  # it has a position that is not stale
    time_s: float = 0.0  # of the latest scan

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
            yield "dwell", self.zone, time_s, time_s - self.since_s

    def vanish(self) -> Iterator[Event]:
        yield from self._move(None, self.time_s)
        self.present = False

    def _move(self, zone: str | None, time_s: float) -> Iterator[Event]:
        if self.zone:
            yield "leave", self.zone, time_s, time_s - self.since_s
        self.zone, self.since_s, self.dwelt, self.next_since_s = zone, time_s, False, None
        if zone:
            yield "enter", zone, time_s, 0.0


def follow_devices(database: Database, site: Site) -> None:
    """Store the events of the scans that came since the last call, and of the devices that fell silent."""
    fresh_s = time.time() - site.stale_after_s
    changed = database.execute(
        "SELECT d.device FROM devices d JOIN scans s USING (seq)"
        " LEFT JOIN presence p ON p.site = d.site AND p.device = d.device"
        " WHERE d.site = ?1"
        " AND coalesce(p.seq != d.seq OR (p.present AND d.seen_s < ?2), s.received_s >= ?2)",
        (site.name, fresh_s),
    ).fetchall()
    for start in range(0, len(changed), DEVICES_AT_ONCE):
        with transaction(database, site.name):
            for (device,) in changed[start : start + DEVICES_AT_ONCE]:
                _follow(database, site, device, fresh_s)
        time.sleep(0.01)  # SQLite's lock has no queue, so other writers need a gap to get it


def present_zones(database: Database, site: str) -> dict[str, str | None]:
    rows = database.execute("SELECT device, state FROM presence WHERE site = ?", (site,))
    return {device: msgspec.json.decode(state, type=Presence).zone for device, state in rows}


def _follow(database: Database, site: Site, device: str, fresh_s: float) -> None:
    key = site.name, device
    shown = database.execute(
        "SELECT seq, time_s, seen_s FROM devices d JOIN scans USING (seq) WHERE d.site = ? AND d.device = ?", key
    ).fetchone()
    if shown is None:  # erased meanwhile
        return
    seq, shown_s, seen_s = shown
    last = database.execute("SELECT seq, state FROM presence WHERE site = ? AND device = ?", key).fetchone()
    presence = msgspec.json.decode(last[1], type=Presence) if last else Presence()
    events: list[Event] = []
    # A late scan changes no events, and a device that is new here brings none from before it was followed.
    for time_s, received_s, text in database.execute(
        "SELECT time_s, received_s, position FROM scans WHERE site = ? AND device = ? AND time_s > ?"
        " AND time_s <= ? AND seq > ? AND received_s >= ? ORDER BY time_s, seq",
        (*key, presence.time_s, shown_s, last[0] if last else 0, 0 if last else fresh_s),
    ).fetchall():
        if (position := msgspec.json.decode(text, type=Position)).status == "ok":
            events += presence.see(position.zone, min(time_s, received_s), site)
    if seen_s < fresh_s or seen_s - presence.time_s > site.stale_after_s:  # silent, or hearing no anchor
        events += presence.vanish()
    now_s = time.time()
    database.execute(
        upsert("presence", "site device", "seq present state"),
        (*key, seq, presence.present, msgspec.json.encode(presence)),
    )
    database.executemany(
        "INSERT INTO events (site, device, event, zone, time_s, dwell_s, received_s, owed_to_webhook, owed_to_mqtt)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [
            (*key, *event, round(dwell_s, 3), now_s, bool(site.zone_webhook), bool(site.mqtt))
            for *event, dwell_s in events
        ],
    )
