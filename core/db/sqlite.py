"""SQLite, as the embedded database and a collector's spool use it."""

import sqlite3
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from radiofix.store.files import FORMAT_VERSION, check_format


class Sqlite(sqlite3.Connection):
    """A connection whose commits are on disk when they return. Use it from one thread at a time."""

    def __init__(self, path: Path, page_bytes: int = 4096) -> None:
        if not path.exists():
            path.touch(mode=0o600)
        super().__init__(path, timeout=30, isolation_level=None, check_same_thread=False)
        check_format(self.format_version(), path)
        self.executescript(f"PRAGMA page_size = {page_bytes}; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")

    def format_version(self) -> int:
        return int(self.execute("PRAGMA user_version").fetchone()[0])

    def stamp(self) -> None:
        if not self.format_version():
            self.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def begin(self, sites: Iterable[str], devices: Collection[tuple[str, str]]) -> None:
        self.execute("BEGIN IMMEDIATE")  # one lock serves every site

    def each(self, query: str, rows: Sequence[Sequence[object]]) -> list[list[Any]]:
        return [self.execute(query, values).fetchall() for values in rows]

    def scrub(self) -> None:
        if self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise sqlite3.OperationalError("a long read holds the log, which may still have copies")
