"""Devices as the API shows them: the latest position, with the details and the last fix."""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

from msgspec import convert
from msgspec.structs import asdict

from radiofix.db.connections import Database
from radiofix.errors import InputError, NotFoundError
from radiofix.store.live.devices import Latest, aged, count_devices, latest_rows
from radiofix.store.live.packing import position_fields, unpack_position
from radiofix.store.live.scans import scans_between
from radiofix.store.whereabouts.details import NO_DETAILS, device_of, read_details
from radiofix.store.whereabouts.presence import read_followed
from radiofix.types.scans import add_degrees
from radiofix.types.sites import Site
from radiofix.types.whereabouts.devices import Details, Device, DeviceFilter, LastFix, best_matches
from radiofix.types.whereabouts.presence import Presence

AT_ONCE = 2_000  # devices that are read together
_IDS = " UNION ".join(
    f"SELECT device FROM {table} WHERE site = ?1 AND device > ?2" for table in ("devices", "device_details", "presence")
)


class DeviceRow(NamedTuple):
    """While this stays the same, so does the device, but for turning stale."""

    device: str
    latest: Latest | None  # none, if its scans have expired or it has never been heard
    details: Details | None


def device_rows(database: Database, site: str, devices: Collection[str] | None = None) -> list[DeviceRow]:
    """Of those that the site has, among these or among all."""
    latest = {row.device: row for row in latest_rows(database, site, devices)}
    details = read_details(database, site, devices)
    if devices is None:
        query = "SELECT device FROM presence WHERE site = ?1 EXCEPT SELECT device FROM devices WHERE site = ?1"
        kept = {device for (device,) in database.execute(query, (site,))}
    else:
        kept = set(read_followed(database, site, set(devices) - latest.keys()))
    names = sorted([*latest, *(kept | details.keys()) - latest.keys()])  # the first part is in order already
    return [DeviceRow(one, latest.get(one), details.get(one)) for one in names]


def to_devices(database: Database, site: Site, rows: list[DeviceRow]) -> list[Device]:
    """One whose latest scan is too old keeps its position, with the status `stale`."""
    devices, lost, now_s = [], [], time.time()
    for name, latest, details in rows:
        fields: dict[str, Any] = position_fields(latest.position) if latest else {"status": "stale"}
        fields["device"], fields["time"] = name, latest.time_s if latest else 0.0
        devices.append(device := convert(fields, Device))
        if details:
            device.name, device.type, device.labels = details.name, details.type, details.labels
        if device.status == "ok":
            device.last_fix = convert(fields, LastFix)
        else:
            lost.append((device, latest))
    followed = read_followed(database, site.name, [device.device for device, _ in lost])
    for device, latest in lost:
        presence = followed[device.device].presence if device.device in followed else Presence()
        device.last_fix = _last_fix(database, site, presence, latest if device.status == "no_signal" else None)
        if latest is None and device.last_fix:  # its scans have expired
            for field, value in asdict(device.last_fix).items():
                setattr(device, field, value)
    for device, (_, latest, _) in zip(devices, rows, strict=True):
        if latest is None or aged(latest, site, now_s):
            device.status = "stale"
    add_degrees(chain(devices, (device.last_fix for device in devices if device.last_fix)), site.tie)
    return devices


def all_devices(database: Database, site: Site) -> list[Device]:
    return to_devices(database, site, device_rows(database, site.name))


def find_device(database: Database, site: Site, device: str) -> Device:
    for found in to_devices(database, site, device_rows(database, site.name, [device_of(database, site.name, device)])):
        return found
    raise NotFoundError(f"{site.name!r} has no device {device!r}.")


def named_device(database: Database, site: Site, text: str) -> Device:
    """The one device that a person means by an id, a name, or words from its details."""
    with suppress(NotFoundError):
        return find_device(database, site, text)
    match best_matches(all_devices(database, site), text):
        case [one]:
            return one
        case []:
            raise NotFoundError(f"No device matches {text!r}. `radiofix device list {site.name}` shows them.")
        case several:
            ids = ", ".join(repr(one.device) for one in several[:5])
            raise InputError(f"{len(several):,} devices match {text!r}, among them {ids}. Give the id of one.")


def find_devices(database: Database, site: Site, wanted: DeviceFilter, limit: int, after: str = "") -> list[Device]:
    """In the order of their ids."""

    def passing(rows: list[DeviceRow]) -> Iterable[Device]:
        if wanted == DeviceFilter():
            return to_devices(database, site, rows)
        described = [row for row in rows if wanted.describes(row.device, row.details or NO_DETAILS)]
        return filter(wanted.passes, to_devices(database, site, described))

    return list(islice(chain.from_iterable(map(passing, _pages(database, site.name, limit, after))), limit))


def _pages(database: Database, site: str, limit: int, after: str) -> Iterator[list[DeviceRow]]:
    if not after and count_devices(database, site) < limit:  # all of them are needed, and one query is twice as quick
        yield device_rows(database, site)
        return
    query = f"{_IDS} ORDER BY device LIMIT {min(10 * limit, AT_ONCE)}"
    while ids := [device for (device,) in database.execute(query, (site, after)).fetchall()]:
        yield device_rows(database, site, ids)
        after = ids[-1]


def _last_fix(database: Database, site: Site, presence: Presence, latest: Latest | None) -> LastFix | None:
    """Scans are followed a moment after they are stored, so there may be a later fix than the one that is kept."""
    position, time_s = presence.fix, presence.time_s
    if latest and latest.time_s > presence.seen_s:
        for row in reversed(
            scans_between(database, site.name, latest.device, presence.seen_s, latest.time_s, archived=False)
        ):
            if (placed := unpack_position(row.position)).status == "ok":
                position, time_s = placed, row.time_s
                break
    return LastFix(**asdict(position), time=time_s) if position else None
