import re
from typing import Annotated

import msgspec
import typer

from radiofix.cli import PLAIN
from radiofix.cli.output import AsJson, Pairs, SiteName, show, table
from radiofix.db.connections import opened
from radiofix.errors import InputError
from radiofix.options import parse_pairs, with_changes
from radiofix.settings import Settings
from radiofix.store.sites import Site, change_site, create_site, load_site, require_site, signing_secret, site_names
from radiofix.types.brokers import without_password
from radiofix.types.geography import Tie

site = typer.Typer(name="site", help="Create, list and configure sites.", no_args_is_help=True, **PLAIN)
_FIXED = ("name", "canary", "references", "successors", "tie", "zones", "webhooks", "discover_until_s")


@site.command()
def create(name: SiteName, pairs: Pairs = None, as_json: AsJson = False) -> None:
    """Make an empty site, to be surveyed."""
    created = with_changes(Site(name=name), parse_pairs(pairs or ()), _FIXED)
    create_site(Settings.load(), created)
    show(_public(created), f"Created the site {name}.", as_json)


@site.command("set")
def change(
    name: SiteName, pairs: Annotated[list[str], typer.Argument(metavar="KEY=VALUE...")], as_json: AsJson = False
) -> None:
    """Change a site's settings, such as max_speed_m_s."""
    changed = change_site(Settings.load(), name, lambda found: with_changes(found, parse_pairs(pairs), _FIXED))
    show(_public(changed), _table([_public(changed)]), as_json)


@site.command()
def reference(
    name: SiteName,
    device: str,
    at: Annotated[
        str | None, typer.Option(metavar="X,Y[,Z]", help="Where it stands. Left out, it is no reference.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say that a device stands at a known place, so that `status` can show the true error there."""

    def placed(found: Site) -> Site:
        references = {other: xyz_m for other, xyz_m in found.references.items() if other != device}
        if at is not None:
            if not re.fullmatch(r"-?\d+(\.\d+)?(, ?-?\d+(\.\d+)?){1,2}", at):
                raise InputError(f"--at takes X,Y or X,Y,Z in metres, such as 12.5,3; not {at!r}.")
            references[device] = tuple(map(float, at.split(",")))
        return msgspec.structs.replace(found, references=references)

    references = change_site(Settings.load(), name, placed).references
    show(references, table(["reference", "at"], references.items()), as_json)


@site.command(context_settings={"ignore_unknown_options": True})  # degrees may start with a minus
def tie(
    name: SiteName,
    latitude: float,
    longitude: float,
    at: Annotated[str, typer.Option(metavar="X,Y", help="The site's point that lies there.")] = "0,0",
    bearing: Annotated[float, typer.Option(help="Of the y axis, in degrees clockwise from north.")] = 0.0,
    as_json: AsJson = False,
) -> None:
    """Tie the site's metres to latitude and longitude, for GeoJSON and for surveys in degrees."""
    settings, (x, _, y) = Settings.load(), at.partition(",")
    given = {"latitude": latitude, "longitude": longitude, "x": x.strip(), "y": y.strip(), "bearing_deg": bearing}
    tied = with_changes(Tie(0, 0), given)
    change_site(settings, name, lambda found: msgspec.structs.replace(found, tie=tied))
    show(tied, f"The point {at} of {name} is at latitude {latitude}, longitude {longitude}.", as_json)


@site.command()
def secret(
    name: SiteName,
    new: Annotated[bool, typer.Option("--new", help="Replace it. Calls are signed with the new one at once.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the secret that the site's webhooks are signed with."""
    with opened(Settings.load()) as database:
        found = signing_secret(database, require_site(database, name).name, new)
    show({"secret": found}, found, as_json)


@site.command("list")
def list_sites(as_json: AsJson = False) -> None:
    """Show every site with its settings."""
    settings = Settings.load()
    sites = [_public(load_site(settings, name)) for name in site_names(settings)]
    show(sites, _table(sites), as_json)


def _public(site: Site) -> Site:
    """Without the broker's password."""
    return msgspec.structs.replace(site, mqtt=without_password(site.mqtt))


def _table(sites: list[Site]) -> str:
    keys = [key for key in Site.__struct_fields__ if key not in ("name", "zones", "webhooks", "discover_until_s")]
    return table(
        ["site", *(one.name for one in sites)], ([key, *(getattr(one, key) or None for one in sites)] for key in keys)
    )
