"""What takes rows out of the archive: erasure, expiry, and the site's disk budget."""

import shutil
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from radiofix.db.connections import Database
from radiofix.db.turns import turn
from radiofix.store.archive.catalogue import (
    Archive,
    add_archive,
    archive_lock,
    archives_between,
    forget_archive,
    site_archives,
)
from radiofix.store.archive.compaction import write_archive
from radiofix.store.live.rows import SOURCES
from radiofix.types.sites import Site

DAY_S = 86_400
GB = 10**9
Needed = Mapping[str, tuple[float, float]]  # by device, the times that a waiting survey visit has yet to look up


class DiskUse(msgspec.Struct, frozen=True):
    """Of a site's archived scans and readings."""

    used_gb: float
    budget_gb: float
    gb_a_day: float | None  # over the last week; None until an hour's worth is archived
    days_left: float | None  # until the budget or the disk is full; None if old rows expire before that

    def __str__(self) -> str:
        used = f"Its history takes {self.used_gb:.3g} GB of a budget of {self.budget_gb:g} GB"
        if self.gb_a_day is None:
            return f"{used}. How many days are left shows after an hour of use."
        left = "Old scans expire before it is full" if self.days_left is None else f"{self.days_left:.0f} days are left"
        return f"{used}, and gains {self.gb_a_day:.3g} GB a day. {left}."


def disk_use(database: Database, site: Site) -> DiskUse:
    archives = site_archives(database, site.name)
    used_gb = sum(one.size_bytes for one in archives) / GB
    recent = [one for one in archives if one.last_received_s > time.time() - 7 * DAY_S]
    span_s = recent[-1].last_received_s - min(one.first_received_s for one in recent) if recent else 0.0
    if span_s < 3000:
        return DiskUse(used_gb, site.disk_budget_gb, None, None)
    gb_a_day, room_gb = sum(one.size_bytes for one in recent) / GB * DAY_S / span_s, site.disk_budget_gb - used_gb
    if not database.settings.storage_url:
        room_gb = min(room_gb, shutil.disk_usage(database.settings.home).free / GB)
    fills = gb_a_day * site.keep_scans_days > used_gb + room_gb
    return DiskUse(used_gb, site.disk_budget_gb, gb_a_day, max(room_gb, 0) / gb_a_day if fills else None)


def erase_archived(database: Database, site: str, device: str) -> Counter[str]:
    """Each file that holds the device is written again without it. Hold the lock. Gives the rows of each source."""
    erased: Counter[str] = Counter()
    for source in SOURCES:
        for archive in archives_between(database, site, source, -1e99, 1e99, device):
            from radiofix.store.archive import parquet

            path = archive.path(database.settings)
            if len(parquet.read_table(path, device, ["device"])):
                erased[source] += _cut_down(database, archive, parquet.without_device(parquet.read_table(path), device))
    return erased


def expire_archived(database: Database, site: str, before_s: float, needed: Needed) -> Counter[str]:
    """The files whose rows were all received before then."""
    with archive_lock(database.settings):
        return _drop(database, [one for one in site_archives(database, site) if one.last_received_s < before_s], needed)


def keep_to_budget(database: Database, site: Site, needed: Needed) -> Counter[str]:
    """The oldest files go first."""
    with archive_lock(database.settings):
        archives, oldest = site_archives(database, site.name), []
        over_bytes = sum(one.size_bytes for one in archives) - site.disk_budget_gb * GB
        for archive in archives:
            if over_bytes > 0:
                oldest.append(archive)
                over_bytes -= archive.size_bytes
        return _drop(database, oldest, needed)


def _drop(database: Database, archives: Iterable[Archive], needed: Needed) -> Counter[str]:
    dropped: Counter[str] = Counter()
    for archive in archives:
        rest = None
        if any(since_s <= archive.last_s and until_s >= archive.first_s for since_s, until_s in needed.values()):
            from radiofix.store.archive import parquet

            rest = parquet.only_spans(parquet.read_table(archive.path(database.settings)), needed)
        dropped[archive.source] += _cut_down(database, archive, rest)
    return +dropped


def _cut_down(database: Database, archive: Archive, rest: Any) -> int:
    """Put a file of the `rest` of its rows in its place, or none. Gives the number of rows that went."""
    kept = 0 if rest is None else len(rest)
    if kept < archive.row_count:
        written = [write_archive(database, archive.site, archive.source, rest)] if kept else []
        with turn(database, archive.site):
            forget_archive(database, archive)
            for one in written:
                add_archive(database, one._replace(written_s=archive.written_s, cleared=archive.cleared))
        archive.path(database.settings).unlink(missing_ok=True)
    return archive.row_count - kept
