"""The list of what a backup holds. It is written last, so a folder without one is no backup."""

import hashlib
from pathlib import Path

import msgspec

from radiofix.errors import InputError
from radiofix.store.files import Stamped, files_under, read_document

MANIFEST = "backup.json"
FILES = ("sites", "mlflow/artifacts")  # under the storage's root
KEYS = ("tls", "password")  # under the home


class KeptSchedule(msgspec.Struct, frozen=True):
    schedule: dict[str, object]  # reading it as a `Schedule` takes a Prefect server
    paused: bool
    cron_paused: bool


class Contents(Stamped, frozen=True):
    release: str
    created_s: float
    sites: list[str]
    rows: dict[str, int]  # of our own tables
    schedules: list[KeptSchedule]

    def __str__(self) -> str:
        counts = {"sites": len(self.sites), "schedules": len(self.schedules)}
        counts |= {table: self.rows.get(table, 0) for table in ("tokens", "scans", "readings")}
        return ", ".join(f"{name}: {count:,}" for name, count in counts.items())


class Manifest(Stamped, frozen=True, kw_only=True):
    format_version: int = 2  # 1 has sites as files
    contents: Contents
    sha256: dict[str, str]  # of every other file


def digests(folder: Path) -> dict[str, str]:
    return {name: _digest(folder / name) for name in files_under(folder) if name != MANIFEST}


def verified(folder: Path) -> Manifest:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} has no {MANIFEST}: it is not a backup, or `radiofix backup` did not finish.")
    manifest, found = read_document(folder / MANIFEST, Manifest), digests(folder)
    if damaged := [name for name, digest in manifest.sha256.items() if found.get(name) != digest]:
        raise InputError(f"The backup is damaged: {len(damaged)} files are missing or changed, such as {damaged[0]}.")
    return manifest


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
