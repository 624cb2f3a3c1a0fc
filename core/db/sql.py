"""Pieces of SQL that both databases accept. Only the store may import them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Any

from radiofix.db.connections import Database

ROWS_AT_ONCE = 64  # each number of rows makes a statement of its own, which a connection keeps prepared


def among(numbers: Iterable[int]) -> str:
    """The SQL for being one of these whole numbers, of which there is at least one."""
    return f"IN ({','.join(map('{:d}'.format, numbers))})"


def with_rows(query: str, rows: Sequence[Sequence[object]]) -> Iterator[tuple[str, list[object]]]:
    """The statements, with their values, in which the query's `{rows}` are these."""
    for start in range(0, len(rows), ROWS_AT_ONCE):
        some = rows[start : start + ROWS_AT_ONCE]
        yield _with_marks(query, len(some[0]), len(some)), list(chain.from_iterable(some))


def select_for(database: Database, query: str, rows: Sequence[Sequence[object]]) -> list[Any]:
    """All that a query gives whose `{rows}` are these. Both databases name their values `column1` and so on."""
    return [found for statement in with_rows(query, rows) for found in database.execute(*statement)]


def upsert(table: str, key: str, others: str, rows: str | None = None) -> str:
    """The SQL that stores a row, in place of any with the same key. Column names are set apart by spaces."""
    columns = [*key.split(), *others.split()]
    changes = ", ".join(f"{name} = excluded.{name}" for name in others.split())
    return (
        f"INSERT INTO {table} ({', '.join(columns)}) VALUES {rows or _marks(len(columns))}"
        f" ON CONFLICT ({', '.join(key.split())}) DO UPDATE SET {changes}"
    )


@cache
def _with_marks(query: str, columns: int, rows: int) -> str:
    return query.format(rows=", ".join([_marks(columns)] * rows))


def _marks(columns: int) -> str:
    return f"({', '.join('?' * columns)})"
