"""SQLite, as the embedded database and a collector's spool use it."""

import sqlite3
import time
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from radiofix.store.files import check_format

BUSY_S = 30  # how long a write waits for another
SCRUB_S = 120.0


class Sqlite(sqlite3.Connection):
    """A connection whose commits are on disk when they return. Use it from one thread at a time."""

    def __init__(self, path: Path, page_bytes: int = 4096, newest_format: int = 1) -> None:
        if not path.exists():
            path.touch(mode=0o600)
        super().__init__(path, timeout=BUSY_S, isolation_level=None, check_same_thread=False)
        self._newest_format = newest_format
        check_format(self.format_version(), path, newest_format)
        self.executescript(f"PRAGMA page_size = {page_bytes}; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")

    def format_version(self) -> int:
        return int(self.execute("PRAGMA user_version").fetchone()[0])

    def stamp(self) -> None:
        if not self.format_version():
            self.execute(f"PRAGMA user_version = {self._newest_format}")

    def begin(self, sites: Iterable[str], devices: Collection[tuple[str, str]]) -> None:
        self.execute("BEGIN IMMEDIATE")  # one lock serves every site

    def each(self, query: str, rows: Sequence[Sequence[object]]) -> list[list[Any]]:
        return [self.execute(query, values).fetchall() for values in rows]

    def scrub(self) -> None:
        """Emptying the log shuts out writers while it waits for readers, so it is tried in short turns."""
        deadline = time.monotonic() + SCRUB_S
        self.execute("PRAGMA busy_timeout = 20")
        try:
            while self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > deadline:
                    raise sqlite3.OperationalError("a long read, such as a backup's, holds a log that may have copies")
                time.sleep(0.2)
        finally:
            self.execute(f"PRAGMA busy_timeout = {1000 * BUSY_S}")
