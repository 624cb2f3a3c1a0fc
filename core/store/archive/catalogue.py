"""Which Parquet files hold a site's older rows. A file counts only once it is listed here, and never changes."""

import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import NamedTuple

from radiofix.db.connections import Database
from radiofix.db.locks import lock
from radiofix.settings import Settings
from radiofix.store.files import Stored, files_under
from radiofix.store.live.rows import Source
from radiofix.store.sites import site_folder

FOLDER = "history"


class Archive(NamedTuple):
    site: str
    source: Source
    name: str
    first_device: str  # its rows are in the order of device and time
    last_device: str
    first_s: float
    last_s: float
    first_received_s: float
    last_received_s: float
    row_count: int
    size_bytes: int
    written_s: float
    cleared: bool  # whether its rows have left the database

    def path(self, settings: Settings) -> Stored:
        return site_folder(settings, self.site) / FOLDER / self.name


_COLUMNS = ", ".join(Archive._fields)


def archive_lock(settings: Settings) -> AbstractContextManager[object]:
    """Held by whoever adds or removes a file, and throughout a backup."""
    return lock(settings, "archive")


def new_name(source: Source, received_s: float) -> str:
    return f"{source}/{datetime.fromtimestamp(received_s, UTC):%Y-%m-%d}/{secrets.token_hex(8)}.parquet"


def add_archive(database: Database, archive: Archive) -> None:
    database.execute(f"INSERT INTO archives ({_COLUMNS}) VALUES ({', '.join('?' * len(archive))})", archive)


def mark_cleared(database: Database, archive: Archive) -> None:
    database.execute("UPDATE archives SET cleared = true WHERE site = ? AND name = ?", (archive.site, archive.name))


def forget_archive(database: Database, archive: Archive) -> None:
    database.execute("DELETE FROM archives WHERE site = ? AND name = ?", (archive.site, archive.name))


def site_archives(database: Database, site: str) -> list[Archive]:
    """By receipt, oldest first."""
    return _archives(database, "site = ? ORDER BY last_received_s", site)


def uncleared_archives(database: Database, site: str) -> list[Archive]:
    return _archives(database, "site = ? AND NOT cleared", site)


def archives_between(
    database: Database, site: str, source: Source, since_s: float, until_s: float, device: str | None = None
) -> list[Archive]:
    """Those that may hold such rows, in the order in which they were written."""
    condition = "site = ?1 AND source = ?2 AND last_s >= ?3 AND first_s <= ?4"
    if device is None:
        return _archives(database, f"{condition} ORDER BY written_s", site, source, since_s, until_s)
    condition += " AND ?5 BETWEEN first_device AND last_device ORDER BY written_s"
    return _archives(database, condition, site, source, since_s, until_s, device)


def unlisted_files(database: Database, site: str) -> Iterator[Stored]:
    """What a kill has left behind, drafts included. Hold the lock."""
    folder, listed = site_folder(database.settings, site) / FOLDER, {one.name for one in site_archives(database, site)}
    return (folder / name for name in files_under(folder, drafts=True) if name not in listed)


def _archives(database: Database, condition: str, *values: object) -> list[Archive]:
    return list(map(Archive._make, database.execute(f"SELECT {_COLUMNS} FROM archives WHERE {condition}", values)))
