"""Tags that other makers' receivers hear: which of them are kept, and which are being taught a zone."""

import re
import time
from collections.abc import Iterable

import msgspec

from radiofix.db.connections import Database, transaction, upsert
from radiofix.errors import InputError, NotFoundError
from radiofix.store.sites import Site
from radiofix.types.scans import MAX_NAME_CHARS, Reading, anchor_id, usable_name

LONGEST_LESSON_S = 6 * 3600.0  # a lesson that nobody ends would label the whole house as one room


class Sighting(msgspec.Struct):
    receiver: str
    tag: str
    rssi: object  # as it was sent; `to_readings` checks it
    time: float | None = None
    id: str | None = None


def tag_id(text: str) -> str:
    """FIND3 puts the radio before an address."""
    return anchor_id(re.sub(r"(?i)^(wifi|bluetooth|ble)-", "", text.strip()))


def is_secret(tag: str) -> bool:
    """ESPresense names a phone that has no alias by its identity resolving key, with which anyone could follow it."""
    return tag_id(tag).startswith("irk:")


def refuse_secret(tag: str) -> None:
    if is_secret(tag):
        raise InputError("That id is a phone's secret key, which is never stored. Give it an alias in ESPresense.")


def enrolled_tags(database: Database, site: str) -> dict[str, str]:
    """Each tag's id, with the device that it stands for."""
    return dict(database.execute("SELECT id, device FROM tags WHERE site = ? ORDER BY id", (site,)))


def enrol_tag(database: Database, site: str, tag: str, device: str | None) -> None:
    refuse_secret(tag)
    database.execute(
        upsert("tags", "site id", "device"), (site, anchor_id(usable_name(tag)), usable_name(device or tag))
    )


def remove_tag(database: Database, site: str, tag: str) -> None:
    if not database.execute("DELETE FROM tags WHERE site = ? AND id = ?", (site, anchor_id(tag))).rowcount:
        raise NotFoundError(f"{site!r} has no tag {tag!r}. `radiofix tags {site}` lists them.")


def set_lesson(database: Database, site: str, tag: str, zone: str | None, length_s: float) -> dict[str, str]:
    """Start or, with no zone, end a tag's lesson. A new tag is enrolled. Gives each learning device's zone."""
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
    return _lessons(database, site)


def to_readings(database: Database, site: Site, sightings: Iterable[Sighting]) -> list[Reading]:
    """Held to the rules of `/readings`. Passers-by are other people's data, and are dropped unless the site says."""
    tags = enrolled_tags(database, site.name)
    lessons, rows = _lessons(database, site.name), []
    for one in sightings:
        stranger = one.tag if site.track_strangers else None
        if (device := tags.get(tag_id(one.tag), stranger)) and not is_secret(one.tag):
            truth = {"zone": lessons[device]} if device in lessons else None
            rows.append({**msgspec.structs.asdict(one), "device": device, "truth": truth})
    return msgspec.convert(rows, list[Reading])


def _lessons(database: Database, site: str) -> dict[str, str]:
    return dict(
        database.execute("SELECT device, zone FROM learning_tags WHERE site = ? AND until_s > ?", (site, time.time()))
    )
