"""The alarms that a site's people have been alerted to, so that none is news twice."""

from collections.abc import Iterable

from radiofix.db.connections import Database


def alerted_alarms(database: Database, site: str) -> set[str]:
    return {alarm for (alarm,) in database.execute("SELECT alarm FROM alerts WHERE site = ?", (site,))}


def note_alerted(database: Database, site: str, alarms: Iterable[str]) -> None:
    query = "INSERT INTO alerts (site, alarm) VALUES (?, ?) ON CONFLICT DO NOTHING"
    database.executemany(query, [(site, alarm) for alarm in alarms])


def clear_alerted(database: Database, site: str) -> None:
    database.execute("DELETE FROM alerts WHERE site = ?", (site,))
