"""SQLite behind the `Database` interface, in the home."""

import sqlite3
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

from radiofix.db import DATABASE_FORMAT
from radiofix.errors import check_format
from radiofix.settings import Settings

BUSY_S = 30  # how long a write waits for another
SCRUB_S = 120.0
REWRITE_PAGES = 25_000  # the most that are worth rewriting all at once
_TUNING = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = ON;  -- rows say where people were, so none may linger in free space
PRAGMA cache_size = -32000;  -- kB; holds the index pages that ten thousand devices write to
PRAGMA wal_autocheckpoint = 8000;  -- pages; one that is written many times is then copied once
PRAGMA journal_size_limit = 40000000;
"""


class Sqlite(sqlite3.Connection):
    """A connection whose commits are on disk when they return. Use it from one thread at a time."""

    def __init__(self, settings: Settings) -> None:
        self.settings, path = settings, settings.folder() / "radiofix.db"
        if not path.exists():
            path.touch(mode=0o600)
        super().__init__(path, timeout=BUSY_S, isolation_level=None, check_same_thread=False, cached_statements=512)
        check_format(self.format_version(), path, DATABASE_FORMAT)
        if not path.stat().st_size:  # it can be set only before anything is written
            self.execute("PRAGMA auto_vacuum = INCREMENTAL")
        self.executescript(_TUNING)

    def format_version(self) -> int:
        return int(self.execute("PRAGMA user_version").fetchone()[0])

    def site_tables(self) -> list[str]:
        query = (
            "SELECT t.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.name = 'site'"
        )
        return [name for (name,) in self.execute(query)]

    def begin(self, sites: Iterable[str], devices: Collection[tuple[str, str]]) -> None:
        self.execute("BEGIN IMMEDIATE")  # one lock serves every site

    def each(self, query: str, rows: Sequence[Sequence[object]]) -> list[list[Any]]:
        return [self.execute(query, values).fetchall() for values in rows]

    def numbered(self, insert: str, values: Sequence[object]) -> Iterable[int]:
        """One statement numbers its rows in turn. RETURNING would give up the interpreter's lock at each of them."""
        cursor = self.execute(insert, values)
        end = (cursor.lastrowid or 0) + 1
        return range(end - cursor.rowcount, end)

    def scrub(self, patience_s: float = SCRUB_S) -> None:
        """Emptying the log shuts out writers while it waits for readers, so it is tried in short turns."""
        deadline = time.monotonic() + patience_s
        self.execute("PRAGMA busy_timeout = 20")
        try:
            self.execute("PRAGMA wal_checkpoint(PASSIVE)")  # does most of the copying, and holds nobody up
            while self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > deadline:
                    raise sqlite3.OperationalError("a long read, such as a backup's, holds a log that may have copies")
                time.sleep(0.2)
        finally:
            self.execute(f"PRAGMA busy_timeout = {1000 * BUSY_S}")

    def shrink(self) -> None:
        def pages(name: str) -> int:
            return int(self.execute(f"PRAGMA {name}").fetchone()[0])

        # A file that format 1 made. Later ones give their room back in `radiofix.db.turns`.
        if not pages("auto_vacuum") and pages("page_count") - pages("freelist_count") < REWRITE_PAGES:
            self.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
        with suppress(sqlite3.OperationalError):
            self.scrub(patience_s=2.0)
