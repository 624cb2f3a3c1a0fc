"""Moves rows from the database to Parquet, and brings some back when a late scan or reading needs them.

A file is written, then listed, and then its rows are deleted a few at a time. After a kill, an unlisted file is removed
and a listed one has its rows deleted again, so nothing is lost or doubled. A row that is archived but still needed in
the database, such as a device's latest scan, stays there marked `archived`.
"""

import time
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from radiofix.db.connections import Database
from radiofix.db.sql import among
from radiofix.db.turns import ROWS_A_TURN, turn
from radiofix.store.archive import catalogue
from radiofix.store.archive.catalogue import Archive, archive_lock
from radiofix.store.archive.reading import Span, archived_rows, merged
from radiofix.store.files import replacing
from radiofix.store.live.packing import unpack_position
from radiofix.store.live.rows import ROW_TYPES, SOURCES, Source
from radiofix.store.live.truth import taken_up_to
from radiofix.types.sites import Site

RECENT_S = 3600.0  # rows stay in the database for this long, and those with an id and no time always do
PASS_ROWS = 1_000_000  # that are sorted by device at a time
FILE_ROWS = {"scans": 60_000, "readings": 250_000}
FILE_BYTES = 20 << 20  # of packed scans, which bounds the memory that a file takes to write
CHUNK = 500  # rows that one statement reads
LIVE_S, LIVE_SCANS = 600.0, 16  # a live device's latest scans stay, since its next position needs them
FRESH_S = 3.0  # so do all of the last moments, or each new scan would be looked for among the archived ones
_KEEP = (  # only the latest scan's state of stillness is read again
    "UPDATE scans SET archived = true, stillness = CASE WHEN seq = (SELECT seq FROM devices WHERE site = ?"
    " AND device = scans.device) THEN stillness END WHERE seq {} AND archived IS NULL"
)


def compact(database: Database, site: Site, before_s: float) -> int:
    """Archive what was received before then. Gives the number of rows."""
    with archive_lock(database.settings):
        finish_compacting(database, site.name)
    count = 0
    for source in SOURCES:
        # A file expires with its newest row, so its rows are near in age: a thirtieth of how long they are kept.
        span_s = min(max(site.keep_scans_days * 86_400 / 30, RECENT_S), 86_400)
        for seqs in _files(database, site.name, source, before_s, span_s):
            with archive_lock(database.settings):
                finish_compacting(database, site.name, thoroughly=False)
                count += _archive(database, site.name, source, seqs)
            time.sleep(0.1)  # the lock has no queue, and an erasure may be waiting
        query = f"SELECT seq FROM {source} INDEXED BY {source}_by_receipt WHERE site = ? AND received_s < ?"
        marked = [seq for (seq,) in database.execute(f"{query} AND archived", (site.name, before_s))]
        _clear(database, site.name, source, dict.fromkeys(marked))
    return count


def finish_compacting(database: Database, site: str, thoroughly: bool = True) -> None:
    """Whatever a kill has cut short. Hold the lock."""
    for archive in catalogue.uncleared_archives(database, site):
        from radiofix.store.archive import parquet

        rows = parquet.to_rows(archive.source, parquet.read_table(archive.path(database.settings)))
        _clear_file(database, archive, list(rows))
    for path in catalogue.unlisted_files(database, site) if thoroughly else ():
        path.unlink(missing_ok=True)


def write_archive(database: Database, site: str, source: Source, table: Any) -> Archive:
    """The file is stored, and not yet listed."""
    from radiofix.store.archive import parquet

    time_s, received_s = parquet.seconds(table["time"]), parquet.seconds(table["received"])
    archive = Archive(
        site=site,
        source=source,
        name=catalogue.new_name(source, received_s.max()),
        first_device=table["device"][0].as_py(),
        last_device=table["device"][-1].as_py(),
        first_s=float(time_s.min()),
        last_s=float(time_s.max()),
        first_received_s=float(received_s.min()),
        last_received_s=float(received_s.max()),
        row_count=len(table),
        size_bytes=0,
        written_s=time.time(),
        cleared=False,
    )
    with replacing(archive.path(database.settings)) as draft:
        parquet.write_table(source, table, draft)
        return archive._replace(size_bytes=draft.stat().st_size)


def bring_back(
    database: Database, site: str, source: Source, device: str, times_s: Sequence[float], reach_s: float
) -> None:
    """Put the device's archived rows near these times into the database again, inside the caller's transaction."""
    spans_s: list[Span] = []
    for time_s in sorted(times_s):
        since_s = spans_s.pop()[0] if spans_s and spans_s[-1][1] >= time_s - reach_s else time_s - reach_s
        spans_s.append((since_s, time_s + reach_s))
    rows = merged(archived_rows(database, site, source, device, spans_s), [])
    if source == "scans":  # a bin that has been joined anew keeps its new scan
        query = "SELECT 1 FROM scans WHERE site = ? AND device = ? AND time_s = ? AND bin_s IS NOT NULL"
        rows = [
            row
            for row in rows
            if row.bin_s is None or not database.execute(query, (site, device, row.time_s)).fetchone()
        ]
    fields = ROW_TYPES[source]._fields
    insert = f"INSERT INTO {source} (site, archived, {', '.join(fields)}) VALUES (?, true{', ?' * len(fields)})"
    database.executemany(f"{insert} ON CONFLICT DO NOTHING", [(site, *row) for row in rows])


def _files(database: Database, site: str, source: Source, before_s: float, span_s: float) -> Iterator[Sequence[int]]:
    """The `seq` of the rows of each file to write. A device's rows of one pass stay together."""
    for by_device in _passes(database, site, source, before_s, span_s):
        seqs, size_bytes = array("q"), 0
        for device in sorted(by_device):
            for seq, row_bytes in zip(*by_device[device], strict=True):
                seqs.append(seq)
                size_bytes += row_bytes
                if len(seqs) >= FILE_ROWS[source] or size_bytes >= FILE_BYTES:
                    yield seqs
                    seqs, size_bytes = array("q"), 0
        if seqs:
            yield seqs


def _passes(
    database: Database, site: str, source: Source, before_s: float, span_s: float
) -> Iterator[dict[str, tuple[array, array]]]:
    """By device, the `seq` and size of the rows that were received within one span of time."""
    size, has_time = ("length(rssi)", "true") if source == "scans" else ("0", "time_known")
    query = (
        f"SELECT received_s, seq, device, {size} FROM {source} INDEXED BY {source}_by_receipt"
        " WHERE site = ?1 AND received_s >= ?2 AND received_s < ?3 AND (received_s > ?2 OR seq > ?4)"
        " AND archived IS NULL AND (truth IS NULL OR seq <= ?5)"
        f" AND (id IS NULL OR (time_s != received_s AND {has_time}) OR received_s < ?6)"
        f" ORDER BY received_s, seq LIMIT {10 * CHUNK}"
    )
    limits = taken_up_to(database, site, source), time.time() - RECENT_S
    by_device: dict[str, tuple[array, array]] = defaultdict(lambda: (array("q"), array("q")))
    received_s, seq, started_s, count = -1e99, 0, 0.0, 0
    while page := database.execute(query, (site, received_s, before_s, seq, *limits)).fetchall():
        for received_s, seq, device, size_bytes in page:
            if count >= PASS_ROWS or received_s - started_s > span_s:
                yield by_device
                by_device.clear()
                started_s, count = received_s, 0
            by_device[device][0].append(seq)
            by_device[device][1].append(size_bytes)
            count += 1
    yield by_device


def _archive(database: Database, site: str, source: Source, seqs: Sequence[int]) -> int:
    """The rows are read under the lock, so those that have been erased or archived meanwhile are left out."""
    kind, rows = ROW_TYPES[source], list[Any]()
    for start in range(0, len(seqs), CHUNK):
        condition = f"seq {among(seqs[start : start + CHUNK])} AND archived IS NULL"
        rows += map(kind._make, database.execute(f"SELECT {', '.join(kind._fields)} FROM {source} WHERE {condition}"))
    if not rows:
        return 0
    from radiofix.store.archive import parquet

    archive = write_archive(database, site, source, parquet.in_order(source, parquet.to_table(source, rows)))
    catalogue.add_archive(database, archive)
    _clear_file(database, archive, rows)
    return len(rows)


def _clear_file(database: Database, archive: Archive, rows: list[Any]) -> None:
    positions = {row.seq: row.position if archive.source == "scans" else None for row in rows}
    _clear(database, archive.site, archive.source, positions)
    catalogue.mark_cleared(database, archive)


def _clear(database: Database, site: str, source: Source, positions: dict[int, bytes | None]) -> None:
    """Delete archived rows. A scan whose position is no longer the archived one stays, to be archived again."""
    seqs = list(positions)
    state = "position, archived" if source == "scans" else "NULL, archived"
    for start in range(0, len(seqs), ROWS_A_TURN):
        with turn(database, site):
            some = among(seqs[start : start + ROWS_A_TURN])
            query = f"SELECT seq, device, time_s, {state} FROM {source} WHERE seq {some}"
            gone, kept, newest_s = list[int](), list[int](), dict[str, float]()
            needed, fresh_s = _Needed(database, site), time.time() - FRESH_S
            for seq, device, time_s, position, marked in database.execute(query).fetchall():
                if marked or source == "readings" or _same(position, positions[seq]):
                    if source == "scans" and (time_s > fresh_s or seq in needed[device]):
                        kept.append(seq)
                    else:
                        gone.append(seq)
                        newest_s[device] = max(newest_s.get(device, 0.0), time_s)
            if gone:
                database.execute(f"DELETE FROM {source} WHERE seq {among(gone)}")
            if kept:
                database.execute(_KEEP.format(among(kept)), (site,))
            database.executemany(
                "UPDATE devices SET archived_s = ?1 WHERE site = ?2 AND device = ?3 AND coalesce(archived_s, -1) < ?1",
                [(time_s, site, device) for device, time_s in newest_s.items()],
            )


def _same(stored: bytes, archived: bytes | None) -> bool:
    return archived is not None and (stored == archived or unpack_position(stored) == unpack_position(archived))


class _Needed(dict[str, set[int]]):
    """By device, the scans that stay in the database."""

    def __init__(self, database: Database, site: str) -> None:
        self._database, self._site = database, site

    def __missing__(self, device: str) -> set[int]:
        rows = self._database.execute(
            "SELECT seq FROM devices WHERE site = ?1 AND device = ?2 UNION SELECT seq FROM (SELECT seq FROM scans"
            " WHERE site = ?1 AND device = ?2 AND time_s > ?3 ORDER BY time_s DESC LIMIT ?4) live",
            (self._site, device, time.time() - LIVE_S, LIVE_SCANS),
        )
        return self.setdefault(device, {seq for (seq,) in rows})
