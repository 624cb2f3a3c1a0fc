"""`radiofix ingest`."""

from typing import Annotated

import typer

from radiofix.cli.output import AsJson, SiteName, show
from radiofix.flows.arguments import Columns, Missing, Paths, Sheets, Units, check_inputs
from radiofix.flows.readers.hints import parse_hints
from radiofix.settings import Settings
from radiofix.store.sites import site_or_new


def ingest(
    site: SiteName,
    paths: Paths,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how the files are understood; store nothing.")
    ] = False,
    column: Columns = None,
    missing: Missing = None,
    unit: Units = None,
    sheet: Sheets = None,
    as_json: AsJson = False,
) -> None:
    """Read, check and store a survey. The site is made if it is new."""
    hints = parse_hints(column, missing, unit, sheet)
    check_inputs(site, paths)
    if dry_run:
        from radiofix.flows.ingest.preview import preview

        previewed = preview(site_or_new(Settings.load(), site), paths, hints)
        show(previewed, str(previewed), as_json)
        raise typer.Exit(1 if previewed.refusals else 0)
    from radiofix.flows.ingest.ingesting import ingest_flow

    ingested = ingest_flow(site, paths, hints=hints)
    show(ingested, str(ingested), as_json)
