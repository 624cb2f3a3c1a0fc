"""Long jobs write in short turns, so that the API's writes come in between."""

import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from radiofix.db.connections import Database, transaction
from radiofix.db.sqlite import Sqlite

ROWS_A_TURN, PAGES_A_TURN = 200, 100  # each takes about 7 ms
LEAST_GAP_S = 0.002


@contextmanager
def turn(
    database: Database, site: str, devices: Collection[tuple[str, str]] = (), many_pages: bool = True
) -> Iterator[None]:
    """A transaction, and then a gap that is long enough for a waiting writer to get the lock."""
    with transaction(database, site, devices=devices):
        began_s = time.monotonic()
        yield
    if isinstance(database, Sqlite):  # PostgreSQL's locks have a queue
        _give_way(database, time.monotonic() - began_s, many_pages)


def shrink_in_turns(database: Database) -> None:
    """Give the room of deleted rows back to the disk."""
    if isinstance(database, Sqlite) and database.execute("PRAGMA auto_vacuum").fetchone()[0]:
        for _ in range(0, database.execute("PRAGMA freelist_count").fetchone()[0], PAGES_A_TURN):
            began_s = time.monotonic()
            database.executescript(f"PRAGMA incremental_vacuum({PAGES_A_TURN})")
            _give_way(database, time.monotonic() - began_s, many_pages=True)
    database.shrink()


def _give_way(database: Sqlite, held_s: float, many_pages: bool) -> None:
    """SQLite's lock has no queue: a writer tries again after about as long as it has waited so far.

    Whichever commit fills the log has to copy all of it into the database, so a job of `many_pages` copies its own.
    """
    until_s = time.monotonic() + held_s + LEAST_GAP_S
    if many_pages:
        with suppress(sqlite3.OperationalError):  # a full disk must not stop the job that would make room
            database.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
    time.sleep(max(until_s - time.monotonic(), 0))
