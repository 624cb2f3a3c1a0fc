"""Giving a site another name, or removing it, with all its rows and files."""

from radiofix.db.connections import Database, opened, transaction
from radiofix.errors import RefusedError
from radiofix.settings import Settings
from radiofix.store.archive.catalogue import archive_lock
from radiofix.store.files import copy_files, remove_files
from radiofix.store.live.retention import remove_rows
from radiofix.store.sites import find_site, load_site, site_folder

_LARGE = ("scans", "readings", "events", "stays", "spans")


def rename_site(settings: Settings, old: str, new: str) -> None:
    """The files are copied before the rows change and removed after, so a kill leaves a whole site under one name."""
    load_site(settings, old)
    with archive_lock(settings), opened(settings) as database:
        _refuse_if_taken(database, new)
        remove_files(site_folder(settings, new))
        copy_files(site_folder(settings, old), site_folder(settings, new))
        with transaction(database, old, new):
            _refuse_if_taken(database, new)
            for table in database.site_tables():
                if table != "tokens":  # one may have been made for the name beforehand
                    database.execute(f"DELETE FROM {table} WHERE site = ?", (new,))
                database.execute(f"UPDATE {table} SET site = ? WHERE site = ?", (new, old))
    remove_files(site_folder(settings, old))


def remove_site(settings: Settings, name: str) -> None:
    """Its tokens go first and the site itself last, so after a kill it can be removed again."""
    load_site(settings, name)
    with archive_lock(settings), opened(settings) as database:
        database.execute("DELETE FROM tokens WHERE site = ?", (name,))
        for table in _LARGE:
            remove_rows(database, name, table, "true")
        remove_files(site_folder(settings, name))
        with transaction(database, name):
            for table in database.site_tables():
                database.execute(f"DELETE FROM {table} WHERE site = ?", (name,))
        database.scrub()


def _refuse_if_taken(database: Database, name: str) -> None:
    if find_site(database, name):
        raise RefusedError(f"There is already a site {name!r}.")
