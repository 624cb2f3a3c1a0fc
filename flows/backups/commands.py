"""`radiofix backup` and `radiofix restore`."""

from pathlib import Path
from typing import Annotated

import typer

from radiofix.cli.output import AsJson, show
from radiofix.errors import RefusedError
from radiofix.flows.backups.restoring import restore_backup
from radiofix.flows.backups.taking import take_backup
from radiofix.runtime.frameworks import running_prefect
from radiofix.settings import Settings

Folder = Annotated[Path, typer.Argument(metavar="FOLDER", resolve_path=True, show_default=False)]


def backup(folder: Folder, as_json: AsJson = False) -> None:
    """Copy everything into a new folder, which only you can read. The servers may keep running."""
    contents = take_backup(Settings.load(), folder)
    show(contents, f"Backed up to {folder}. It has {contents}.", as_json)


def restore(
    folder: Folder,
    replace: Annotated[bool, typer.Option("--replace", help="First remove all that is here. Stop the API.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check a backup, and put it into an empty installation: this home, or the stores that the settings name."""
    settings = Settings.load()
    if replace and not settings.prefect_url and running_prefect(settings):
        raise RefusedError("Stop `radiofix up` before you replace what it serves.")
    contents = restore_backup(settings, folder, replace)
    show(contents, f"Restored {contents}.", as_json)
