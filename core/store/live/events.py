"""Zone events as they are stored."""

from typing import Literal

from radiofix.db.connections import Database, among
from radiofix.types.zones import ZoneEvent

PAGE = 1000
Outlet = Literal["webhook", "mqtt"]


def events_after(database: Database, site: str, after: int) -> list[ZoneEvent]:
    return _events(database, "events_by_site", site, f"seq > {after:d}")


def last_event(database: Database, site: str) -> int:
    return int(database.execute("SELECT coalesce(max(seq), 0) FROM events WHERE site = ?", (site,)).fetchone()[0])


def events_owed(database: Database, site: str, outlet: Outlet) -> list[ZoneEvent]:
    return _events(database, f"events_for_{outlet}", site, f"owed_to_{outlet}")


def settle(database: Database, outlet: Outlet, ids: list[int]) -> None:
    if ids:
        database.execute(f"UPDATE events SET owed_to_{outlet} = false WHERE seq {among(ids)}")


def give_up(database: Database, site: str, outlet: Outlet, before_s: float) -> None:
    query = f"UPDATE events SET owed_to_{outlet} = false WHERE site = ? AND owed_to_{outlet} AND received_s < ?"
    database.execute(query, (site, before_s))


def _events(database: Database, index: str, site: str, condition: str) -> list[ZoneEvent]:
    rows = database.execute(
        f"SELECT seq, event, device, zone, time_s, dwell_s FROM events INDEXED BY {index}"
        f" WHERE site = ? AND {condition} ORDER BY seq LIMIT ?",
        (site, PAGE),
    )
    return [
        ZoneEvent(id=seq, event=event, site=site, device=device, zone=zone, time=time_s, dwell_s=dwell_s)
        for seq, event, device, zone, time_s, dwell_s in rows
    ]
