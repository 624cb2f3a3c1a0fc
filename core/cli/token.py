from contextlib import closing
from typing import Annotated

import msgspec
import typer

from radiofix.cli import PLAIN
from radiofix.cli.output import AsJson, show, table
from radiofix.db.connections import connect
from radiofix.settings import Settings
from radiofix.store.access.tokens import Role, create_token, list_grants, revoke_token
from radiofix.store.sites import site_folder

token = typer.Typer(name="token", help="Create, list and revoke API tokens.", no_args_is_help=True, **PLAIN)


@token.command()
def create(
    role: Annotated[Role, typer.Option(help="A collector sends scans, a reader sees positions, an admin does both.")],
    site: Annotated[str | None, typer.Option(help="Hold the token to this site.")] = None,
    name: Annotated[str | None, typer.Option(help="Who or what it is for.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a new token. It cannot be shown again."""
    settings = Settings.load()
    if site is not None:
        site_folder(settings, site)  # refuses a name that no site can have
    with closing(connect(settings)) as database:
        secret, grant = create_token(database, role, site, name)
    show({"token": secret, **msgspec.structs.asdict(grant)}, secret, as_json)


@token.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """Show each token's id, role and site."""
    with closing(connect(Settings.load())) as database:
        grants = list_grants(database)
    show(grants, table(["id", "role", "site", "name"], ((g.id, g.role, g.site, g.name) for g in grants)), as_json)


@token.command()
def revoke(token_id: Annotated[str, typer.Argument(metavar="ID")], as_json: AsJson = False) -> None:
    """End a token. A running server refuses it within a second."""
    with closing(connect(Settings.load())) as database:
        revoke_token(database, token_id)
    show({"revoked": token_id}, f"Revoked the token {token_id}.", as_json)
