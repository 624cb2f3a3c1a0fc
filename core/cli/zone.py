from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import typer

from radiofix.cli import PLAIN
from radiofix.cli.output import AsJson, SiteName, show, table
from radiofix.db.connections import connect
from radiofix.errors import InputError
from radiofix.settings import Settings
from radiofix.store.sites import Site, load_site
from radiofix.store.surveys.tags import LONGEST_LEARNING_S, set_learning
from radiofix.store.zones import change_zones, draw_zones, remove_zone
from radiofix.types.outlines import check_drawn
from radiofix.types.zones import Zone

zone = typer.Typer(name="zone", help="Draw zones as polygons, or teach them to a tag.", no_args_is_help=True, **PLAIN)
Floor = Annotated[int | None, typer.Option(help="The zone's floor.  [default: every floor]")]
MAX_FILE_BYTES = 16 << 20


class Geometry(msgspec.Struct):
    type: Literal["Polygon", "MultiPolygon"]
    coordinates: list[Any]


class Properties(msgspec.Struct):
    name: str
    floor: int | None = None


class Feature(msgspec.Struct):
    geometry: Geometry
    properties: Properties


class FeatureCollection(msgspec.Struct):
    features: list[Feature]


@zone.command(context_settings={"ignore_unknown_options": True})  # a corner may start with a minus
def add(
    site: SiteName,
    name: str,
    corners: Annotated[list[str], typer.Argument(metavar="X,Y...", help="Its corners in metres, in order.")],
    floor: Floor = None,
    also: Annotated[bool, typer.Option("--also", help="Keep the other outlines of this name.")] = False,
    as_json: AsJson = False,
) -> None:
    """Draw a zone, in the place of any of that name on that floor."""
    [new] = _zones([{"name": name, "floor": floor, "outline": [corner.split(",") for corner in corners]}])
    check_drawn(new)
    settings = Settings.load()
    _show(change_zones(settings, site, [], [new]) if also else draw_zones(settings, site, [new]), as_json)


@zone.command("import")
def import_zones(
    site: SiteName,
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    metres: Annotated[bool, typer.Option("--metres", help="The file is in the site's metres, not degrees.")] = False,
    as_json: AsJson = False,
) -> None:
    """Draw the polygons of a GeoJSON file, whose features have the properties name and perhaps floor."""
    tie = load_site(Settings.load(), site).tie
    if not (metres or tie):
        raise InputError(f"GeoJSON is in degrees: run `radiofix site tie {site}` first. If this is not, give --metres.")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{file} is over {MAX_FILE_BYTES >> 20} MiB, which is the limit.")
    drawn = []
    try:
        for feature in msgspec.json.decode(file.read_text("utf-8-sig"), type=FeatureCollection, strict=False).features:
            shape, frame = feature.geometry, tie.on_floor(feature.properties.floor) if tie and not metres else None
            for polygon in [shape.coordinates] if shape.type == "Polygon" else shape.coordinates:
                outline, *holes = (
                    [frame.to_metres(x, y) if frame else (x, y) for x, y, *_ in ring]
                    for ring in msgspec.convert(polygon, list[list[list[float]]])
                )
                drawn.append({**msgspec.structs.asdict(feature.properties), "outline": outline, "holes": holes})
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not a GeoJSON collection of named polygons: {error}.") from None
    _show(draw_zones(Settings.load(), site, _zones(drawn)), as_json)


@zone.command()
def remove(site: SiteName, name: str, as_json: AsJson = False) -> None:
    """Remove a drawn zone, on every floor."""
    _show(remove_zone(Settings.load(), site, name), as_json)


@zone.command("list")
def list_zones(site: SiteName, as_json: AsJson = False) -> None:
    """Show the drawn zones."""
    _show(load_site(Settings.load(), site), as_json)


@zone.command()
def learn(
    site: SiteName,
    tag: Annotated[str, typer.Argument(help="Its id or device name, as ESPresense or a FIND3 scanner hears it.")],
    name: Annotated[str | None, typer.Argument(metavar="[ZONE]", help="Left out, learning stops.")] = None,
    minutes: Annotated[float, typer.Option(min=0.01, max=LONGEST_LEARNING_S / 60, help="When it stops by itself.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Say which zone a tag is in from now on, so that what is heard of it becomes training data."""
    settings = Settings.load()
    load_site(settings, site)
    with closing(connect(settings)) as database:
        learning = set_learning(database, site, tag, name, 60 * minutes)
    text = (
        table(["learning", "in"], learning.items())
        if learning
        else f"Nothing is learning. Run `radiofix train {site}`."
    )
    show(learning, text, as_json)


def _zones(drawn: list[dict[str, Any]]) -> list[Zone]:
    try:
        return msgspec.convert(drawn, list[Zone], strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"A zone has a name and three or more corners X,Y. {error}.") from None


def _show(site: Site, as_json: bool) -> None:
    rows = [[one.name, one.floor, len(one.outline), float(one.area_m2)] for one in site.zones]
    show(site.zones, table(["zone", "floor", "corners", "area_m2"], rows) if rows else "No zones are drawn.", as_json)
