"""Links that sign one browser in. The token is stored sealed with the link's code, which is not stored."""

import time

from radiofix.db.connections import Database, transaction
from radiofix.store.access.tokens import digest


def add_link(database: Database, code: str, sealed_token: str, expires_s: float) -> None:
    with transaction(database):
        database.execute("DELETE FROM sign_in_links WHERE expires_s < ?", (time.time(),))
        query = "INSERT INTO sign_in_links (digest, sealed_token, expires_s) VALUES (?, ?, ?)"
        database.execute(query, (digest(code), sealed_token, expires_s))


def use_link(database: Database, code: str) -> str | None:
    """The sealed token, once."""
    query = "DELETE FROM sign_in_links WHERE digest = ? AND expires_s > ? RETURNING sealed_token"
    with transaction(database):
        found = database.execute(query, (digest(code), time.time())).fetchall()
    return found[0][0] if found else None
