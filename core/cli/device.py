import time
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from radiofix.cli import PLAIN
from radiofix.cli.output import AsJson, SiteName, cell, show, table
from radiofix.db.connections import Database, opened
from radiofix.errors import InputError, NotFoundError
from radiofix.settings import Settings
from radiofix.store.files import replacing
from radiofix.store.live.retention import erase_device, export_device
from radiofix.store.sites import load_site
from radiofix.store.whereabouts.details import change_details, swap_tag
from radiofix.store.whereabouts.finding import all_devices, find_device, named_device
from radiofix.store.whereabouts.presence import read_followed
from radiofix.store.whereabouts.stays import StayFilter, find_stays
from radiofix.types.scans import LATEST_TIME_S
from radiofix.types.whereabouts.devices import DetailsChange, Device, DeviceFilter, Status, best_matches
from radiofix.types.whereabouts.local_times import duration, local_time, parse_time

device = typer.Typer(name="device", help="Name, find, export or erase devices.", no_args_is_help=True, **PLAIN)
DeviceName = Annotated[str, typer.Argument(metavar="DEVICE", help="Its id.")]
Called = Annotated[str, typer.Argument(metavar="DEVICE", help="Its id or its name.")]
OfType = Annotated[str | None, typer.Option("--type", metavar="TYPE", help="Only devices of this type.")]
OfZone = Annotated[str | None, typer.Option("--zone", metavar="ZONE", help="Only in this zone.")]
Labels = Annotated[list[str] | None, typer.Option("--label", metavar="KEY=VALUE", help="Repeatable.")]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="Such as 2026-03-01, '2026-03-01 14:30' or 7d.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Likewise. A date alone includes that day.")]


def where(
    site: SiteName,
    text: Annotated[
        list[str], typer.Argument(metavar="TEXT", help="A device's name or id, or words from its details.")
    ],
    as_json: AsJson = False,
) -> None:
    """Say where a device is, or where it was last."""
    settings, asked = Settings.load(), " ".join(text)
    found = load_site(settings, site)
    with opened(settings) as database:
        if not (matches := best_matches(all_devices(database, found), asked)):
            raise NotFoundError(f"No device of {site!r} matches {asked!r}. `radiofix device list {site}` shows them.")
        show(matches, "\n".join(cell(_sentence(database, site, one)) for one in matches), as_json)


@device.command("list")
def list_devices(
    site: SiteName,
    zone: OfZone = None,
    floor: Annotated[int | None, typer.Option(help="Only on this floor.")] = None,
    kind: OfType = None,
    labels: Labels = None,
    status: Annotated[Status | None, typer.Option(help="Only with this status.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the devices, with where each was last."""
    settings, wanted = Settings.load(), DeviceFilter(zone, floor, kind, labels or (), status)
    found = load_site(settings, site)
    with opened(settings) as database:
        devices = list(filter(wanted.passes, all_devices(database, found)))
    rows = [
        (one.device, one.name, one.type, one.status, _place(one), one.last_fix and local_time(one.last_fix.time, None))
        for one in devices
    ]
    text = table(["device", "name", "type", "status", "where", "when"], rows) if rows else "There is no such device."
    show(devices, text, as_json)


@device.command("set")
def set_details(
    site: SiteName,
    device: DeviceName,
    name: Annotated[str | None, typer.Option(help="What people call it.")] = None,
    kind: Annotated[str | None, typer.Option("--type", help="Such as pump or bed.")] = None,
    labels: Labels = None,
    as_json: AsJson = False,
) -> None:
    """Register a device, or change its name, type or labels. An empty value clears one."""
    given = {key: text or None for key, text in (("name", name), ("type", kind)) if text is not None}
    pairs = [label.partition("=") for label in labels or ()]
    if not all(key.strip() and equals for key, equals, _ in pairs):
        raise InputError("A label is of the form KEY=VALUE.")
    try:
        change = msgspec.convert(
            {**given, "labels": {key.strip(): text.strip() for key, _, text in pairs}}, DetailsChange
        )
    except msgspec.ValidationError as error:
        raise InputError(f"That is too long for a device's details: {error}.") from None
    settings = Settings.load()
    found = load_site(settings, site)
    with opened(settings) as database:
        [device] = change_details(database, found, {device: change}, merge=True)
        now = find_device(database, found, device)
    show(now, table(["device", now.device], [("name", now.name), ("type", now.type), *now.labels.items()]), as_json)


@device.command()
def swap(
    site: SiteName,
    name: Called,
    tag: Annotated[str, typer.Argument(help="The new tag's address or beacon id.")],
    as_json: AsJson = False,
) -> None:
    """Give a device a new tag in the place of its old one. It keeps its id, details and history."""
    settings = Settings.load()
    found = load_site(settings, site)
    with opened(settings) as database:
        one = named_device(database, found, name)
        old = swap_tag(database, site, one.device, tag)
    text = f"{cell(tag)} now stands for {cell(one.name or one.device)}."
    show({"device": one.device, "tag": tag, "removed": old}, text, as_json)


@device.command()
def stays(
    site: SiteName,
    name: Called,
    zone: OfZone = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """Show where a device has stayed, and for how long."""
    settings = Settings.load()
    found = load_site(settings, site)
    span_s = parse_time(since or "0", None), parse_time(until, None, day_end=True) if until else LATEST_TIME_S
    with opened(settings) as database:
        selection = StayFilter(*span_s, named_device(database, found, name).device, zone)
        listed, _ = find_stays(database, site, selection, 1 << 62)
    listed.sort(key=lambda one: (one.start, -one.duration_s))
    rows = [
        (
            one.zone,
            local_time(one.start, None),
            one.end and local_time(one.end, None),
            duration(one.duration_s),
            one.reason,
        )
        for one in listed
    ]
    show(listed, table(["zone", "from", "to", "for", "left"], rows) if rows else "It has no such stays.", as_json)


@device.command()
def export(
    site: SiteName,
    name: DeviceName,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The JSON lines file to write.", dir_okay=False)],
    as_json: AsJson = False,
) -> None:
    """Write all that is stored of a device: its scans, readings, survey visits, stays and details."""
    settings, count = Settings.load(), 0
    load_site(settings, site)
    with opened(settings) as database, replacing(out) as draft, draft.open("wb") as file:
        for page in export_device(database, site, name):
            file.write(msgspec.json.Encoder().encode_lines(page))
            count += len(page)
    show({"n": count, "out": out}, f"Wrote {count:,} records to {out}.", as_json)


@device.command()
def erase(site: SiteName, name: DeviceName, as_json: AsJson = False) -> None:
    """Erase all that is stored of a device, for good."""
    settings = Settings.load()
    load_site(settings, site)
    with opened(settings) as database:
        removed = erase_device(database, site, name)
    show(removed, f"Erased {removed}.", as_json)


def _sentence(database: Database, site: str, one: Device) -> str:
    called, fix = one.name or one.device, one.last_fix
    if fix is None:
        return f"{called} has been heard, but never placed." if one.time else f"{called} has never been heard."
    place, ago = f"{'in' if fix.zone else 'at'} {_place(one)}", f"{duration(time.time() - fix.time)} ago"
    if one.status != "ok":
        return f"{called} was last {place}, at {local_time(fix.time, None)} ({ago})."
    followed = read_followed(database, site, [one.device]).get(one.device)
    for stay in followed.presence.stays if followed and followed.presence.present else ():
        if stay.zone == fix.zone:
            return f"{called} is {place}, and has been for {duration(fix.time - stay.since_s)} (seen {ago})."
    return f"{called} is {place} (seen {ago})."


def _place(one: Device) -> str | None:
    if (fix := one.last_fix) is None:
        return None
    point = "an unknown place" if fix.x is None or fix.y is None else f"x {fix.x:.1f} m, y {fix.y:.1f} m"
    parts = [*reversed(fix.zones)] or [point]
    if fix.floor is not None:
        parts.append(f"floor {fix.floor}")
    return ", ".join([*parts, fix.building] if fix.building else parts)
