"""The server's half of a survey: the visits that are uploaded, and the anchors and tags that collectors listen for."""

import time

import msgspec

from radiofix.db.connections import Database, transaction
from radiofix.errors import ApiError
from radiofix.models.inference.card import Card
from radiofix.store.tokens import Grant, Role
from radiofix.types.binning import DEFAULT_BIN_S
from radiofix.types.collectors import Orders
from radiofix.types.scans import anchor_id
from radiofix.types.visits import Visit, VisitReply


def site_orders(database: Database, site: str, card: Card | None) -> Orders:
    """A site's anchors are those that its surveys found and those that its champion knows."""
    ignored = {anchor for (anchor,) in database.execute("SELECT anchor FROM ignored_anchors WHERE site = ?", (site,))}
    found = {anchor for (anchor,) in database.execute("SELECT DISTINCT anchor FROM anchors WHERE site = ?", (site,))}
    return Orders(
        anchors=tuple(sorted(found.union(card.anchors if card else ()) - ignored)),
        ignored=tuple(sorted(ignored)),
        tags=dict(database.execute("SELECT id, device FROM tags WHERE site = ? ORDER BY id", (site,))),
        # As wide as the scans that the model learned from: bins of loose readings, or a Pi's own whole scans.
        scan_s=max(min(card.bin_s, card.period_s), 0.1) if card else DEFAULT_BIN_S,
    )


def store_visit(database: Database, site: str, visit: Visit, grant: Grant) -> VisitReply:
    with transaction(database, site):
        if _insert(database, site, visit.id, grant, "waiting", msgspec.json.encode(visit)):
            anchors = {anchor_id(anchor) for scan in visit.scans or () for anchor in scan.rssi}
            database.executemany("INSERT INTO anchors VALUES (?, ?, ?)", [(site, one, visit.id) for one in anchors])
        query = "SELECT state FROM visits WHERE site = ? AND id = ?"
        return VisitReply(database.execute(query, (site, visit.id)).fetchone()[0])


def withdraw_visit(database: Database, site: str, visit_id: str, grant: Grant) -> VisitReply:
    """A visit that has yet to arrive is withdrawn too, since its upload may be on the way."""
    with transaction(database, site):
        _insert(database, site, visit_id, grant, "withdrawn", None)
        key = (site, visit_id)
        state, sender = database.execute("SELECT state, sender FROM visits WHERE site = ? AND id = ?", key).fetchone()
        if sender != _sender(grant) and grant.role != Role.ADMIN:
            raise ApiError(403, "Another collector sent that visit. Only it, or an admin, can withdraw it.")
        if state == "taken":
            return VisitReply("taken")
        database.execute("UPDATE visits SET state = 'withdrawn', visit = NULL WHERE site = ? AND id = ?", key)
        database.execute("DELETE FROM anchors WHERE site = ? AND visit = ?", key)
    return VisitReply("withdrawn")


def count_readings(database: Database, site: str, device: str, since_s: float) -> dict[str, int]:
    query = (
        "SELECT receiver, count(*) FROM readings WHERE site = ? AND device = ? AND time_s BETWEEN ? AND ?"
        " AND time_known GROUP BY receiver"
    )
    return dict(database.execute(query, (site, device, since_s, time.time())))


def _insert(database: Database, site: str, visit_id: str, grant: Grant, state: str, visit: bytes | None) -> bool:
    values = (site, visit_id, _sender(grant), time.time(), state, visit)
    return bool(
        database.execute("INSERT INTO visits VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", values).rowcount
    )


def _sender(grant: Grant) -> str:
    return f"collector {grant.collector}" if grant.collector else f"token {grant.id}"
