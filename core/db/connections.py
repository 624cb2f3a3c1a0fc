"""The database: SQLite in the home, or PostgreSQL.

Queries are plain SQL that both accept, with `?` or `?1` for values. `radiofix.db.migrations` has the tables.
"""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Protocol

from radiofix.db import DATABASE_FORMAT
from radiofix.db.sqlite import Sqlite
from radiofix.errors import DatabaseError
from radiofix.settings import Settings

FAILURES = (sqlite3.OperationalError, DatabaseError)  # of the database itself, such as a full disk


class Rows(Protocol):
    @property
    def rowcount(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Any]: ...


class Database(Protocol):
    """One connection, for one thread at a time. Outside `transaction`, each statement is its own."""

    settings: Settings  # of its installation, whose files hold the older rows

    def execute(self, query: str, values: Any = ..., /) -> Rows: ...
    def executemany(self, query: str, rows: Iterable[Any], /) -> object: ...
    def each(self, query: str, rows: Sequence[Sequence[object]]) -> list[list[Any]]:
        """What the query gives for each row of values, in one round trip."""

    def numbered(self, insert: str, values: Sequence[object]) -> Iterable[int]:
        """Runs an INSERT that skips no row, and gives the `seq` of each."""

    def begin(self, sites: Iterable[str], devices: Collection[tuple[str, str]]) -> None: ...
    def commit(self) -> None: ...
    def rollback(self) -> None: ...
    def site_tables(self) -> list[str]:
        """Those with a column `site`."""

    def format_version(self) -> int:
        """0 for an empty database."""

    def scrub(self) -> None:
        """Leave as little as can be of deleted rows."""

    def shrink(self) -> None:
        """Give the room of deleted rows back to the disk, as far as that holds up no writer."""

    def close(self) -> None: ...


def connect(settings: Settings) -> Database:
    database: Database
    if settings.database_url:
        from radiofix.db.postgres import Postgres

        database = Postgres(settings)
    else:
        database = Sqlite(settings)
    if database.format_version() < DATABASE_FORMAT:
        from radiofix.db.migrations import migrate  # SQLAlchemy takes longer to import than most commands run

        migrate(settings, database)
    return database


def opened(settings: Settings) -> closing[Database]:
    """A connection for one `with` block."""
    return closing(connect(settings))


@contextmanager
def transaction(database: Database, *sites: str, devices: Collection[tuple[str, str]] = ()) -> Iterator[None]:
    """All or nothing, with these sites locked from the start so that what is read of them stays true.

    Given `devices`, as pairs of site and name, others may meanwhile write the rows of other devices.
    """
    database.begin(sites, devices)
    try:
        yield
        database.commit()
    except BaseException:
        database.rollback()
        raise
