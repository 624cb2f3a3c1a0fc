"""The commands that run a model over files."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from radiofix.cli.output import AsJson, SiteName, show
from radiofix.errors import InputError
from radiofix.flows.arguments import (
    Columns,
    Missing,
    Paths,
    ReportFile,
    Sheets,
    TableFile,
    Units,
    VersionOption,
    open_registry,
)
from radiofix.flows.readers.hints import parse_hints

Hindsight = Annotated[bool, typer.Option("--hindsight", help="Let each position use later scans of its track too.")]


def evaluate(
    site: SiteName,
    paths: Paths,
    version: VersionOption = None,
    report: Annotated[bool, typer.Option("--report", help="Write an HTML report, and log it to MLflow.")] = False,
    out: ReportFile = None,
    hindsight: Hindsight = False,
    column: Columns = None,
    missing: Missing = None,
    unit: Units = None,
    sheet: Sheets = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model's error on every scan of files with truth."""
    registry = open_registry(site)
    from radiofix.flows.training.locate import locate_files

    chosen = registry.version(version)
    hints = parse_hints(column, missing, unit, sheet)
    located = locate_files(registry.locator(chosen.version), paths, registry.config, hints, hindsight)
    metrics = located.metrics()
    result = {**msgspec.structs.asdict(metrics), "model": chosen.model, "version": chosen.version}
    text = f"{chosen.model}, version {chosen.version}:\n{metrics}"
    if report or out:
        from radiofix.flows.reports.evaluation import log_evaluation

        result["report"] = out = (out or Path(f"{site}-v{chosen.version}.html")).resolve()
        log_evaluation(registry, chosen, located, paths, out)
        text += f"\nThe report is in {out}."
    show(result, text, as_json)


def locate(
    site: SiteName,
    paths: Paths,
    out: TableFile,
    version: VersionOption = None,
    hindsight: Hindsight = False,
    column: Columns = None,
    missing: Missing = None,
    unit: Units = None,
    sheet: Sheets = None,
    as_json: AsJson = False,
) -> None:
    """Write a position for every scan in the files. No server is needed."""
    registry = open_registry(site)
    from radiofix.flows.datasets.export import check_target, write_tables
    from radiofix.flows.readers import find_files
    from radiofix.flows.training.locate import locate_files

    if out.exists() and any(out.samefile(file) for file in find_files(paths)):
        raise InputError(f"{out} is one of the files to read. Give --out another name.")
    check_target(out, registry.config)
    chosen, hints = registry.version(version), parse_hints(column, missing, unit, sheet)
    positions = locate_files(registry.locator(chosen.version), paths, registry.config, hints, hindsight).table()
    write_tables([positions], out, registry.config)
    result = {"n": len(positions), "out": out, "model": chosen.model, "version": chosen.version}
    show(result, f"Wrote {len(positions):,} positions to {out}.", as_json)
