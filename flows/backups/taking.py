"""Takes a backup of a running installation. Whatever refers to something is copied before that thing is."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from radiofix import __version__
from radiofix.db.framework_databases import mlflow_uri
from radiofix.db.locks import lock, lock_all
from radiofix.db.mlflow_tables import copy_mlflow, one_moment
from radiofix.db.snapshots import copy_tables
from radiofix.errors import RefusedError
from radiofix.flows.backups.manifest import FILES, KEYS, MANIFEST, Contents, KeptSchedule, Manifest, digests
from radiofix.runtime.frameworks import has_prefect, open_mlflow
from radiofix.settings import Settings
from radiofix.store.archive.catalogue import archive_lock
from radiofix.store.files import Stored, copy_file, copy_files, files_under, storage_root, write_document
from radiofix.store.sites import site_names


def take_backup(settings: Settings, folder: Path) -> Contents:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise RefusedError(f"{folder} is not an empty folder. A backup never overwrites anything.")
    if not site_names(settings):
        raise RefusedError(f"There is no site in {storage_root(settings)} to back up. Check RADIOFIX_HOME.")
    copy = Settings(folder)
    copy.folder().chmod(0o700)
    try:
        contents = _fill(settings, copy)
        shutil.rmtree(folder / "locks")
        write_document(folder / MANIFEST, Manifest(contents=contents, sha256=digests(folder)))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return contents


def _fill(settings: Settings, copy: Settings) -> Contents:
    open_mlflow(copy)  # makes its tables
    if not settings.mlflow_url:
        open_mlflow(settings)
    with lock(settings, "pruning"), archive_lock(settings):  # so that no file which the tables name is removed
        created_s = time.time()
        # First, so that a survey which they mark as taken in is in the datasets.
        rows = copy_tables(settings, copy, lambda table: table != "journal", alone=True)
        sites = site_names(settings)
        # Aliases and journals as of one moment. Promotions wait for this alone, and not for the large files.
        with lock_all(settings, [f"registry-{site}" for site in sites]):
            if not settings.mlflow_url:  # a team's server is theirs to back up
                with one_moment(mlflow_uri(settings)) as reading, one_moment(mlflow_uri(copy)) as writing:
                    copy_mlflow(reading, writing)
            rows |= copy_tables(settings, copy, lambda table: table == "journal")
        for part in FILES:
            _copy_the_rest(storage_root(settings) / part, copy.home / part)
    for name in KEYS:
        copy_files(settings.home / name, copy.home / name)
    sites = site_names(copy)
    return Contents(__version__, created_s, sites, rows, _schedules(sites) if has_prefect(settings) else [])


def _copy_the_rest(source: Stored, target: Path) -> None:
    """A site's own documents, such as its current dataset, may name files that came after the listing."""
    seen: set[str] = set()
    while True:
        names = [name for name in files_under(source) if name not in seen]
        seen.update(names)
        for name in names:
            _copy_if_there(source / name, target / name)
        if not any(name.count("/") == 1 for name in names):
            return


def _copy_if_there(source: Stored, target: Stored) -> None:
    with suppress(FileNotFoundError):
        copy_file(source, target)


def _schedules(sites: list[str]) -> list[KeptSchedule]:
    from radiofix.flows.orchestration.schedules import find_schedule, pauses

    found = [msgspec.structs.replace(one, next_run=None, last_run=None) for one in map(find_schedule, sites) if one]
    return [KeptSchedule(msgspec.to_builtins(schedule), *pauses(schedule.site)) for schedule in found]
