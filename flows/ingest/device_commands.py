"""`radiofix device import`, which is here because it needs the readers."""

from pathlib import Path
from typing import Annotated

import typer

from radiofix.cli.device import device
from radiofix.cli.output import AsJson, SiteName, show
from radiofix.db.connections import opened
from radiofix.settings import Settings
from radiofix.store.sites import load_site
from radiofix.store.whereabouts.details import change_details, read_details

__all__ = ["device"]


@device.command("import")
def import_devices(
    site: SiteName,
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="CSV, or an Excel workbook.")],
    as_json: AsJson = False,
) -> None:
    """Register the devices of a spreadsheet with the columns device, name and type. Other columns become labels."""
    settings = Settings.load()
    found = load_site(settings, site)
    from radiofix.flows.readers.device_lists import read_device_list

    changes = read_device_list(file)
    with opened(settings) as database:
        known = read_details(database, site)
        devices = change_details(database, found, changes, merge=True)
    new = len(set(devices) - known.keys())
    labels = list(dict.fromkeys(key for change in changes.values() for key in change.labels or ()))
    text = f"Imported {len(devices):,} devices, of which {new:,} are new. Labels: {', '.join(labels) or 'none'}."
    show({"devices": len(devices), "new": new, "labels": labels}, text, as_json)
