"""Tags that fixed receivers hear: which of them are kept, and which are learning a zone."""

import time
from collections.abc import Iterable

import msgspec

from radiofix.db.connections import Database, transaction
from radiofix.db.sql import upsert
from radiofix.errors import InputError, NotFoundError
from radiofix.store.live.devices import read_devices
from radiofix.store.surveys.found_anchors import ignored_anchors
from radiofix.types.scans import MAX_NAME_CHARS, Reading, anchor_id, usable_name
from radiofix.types.signals.tags import is_secret, tag_id
from radiofix.types.sites import Site

LONGEST_LEARNING_S = 6 * 3600.0  # learning that nobody ends would label the whole house as one room


class Sighting(msgspec.Struct):
    receiver: str
    tag: str
    rssi: object  # as it was sent; `to_readings` checks it
    time: float | None = None
    id: str | None = None
    address: str = ""  # where the receiver names the tag by something else


def refuse_secret(tag: str) -> None:
    if is_secret(tag):
        raise InputError("That id is a phone's secret key, which is never stored. Give it an alias in ESPresense.")


def enrolled_tags(database: Database, site: str) -> dict[str, str]:
    """Each tag's id, with the device that it stands for."""
    return dict(database.execute("SELECT id, device FROM tags WHERE site = ? ORDER BY id", (site,)))


def tags_heard(database: Database, site: str) -> dict[str, float | None]:
    """When each tag's device was last heard, or None if nothing of it is stored."""
    tags = enrolled_tags(database, site)
    devices = read_devices(database, {(site, device) for device in tags.values()})
    return {tag: devices[site, device].seen_s or None for tag, device in tags.items()}


def enrol_tag(database: Database, site: str, tag: str, device: str | None) -> None:
    refuse_secret(tag)
    database.execute(upsert("tags", "site id", "device"), (site, usable_name(tag_id(tag)), usable_name(device or tag)))


def remove_tag(database: Database, site: str, tag: str) -> None:
    if not database.execute("DELETE FROM tags WHERE site = ? AND id = ?", (site, tag_id(tag))).rowcount:
        raise NotFoundError(f"{site!r} has no tag {tag!r}. `radiofix tags {site}` lists them.")


def set_learning(database: Database, site: str, tag: str, zone: str | None, length_s: float) -> dict[str, str]:
    """Start or, with no zone, end a tag's learning. A new tag is enrolled. Gives each learning device's zone."""
    refuse_secret(tag)
    if not tag_id(tag) or max(len(tag), len(zone or "")) > MAX_NAME_CHARS:
        raise InputError(f"A tag and a zone have names of 1 to {MAX_NAME_CHARS} characters.")
    with transaction(database, site):
        query = "SELECT device FROM tags WHERE site = ? AND (id = ? OR device = ?)"
        enrolled = database.execute(query, (site, tag_id(tag), tag)).fetchone()
        device = enrolled[0] if enrolled else tag
        database.execute("DELETE FROM learning_tags WHERE site = ? AND device = ?", (site, device))
        if zone and zone.strip():
            if not enrolled:
                database.execute("INSERT INTO tags (site, id, device) VALUES (?, ?, ?)", (site, tag_id(tag), device))
            database.execute(
                "INSERT INTO learning_tags (site, device, zone, until_s) VALUES (?, ?, ?, ?)",
                (site, device, zone, time.time() + length_s),
            )
    return learning_zones(database, site)


def relabel_learning(database: Database, site: str, old: str, new: str | None) -> None:
    """Tags that are learning `old` learn `new` instead, or stop."""
    if new is None:
        database.execute("DELETE FROM learning_tags WHERE site = ? AND lower(zone) = lower(?)", (site, old))
    else:
        database.execute(
            "UPDATE learning_tags SET zone = ? WHERE site = ? AND lower(zone) = lower(?)", (new, site, old)
        )


def to_readings(database: Database, site: Site, sightings: Iterable[Sighting]) -> list[Reading]:
    """Held to the rules of `/readings`. Passers-by are other people's data, and are dropped unless the site says."""
    tags, ignored = enrolled_tags(database, site.name), ignored_anchors(database, site.name)
    learning, rows = learning_zones(database, site.name), []
    for one in sightings:
        device = tags.get(tag_id(one.tag)) or tags.get(tag_id(one.address))
        if device is None and site.track_strangers:
            device = one.tag
        if device and not is_secret(one.tag) and anchor_id(one.receiver) not in ignored:
            truth = {"zone": learning[device]} if device in learning else None
            rows.append({**msgspec.structs.asdict(one), "device": device, "truth": truth})
    return msgspec.convert(rows, list[Reading])


def learning_zones(database: Database, site: str) -> dict[str, str]:
    """The zone of each device that is learning one now."""
    return dict(
        database.execute("SELECT device, zone FROM learning_tags WHERE site = ? AND until_s > ?", (site, time.time()))
    )
