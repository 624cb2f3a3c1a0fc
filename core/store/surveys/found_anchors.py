"""The anchors that a site's survey visits found, and those that it ignores."""

from collections.abc import Iterable

from radiofix.db.connections import Database
from radiofix.types.scans import anchor_id


def found_anchors(database: Database, site: str) -> dict[str, int]:
    """Each with the number of visits that heard it."""
    return dict(database.execute("SELECT anchor, count(*) FROM anchors WHERE site = ? GROUP BY anchor", (site,)))


def note_found(database: Database, site: str, visit_id: str, anchors: Iterable[str]) -> None:
    query = "INSERT INTO anchors (site, anchor, visit) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
    database.executemany(query, [(site, anchor, visit_id) for anchor in set(map(anchor_id, set(anchors)))])


def forget_found(database: Database, site: str, visit_id: str) -> None:
    database.execute("DELETE FROM anchors WHERE site = ? AND visit = ?", (site, visit_id))


def ignored_anchors(database: Database, site: str) -> set[str]:
    return {anchor for (anchor,) in database.execute("SELECT anchor FROM ignored_anchors WHERE site = ?", (site,))}


def ignore_anchor(database: Database, site: str, anchor: str) -> None:
    query = "INSERT INTO ignored_anchors (site, anchor) VALUES (?, ?) ON CONFLICT DO NOTHING"
    database.execute(query, (site, anchor_id(anchor)))


def allow_anchor(database: Database, site: str, anchor: str) -> None:
    database.execute("DELETE FROM ignored_anchors WHERE site = ? AND anchor = ?", (site, anchor_id(anchor)))
