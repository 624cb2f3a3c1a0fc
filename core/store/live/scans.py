"""Stored scans, each with its position. Their times are on the server's clock."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

from radiofix.db.connections import Database
from radiofix.db.sql import among, select_for, with_rows
from radiofix.store.archive.catalogue import archives_between
from radiofix.store.archive.reading import again_if_replaced, archived_rows, device_rows, merged
from radiofix.store.live.rows import ScanRow
from radiofix.types.scans import LATEST_TIME_S

Window = list[tuple[int, float]]  # the `seq` and time of its scans, newest first


class NewScan(NamedTuple):
    site: str
    device: str
    id: str | None
    time_s: float
    received_s: float
    rssi: bytes
    truth: bytes | None = None
    bin_s: float | None = None
    position: bytes | None = None
    stillness: bytes | None = None


COLUMNS = ", ".join(ScanRow._fields)
_OF_DEVICE = "site = ? AND device = ?"
_JOINED = f"{_OF_DEVICE} AND time_s BETWEEN ? AND ? AND bin_s IS NOT NULL"
_INSERT = f"INSERT INTO scans ({', '.join(NewScan._fields)}) VALUES {{rows}}"
_HAVING_ONE = (
    "SELECT * FROM (VALUES {rows}) given WHERE EXISTS (SELECT 1 FROM scans WHERE site = column1 AND device = column2"
)
_STORED_IDS, _GOING_ON = f"{_HAVING_ONE} AND id = column3)", f"{_HAVING_ONE} AND time_s > column3)"
# In two parts, each a range of the index, or many scans of one time would each walk past all the others.
_WINDOW = (
    "SELECT seq, time_s FROM scans WHERE site = ?1 AND device = ?2 AND time_s = ?4 AND seq <= ?5 UNION ALL"
    " SELECT seq, time_s FROM scans WHERE site = ?1 AND device = ?2 AND time_s >= ?3 AND time_s < ?4"
    " ORDER BY time_s DESC, seq DESC LIMIT ?6"
)


def add_scans(database: Database, scans: Sequence[NewScan]) -> list[int | None]:
    """The `seq` of each, or None if the device's id is already stored. The transaction must hold the devices."""
    taken = set(select_for(database, _STORED_IDS, [scan[:3] for scan in scans if scan.id is not None]))
    is_new = []
    for scan in scans:
        is_new.append(scan.id is None or scan[:3] not in taken)
        taken.add(scan[:3])
    new = list(compress(scans, is_new))
    seqs = iter([seq for statement in with_rows(_INSERT, new) for seq in database.numbered(*statement)])
    return [next(seqs) if wanted else None for wanted in is_new]


def going_on(database: Database, after_s: Mapping[tuple[str, str], float]) -> set[tuple[str, str]]:
    """Those of the devices, each a site and a name, that have a scan after their time."""
    return {row[:2] for row in select_for(database, _GOING_ON, [(*key, time_s) for key, time_s in after_s.items()])}


def set_positions(database: Database, positions: Iterable[tuple[bytes, bytes | None, int]]) -> None:
    """Each is a packed position, the state of stillness after it, and the scan's `seq`."""
    database.executemany("UPDATE scans SET position = ?, stillness = ?, archived = NULL WHERE seq = ?", positions)


def stillness_states(database: Database, seqs: Collection[int]) -> dict[int, bytes]:
    return dict(database.execute(f"SELECT seq, stillness FROM scans WHERE seq {among(seqs)}")) if seqs else {}


def scans_with_position(database: Database, site: str, position: bytes, received_since_s: float) -> list[int]:
    """Their `seq`, by time."""
    query = "SELECT seq FROM scans INDEXED BY scans_by_receipt WHERE site = ? AND received_s >= ? AND position = ?"
    return [seq for (seq,) in database.execute(f"{query} ORDER BY time_s", (site, received_since_s, position))]


def shift_scans(database: Database, site: str, device: str, received_since_s: float, by_s: float) -> list[ScanRow]:
    """Move the times of what the device itself has sent since then. Gives those scans, oldest first."""
    query = (
        "UPDATE scans INDEXED BY scans_by_receipt SET time_s = time_s + ?"
        f" WHERE {_OF_DEVICE} AND received_s >= ? AND bin_s IS NULL RETURNING {COLUMNS}"
    )
    return _in_order(map(ScanRow._make, database.execute(query, (by_s, site, device, received_since_s)).fetchall()))


def windows(database: Database, keys: Sequence[tuple[str, str, float, float, int, int]]) -> list[Window]:
    """Each key is a site, a device, the earliest time, the time and `seq` of the last scan, and how many to give."""
    return database.each(_WINDOW, keys)


def scans_by_seq(database: Database, seqs: Collection[int]) -> list[ScanRow]:
    return _rows(database, f"seq {among(seqs)}") if seqs else []


def scan_by_id(database: Database, site: str, device: str, scan_id: str) -> ScanRow | None:
    return next(iter(_rows(database, f"{_OF_DEVICE} AND id = ?", site, device, scan_id)), None)


def scans_between(
    database: Database, site: str, device: str, since_s: float, until_s: float, archived: bool = True
) -> list[ScanRow]:
    """Oldest first. A caller who knows that none of them is `archived` saves the look-up."""
    condition = f"{_OF_DEVICE} AND time_s BETWEEN ? AND ? ORDER BY time_s, seq"
    recent = _rows(database, condition, site, device, since_s, until_s)
    return merged(archived_rows(database, site, "scans", device, [(since_s, until_s)]), recent) if archived else recent


@again_if_replaced
def latest_scans(database: Database, site: str, device: str, count: int) -> list[ScanRow]:
    """The device's latest, oldest first."""
    rows = recent_scans(database, site, device, count)
    archives = archives_between(database, site, "scans", 0.0, LATEST_TIME_S, device)
    for archive in sorted(archives, key=lambda archive: (archive.last_s, archive.written_s), reverse=True):
        if len(rows) == count and archive.last_s < rows[0].time_s:
            break
        rows = merged(device_rows(database, archive, device, [(0.0, LATEST_TIME_S)], count), rows)[-count:]
    return rows


def recent_scans(
    database: Database, site: str, device: str, count: int, until_s: float = LATEST_TIME_S
) -> list[ScanRow]:
    """As `latest_scans`, from the database alone, which always has the device's very latest."""
    condition = f"{_OF_DEVICE} AND time_s <= ? ORDER BY time_s DESC, seq DESC LIMIT ?"
    return _rows(database, condition, site, device, until_s, count)[::-1]


def first_times_s(database: Database, site: str, devices: Iterable[str]) -> list[float | None]:
    """The time of each device's oldest scan."""
    found = []
    for device in devices:
        [oldest_s] = database.execute(f"SELECT min(time_s) FROM scans WHERE {_OF_DEVICE}", (site, device)).fetchone()
        archives = archives_between(database, site, "scans", 0.0, oldest_s or LATEST_TIME_S, device)
        for archive in sorted(archives, key=lambda archive: archive.first_s):
            if row := next(device_rows(database, archive, device, [(0.0, oldest_s or LATEST_TIME_S)]), None):
                oldest_s = row.time_s
                break
        found.append(oldest_s)
    return found


def scans_with_truth(database: Database, site: str, after_seq: int, limit: int = 1 << 62) -> list[ScanRow]:
    return _rows(database, "site = ? AND truth IS NOT NULL AND seq > ? ORDER BY seq LIMIT ?", site, after_seq, limit)


def joined_scans(
    database: Database, site: str, device: str, since_s: float, until_s: float, limit: int = 1 << 62
) -> list[ScanRow]:
    """Those that were joined from readings, oldest first."""
    return _rows(database, f"{_JOINED} ORDER BY time_s LIMIT ?", site, device, since_s, until_s, limit)


def remove_joined_scan(database: Database, site: str, device: str, start_s: float) -> None:
    database.execute(f"DELETE FROM scans WHERE {_JOINED}", (site, device, start_s, start_s))


def remove_other_bins(
    database: Database, site: str, device: str, since_s: float, until_s: float, bin_s: float
) -> list[tuple[float, float]]:
    """Remove the joined scans whose bins are not this wide. Gives the start and width of each."""
    query = f"DELETE FROM scans WHERE {_JOINED} AND bin_s != ? RETURNING time_s, bin_s"
    return database.execute(query, (site, device, since_s, until_s, bin_s)).fetchall()


def _rows(database: Database, condition: str, *values: object) -> list[ScanRow]:
    return list(map(ScanRow._make, database.execute(f"SELECT {COLUMNS} FROM scans WHERE {condition}", values)))


def _in_order(rows: Iterable[ScanRow]) -> list[ScanRow]:
    return sorted(rows, key=lambda row: (row.time_s, row.seq))
