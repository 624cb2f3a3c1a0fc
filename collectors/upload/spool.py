"""Batches that wait for the server, in SQLite. One process owns a spool, and its threads take turns."""

import fcntl
import logging
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from radiofix.collectors.scanning import TimedScan
from radiofix.collectors.upload.clock import Boots, Mark, uptime_s
from radiofix.errors import RefusedError

DEFAULT_CAP_MB = 256.0
FLUSH_S = 5.0  # a batch that has waited this long is forced to the card; one uploaded sooner never needs to be
PAGE_BYTES = 1024  # a second's batch is a few hundred bytes, and a commit writes whole pages
# Entry N takes a spool from format N to the next. To change what is stored, add one.
UPGRADES = (
    """
    CREATE TABLE IF NOT EXISTS batches (
        seq INTEGER PRIMARY KEY, count INTEGER NOT NULL, boot TEXT, batch BLOB NOT NULL
    );
    CREATE TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
    """,
    "",  # a scan may have ages as its third part, and one that has none reads as before
)
SPOOL_FORMAT = len(UPGRADES)
log = logging.getLogger("radiofix")


class Batch(msgspec.Struct, array_like=True):
    """Times are uptimes of `boot`. An item's id is the batch's, then its place in the batch."""

    id: str
    scans: list[TimedScan] = []
    readings: list[tuple[float, str, float]] = []  # time, device, dBm

    def __len__(self) -> int:
        return len(self.scans) + len(self.readings)

    @property
    def first_s(self) -> float:
        return self.scans[0].uptime_s if self.scans else self.readings[0][0]


class Spooled(NamedTuple):
    seq: int
    batch: Batch
    epoch_s: float  # what makes its times Unix times
    time_known: bool


class Spool:
    def __init__(self, path: Path, cap_mb: float = DEFAULT_CAP_MB) -> None:
        self.path, self.cap_mb = path, cap_mb
        self._owner = path.with_suffix(".lock").open("w")
        try:
            fcntl.flock(self._owner, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._owner.close()
            raise RefusedError(f"`radiofix collect` is already running on {path}.") from None
        self._lock = threading.RLock()
        self._delivered: set[int] = set()
        self._flushed_s = uptime_s()
        self.full_s: float | None = None  # the uptime at which the cap last cost data
        try:
            self._open()
        except (RefusedError, sqlite3.OperationalError) as error:
            self._owner.close()
            raise RefusedError(f"The spool {path} cannot be opened: {str(error).rstrip('.')}.") from None
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            self._database.close()
            kept = path.rename(path.with_suffix(f".damaged-{time.time():.0f}"))
            path.with_name(f"{path.name}-wal").unlink(missing_ok=True)
            log.error("The spool is damaged (%s). It is kept as %s, and a new one is begun.", error, kept)
            self._open()

    def _open(self) -> None:
        self.path.touch(mode=0o600)
        self._database = sqlite3.connect(self.path, timeout=30, isolation_level=None, check_same_thread=False)
        _upgrade(self._database)
        totals = self._database.execute("SELECT ifnull(max(seq), 0), ifnull(sum(count), 0) FROM batches")
        self._seq, self.backlog = totals.fetchone()
        self.dropped: int = msgspec.json.decode(self.note("dropped") or b"0")
        self.timeline = msgspec.json.decode(self.note("timeline") or b"{}", type=Boots)
        # Boots before the oldest data matter only as far back as the last whose time is known.
        held = {boot for (boot,) in self._database.execute("SELECT DISTINCT boot FROM batches")}
        boots = self.timeline.boots
        oldest = next((index for index, boot in enumerate(boots) if boot.id in held), len(boots))
        del boots[: max((index for index, boot in enumerate(boots[:oldest]) if boot.marks), default=0)]
        self._flush()

    def add(self, boot: str, batches: Sequence[Batch], notes: Sequence[tuple[str, object]] = ()) -> None:
        """Call it every second, even with nothing. All is one commit; past the cap, the oldest batches give way."""
        with self._lock:
            if not self.backlog:
                self._flushed_s = uptime_s()
            due = uptime_s() - self._flushed_s >= FLUSH_S
            if not (batches or notes or self._delivered or (due and self._unflushed)):
                return
            counts = [len(batch) for batch in batches]
            with self._writing(durable=due):
                for batch, count in zip(batches, counts, strict=True):
                    self._seq += 1
                    packed = zlib.compress(msgspec.json.encode(batch))
                    self._database.execute("INSERT INTO batches VALUES (?, ?, ?, ?)", (self._seq, count, boot, packed))
                for key, value in notes:
                    self._set(key, value)
                lost = self._trim()
            self.backlog += sum(counts) - lost
            self.dropped += lost

    def oldest(self, after: int, max_items: int) -> list[Spooled]:
        """The next batches to send, all of scans or all of readings."""
        found: list[Spooled] = []
        query = "SELECT seq, count, boot, batch FROM batches WHERE seq > ? ORDER BY seq"
        with self._lock, closing(self._database.execute(query, (after,))) as rows:
            for seq, count, boot, packed in rows:
                try:
                    batch = msgspec.json.decode(zlib.decompress(packed), type=Batch)
                except (zlib.error, msgspec.DecodeError):
                    log.error("Batch %d of the spool is damaged, and its %d items are lost.", seq, count)
                    self.dropped += count
                    self.delivered([seq])
                    continue
                if found and (count > max_items or bool(batch.scans) != bool(found[0].batch.scans)):
                    break
                found.append(Spooled(seq, batch, *self.timeline.epoch_s(boot, batch.first_s)))
                max_items -= count
        return found

    def delivered(self, seqs: Sequence[int]) -> None:
        """They are deleted with the next commit, to save a write. Sending one again after a crash does no harm."""
        with self._lock:
            seqs = [seq for seq in seqs if seq not in self._delivered]
            query = "SELECT ifnull(sum(count), 0) FROM batches WHERE seq IN (SELECT value FROM json_each(?))"
            self.backlog -= self._database.execute(query, (str(seqs),)).fetchone()[0]
            self._delivered.update(seqs)

    def note_server_clock(self, mark: Mark) -> None:
        with self._lock:
            if self.timeline.note_server_clock(mark):
                self._flush()

    def count_lost(self, count: int) -> None:
        """Items that could not be written."""
        with self._lock:
            self.dropped += count

    def note(self, key: str) -> bytes | None:
        with self._lock:
            row = self._database.execute("SELECT value FROM notes WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def close(self) -> None:
        with self._lock, self._owner, closing(self._database), suppress(sqlite3.OperationalError):
            self._flush()

    def _flush(self) -> None:
        with self._writing(durable=True):
            self._set("dropped", self.dropped)

    @contextmanager
    def _writing(self, durable: bool) -> Iterator[None]:
        """Any commit outlasts a crash of the process. A durable one, and all before it, outlast a power cut."""
        self._database.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        with self._database:  # commits, or rolls back
            self._database.execute("BEGIN IMMEDIATE")
            self._database.executemany("DELETE FROM batches WHERE seq = ?", [(seq,) for seq in self._delivered])
            yield
            if durable:
                self.timeline.note_own_clock()
                self._set("timeline", self.timeline)
                self._flushed_s = uptime_s()
        self._delivered, self._unflushed = set(), not durable

    def _set(self, key: str, value: object) -> None:
        self._database.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (key, msgspec.json.encode(value)))

    def _trim(self) -> int:
        """Gives how many items the cap costs."""
        lost = 0
        pages = "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count"
        oldest = "DELETE FROM batches WHERE seq = (SELECT min(seq) FROM batches) RETURNING count"
        while self._database.execute(pages).fetchone()[0] * PAGE_BYTES > self.cap_mb * 1e6:
            if not (rows := self._database.execute(oldest).fetchall()):
                break
            lost += rows[0][0]
        if lost:
            self.full_s = uptime_s()
            self._set("dropped", self.dropped + lost)
        return lost


def _upgrade(database: sqlite3.Connection) -> None:
    """Each step is one transaction with its stamp, so a power cut leaves a whole spool of one format or the other."""
    found = database.execute("PRAGMA user_version").fetchone()[0]
    if found > SPOOL_FORMAT:
        database.close()
        raise RefusedError(f"it has format {found}, and this radiofix reads up to {SPOOL_FORMAT}. Upgrade radiofix.")
    database.executescript(f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
    for number, script in enumerate(UPGRADES[found:], found + 1):
        database.executescript(f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {number}; COMMIT")


def backlog_of(path: Path) -> int:
    """For a process that does not own the spool."""
    if not path.exists():
        return 0
    try:
        with closing(sqlite3.connect(path)) as database:
            return database.execute("SELECT ifnull(sum(count), 0) FROM batches").fetchone()[0]
    except sqlite3.DatabaseError as error:
        raise RefusedError(f"The spool {path} cannot be read: {error}. `radiofix collect` begins a new one.") from None
