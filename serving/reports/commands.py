from pathlib import Path
from typing import Annotated

import typer

from radiofix.cli.device import OfType, OfZone, Since, Until
from radiofix.cli.output import AsJson, SiteName, show, table
from radiofix.db.connections import opened
from radiofix.errors import InputError
from radiofix.serving.reports.report import make_report, period
from radiofix.serving.reports.tables import TableName, report_csv
from radiofix.settings import Settings
from radiofix.store.files import replacing
from radiofix.store.sites import load_site
from radiofix.store.whereabouts.finding import named_device
from radiofix.store.whereabouts.stays import StayFilter
from radiofix.types.whereabouts.local_times import duration, local_time, parse_time, time_zone
from radiofix.types.whereabouts.reports import Report


def report(
    site: SiteName,
    since: Since = None,
    until: Until = None,
    kind: OfType = None,
    zone: OfZone = None,
    device: Annotated[str | None, typer.Option(metavar="TEXT", help="Only this device, by id or name.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Such as Europe/Oslo.  [default: this machine's]")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The .html or .csv file to write.")] = None,
    name: Annotated[TableName, typer.Option("--table", help="The one that a CSV file holds.")] = "zones",
    as_json: AsJson = False,
) -> None:
    """Sum up where devices spent their time, by default in the last week."""
    from tzlocal import get_localzone_name

    if out and out.suffix.lower() not in (".html", ".htm", ".csv"):
        raise InputError(f"{out} must end in .html or .csv.")
    settings, local = Settings.load(), time_zone(timezone or get_localzone_name() or "UTC")
    found = load_site(settings, site)
    span_s = period(parse_time(since, local) if since else None, parse_time(until, local, True) if until else None)
    with opened(settings) as database:
        selection = StayFilter(*span_s, device and named_device(database, found, device).device, zone, kind)
        if out and out.suffix.lower() == ".csv":
            return _write(out, report_csv(database, found, selection, local, name), as_json)
        made = make_report(database, found, selection, local)
    if out:
        from radiofix.serving.reports.page import report_html

        return _write(out, report_html(made, found), as_json)
    return show(made, _text(made), as_json)


def _write(out: Path, content: bytes, as_json: bool) -> None:
    with replacing(out) as draft:
        draft.write_bytes(content)
    show({"out": out}, f"Wrote {out}.", as_json)


def _text(made: Report) -> str:
    local = time_zone(made.timezone)
    motion = "" if made.moving_share is None else f", {made.moving_share:.1%} of it in motion"
    parts = [
        f"From {local_time(made.since, local)} to {local_time(made.until, local)} ({local}).\n"
        f"Devices seen: {len(made.devices):,}, for {duration(made.duration_s)} in all{motion}."
    ]
    if made.zones:
        rows = [(one.zone, duration(one.duration_s), one.stays, one.devices, one.mean_devices) for one in made.zones]
        parts.append(table(["zone", "time", "stays", "devices", "at a time"], rows))
    if made.unseen:
        unseen = [
            (one.name or one.device, local_time(one.time, local) if one.time else "never", one.zone)
            for one in made.unseen
        ]
        parts.append(table(["not seen lately", "last seen", "in"], unseen))
    return "\n\n".join([*parts, "For occupancy over time and a heat map, add --out report.html."])
