"""Whether anything has happened that is worth a look at the sites."""

from radiofix.db.connections import Database

_LATEST = (
    "SELECT max(seq) FROM scans",
    "SELECT max(seq) FROM readings",
    "SELECT max(seq) FROM journal",
    "SELECT count(*), max(received_s) FROM visits",
    "SELECT site, settings FROM sites ORDER BY site",
)
_UNFINISHED = (
    "SELECT 1 FROM visits WHERE state = 'waiting' UNION ALL SELECT 1 FROM outbox WHERE outlet = 'webhook' LIMIT 1"
)


def activity(database: Database) -> object:
    """Two of these are equal only if nothing arrived or changed between them, and no visit or alert is waiting."""
    if database.execute(_UNFINISHED).fetchone():
        return object()
    return [database.execute(query).fetchall() for query in _LATEST]
