"""PostgreSQL behind the `Database` interface. A lost connection is made again at the next statement."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from radiofix.db import DATABASE_FORMAT, VERSION_TABLE
from radiofix.errors import DatabaseError, InputError, check_format
from radiofix.settings import Settings

Result = TypeVar("Result")
MAX_DEVICE_LOCKS = 200  # in one transaction; by default the server has room for 6,400 in all
REWRITE_ROWS = 5_000
_LOCK = "SELECT count(pg_advisory_xact_lock{}(hashtextextended(name, 0))) FROM unnest(?::text[]) name"
# A machine that vanishes is given up on within seconds: by this end, and by the server, which then frees its locks.
PATIENCE = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "keepalives_idle": 5, "keepalives_interval": 2}
_SESSION = "SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_user_timeout = 10000"


def open_postgres(url: str) -> psycopg.Connection[Any]:
    try:
        options: dict[str, Any] = PATIENCE | conninfo_to_dict(url)
    except psycopg.ProgrammingError:  # its message quotes the password
        raise InputError("RADIOFIX_DATABASE_URL is not of the form postgresql://USER:PASSWORD@HOST/NAME.") from None
    try:
        connection = psycopg.connect(autocommit=True, **options)
        connection.execute(_SESSION)
    except psycopg.OperationalError as error:
        raise failure(error) from None
    return connection


def failure(error: psycopg.Error) -> DatabaseError:
    return DatabaseError(f"PostgreSQL (RADIOFIX_DATABASE_URL) failed: {str(error).splitlines()[0]}")


class Postgres:
    def __init__(self, settings: Settings) -> None:
        self.settings, self._url = settings, str(settings.database_url)
        self._connection, self._begun = open_postgres(self._url), False
        check_format(self.format_version(), "The database at RADIOFIX_DATABASE_URL", DATABASE_FORMAT)

    def execute(self, query: str, values: Any = (), /) -> psycopg.RawCursor[Any]:
        return self._run(lambda cursor: cursor.execute(_translated(query), values), query.startswith("SELECT"))

    def executemany(self, query: str, rows: Iterable[Any], /) -> None:
        self._run(lambda cursor: cursor.executemany(_translated(query), rows))

    def each(self, query: str, rows: Sequence[Sequence[object]]) -> list[list[Any]]:
        def pipelined(cursor: psycopg.RawCursor[Any]) -> list[list[Any]]:
            cursor.executemany(_translated(query), rows, returning=True)
            return [result.fetchall() for result in cursor.results()]

        return self._run(pipelined, query.startswith("SELECT")) if rows else []

    def numbered(self, insert: str, values: Sequence[object]) -> Iterable[int]:
        return sorted(seq for (seq,) in self.execute(f"{insert} RETURNING seq", values))

    def begin(self, sites: Iterable[str], devices: Collection[tuple[str, str]]) -> None:
        """Sites before devices, and each in order, so that no two writers wait for one another."""
        narrow = 0 < len(devices) <= MAX_DEVICE_LOCKS
        self._run(lambda cursor: cursor.execute("BEGIN"), harmless=True)
        self._begun = True
        try:
            names = sorted(f"site {site}" for site in sites) or ["no site"]
            self.execute(_LOCK.format("_shared" if narrow else ""), [names])
            if narrow:
                self.execute(_LOCK.format(""), [sorted(f"device {site} {name}" for site, name in devices)])
        except BaseException:
            self.rollback()
            raise

    def commit(self) -> None:
        if self._connection.info.transaction_status == TransactionStatus.INERROR:  # COMMIT would roll back silently
            raise DatabaseError("A statement failed, so nothing of its transaction is stored.")
        self._run(lambda cursor: cursor.execute("COMMIT"))
        self._begun = False

    def rollback(self) -> None:
        self._begun = False
        with suppress(psycopg.OperationalError):  # a lost connection is rolled back already
            self._connection.rollback()

    def format_version(self) -> int:
        if not self.execute("SELECT to_regclass(?)", (VERSION_TABLE,)).fetchall()[0][0]:
            return 0
        return int(self.execute(f"SELECT coalesce(max(version_num), '0') FROM {VERSION_TABLE}").fetchall()[0][0])

    def site_tables(self) -> list[str]:
        query = (
            "SELECT DISTINCT table_name FROM information_schema.columns WHERE table_schema = current_schema()"
            " AND column_name = 'site'"
        )
        return [name for (name,) in self.execute(query)]

    def scrub(self) -> None:
        """Deleted rows stay in PostgreSQL's files until its own vacuum and later writes have reused their space."""

    def shrink(self) -> None:
        """Rewriting a table shuts everyone out, so only one that is nearly empty is rewritten."""
        for table in ("scans", "readings", "devices"):
            self.execute(f"VACUUM {table}")
            if not self.execute(f"SELECT 1 FROM {table} LIMIT 1 OFFSET {REWRITE_ROWS}").fetchall():
                self.execute(f"VACUUM (FULL, SKIP_LOCKED) {table}")

    def close(self) -> None:
        self._connection.close()

    def _run(self, action: Callable[[psycopg.RawCursor[Any]], Result], harmless: bool = False) -> Result:
        """What is harmless to repeat gets a second try, since a connection shows that it is lost only when used."""
        if self._connection.broken and not self._begun:
            self._connection, harmless = open_postgres(self._url), False
        try:
            return action(psycopg.RawCursor(self._connection))
        except psycopg.OperationalError as error:
            if harmless and self._connection.broken and not self._begun:
                return self._run(action)
            raise failure(error) from None
        except psycopg.errors.ReadOnlySqlTransaction as error:  # after a failover, this server is a standby
            raise failure(error) from None
        except psycopg.DataError as error:
            raise InputError(f"PostgreSQL cannot hold a value: {str(error).splitlines()[0]}.") from None


@lru_cache(1024)
def _translated(query: str) -> str:
    """With PostgreSQL's placeholders, and without the hints that SQLite's planner needs."""
    numbers = count(1)
    query = re.sub(r"\?(\d*)", lambda found: f"${found[1] or next(numbers)}", query)
    return re.sub(r" (NOT INDEXED|INDEXED BY \w+)", "", query)
