"""Browsers' sessions. The token is stored sealed with the cookie's secret, which is not stored."""

import time

from radiofix.db.connections import Database, transaction
from radiofix.store.access.tokens import digest

MAX_SESSIONS = 10_000  # browsers seldom sign out, so past this the oldest ends


def add_session(database: Database, secret: str, sealed_token: str, expires_s: float) -> None:
    with transaction(database):
        newest = "SELECT digest FROM sessions WHERE expires_s > ? ORDER BY expires_s DESC LIMIT ?"
        database.execute(f"DELETE FROM sessions WHERE digest NOT IN ({newest})", (time.time(), MAX_SESSIONS - 1))
        query = "INSERT INTO sessions (digest, sealed_token, expires_s) VALUES (?, ?, ?)"
        database.execute(query, (digest(secret).hex(), sealed_token, expires_s))


def find_session(database: Database, secret: str) -> str | None:
    """The sealed token."""
    query = "SELECT sealed_token FROM sessions WHERE digest = ? AND expires_s > ?"
    found = database.execute(query, (digest(secret).hex(), time.time())).fetchall()
    return found[0][0] if found else None


def remove_session(database: Database, secret: str) -> None:
    with transaction(database):
        database.execute("DELETE FROM sessions WHERE digest = ?", (digest(secret).hex(),))
