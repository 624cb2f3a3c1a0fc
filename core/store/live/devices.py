"""Each device's latest scan, and what else is kept from one of its requests to the next."""

import time
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from radiofix.db.connections import Database
from radiofix.db.sql import select_for, upsert, with_rows
from radiofix.store.live.packing import to_position
from radiofix.store.live.rows import ScanRow
from radiofix.types.scans import DevicePosition
from radiofix.types.sites import Site

DeviceKey = tuple[str, str]  # site and name


class DeviceState(NamedTuple):
    seq: int = 0  # of its latest scan
    seen_s: float = 0.0  # that scan's time
    received_s: float = 0.0  # when anything last came of it, however old
    clock: bytes | None = None
    sender: str | None = None  # the token that has sent all its scans,
    sender_seq: int = 0  # from this one on
    heard_s: float | None = None  # for a tag, the end of its newest bin, which may be too empty to be shown
    archived_s: float | None = None  # the time of its newest scan or reading that has left the database

    def may_have_archived(self, since_s: float) -> bool:
        return self.archived_s is not None and self.archived_s >= since_s


class Latest(NamedTuple):
    device: str
    time_s: float
    position: bytes
    seen_s: float


_SELECT = (
    f"SELECT site, device, {', '.join(DeviceState._fields)}"
    " FROM (VALUES {rows}) given CROSS JOIN devices WHERE site = column1 AND device = column2"
)
_SAVE = upsert("devices", "site device", " ".join(DeviceState._fields), "{rows}")


def read_devices(database: Database, keys: Collection[DeviceKey]) -> dict[DeviceKey, DeviceState]:
    """One that is new has the defaults."""
    found = {row[:2]: DeviceState._make(row[2:]) for row in select_for(database, _SELECT, list(keys))}
    return dict.fromkeys(keys, DeviceState()) | found


def save_devices(database: Database, devices: Mapping[DeviceKey, DeviceState]) -> None:
    for statement in with_rows(_SAVE, [key + device for key, device in devices.items() if device.seq]):
        database.execute(*statement)


def count_devices(database: Database, site: str) -> int:
    return int(database.execute("SELECT count(*) FROM devices WHERE site = ?", (site,)).fetchone()[0])


def recent_devices(database: Database, site: str, limit: int = 1 << 62, since_s: float = 0.0) -> list[str]:
    """Those from which anything has been received since then, the most recent first."""
    query = "SELECT device FROM devices WHERE site = ? AND received_s >= ? ORDER BY seq DESC LIMIT ?"
    return [name for (name,) in database.execute(query, (site, since_s, limit))]


def latest_rows(database: Database, site: str, devices: Iterable[str] | None = None) -> list[Latest]:
    return list(
        map(
            Latest._make,
            _with_scans(database, "s.device, s.time_s, s.position, coalesce(d.heard_s, d.seen_s)", site, devices),
        )
    )


def latest_scan_rows(database: Database, site: str, devices: Iterable[str] | None = None) -> list[ScanRow]:
    columns = ", ".join(f"s.{name}" for name in ScanRow._fields)
    return list(map(ScanRow._make, _with_scans(database, columns, site, devices)))


def aged(row: Latest, site: Site, now_s: float) -> bool:
    return row.seen_s < now_s - site.stale_after_s


def latest_positions(database: Database, site: Site) -> list[DevicePosition]:
    """A device whose latest scan is too old keeps its position, with the status `stale`."""
    positions, now_s = [], time.time()
    for row in latest_rows(database, site.name):
        positions.append(to_position(*row[:3]))
        if aged(row, site, now_s):
            positions[-1].status = "stale"
    return positions


def _with_scans(database: Database, columns: str, site: str, devices: Iterable[str] | None) -> Iterable[tuple]:
    query = f"SELECT {columns} FROM devices d JOIN scans s USING (seq) WHERE d.site = ?"
    if devices is None:
        return database.execute(f"{query} ORDER BY d.device", (site,)).fetchall()
    return chain(*database.each(f"{query} AND d.device = ?", [(site, device) for device in devices]))
