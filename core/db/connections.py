"""The database: SQLite in the home, or PostgreSQL.

Queries are plain SQL that both accept, with `?` or `?1` for values. `radiofix.db.migrations` has the tables.
"""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Protocol

from radiofix.db.sqlite import Sqlite
from radiofix.errors import DatabaseError
from radiofix.settings import Settings

DATABASE_FORMAT = 2  # raise it with each revision in migrations/versions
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


class Transactional(Protocol):
    def begin(self, sites: Iterable[str], devices: Collection[tuple[str, str]]) -> None: ...
    def commit(self) -> None: ...
    def rollback(self) -> None: ...


class Database(Transactional, Protocol):
    """One connection, for one thread at a time. Outside `transaction`, each statement is its own."""

    settings: Settings  # of its installation, whose files hold the older rows

    def execute(self, query: str, values: Any = ..., /) -> Rows: ...
    def executemany(self, query: str, rows: Iterable[Any], /) -> object: ...
    def each(self, query: str, rows: Sequence[Sequence[object]]) -> list[list[Any]]:
        """What the query gives for each row of values, in one round trip."""

    def site_tables(self) -> list[str]:
        """Those with a column `site`."""

    def format_version(self) -> int:
        """0 for an empty database."""

    def scrub(self) -> None:
        """Leave as little as can be of deleted rows."""

    def shrink(self) -> None:
        """Give the room of deleted rows back to the disk, as far as that holds up no writer."""

    def close(self) -> None: ...


class _Embedded(Sqlite):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.folder() / "radiofix.db", newest_format=DATABASE_FORMAT)
        self.executescript(_TUNING)
        self.settings = settings

    def site_tables(self) -> list[str]:
        query = (
            "SELECT t.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.name = 'site'"
        )
        return [name for (name,) in self.execute(query)]


def connect(settings: Settings) -> Database:
    database: Database
    if settings.database_url:
        from radiofix.db.postgres import Postgres

        database = Postgres(settings)
    else:
        database = _Embedded(settings)
    if database.format_version() < DATABASE_FORMAT:
        from radiofix.db.migrations import migrate  # SQLAlchemy takes longer to import than most commands run

        migrate(settings, database)
    return database


def opened(settings: Settings) -> closing[Database]:
    """A connection for one `with` block."""
    return closing(connect(settings))


@contextmanager
def transaction(database: Transactional, *sites: str, devices: Collection[tuple[str, str]] = ()) -> Iterator[None]:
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
