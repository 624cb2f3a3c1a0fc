"""What fixed receivers heard, and each receiver's clock. Times are on the server's clock."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from radiofix.db.connections import Database
from radiofix.db.sql import upsert
from radiofix.store.archive.reading import archived_rows, merged
from radiofix.store.live.rows import ReadingRow


class NewReading(NamedTuple):
    site: str
    receiver: str
    id: str | None
    device: str
    time_s: float
    time_known: bool
    received_s: float
    rssi: float
    truth: bytes | None


class Receiver(NamedTuple):
    name: str
    heard_until_s: float  # the time of its newest reading
    received_s: float  # of its latest upload
    clock: bytes


COLUMNS = ", ".join(ReadingRow._fields)
_INSERT = (
    f"INSERT INTO readings ({', '.join(NewReading._fields)}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
    " ON CONFLICT DO NOTHING RETURNING seq"
)


def add_readings(database: Database, readings: Sequence[NewReading]) -> list[bool]:
    """For each, False if the receiver's id is already stored."""
    return list(map(bool, database.each(_INSERT, readings)))


def shift_readings(
    database: Database, site: str, receiver: str, received_since_s: float, by_s: float
) -> list[tuple[str, float]]:
    """Move the times of what the receiver has sent since then. Gives the device and new time of each."""
    query = (
        "UPDATE readings INDEXED BY readings_by_receipt SET time_s = time_s + ?, archived = NULL"
        " WHERE site = ? AND received_s >= ? AND receiver = ? AND time_known RETURNING device, time_s"
    )
    return database.execute(query, (by_s, site, received_since_s - 0.001, receiver)).fetchall()


def readings_between(database: Database, site: str, device: str, since_s: float, until_s: float) -> list[ReadingRow]:
    """Those with a known time, oldest first."""
    recent = recent_readings(database, site, device, since_s, until_s)
    archived = archived_rows(database, site, "readings", device, [(since_s, until_s)])
    return merged((row for row in archived if row.time_known), recent)


def recent_readings(database: Database, site: str, device: str, since_s: float, until_s: float) -> list[ReadingRow]:
    """As `readings_between`, from the database alone."""
    condition = "site = ? AND device = ? AND time_s BETWEEN ? AND ? AND time_known ORDER BY time_s, seq"
    return _rows(database, condition, site, device, since_s, until_s)


def count_readings(database: Database, site: str, device: str, since_s: float) -> dict[str, int]:
    """By receiver."""
    return dict(Counter(row.receiver for row in readings_between(database, site, device, since_s, time.time())))


def readings_with_truth(database: Database, site: str, after_seq: int, limit: int = 1 << 62) -> list[ReadingRow]:
    return _rows(database, "site = ? AND truth IS NOT NULL AND seq > ? ORDER BY seq LIMIT ?", site, after_seq, limit)


def site_receivers(database: Database, site: str, names: Iterable[str] | None = None) -> list[Receiver]:
    query = "SELECT receiver, heard_until_s, received_s, clock FROM receivers WHERE site = ?"
    if names is None:
        return list(map(Receiver._make, database.execute(query, (site,))))
    found = database.each(f"{query} AND receiver = ?", [(site, name) for name in names])
    return [Receiver._make(row) for rows in found for row in rows]


def save_receivers(database: Database, site: str, receivers: Iterable[Receiver]) -> None:
    query = upsert("receivers", "site receiver", "heard_until_s received_s clock")
    database.executemany(query, [(site, *receiver) for receiver in receivers])


def _rows(database: Database, condition: str, *values: object) -> list[ReadingRow]:
    return list(map(ReadingRow._make, database.execute(f"SELECT {COLUMNS} FROM readings WHERE {condition}", values)))
