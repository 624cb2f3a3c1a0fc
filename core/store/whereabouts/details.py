"""The name, type and labels of devices, and the tags that stand for them."""

import re
from collections.abc import Collection, Mapping
from itertools import chain

import msgspec

from radiofix.db.connections import Database, transaction
from radiofix.db.sql import upsert
from radiofix.errors import InputError, RefusedError
from radiofix.store.live.devices import recent_devices
from radiofix.store.surveys.tags import enrol_tag, enrolled_tags, refuse_secret, remove_tag
from radiofix.types.scans import usable_name
from radiofix.types.signals.tags import tag_id
from radiofix.types.sites import Site
from radiofix.types.whereabouts.devices import MAX_LABELS, Details, DetailsChange, folded

NO_DETAILS = Details()
_RADIO_ID = re.compile(r"([\da-f]{2}:){5}[\da-f]{2}|(ibeacon|eddystone):.+")  # as `tag_id` spells them
_SELECT = "SELECT device, name, type, labels FROM device_details WHERE site = ?"
_decode_labels = msgspec.json.Decoder(dict[str, str]).decode


def read_details(database: Database, site: str, devices: Collection[str] | None = None) -> dict[str, Details]:
    """Of those that are registered, among these or among all."""
    if devices is None:
        rows = database.execute(_SELECT, (site,)).fetchall()
    else:
        rows = list(chain(*database.each(f"{_SELECT} AND device = ?", [(site, device) for device in devices])))
    return {device: Details(name, kind, _decode_labels(labels)) for device, name, kind, labels in rows}


def device_of(database: Database, site: str, given: str) -> str:
    """The device that an id means: an enrolled tag's id means the device that it stands for."""
    row = database.execute("SELECT device FROM tags WHERE site = ? AND id = ?", (site, tag_id(given))).fetchone()
    return given if row is None or _is_known(database, site, given) else str(row[0])


def change_details(database: Database, site: Site, changes: Mapping[str, DetailsChange], merge: bool) -> list[str]:
    """Register or change devices, all or none. Gives their ids as stored.

    With `merge`, labels that are not mentioned stay, and an empty one is removed. A device whose id is a radio address
    is enrolled as a tag, so that receivers keep it and every spelling of the address counts for it.
    """
    with transaction(database, site.name):
        stored = read_details(database, site.name, None)
        devices = _enrolled(database, site.name, list(changes), stored.keys())
        if len(stored.keys() | set(devices)) > site.max_devices:
            raise RefusedError(f"{site.name!r} has room for {site.max_devices:,} devices. Raise its `max_devices`.")
        rows = []
        for device, change in zip(devices, changes.values(), strict=True):
            before = stored.get(device, NO_DETAILS)
            after = change.applied_to(before)
            labels = _merged(before.labels, after.labels) if merge else after.labels
            name, kind = (text and usable_name(text) for text in (after.name, after.type))
            rows.append((site.name, device, name, kind, msgspec.json.encode(labels)))
        database.executemany(upsert("device_details", "site device", "name type labels"), rows)
    return devices


def swap_tag(database: Database, site: str, device: str, tag: str) -> list[str]:
    """The tag stands for the device from now on, in the place of any others. Gives those."""
    with transaction(database, site):
        tags = enrolled_tags(database, site)
        if (other := tags.get(tag_id(tag), device)) != device and tag_id(other) != tag_id(tag):
            raise RefusedError(f"That tag stands for {other!r}. Remove it there first, with `radiofix tags {site}`.")
        old = [known for known, owner in tags.items() if owner == device and known != tag_id(tag)]
        for known in old:
            remove_tag(database, site, known)
        enrol_tag(database, site, tag, device)
    return old


def _merged(old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    given = set(map(folded, new))
    labels = {key: text for key, text in old.items() if folded(key) not in given} | new
    labels = {key: text for key, text in labels.items() if text}
    if len(labels) > MAX_LABELS:
        raise InputError(f"A device has at most {MAX_LABELS} labels.")
    return labels


def _is_known(database: Database, site: str, device: str) -> bool:
    query = " UNION ".join(
        f"SELECT 1 FROM {table} WHERE site = ?1 AND device = ?2" for table in ("devices", "device_details")
    )
    return database.execute(query, (site, device)).fetchone() is not None


def _enrolled(database: Database, site: str, given: list[str], registered: Collection[str]) -> list[str]:
    tags, heard = enrolled_tags(database, site), recent_devices(database, site)
    known = {*registered, *tags.values()}
    spelled: dict[str, str] | None = None  # the devices that have been heard, by their tag's id
    devices: dict[str, str] = {}
    for text in given:
        device = usable_name(text)
        if device not in known:
            refuse_secret(device)
            tag = tag_id(device)
            if tag not in tags and _RADIO_ID.fullmatch(tag):
                spelled = {tag_id(one): one for one in reversed(heard)} if spelled is None else spelled
                tags[tag] = spelled.get(tag, device)
                enrol_tag(database, site, tag, tags[tag])
            device = tags.get(tag, device)
        if device in devices:
            raise InputError(f"{devices[device]!r} and {text!r} are one device. Give it once.")
        devices[device] = text
    return list(devices)
