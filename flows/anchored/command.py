"""`radiofix site anchors`."""

from pathlib import Path
from typing import Annotated

import typer

from radiofix.cli.output import AsJson, SiteName, show, table
from radiofix.db.connections import opened
from radiofix.settings import Settings
from radiofix.store.sites import Site, create_site, load_site, near_match, site_exists
from radiofix.store.surveys.anchor_positions import place_anchors, unplace_anchors
from radiofix.store.surveys.ladder import anchors_overview

File = typer.Option(
    "--import", metavar="FILE", exists=True, dir_okay=False, help="Columns anchor, x, y, and perhaps z and floor."
)


def anchors(
    site: SiteName,
    file: Annotated[Path | None, File] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="ANCHOR", help="Forget its place; repeatable.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show or import the anchors' places, from which `radiofix train` needs no survey."""
    settings, positions = Settings.load(), []
    if file:
        from radiofix.flows.anchored.files import read_anchor_file  # it takes pandas, which a listing need not wait for

        positions = read_anchor_file(file)
    # As `ingest` does, an import makes its site, unless the name looks like a slip.
    if positions and not (site_exists(settings, site) or near_match(settings, site)):
        create_site(settings, Site(name=site), exist_ok=True)
    load_site(settings, site)
    with opened(settings) as database:
        unplace_anchors(database, site, remove or ())
        place_anchors(database, site, positions)
    found = anchors_overview(settings, site)
    rows = [[at.anchor, at.x, at.y, at.z, at.floor] for at in found.anchors]
    lines = [table(["anchor", "x", "y", "z", "floor"], rows) if rows else "No anchor has a place."]
    lines += [f"The signals put {at.anchor} near {at.where}." for at in found.contradicted]
    show(found, "\n".join([*lines, found.next_step.why]), as_json)
