"""The server's commands for collectors, tags and anchors."""

import time
from contextlib import closing
from typing import Annotated

import typer

from radiofix.cli.output import AsJson, SiteName, show, table
from radiofix.db.connections import Database, connect, transaction
from radiofix.settings import Settings
from radiofix.store.collectors import (
    enrol_tag,
    issue_invitation,
    list_collectors,
    remove_tag,
    revoke_collector,
    usable_name,
)
from radiofix.store.sites import load_site
from radiofix.types.scans import anchor_id


def invite(
    site: SiteName,
    name: Annotated[str | None, typer.Option(help="The collector's name.  [default: the Pi's host name]")] = None,
    fixed: Annotated[bool, typer.Option("--fixed", help="It stays put and hears tags; else it is carried.")] = False,
    minutes: Annotated[float, typer.Option(min=0, max=1440, help="How long the code lasts.")] = 15,
    as_json: AsJson = False,
) -> None:
    """Issue a code that enrols one collector. A code for a name in use replaces that collector."""
    settings = Settings.load()
    invitation = issue_invitation(settings, load_site(settings, site).name, name, fixed, minutes)
    url, code = invitation.url, invitation.code
    text = f"Within {minutes:g} minutes, run this on the Pi:\n  radiofix enrol {url or 'https://SERVER:3000'} {code}"
    if url is None or url.startswith("http:"):
        text += "\nPis can reach the server once it runs with `radiofix up --host 0.0.0.0`."
    show(invitation, text, as_json)


def collectors(
    site: SiteName,
    revoke: Annotated[str | None, typer.Option(metavar="NAME", help="End this collector's token.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show each collector's last contact, backlog, rate and clock offset."""
    with _database(site) as database:
        if revoke is not None:
            revoke_collector(database, site, revoke)
        found = list_collectors(database, site)
    rows = (
        [
            one.name,
            "fixed" if one.fixed else "carried",
            "never" if one.last_contact is None else f"{time.time() - one.last_contact:,.0f} s ago",
            *(one.backlog, one.dropped, one.readings_per_s, one.clock_offset_s, one.version),
            "Revoked." if one.revoked else " ".join(one.problems) or None,
        ]
        for one in found
    )
    header = ["name", "kind", "contact", "backlog", "dropped", "readings/s", "clock_offset_s", "version", "problems"]
    show(found, table(header, rows) if found else f"No collectors yet. Run `radiofix invite {site}`.", as_json)


def tags(
    site: SiteName,
    add: Annotated[
        list[str] | None, typer.Option(metavar="ID[=DEVICE]", help="Enrol an address or beacon id; repeatable.")
    ] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="ID", help="Stop listening for it; repeatable.")] = None,
    as_json: AsJson = False,
) -> None:
    """List, enrol or remove the tags that fixed collectors listen for."""
    with _database(site) as database, transaction(database, site):
        for tag, _, device in (text.partition("=") for text in add or ()):
            enrol_tag(database, site, tag, device)
        for tag in remove or ():
            remove_tag(database, site, tag)
        rows = database.execute("SELECT id, device FROM tags WHERE site = ? ORDER BY id", (site,)).fetchall()
    text = table(["id", "device"], rows) if rows else f"No tags yet. Run `radiofix tags {site} --add ID`."
    show([{"id": tag, "device": device} for tag, device in rows], text, as_json)


def discovered(
    site: SiteName,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Keep it out of collecting and of new surveys; repeatable.")
    ] = None,
    allow: Annotated[list[str] | None, typer.Option(metavar="ID", help="Stop ignoring it; repeatable.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the anchors that uploaded surveys found, or ignore one that moves."""
    with _database(site) as database, transaction(database, site):
        for anchor in ignore or ():
            query = "INSERT INTO ignored_anchors VALUES (?, ?) ON CONFLICT DO NOTHING"
            database.execute(query, (site, anchor_id(usable_name(anchor))))
        for anchor in allow or ():
            database.execute("DELETE FROM ignored_anchors WHERE site = ? AND anchor = ?", (site, anchor_id(anchor)))
        visits = dict(database.execute("SELECT anchor, count(*) FROM anchors WHERE site = ? GROUP BY anchor", (site,)))
        ignored = {
            anchor for (anchor,) in database.execute("SELECT anchor FROM ignored_anchors WHERE site = ?", (site,))
        }
    found = [
        {"id": one, "visits": visits.get(one, 0), "ignored": one in ignored} for one in sorted({*visits, *ignored})
    ]
    text = table(["id", "visits", "ignored"], (list(one.values()) for one in found))
    show(found, text if found else "No uploaded survey has found an anchor yet.", as_json)


def _database(site: str) -> closing[Database]:
    settings = Settings.load()
    load_site(settings, site)
    return closing(connect(settings))
