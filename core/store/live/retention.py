"""Where a device was is personal data: it expires, and can be exported and erased."""

import time
from collections.abc import Iterator

import msgspec

from radiofix.db.connections import Database, among, transaction
from radiofix.store.sites import Site
from radiofix.types.visits import Visit

CHUNK = 2_000  # rows at a time, so that the API never waits long to write
_LOGS = ("scans", "readings", "events")
_EXPORTS = {
    "scan": ("scans", "id", "time_s", "received_s", "rssi", "truth", "position"),
    "reading": ("readings", "id", "time_s", "received_s", "receiver", "rssi", "truth"),
    "event": ("events", "time_s", "received_s", "event", "zone", "dwell_s"),
}


class Removed(msgspec.Struct, frozen=True):
    scans: int
    readings: int
    visits: int

    def __str__(self) -> str:
        return f"{self.scans:,} scans, {self.readings:,} readings and {self.visits:,} survey visits"


def export_device(database: Database, site: str, device: str) -> Iterator[list[dict[str, object]]]:
    """Everything stored of a device, a page at a time. No read stays open between pages."""
    for kind, (table, *columns) in _EXPORTS.items():
        query = (
            f"SELECT time_s, seq, {', '.join(columns)} FROM {table} WHERE site = ? AND device = ?"
            " AND (time_s, seq) > (?, ?) ORDER BY time_s, seq LIMIT ?"
        )
        after = (-1e99, 0)
        while rows := database.execute(query, (site, device, *after, CHUNK)).fetchall():
            after = rows[-1][:2]
            names = [column.removesuffix("_s") for column in columns]
            yield [{"kind": kind, **dict(zip(names, map(_json, row[2:]), strict=True))} for row in rows]
    for visit in _visits(database, site, device):
        yield [{"kind": "visit", **visit}]
    for kind, table, column in (("presence", "presence", "state"), ("lesson", "lessons", "zone")):
        query = f"SELECT {column} FROM {table} WHERE site = ? AND device = ?"
        for (value,) in database.execute(query, (site, device)).fetchall():
            yield [{"kind": kind, column: _json(value)}]


def erase_device(database: Database, site: str, device: str) -> Removed:
    """In SQLite the bytes are overwritten, in the database and in its log."""
    scans, readings, _ = (_remove(database, site, table, "device = ?2", device) for table in _LOGS)
    with transaction(database, site):
        visits = [(site, visit["id"]) for visit in _visits(database, site, device)]
        database.executemany("DELETE FROM visits WHERE site = ? AND id = ?", visits)
        for table in ("tags", "lessons", "presence"):
            database.execute(f"DELETE FROM {table} WHERE site = ? AND device = ?", (site, device))
    database.scrub()
    return Removed(scans, readings, len(visits))


def expire(database: Database, site: Site) -> Removed:
    """Remove what was received too long ago, except surveys that training has yet to take in."""
    name, before_s = site.name, time.time() - site.keep_scans_days * 86_400

    def old(table: str) -> str:
        # Rows are numbered in the order of receipt, so the old ones end where the first recent one stands.
        query = f"SELECT seq FROM {table} WHERE received_s >= ? ORDER BY seq LIMIT 1"
        [end] = database.execute(query, (before_s,)).fetchone() or [1 << 62]
        taken = f"coalesce((SELECT seq FROM taken_truth WHERE site = ?1 AND source = '{table}'), 0)"
        return f"seq < {end} AND received_s < ?2 AND (truth IS NULL OR seq <= {taken})"

    waiting = database.execute("SELECT visit FROM visits WHERE site = ? AND state = 'waiting'", (name,))
    needed_s = min((msgspec.json.decode(text, type=Visit).start_s for (text,) in waiting), default=1e99)
    scans = _remove(database, name, "scans NOT INDEXED", old("scans"), before_s)
    readings = _remove(database, name, "readings NOT INDEXED", f"{old('readings')} AND time_s < ?3", before_s, needed_s)
    _remove(database, name, "events NOT INDEXED", "received_s < ?2", before_s)
    with transaction(database, name):
        database.execute("DELETE FROM lessons WHERE site = ? AND until_s < ?", (name, time.time()))
        query = "DELETE FROM presence WHERE site = ?1 AND device NOT IN (SELECT device FROM devices WHERE site = ?1)"
        database.execute(query, (name,))
        query = "DELETE FROM visits WHERE site = ? AND received_s < ? AND state != 'waiting'"
        return Removed(scans, readings, database.execute(query, (name, before_s)).rowcount)


def _remove(database: Database, site: str, source: str, condition: str, *values: object) -> int:
    """`source` is a table, with or without a hint for the planner."""
    table, count = source.split()[0], 0
    rows = f"SELECT seq FROM {source} WHERE site = ?1 AND {condition} LIMIT {CHUNK}"
    while True:
        with transaction(database, site):
            gone = database.execute(f"DELETE FROM {table} WHERE seq IN ({rows}) RETURNING seq", (site, *values))
            seqs = [seq for (seq,) in gone]
            if table == "scans" and seqs:
                database.execute(f"DELETE FROM devices WHERE site = ? AND seq {among(seqs)}", (site,))
        count += len(seqs)
        if len(seqs) < CHUNK:
            return count
        time.sleep(0.01)  # SQLite's lock has no queue, so other writers need a gap to get it


def _visits(database: Database, site: str, device: str) -> list[dict[str, object]]:
    rows = database.execute("SELECT visit FROM visits WHERE site = ? AND visit IS NOT NULL", (site,))
    return [visit for (text,) in rows if (visit := msgspec.json.decode(text)).get("device") == device]


def _json(value: object) -> object:
    return msgspec.Raw(value) if isinstance(value, bytes) else value
