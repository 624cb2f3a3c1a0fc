"""Where a device was is personal data: it expires, and can be exported and erased."""

import logging
import math
import secrets
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from radiofix.db.connections import Database, transaction
from radiofix.db.sql import among
from radiofix.db.turns import ROWS_A_TURN, shrink_in_turns, turn
from radiofix.store.archive.catalogue import archive_lock, archives_between
from radiofix.store.archive.compaction import RECENT_S, compact, finish_compacting
from radiofix.store.archive.reading import archived_rows, merged
from radiofix.store.archive.removal import Needed, erase_archived, expire_archived, keep_to_budget
from radiofix.store.live.packing import unpack_position
from radiofix.store.live.rows import ROW_TYPES, SOURCES, ReadingRow, ScanRow, Source
from radiofix.store.live.truth import taken_up_to
from radiofix.store.messages.outbox import ALERTS, enqueue
from radiofix.store.sites import change_site, find_site
from radiofix.store.surveys.refused import erase_refused, expire_refused, refused_rows
from radiofix.store.surveys.visits import device_visits, erase_visits, expire_visits, visits_to_ingest
from radiofix.store.whereabouts.retention import erase_whereabouts, expire_whereabouts, export_whereabouts
from radiofix.types.sites import Site

CHUNK = 1_000  # rows in a page of an export
DAY_S = 86_400
BY_DEVICE = ("devices", "outbox", "tags", "learning_tags")  # small tables with a row or a few of a device

Record = dict[str, object]


class Removed(msgspec.Struct, frozen=True):
    scans: int
    readings: int
    visits: int

    def __str__(self) -> str:
        return f"{self.scans:,} scans, {self.readings:,} readings and {self.visits:,} survey visits"


def export_device(database: Database, site: str, device: str) -> Iterator[list[Record]]:
    """Everything stored of a device, a page at a time. No read stays open between pages."""
    for rows in _all_rows(database, site, "scans", device):
        yield list(map(_scan_record, rows))
    for rows in _all_rows(database, site, "readings", device):
        yield list(map(_reading_record, rows))
    for rows in _pages(database, "events", "time_s, received_s, event, zone, dwell_s", site, device):
        yield [
            dict(zip(("kind", "time", "received", "event", "zone", "dwell"), ("event", *row), strict=True))
            for row in rows
        ]
    for visit in device_visits(database, site, device):
        yield [{"kind": "visit", **msgspec.to_builtins(visit)}]
    for path, refused in refused_rows(database.settings, site, device).items():
        yield [{"kind": "refused", "file": path.name, **row} for row in refused]
    query = "SELECT zone FROM learning_tags WHERE site = ? AND device = ?"
    for (zone,) in database.execute(query, (site, device)).fetchall():
        yield [{"kind": "lesson", "zone": zone}]
    yield from export_whereabouts(database, site, device)


def erase_device(database: Database, site: str, device: str) -> Removed:
    """In SQLite the bytes are overwritten, in the database and in its log."""
    with archive_lock(database.settings):
        finish_compacting(database, site)
        counts = erase_archived(database, site, device)
        for source in SOURCES:
            counts[source] += remove_rows(database, site, source, "device = ?", device)
    remove_rows(database, site, "events", "device = ?", device)
    with transaction(database, site):
        visits = erase_visits(database, site, device)
        erase_whereabouts(database, site, device)
        for table in BY_DEVICE:
            database.execute(f"DELETE FROM {table} WHERE site = ? AND device = ?", (site, device))
    erase_refused(database.settings, site, device)
    if (found := find_site(database, site)) and found.without_device(device) != found:
        change_site(database.settings, site, lambda stored: stored.without_device(device))
    database.scrub()
    return Removed(counts["scans"], counts["readings"], visits)


def expire(database: Database, site: Site) -> Removed:
    """Remove what was received too long ago, except surveys that training has yet to take in."""
    name, before_s = site.name, time.time() - site.keep_scans_days * DAY_S
    needed = _needed_by_visits(database, name)
    spared = " AND NOT (device = ? AND time_s BETWEEN ? AND ?)" * len(needed)
    spans = [value for device, span_s in needed.items() for value in (device, *span_s)]

    counts = expire_archived(database, name, before_s, needed)
    if over := keep_to_budget(database, site, needed):
        _tell_of_budget(database, site, over)
    for source in SOURCES:
        condition = f"received_s < ? AND (truth IS NULL OR seq <= ?){spared}"
        taken = taken_up_to(database, name, source)
        counts[source] += over[source] + remove_rows(database, name, source, condition, before_s, taken, *spans)
    remove_rows(database, name, "events", "received_s < ?", before_s)
    expire_whereabouts(database, site)
    expire_refused(database.settings, name, before_s)
    with transaction(database, name):
        database.execute("DELETE FROM learning_tags WHERE site = ? AND until_s < ?", (name, time.time()))
        database.execute("DELETE FROM receivers WHERE site = ? AND received_s < ?", (name, before_s))
        database.execute("DELETE FROM outbox WHERE site = ? AND created_s < ?", (name, before_s))
        return Removed(counts["scans"], counts["readings"], expire_visits(database, name, before_s))


def tidy(database: Database, site: Site, now: bool = False) -> Removed:
    """Expire, and archive what is no longer recent. `now` archives all that it can, and gives the room back."""
    removed = expire(database, site)
    compact(database, site, time.time() - (0 if now else RECENT_S))
    if now:
        shrink_in_turns(database)
    return removed


def remove_rows(database: Database, site: str, table: str, condition: str, *values: object) -> int:
    """The rows are found before the write lock is taken, and go a few at a time. Archived ones are not counted."""
    marked = "archived" if table in SOURCES else "NULL"
    index = f" INDEXED BY {table}_by_receipt" if condition.startswith("received_s") else ""
    query, count = f"SELECT seq FROM {table}{index} WHERE site = ? AND {condition} LIMIT {ROWS_A_TURN}", 0
    while seqs := [seq for (seq,) in database.execute(query, (site, *values)).fetchall()]:
        with turn(database, site):
            gone = database.execute(
                f"DELETE FROM {table} WHERE seq {among(seqs)} RETURNING device, seq, {marked}"
            ).fetchall()
            if table == "scans":
                query_latest = "DELETE FROM devices WHERE site = ? AND device = ? AND seq = ?"
                database.executemany(query_latest, [(site, device, seq) for device, seq, _ in gone])
                # A worker trusts the scans that it remembers for as long as their device's row is unchanged.
                query_touch = "UPDATE devices SET received_s = received_s + 1e-6 WHERE site = ? AND device = ?"
                database.executemany(query_touch, {(site, device) for device, *_ in gone})
        count += sum(not archived for *_, archived in gone)
    return count


def _needed_by_visits(database: Database, site: str) -> Needed:
    needed: dict[str, tuple[float, float]] = {}
    for one in visits_to_ingest(database, site):
        if one.tapped or one.visit.scans is None:
            since_s, until_s = needed.get(one.visit.device, (math.inf, 0.0))
            needed[one.visit.device] = min(since_s, one.visit.start_s), max(until_s, one.visit.end_s)
    return needed


def _tell_of_budget(database: Database, site: Site, dropped: Counter[str]) -> None:
    text = (
        f"{site.name} is over its disk budget of {site.disk_budget_gb:g} GB, so its oldest {dropped['scans']:,} scans"
        f" and {dropped['readings']:,} readings are removed early. Raise disk_budget_gb, or lower keep_scans_days."
    )
    logging.getLogger("radiofix").warning("%s", text)
    if site.webhook:
        alert = {
            "site": site.name,
            "event": "disk budget",
            "text": text,
            "time": time.time(),
            "id": secrets.token_hex(8),
        }
        enqueue(database, site.name, ALERTS, alert, message_id=str(alert["id"]))


def _all_rows(database: Database, site: str, source: Source, device: str) -> Iterator[list[Any]]:
    """By time, a file or a chunk at a time. Each step looks in the database and then in the archive."""
    kind, since_s = ROW_TYPES[source], -1e99
    query = f"SELECT {', '.join(kind._fields)} FROM {source} WHERE site = ? AND device = ? AND time_s BETWEEN ? AND ?"
    ends = f"SELECT time_s FROM {source} WHERE site = ? AND device = ? AND time_s >= ? ORDER BY time_s LIMIT 1 OFFSET ?"
    while since_s < 1e99:
        ends_s = [time_s for (time_s,) in database.execute(ends, (site, device, since_s, CHUNK))]
        ends_s += [one.last_s for one in archives_between(database, site, source, since_s, 1e99, device)]
        until_s = min(ends_s, default=1e99)
        recent: list[Any] = list(
            map(kind._make, database.execute(f"{query} ORDER BY time_s, seq", (site, device, since_s, until_s)))
        )
        if rows := merged(archived_rows(database, site, source, device, [(since_s, until_s)]), recent):
            yield rows
        since_s = math.nextafter(until_s, math.inf)


def _pages(database: Database, table: str, columns: str, site: str, device: str) -> Iterator[list[tuple]]:
    query = (
        f"SELECT time_s, seq, {columns} FROM {table} WHERE site = ? AND device = ?"
        " AND (time_s, seq) > (?, ?) ORDER BY time_s, seq LIMIT ?"
    )
    after = (-1e99, 0)
    while rows := database.execute(query, (site, device, *after, CHUNK)).fetchall():
        after = rows[-1][:2]
        yield [row[2:] for row in rows]


def _scan_record(row: ScanRow) -> Record:
    said = {
        "kind": "scan",
        "id": row.id,
        "time": row.time_s,
        "received": row.received_s,
        **msgspec.to_builtins(row.scan),
    }
    return said | {"truth": row.truth and msgspec.Raw(row.truth), "position": unpack_position(row.position)}


def _reading_record(row: ReadingRow) -> Record:
    said = {"kind": "reading", "id": row.id, "time": row.time_s, "received": row.received_s}
    return said | {"receiver": row.receiver, "rssi": row.rssi, "truth": row.truth and msgspec.Raw(row.truth)}
