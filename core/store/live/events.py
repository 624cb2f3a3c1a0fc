"""Zone events, and each device's presence, from which the next ones follow."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from radiofix.db.connections import Database, upsert
from radiofix.store.outbox import MQTT, ZONE_WEBHOOK, enqueue
from radiofix.types.sites import Site
from radiofix.types.zones import ZoneEvent

PAGE = 1000


class Event(NamedTuple):
    event: str
    zone: str
    time_s: float
    dwell_s: float


class Followed(NamedTuple):
    seq: int  # the latest scan that has been followed
    present: bool
    state: bytes  # JSON


def add_events(database: Database, site: Site, device: str, events: Iterable[Event]) -> None:
    """Each also waits in the outbox for the site's webhook and broker."""
    outlets = [outlet for outlet, url in ((ZONE_WEBHOOK, site.zone_webhook), (MQTT, site.mqtt)) if url]
    query = (
        "INSERT INTO events (site, device, event, zone, time_s, dwell_s, received_s) VALUES (?, ?, ?, ?, ?, ?, ?)"
        " RETURNING seq, event, device, zone, time_s, dwell_s"
    )
    for kind, zone, time_s, dwell_s in events:
        [row] = database.execute(query, (site.name, device, kind, zone, time_s, round(dwell_s, 3), time.time()))
        for outlet in outlets:
            enqueue(database, site.name, outlet, _event(site.name, row), device)


def shift_events(database: Database, site: str, device: str, received_since_s: float, by_s: float) -> None:
    query = "UPDATE events SET time_s = time_s + ? WHERE site = ? AND device = ? AND received_s >= ?"
    database.execute(query, (by_s, site, device, received_since_s))


def events_after(database: Database, site: str, after: int, limit: int = PAGE) -> list[ZoneEvent]:
    rows = database.execute(
        "SELECT seq, event, device, zone, time_s, dwell_s FROM events INDEXED BY events_by_site"
        " WHERE site = ? AND seq > ? ORDER BY seq LIMIT ?",
        (site, after, limit),
    )
    return [_event(site, row) for row in rows]


def last_event(database: Database, site: str) -> int:
    return int(database.execute("SELECT coalesce(max(seq), 0) FROM events WHERE site = ?", (site,)).fetchone()[0])


def devices_to_follow(database: Database, site: str, fresh_s: float) -> list[str]:
    """Those with a scan that has not been followed, and those that are present and have been silent since then."""
    query = (
        "SELECT d.device FROM devices d LEFT JOIN presence p ON p.site = d.site AND p.device = d.device"
        " WHERE d.site = ?1 AND coalesce(p.seq != d.seq OR (p.present AND d.received_s < ?2), d.received_s >= ?2)"
    )
    return [device for (device,) in database.execute(query, (site, fresh_s))]


def read_presence(database: Database, site: str, device: str) -> Followed | None:
    query = "SELECT seq, present, state FROM presence WHERE site = ? AND device = ?"
    row = database.execute(query, (site, device)).fetchone()
    return row and Followed._make(row)


def save_presence(database: Database, site: str, device: str, followed: Followed) -> None:
    database.execute(upsert("presence", "site device", "seq present state"), (site, device, *followed))


def presence_states(database: Database, site: str) -> dict[str, bytes]:
    return dict(database.execute("SELECT device, state FROM presence WHERE site = ?", (site,)))


def _event(site: str, row: tuple) -> ZoneEvent:
    seq, event, device, zone, time_s, dwell_s = row
    return ZoneEvent(
        id=seq, event=event, site=site, device=device, zone=zone, time=float(time_s), dwell_s=float(dwell_s)
    )
