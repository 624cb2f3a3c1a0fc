"""Puts a backup into the stores that the settings name."""

import re
import tempfile
from contextlib import ExitStack
from pathlib import Path

import msgspec

from radiofix.db.connections import connect
from radiofix.db.framework_databases import mlflow_uri
from radiofix.db.locks import in_use
from radiofix.db.mlflow_tables import copy_mlflow, is_unused, one_moment, repoint_artifacts
from radiofix.db.snapshots import clear_tables, copy_tables, skip_event_ids, tables_in_use
from radiofix.errors import RefusedError
from radiofix.flows.backups.manifest import FILES, Contents, KeptSchedule, Manifest, verified
from radiofix.runtime.frameworks import artifacts_folder, has_prefect, open_mlflow
from radiofix.settings import Settings
from radiofix.store.files import copy_file, files_under, remove_files, storage_root
from radiofix.store.sites import site_names

DATABASES = ("radiofix.db", "mlflow/mlflow.db")
_SITE_DOCUMENT = re.compile(r"sites/[^/]+/[^/]+\.json")  # where format 1 has what is now in the database


def restore_backup(settings: Settings, folder: Path, replace: bool) -> Contents:
    """The backup is only read. The tables come last, so no schedule or command meets half of a site."""
    if folder.is_relative_to(settings.home / "sites") or settings.home.is_relative_to(folder):
        raise RefusedError(f"The home {settings.home} and the backup overlap. Set RADIOFIX_HOME to another folder.")
    manifest = verified(folder)
    with ExitStack() as stack:
        if replace:
            try:
                stack.enter_context(in_use(settings, alone=True))
            except TimeoutError:
                raise RefusedError("A server of this installation is running. Stop them all, then restore.") from None
        copy = Settings(Path(stack.enter_context(tempfile.TemporaryDirectory(dir=settings.folder()))))
        _restore(settings, folder, manifest, copy, replace)
    return manifest.contents


def _restore(settings: Settings, folder: Path, manifest: Manifest, copy: Settings, replace: bool) -> None:
    names, root = list(manifest.sha256), storage_root(settings)
    # Opening a database brings it up to this release, which must not happen to the backup's own.
    for name in (*DATABASES, *filter(_SITE_DOCUMENT.fullmatch, names)):
        copy_file(folder / name, copy.home / name)
    connect(copy).close()
    open_mlflow(copy)
    open_mlflow(msgspec.structs.replace(settings, mlflow_url=None))  # a team's server is never restored into
    if (held := _what_is_there(settings, folder)) and not replace:
        raise RefusedError(f"This installation already has {held}. Restore into an empty one, or use --replace.")
    _set_schedules(settings, site_names(settings), manifest.contents.schedules)  # first: it fails if Prefect is away
    if replace:
        clear_tables(settings)
        for part in FILES:
            remove_files(root / part)
        remove_files(settings.home / "served")
    for name in names:
        if name.startswith(tuple(f"{part}/" for part in FILES)):
            copy_file(folder / name, root / name)
        elif name.startswith("tls/") or (name == "password" and not (settings.home / name).exists()):
            copy_file(folder / name, settings.home / name)
    with one_moment(mlflow_uri(copy)) as reading, one_moment(mlflow_uri(settings)) as writing:
        copy_mlflow(reading, writing)
        repoint_artifacts(writing, artifacts_folder(settings).as_uri())
    skip_event_ids(copy)
    copy_tables(copy, settings)


def _what_is_there(settings: Settings, folder: Path) -> str:
    with one_moment(mlflow_uri(settings)) as database:
        held = [] if is_unused(database) else ["models or runs"]
    held += tables_in_use(settings)
    if "sites" not in held and files_under(storage_root(settings) / "sites"):
        held.append("sites' files")
    ours, theirs = (home / "tls" / "certificate.pem" for home in (settings.home, folder))
    if ours.exists() and theirs.exists() and ours.read_bytes() != theirs.read_bytes():
        held.append("another TLS certificate")
    return ", ".join(held)


def _set_schedules(settings: Settings, old_sites: list[str], kept: list[KeptSchedule]) -> None:
    if not kept and not (old_sites and has_prefect(settings)):
        return
    from radiofix.flows.orchestration import schedules

    for site in filter(schedules.find_schedule, old_sites):
        schedules.remove_schedule(site)
    for one in kept:
        schedules.save_schedule(schedule := msgspec.convert(one.schedule, schedules.Schedule))
        schedules.pause(schedule.site, one.paused, one.cron_paused)
