"""Copies our own tables, as of one moment, from one installation's database to another's."""

import time
from collections.abc import Callable

from sqlalchemy import Connection, MetaData, Table, func, select, text
from sqlalchemy.exc import DBAPIError

from radiofix.db import VERSION_TABLE
from radiofix.db.connections import connect
from radiofix.db.migrations import engine
from radiofix.errors import DatabaseError, RefusedError
from radiofix.settings import Settings

PAGE = 2_000  # rows
_OWN_TO_EACH = (VERSION_TABLE, "installation")  # a copy is another installation


def copy_tables(
    source: Settings, target: Settings, wanted: Callable[[str], bool] = lambda _: True, alone: bool = False
) -> dict[str, int]:
    """All or nothing, while the source is in use. Either may be SQLite or PostgreSQL. Gives each table's rows.

    `alone` says that nobody else has the target open.
    """
    for settings in (source, target):
        connect(settings).close()  # brings both to the current format
    try:
        with engine(source).begin() as reading, engine(target, alone=alone).begin() as writing:
            old, new = _tables(reading), _tables(writing)
            names = sorted(filter(wanted, old.keys() & new.keys()))
            if used := _used(writing, {name: new[name] for name in names}):
                raise RefusedError(f"The database to copy into already has {', '.join(used)}. Give an empty one.")
            return {name: _copy(reading, old[name], writing, new[name]) for name in names}
    except DBAPIError as error:  # SQLAlchemy's own message quotes the rows
        raise DatabaseError(f"The tables could not be copied: {str(error.orig).splitlines()[0]}") from None


def skip_event_ids(settings: Settings) -> None:
    """Readers may have seen ids that were given out after a backup was taken. Microseconds are past all of those."""
    with engine(settings).begin() as connection:
        _count_on(connection, "events", max(_last_number(connection, "events"), time.time_ns() // 1000))


def tables_in_use(settings: Settings) -> list[str]:
    connect(settings).close()
    with engine(settings).begin() as connection:
        return _used(connection, _tables(connection))


def clear_tables(settings: Settings) -> None:
    with engine(settings).begin() as connection:
        for table in _tables(connection).values():
            connection.execute(table.delete())


def _used(connection: Connection, tables: dict[str, Table]) -> list[str]:
    return [name for name in sorted(tables) if connection.execute(select(tables[name]).limit(1)).first()]


def _tables(connection: Connection) -> dict[str, Table]:
    found = MetaData()
    found.reflect(connection, only=lambda name, _: name not in _OWN_TO_EACH)
    return dict(found.tables)


def _copy(reading: Connection, old: Table, writing: Connection, new: Table) -> int:
    rows = reading.execute(select(old).order_by(*old.primary_key).execution_options(yield_per=PAGE))
    for page in rows.mappings().partitions():
        writing.execute(new.insert(), [dict(row) for row in page])
    if old.primary_key.columns.keys() == ["seq"]:
        _count_on(writing, new.name, _last_number(reading, old.name))
    return writing.execute(select(func.count()).select_from(new)).scalar_one()


def _last_number(connection: Connection, table: str) -> int:
    """It may be past the last row's. Surveys and events are followed by number, so none may be used again."""
    query = {
        "sqlite": "SELECT seq FROM sqlite_sequence WHERE name = :table",
        "postgresql": "SELECT pg_sequence_last_value(pg_get_serial_sequence(:table, 'seq')::regclass)",
    }
    return connection.scalar(text(query[connection.dialect.name]), {"table": table}) or 0


def _count_on(connection: Connection, table: str, last: int) -> None:
    queries = {
        "sqlite": [
            "DELETE FROM sqlite_sequence WHERE name = :table",
            "INSERT INTO sqlite_sequence VALUES (:table, :last)",
        ],
        "postgresql": ["SELECT setval(pg_get_serial_sequence(:table, 'seq'), :last + 1, false)"],
    }
    for query in queries[connection.dialect.name]:
        connection.execute(text(query), {"table": table, "last": last})
