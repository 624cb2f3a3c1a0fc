"""A survey visit's whole life.

It arrives as `waiting`. Ingest claims it (`taking`), and ends with `taken` or `refused`, or hands it back if it fails.
A taken visit is `excluded` while its tracks are. Unless it is claimed or taken, it can be `withdrawn`.

What was heard during a tapped visit or a tag's visit is looked up
again at ingest, since the scans and readings of that time may still be on their way.
"""

import time
from collections.abc import Iterable
from typing import Literal, NamedTuple

import msgspec

from radiofix.db.connections import Database, transaction
from radiofix.errors import ApiError, RefusedError
from radiofix.store.access.tokens import Grant, Role
from radiofix.store.live.readings import readings_between
from radiofix.store.live.scans import scans_between
from radiofix.store.surveys.found_anchors import forget_found, note_found
from radiofix.types.scans import MAX_SCANS, Scan, unix_seconds
from radiofix.types.visits import Visit, VisitReply

_NOT_TAKEN = "state IN ('waiting', 'taking')"  # an ingest that was killed leaves the second


class StoredVisit(NamedTuple):
    visit: Visit
    state: str
    received_s: float
    tapped: bool
    reason: str | None  # why it was refused


def store_visit(database: Database, site: str, visit: Visit, grant: Grant, tapped: bool = False) -> VisitReply:
    for scan in visit.scans or ():
        unix_seconds(scan.time or 0.0)  # a date that is out of range is refused now, and not at ingest
    with transaction(database, site):
        if _insert(database, site, visit.id, grant, "waiting", msgspec.json.encode(visit), tapped):
            note_heard(database, site, visit)
        return _reply(_state_and_sender(database, site, visit.id)[0])


def store_tapped_visit(database: Database, site: str, visit: Visit, grant: Grant) -> VisitReply:
    """A browser says where a device was, and the server has what it heard."""
    scans = stored_scans(database, site, visit)
    if not (scans or readings_between(database, site, visit.device, visit.start_s, visit.end_s)):
        raise RefusedError(
            f"Nothing has come from {visit.device} for that time. Check that it is on and in reach, then save again."
        )
    return store_visit(database, site, msgspec.structs.replace(visit, scans=scans[:MAX_SCANS] or None), grant, True)


def stored_scans(database: Database, site: str, visit: Visit) -> list[Scan]:
    """What the device itself sent during the visit."""
    rows = scans_between(database, site, visit.device, visit.start_s, visit.end_s)
    return [row.scan for row in rows if row.bin_s is None and row.truth is None]


def note_heard(database: Database, site: str, visit: Visit) -> None:
    note_found(database, site, visit.id, (anchor for scan in visit.scans or () for anchor in scan.rssi))


def withdraw_visit(database: Database, site: str, visit_id: str, grant: Grant) -> VisitReply:
    """A visit that has yet to arrive is withdrawn too, since its upload may be on the way."""
    with transaction(database, site):
        _insert(database, site, visit_id, grant, "withdrawn", None)
        state, sender = _state_and_sender(database, site, visit_id)
        if sender != _sender(grant) and grant.role != Role.ADMIN:
            raise ApiError(403, "Another collector sent that visit. Only it, or an admin, can withdraw it.")
        if state in ("taking", "taken"):
            return _reply(state)
        query = "UPDATE visits SET state = 'withdrawn', visit = NULL WHERE site = ? AND id = ?"
        database.execute(query, (site, visit_id))
        forget_found(database, site, visit_id)
    return _reply("withdrawn")


def site_visits(database: Database, site: str) -> list[StoredVisit]:
    """All but the withdrawn ones, oldest first."""
    return _visits(database, site, "visit IS NOT NULL")


def visits_to_ingest(database: Database, site: str) -> list[StoredVisit]:
    return _visits(database, site, _NOT_TAKEN)


def has_visits_to_ingest(database: Database, site: str) -> bool:
    return bool(database.execute(f"SELECT 1 FROM visits WHERE site = ? AND {_NOT_TAKEN} LIMIT 1", (site,)).fetchone())


def waiting_visits(database: Database, site: str) -> list[Visit]:
    """Those that the next training takes in, without their scans."""
    return [msgspec.structs.replace(one.visit, scans=None) for one in visits_to_ingest(database, site)]


def claim_visit(database: Database, site: str, visit_id: str) -> bool:
    """False if it has been withdrawn meanwhile. From here on, it no longer can be."""
    query = f"UPDATE visits SET state = 'taking' WHERE site = ? AND id = ? AND {_NOT_TAKEN}"
    with transaction(database, site):
        return bool(database.execute(query, (site, visit_id)).rowcount)


def end_claim(
    database: Database,
    site: str,
    visit_id: str,
    state: Literal["taken", "refused", "waiting"],
    reason: str | None = None,
) -> None:
    query = "UPDATE visits SET state = ?, reason = ? WHERE site = ? AND id = ? AND state = 'taking'"
    database.execute(query, (state, reason, site, visit_id))


def mark_excluded(database: Database, site: str, visit_ids: Iterable[str], excluded: bool) -> None:
    """Their tracks have been left out of the dataset, or taken back."""
    before, after = ("taken", "excluded") if excluded else ("excluded", "taken")
    query = "UPDATE visits SET state = ? WHERE site = ? AND id = ? AND state = ?"
    with transaction(database, site):
        database.executemany(query, [(after, site, visit_id, before) for visit_id in visit_ids])


def device_visits(database: Database, site: str, device: str) -> list[Visit]:
    return [one.visit for one in site_visits(database, site) if one.visit.device == device]


def erase_visits(database: Database, site: str, device: str) -> int:
    rows = [(site, visit.id) for visit in device_visits(database, site, device)]
    database.executemany("DELETE FROM visits WHERE site = ? AND id = ?", rows)
    return len(rows)


def expire_visits(database: Database, site: str, before_s: float) -> int:
    query = f"DELETE FROM visits WHERE site = ? AND received_s < ? AND NOT {_NOT_TAKEN}"
    return database.execute(query, (site, before_s)).rowcount


def _visits(database: Database, site: str, condition: str) -> list[StoredVisit]:
    columns = ", ".join(StoredVisit._fields)
    query = f"SELECT {columns} FROM visits WHERE site = ? AND {condition} ORDER BY received_s"
    return [
        StoredVisit(msgspec.json.decode(text, type=Visit), state, received_s, bool(tapped), reason)
        for text, state, received_s, tapped, reason in database.execute(query, (site,)).fetchall()
    ]


def _state_and_sender(database: Database, site: str, visit_id: str) -> tuple[str, str]:
    query = "SELECT state, sender FROM visits WHERE site = ? AND id = ?"
    return database.execute(query, (site, visit_id)).fetchone()


def _reply(state: str) -> VisitReply:
    """To its sender, a visit is taken once ingest has claimed it, whatever came of that."""
    return msgspec.convert({"state": state if state in ("waiting", "withdrawn") else "taken"}, VisitReply)


def _insert(
    database: Database, site: str, visit_id: str, grant: Grant, state: str, visit: bytes | None, tapped: bool = False
) -> bool:
    query = (
        "INSERT INTO visits (site, id, sender, received_s, state, visit, tapped) VALUES (?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT DO NOTHING"
    )
    return bool(database.execute(query, (site, visit_id, _sender(grant), time.time(), state, visit, tapped)).rowcount)


def _sender(grant: Grant) -> str:
    return f"collector {grant.collector}" if grant.collector else f"token {grant.id}"
