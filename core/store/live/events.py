"""Events of devices, and their way into the outbox."""

import time
from collections.abc import Collection, Sequence
from typing import Any

from radiofix.db.connections import Database
from radiofix.store.messages.outbox import MQTT, ZONE_WEBHOOK, enqueue
from radiofix.store.whereabouts.details import NO_DETAILS, read_details
from radiofix.types.sites import Site
from radiofix.types.whereabouts.events import ZONE_KINDS, EventKind, ZoneEvent
from radiofix.types.whereabouts.presence import Event

PAGE = 1000
_INSERT = (
    "INSERT INTO events (site, device, event, zone, time_s, dwell_s, reason, received_s)"
    " VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING seq, event, device, zone, time_s, dwell_s, reason"
)


def add_events(database: Database, site: Site, device: str, events: Sequence[Event], last_in: tuple[str, ...]) -> None:
    """Each also waits in the outbox for those who want it. A `silent` concerns every zone that it was `last_in`."""
    if not events:
        return
    details, now_s = read_details(database, site.name, [device]).get(device, NO_DETAILS), time.time()
    of_zones = [outlet for outlet, url in ((ZONE_WEBHOOK, site.zone_webhook), (MQTT, site.mqtt)) if url]
    rows = [
        (site.name, device, one.event, one.zone, one.time_s, round(one.dwell_s, 3), one.reason, now_s) for one in events
    ]
    for [row] in database.each(_INSERT, rows):
        event = _event(site.name, (*row, details.name, details.type))
        zones, outlets = ((event.zone,), of_zones) if event.event in ZONE_KINDS else (last_in, [])
        for outlet in [*outlets, *(hook.outlet for hook in site.webhooks if hook.wants(event, zones))]:
            enqueue(database, site.name, outlet, event, device)


def shift_events(database: Database, site: str, device: str, received_since_s: float, by_s: float) -> None:
    query = "UPDATE events SET time_s = time_s + ? WHERE site = ? AND device = ? AND received_s >= ?"
    database.execute(query, (by_s, site, device, received_since_s))


def events_after(
    database: Database, site: str, after: int, limit: int = PAGE, kinds: Collection[EventKind] = ZONE_KINDS
) -> list[ZoneEvent]:
    rows = database.execute(
        "SELECT seq, event, e.device, zone, time_s, dwell_s, reason, name, type FROM events e INDEXED BY events_by_site"
        " LEFT JOIN device_details d ON d.site = e.site AND d.device = e.device"
        f" WHERE e.site = ? AND seq > ? AND event IN ({', '.join('?' * len(kinds))}) ORDER BY seq LIMIT ?",
        (site, after, *kinds, limit),
    )
    return [_event(site, row) for row in rows]


def last_event(database: Database, site: str) -> int:
    return int(database.execute("SELECT coalesce(max(seq), 0) FROM events WHERE site = ?", (site,)).fetchone()[0])


def _event(site: str, row: tuple[Any, ...]) -> ZoneEvent:
    seq, event, device, zone, time_s, dwell_s, reason, name, kind = row
    return ZoneEvent(
        id=seq,
        event=event,
        site=site,
        device=device,
        zone=zone,
        time=float(time_s),
        dwell_s=float(dwell_s),
        reason=reason,
        name=name,
        type=kind,
    )
