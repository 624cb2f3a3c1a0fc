"""The server's commands for collectors, tags and anchors."""

import time
from contextlib import closing
from typing import Annotated

import typer

from radiofix.cli.output import AsJson, SiteName, show, table
from radiofix.db.connections import Database, connect, transaction
from radiofix.settings import Settings
from radiofix.store.access.collectors import forget_collector, list_collectors, revoke_collector
from radiofix.store.sites import load_site
from radiofix.store.surveys.found_anchors import allow_anchor, found_anchors, ignore_anchor, ignored_anchors
from radiofix.store.surveys.tags import enrol_tag, enrolled_tags, remove_tag, tags_heard
from radiofix.types.scans import usable_name


def collectors(
    site: SiteName,
    revoke: Annotated[str | None, typer.Option(metavar="NAME", help="End this collector's token.")] = None,
    forget: Annotated[str | None, typer.Option(metavar="NAME", help="Take a revoked one off the list.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show each collector's state, last contact, backlog, rate and clock offset."""
    with _database(site) as database:
        if revoke is not None:
            revoke_collector(database, site, revoke)
        if forget is not None:
            forget_collector(database, site, forget)
        found = list_collectors(database, site)
    rows = (
        [
            one.name,
            "fixed" if one.fixed else "carried",
            one.state,
            _ago(one.last_contact),
            *(one.backlog, one.dropped, one.readings_per_s, one.clock_offset_s, one.version),
            " ".join(one.problems) or None,
        ]
        for one in found
    )
    header = [
        "name",
        "kind",
        "state",
        "contact",
        "backlog",
        "dropped",
        "readings/s",
        "clock_offset_s",
        "version",
        "problems",
    ]
    show(found, table(header, rows) if found else f"No collectors yet. Run `radiofix invite {site}`.", as_json)


def tags(
    site: SiteName,
    add: Annotated[
        list[str] | None, typer.Option(metavar="ID[=DEVICE]", help="Enrol an address or beacon id; repeatable.")
    ] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="ID", help="Stop listening for it; repeatable.")] = None,
    as_json: AsJson = False,
) -> None:
    """List, enrol or remove the tags that fixed receivers listen for, and show when each was last heard."""
    with _database(site) as database, transaction(database, site):
        for tag, _, device in (text.partition("=") for text in add or ()):
            enrol_tag(database, site, tag, device)
        for tag in remove or ():
            remove_tag(database, site, tag)
        devices, heard = enrolled_tags(database, site), tags_heard(database, site)
    rows = [(tag, device, _ago(heard[tag])) for tag, device in devices.items()]
    text = table(["id", "device", "heard"], rows) if rows else f"No tags yet. Run `radiofix tags {site} --add ID`."
    show([{"id": tag, "device": device, "heard": heard[tag]} for tag, device in devices.items()], text, as_json)


def discovered(
    site: SiteName,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Keep this anchor or node out of collecting and new surveys; repeatable."),
    ] = None,
    allow: Annotated[list[str] | None, typer.Option(metavar="ID", help="Stop ignoring it; repeatable.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the anchors that uploaded surveys found, or ignore one that moves."""
    with _database(site) as database, transaction(database, site):
        for anchor in ignore or ():
            ignore_anchor(database, site, usable_name(anchor))
        for anchor in allow or ():
            allow_anchor(database, site, anchor)
        visits, ignored = found_anchors(database, site), ignored_anchors(database, site)
    found = [
        {"id": one, "visits": visits.get(one, 0), "ignored": one in ignored} for one in sorted({*visits, *ignored})
    ]
    text = table(["id", "visits", "ignored"], (list(one.values()) for one in found))
    show(found, text if found else "No uploaded survey has found an anchor yet.", as_json)


def _ago(time_s: float | None) -> str:
    return "never" if time_s is None else f"{max(time.time() - time_s, 0):,.0f} s ago"


def _database(site: str) -> closing[Database]:
    settings = Settings.load()
    load_site(settings, site)
    return closing(connect(settings))
