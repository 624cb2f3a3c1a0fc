"""Each device's past as short records of fixed size: its stays, and its spans.

A row holds records of one device that ended on one day, packed end to end. A report reads millions of them straight
into arrays, where a row for each would take a hundred times as long.
"""

import math
import struct
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from radiofix.db.connections import Database
from radiofix.store.whereabouts.presence import decode_presence
from radiofix.types.whereabouts.events import Reason
from radiofix.types.whereabouts.presence import Presence, PresenceChanges, Span

DAY_S = 86_400
ROW_BYTES = 3_000  # past this a day goes on in another row, so that adding a record rewrites one page
REASONS: tuple[Reason | None, ...] = ("moved", "silent", None)  # by their number in a record
_COLUMNS = "site, device, day, first_s, received_s, records"

Record = tuple[Any, ...]  # it starts with its start and its end, in Unix seconds


@dataclass(frozen=True)
class Timeline:
    table: str
    fields: dict[str, str]  # each one's type, as `struct` and NumPy both spell it

    @property
    def format(self) -> str:
        return "<" + "".join(self.fields.values())

    def pack(self, records: Iterable[Record]) -> bytes:
        return b"".join([struct.pack(self.format, *record) for record in records])

    def unpack(self, packed: bytes) -> Iterator[Record]:
        return struct.iter_unpack(self.format, packed)

    def add(self, database: Database, site: str, device: str, records: Iterable[Record]) -> None:
        by_day = defaultdict(list)
        for record in records:
            by_day[day_of(record[1])].append(record)
        last = (
            f"SELECT seq, first_s, records FROM {self.table} INDEXED BY {self.table}_by_device"
            " WHERE site = ? AND device = ? AND day = ? ORDER BY seq DESC LIMIT 1"
        )
        for day, new in by_day.items():
            first_s, packed = min(record[0] for record in new), self.pack(new)
            row = database.execute(last, (site, device, day)).fetchone()
            if row and len(row[2]) + len(packed) <= ROW_BYTES:
                query = f"UPDATE {self.table} SET first_s = ?, received_s = ?, records = ? WHERE seq = ?"
                database.execute(query, (min(first_s, row[1]), time.time(), row[2] + packed, row[0]))
            else:
                query = f"INSERT INTO {self.table} ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)"
                database.execute(query, (site, device, day, first_s, time.time(), packed))

    def change(
        self, database: Database, site: str, device: str, since_s: float, change: Callable[[Record], Record | None]
    ) -> None:
        """Replace each record that ended since then by what `change` gives, which may be nothing."""
        query = (
            f"DELETE FROM {self.table} INDEXED BY {self.table}_by_device WHERE site = ? AND device = ? AND day >= ?"
            " RETURNING records"
        )
        rows = database.execute(query, (site, device, day_of(since_s))).fetchall()
        records = [change(one) if one[1] >= since_s else one for (packed,) in rows for one in self.unpack(packed)]
        self.add(database, site, device, filter(None, records))

    def of_device(self, database: Database, site: str, device: str) -> list[bytes]:
        query = f"SELECT records FROM {self.table} WHERE site = ? AND device = ? ORDER BY day, seq"
        return [packed for (packed,) in database.execute(query, (site, device)).fetchall()]


# A stay's zone is a number from `zone_numbers`. In a span, what is not known is NaN.
STAYS = Timeline("stays", {"start_s": "d", "end_s": "d", "zone": "I", "level": "B", "reason": "B"})
SPANS = Timeline("spans", {"start_s": "d", "end_s": "d", "x": "f", "y": "f", "floor": "f", "moving_share": "f"})


class Past(NamedTuple):
    """A device's packed records, some of which may lie outside the period that was asked for, and what goes on."""

    stays: bytes
    spans: bytes
    presence: Presence


def day_of(time_s: float) -> int:
    return int(time_s // DAY_S)


def zone_names(database: Database, site: str) -> list[str]:
    """By their numbers."""
    query = "SELECT zone FROM zone_numbers WHERE site = ? ORDER BY number"
    return [zone for (zone,) in database.execute(query, (site,))]


def span_record(span: Span) -> Record:
    place = (math.nan if value is None else value for value in (span.x, span.y, span.floor))
    return span.start_s, span.end_s, *place, span.moving_s / span.judged_s if span.judged_s else math.nan


def add_ended(database: Database, site: str, device: str, changes: PresenceChanges) -> None:
    """The stays and spans that have ended. Only one transaction at a time may do this for a site."""
    left = [event for event in changes.events if event.event == "leave"]
    numbers = {zone: _zone_number(database, site, zone) for zone in dict.fromkeys(event.zone for event in left)}
    stays = [
        (one.time_s - one.dwell_s, one.time_s, numbers[one.zone], min(one.level, 255), REASONS.index(one.reason))
        for one in left
    ]
    STAYS.add(database, site, device, stays)
    SPANS.add(database, site, device, map(span_record, changes.spans))


def reopen_stays(database: Database, site: str, device: str, end_s: float) -> None:
    """Take back the stays that silence ended then."""
    STAYS.change(database, site, device, end_s, lambda stay: None if REASONS[stay[4]] == "silent" else stay)


def shift_timelines(database: Database, site: str, device: str, since_s: float, by_s: float) -> None:
    def shifted(record: Record) -> Record:
        return (record[0] + by_s, record[1] + by_s, *record[2:]) if record[0] >= since_s else record

    for timeline in (STAYS, SPANS):
        timeline.change(database, site, device, since_s, shifted)


def devices_with_past(database: Database, site: str) -> list[str]:
    tables = (STAYS.table, SPANS.table, "presence")
    query = " UNION ".join(f"SELECT DISTINCT device FROM {table} WHERE site = ?1" for table in tables)
    return sorted(device for (device,) in database.execute(query, (site,)))


def read_pasts(database: Database, site: str, devices: Sequence[str], since_s: float, until_s: float) -> list[Past]:
    """One statement for each device, so that a stay that ends meanwhile is neither missed nor read twice."""
    mine = "WHERE site = ?1 AND device = ?2"
    query = " UNION ALL ".join(
        f"SELECT {part}, records FROM {table} INDEXED BY {table}_by_device {mine} AND day >= ?3 AND first_s < ?4"
        for part, table in enumerate((STAYS.table, SPANS.table))
    )
    keys = [(site, device, day_of(since_s), until_s) for device in devices]
    pasts = []
    for rows in database.each(f"{query} UNION ALL SELECT 2, state FROM presence {mine}", keys):
        stays, spans, state = (b"".join([packed for found, packed in rows if found == part]) for part in range(3))
        pasts.append(Past(stays, spans, decode_presence(state or b"{}")))
    return pasts


def _zone_number(database: Database, site: str, zone: str) -> int:
    row = database.execute("SELECT number FROM zone_numbers WHERE site = ? AND zone = ?", (site, zone)).fetchone()
    if row is None:
        row = database.execute("SELECT count(*) FROM zone_numbers WHERE site = ?", (site,)).fetchone()
        database.execute("INSERT INTO zone_numbers (site, zone, number) VALUES (?, ?, ?)", (site, zone, row[0]))
    return int(row[0])
