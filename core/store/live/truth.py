"""How far ingest has got with the scans and readings that carry their own truth."""

from radiofix.db.connections import Database
from radiofix.db.sql import upsert
from radiofix.store.live.rows import Source


def taken_up_to(database: Database, site: str, source: Source) -> int:
    """The `seq` of the last row that has been through ingest."""
    row = database.execute("SELECT seq FROM taken_truth WHERE site = ? AND source = ?", (site, source)).fetchone()
    return row[0] if row else 0


def mark_taken(database: Database, site: str, source: Source, seq: int) -> None:
    database.execute(upsert("taken_truth", "site source", "seq"), (site, source, seq))
