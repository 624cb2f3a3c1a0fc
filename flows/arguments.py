"""The arguments that the flows' commands share. Each command imports its frameworks itself, so --help is quick."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from radiofix.settings import Settings
from radiofix.store.sites import load_site, site_folder

if TYPE_CHECKING:
    from radiofix.flows.training.registry import Registry


class Preset(StrEnum):
    PAPER = "paper"


_PATH = typer.Argument(metavar="PATH...", help="Survey files, or folders or archives of them.", show_default=False)
Paths = Annotated[list[Path], _PATH]
MorePaths = Annotated[list[Path] | None, _PATH]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="ROLE=COLUMN", help="What a column gives, as in x=Easting; repeatable."),
]
Missing = Annotated[
    list[str] | None, typer.Option("--missing", metavar="VALUE", help='A value that means "not heard"; repeatable.')
]
Units = Annotated[
    list[str] | None,
    typer.Option("--unit", metavar="UNIT", help="Such as cm, deg, ms, day-first or metres a unit; repeatable."),
]
Sheets = Annotated[
    list[str] | None, typer.Option("--sheet", metavar="NAME", help="Read only this sheet of a workbook; repeatable.")
]
TableFile = Annotated[
    Path, typer.Option("--out", metavar="FILE", help="The .csv, .parquet or .geojson file to write.", dir_okay=False)
]
Moment = Annotated[str | None, typer.Option(metavar="TIME", help="For history: Unix seconds or ISO 8601.")]
VersionOption = Annotated[int | None, typer.Option("--version", help="Use this version instead of the champion.")]
ReportFile = Annotated[
    Path | None, typer.Option("--out", metavar="FILE", help="Where to write the report.", dir_okay=False)
]
VersionNumber = Annotated[int, typer.Argument(metavar="VERSION")]
Why = Annotated[str, typer.Option("--reason", help="Why, for the journal.")]
NoPromote = Annotated[bool, typer.Option("--no-promote", help="Register the version and stop.")]
PresetOption = Annotated[Preset | None, typer.Option(help="Start from the settings that the method's paper gives.")]


def open_registry(site: str) -> "Registry":
    settings = Settings.load()
    load_site(settings, site)  # a mistyped name should not wait for MLflow's import
    from radiofix.flows.training.registry import Registry

    return Registry(settings, site)


def check_inputs(site: str, paths: list[Path] | None, test: list[Path] | None = None) -> None:
    """Refuse what is plainly wrong, before the command imports its frameworks."""
    from radiofix.flows.orchestration.prefect_server import use_prefect
    from radiofix.flows.readers import find_files
    from radiofix.flows.upkeep.site_commands import note_near_match

    (site_folder if paths else load_site)(Settings.load(), site)
    find_files([*(paths or ()), *(test or ())])
    note_near_match(Settings.load(), site)
    use_prefect(Settings.load())
