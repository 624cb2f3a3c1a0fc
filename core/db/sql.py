"""Pieces of SQL that both databases accept. Only the store may import them."""

from collections.abc import Iterable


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
