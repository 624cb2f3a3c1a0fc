from contextlib import closing
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from radiofix.cli import PLAIN
from radiofix.cli.output import AsJson, SiteName, show
from radiofix.db.connections import connect
from radiofix.settings import Settings
from radiofix.store.files import replacing
from radiofix.store.live.retention import erase_device, export_device
from radiofix.store.sites import load_site

device = typer.Typer(name="device", help="Export or erase what is stored of a device.", no_args_is_help=True, **PLAIN)
DeviceName = Annotated[str, typer.Argument(metavar="DEVICE")]


@device.command()
def export(
    site: SiteName,
    name: DeviceName,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The JSON lines file to write.", dir_okay=False)],
    as_json: AsJson = False,
) -> None:
    """Write every stored scan, reading and survey visit of a device."""
    settings, count = Settings.load(), 0
    load_site(settings, site)
    with closing(connect(settings)) as database, replacing(out) as draft, draft.open("wb") as file:
        for page in export_device(database, site, name):
            file.write(msgspec.json.Encoder().encode_lines(page))
            count += len(page)
    show({"n": count, "out": out}, f"Wrote {count:,} records to {out}.", as_json)


@device.command()
def erase(site: SiteName, name: DeviceName, as_json: AsJson = False) -> None:
    """Erase every stored scan, reading and survey visit of a device, for good."""
    settings = Settings.load()
    load_site(settings, site)
    with closing(connect(settings)) as database:
        removed = erase_device(database, site, name)
    show(removed, f"Erased {removed}.", as_json)
