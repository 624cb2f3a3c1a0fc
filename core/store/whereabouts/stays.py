"""Stays, found by device, zone, type and period. They come in the order in which they ended, and open ones last."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated, NamedTuple

from msgspec import Meta

from radiofix.db.connections import Database
from radiofix.store.whereabouts.details import NO_DETAILS, device_of, read_details
from radiofix.store.whereabouts.presence import read_followed
from radiofix.store.whereabouts.timelines import REASONS, STAYS, day_of, zone_names
from radiofix.types.scans import LATEST_TIME_S
from radiofix.types.whereabouts.devices import is_same
from radiofix.types.whereabouts.events import Stay

OPEN_S = LATEST_TIME_S + 1  # as the end of a stay that goes on

StayKey = tuple[Annotated[float, Meta(ge=-OPEN_S, le=OPEN_S)], str, float, str]  # its end, device, start and zone
Row = tuple[StayKey, float, int]  # with its duration and the number of its reason


class StayFilter(NamedTuple):
    """The stays that overlap a period. Letter case makes no difference to the zone and type."""

    since_s: float = 0.0
    until_s: float = LATEST_TIME_S
    device: str | None = None
    zone: str | None = None
    type: str | None = None


def find_stays(
    database: Database, site: str, selection: StayFilter, limit: int, after: StayKey | None = None
) -> tuple[list[Stay], StayKey | None]:
    """Also gives the `after` for the rest, if the limit has cut any off."""
    if selection.device:
        selection = selection._replace(device=device_of(database, site, selection.device))
    only = [selection.device] if selection.device else None
    details = read_details(database, site, only)
    typed = {device for device, one in details.items() if is_same(selection.type or "", one.type)}
    going_on = _open(database, site, selection)  # read first, so that one that ends meanwhile is not missed

    def in_order() -> Iterator[Row]:
        for row in _ended(database, site, selection, after[0] if after else 0.0):
            going_on.pop(row[0][1:], None)
            yield row
        yield from sorted(going_on.values())

    wanted = (row for row in in_order() if (not after or row[0] > after) and (not selection.type or row[0][1] in typed))
    rows, stays = list(islice(wanted, limit + 1)), []
    for (end_s, device, start_s, zone), duration_s, reason in rows[:limit]:
        end, name = None if end_s == OPEN_S else end_s, details.get(device, NO_DETAILS).name
        stays.append(Stay(device, zone, start_s, end, round(duration_s, 3), REASONS[reason], name))
    return stays, rows[limit - 1][0] if len(rows) > limit else None


def _open(database: Database, site: str, selection: StayFilter) -> dict[tuple[str, float, str], Row]:
    rows: dict[tuple[str, float, str], Row] = {}
    followed = read_followed(database, site, [selection.device] if selection.device else None)
    for device, (_, _, presence) in followed.items():
        for stay in presence.stays if presence.present else ():
            if stay.since_s < selection.until_s and (not selection.zone or is_same(selection.zone, stay.zone)):
                key = device, round(stay.since_s, 3), stay.zone
                rows[key] = (OPEN_S, *key), presence.time_s - stay.since_s, REASONS.index(None)
    return rows


def _ended(database: Database, site: str, selection: StayFilter, from_s: float) -> Iterator[Row]:
    """A day at a time, so that a page costs the same however much is stored."""
    since_s, until_s = selection.since_s, selection.until_s
    condition, values = "INDEXED BY stays_by_day WHERE site = ?", [site]
    if selection.device:
        condition, values = "INDEXED BY stays_by_device WHERE site = ? AND device = ?", [site, selection.device]
    day = day_of(max(since_s, from_s)) - 1
    first = f"SELECT min(day) FROM stays {condition} AND day > ?"
    query = f"SELECT device, records FROM stays {condition} AND day = ? AND first_s < ?"
    while (day := database.execute(first, (*values, day)).fetchone()[0]) is not None:
        if not (found := database.execute(query, (*values, day, until_s)).fetchall()):
            continue
        names = zone_names(database, site)  # after the stays, so that it has all their zones
        zones = {number for number, name in enumerate(names) if not selection.zone or is_same(selection.zone, name)}
        yield from sorted(
            ((round(end_s, 3), device, round(start_s, 3), names[zone]), end_s - start_s, reason)
            for device, packed in found
            for start_s, end_s, zone, _, reason in STAYS.unpack(packed)
            if zone in zones and start_s < until_s and (end_s > since_s or start_s >= since_s)
        )
