"""Uploaded surveys that the checks refused, kept as files to mend. Each is one device's, and is personal data."""

import csv
import io
import time
from pathlib import Path

from radiofix.settings import Settings
from radiofix.store.files import Stored, copy_file, files_under
from radiofix.store.sites import site_folder


def keep_refused(settings: Settings, site: str, file: Path) -> Stored:
    kept = site_folder(settings, site) / "refused" / f"{time.time_ns() // 1_000_000}-{file.name}"
    copy_file(file, kept)
    return kept


def refused_rows(settings: Settings, site: str, device: str) -> dict[Stored, list[dict[str, str]]]:
    """The files that name the device, each with the rows that do."""
    found = {}
    for path in _files(settings, site):
        table = csv.DictReader(io.StringIO(path.read_bytes().decode("utf-8-sig", "replace"), newline=""))
        if rows := [row for row in table if row.get("device") == device]:
            found[path] = rows
    return found


def erase_refused(settings: Settings, site: str, device: str) -> None:
    for path in refused_rows(settings, site, device):
        path.unlink(missing_ok=True)


def expire_refused(settings: Settings, site: str, before_s: float) -> None:
    for path in _files(settings, site):
        kept_ms = path.name.partition("-")[0]
        if kept_ms.isdigit() and int(kept_ms) < 1000 * before_s:
            path.unlink(missing_ok=True)


def _files(settings: Settings, site: str) -> list[Stored]:
    folder = site_folder(settings, site) / "refused"
    return [folder / name for name in files_under(folder)]
