"""The database of tokens, collectors and live data: SQLite in the home, or PostgreSQL.

Queries are plain SQL that both accept, with `?` or `?1` for values. `radiofix.db.migrations` has the tables.
"""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from radiofix.db.sqlite import Sqlite
from radiofix.errors import DatabaseError
from radiofix.settings import Settings
from radiofix.store.files import FORMAT_VERSION

FAILURES = (sqlite3.OperationalError, DatabaseError)  # of the database itself, such as a full disk
VERSION_TABLE = "radiofix_version"  # Alembic's, under a name that no other program's migrations use
_TUNING = """
PRAGMA secure_delete = ON;  -- rows say where people were, so none may linger in free space
PRAGMA cache_size = -32000;  -- kB; holds the index pages that ten thousand devices write to
PRAGMA wal_autocheckpoint = 8000;  -- pages; one that is written many times is then copied once
PRAGMA journal_size_limit = 40000000;
"""


class Rows(Protocol):
    @property
    def rowcount(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Any]: ...


class Database(Protocol):
    """One connection, for one thread at a time. Outside `transaction`, each statement is its own."""

    def execute(self, query: str, values: Any = ..., /) -> Rows: ...
    def executemany(self, query: str, rows: Iterable[Any], /) -> object: ...
    def each(self, query: str, rows: Sequence[Sequence[object]]) -> list[list[Any]]:
        """What the query gives for each row of values, in one round trip."""

    def begin(self, sites: Iterable[str], devices: Collection[tuple[str, str]]) -> None: ...
    def commit(self) -> None: ...
    def rollback(self) -> None: ...
    def format_version(self) -> int:
        """0 for an empty database."""

    def scrub(self) -> None:
        """Leave as little as can be of deleted rows."""

    def close(self) -> None: ...


def connect(settings: Settings) -> Database:
    database: Database
    if settings.database_url:
        from radiofix.db.postgres import Postgres

        database = Postgres(settings.database_url)
    else:
        database = Sqlite(settings.folder() / "radiofix.db")
        database.executescript(_TUNING)
    if database.format_version() < FORMAT_VERSION:
        from radiofix.db.migrations import migrate  # SQLAlchemy takes longer to import than most commands run

        migrate(settings, database)
    return database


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


def among(numbers: Iterable[int]) -> str:
    """The SQL for being one of these whole numbers, of which there is at least one."""
    return f"IN ({','.join(map('{:d}'.format, numbers))})"


def upsert(table: str, key: str, others: str) -> str:
    """The SQL that stores a row, in place of any with the same key. Column names are set apart by spaces."""
    columns = [*key.split(), *others.split()]
    changes = ", ".join(f"{name} = excluded.{name}" for name in others.split())
    return (
        f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        f" ON CONFLICT ({', '.join(key.split())}) DO UPDATE SET {changes}"
    )
