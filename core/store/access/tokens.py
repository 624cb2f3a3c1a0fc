"""API tokens. Only a digest is stored, so a copy of the database grants nothing."""

import hashlib
import secrets
import time
from enum import StrEnum

import msgspec

from radiofix.db.connections import Database
from radiofix.errors import NotFoundError


class Role(StrEnum):
    ADMIN = "admin"
    COLLECTOR = "collector"
    READER = "reader"


class Grant(msgspec.Struct, frozen=True):
    """What a token allows. With no site, it holds for every site."""

    id: str
    role: Role
    site: str | None = None
    name: str | None = None
    created_s: float = 0.0
    collector: str | None = None  # the enrolled collector whose token it is


def digest(token: str) -> bytes:
    # A token is 192 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(token.encode()).digest()


def create_token(database: Database, role: Role, site: str | None = None, name: str | None = None) -> tuple[str, Grant]:
    token = f"rf{secrets.token_hex(24)}"
    grant = Grant(secrets.token_hex(4), role, site, name, time.time())
    database.execute(
        "INSERT INTO tokens (id, role, site, name, created_s, digest) VALUES (?, ?, ?, ?, ?, ?)",
        (grant.id, role, site, name, grant.created_s, digest(token)),
    )
    return token, grant


def find_grant(database: Database, token: str) -> Grant | None:
    return next(iter(_grants(database, "WHERE digest = ?", digest(token))), None)


def list_grants(database: Database) -> list[Grant]:
    return _grants(database, "ORDER BY created_s")


def revoke_token(database: Database, token_id: str) -> None:
    if not database.execute("DELETE FROM tokens WHERE id = ?", (token_id,)).rowcount:
        raise NotFoundError(f"No token has the id {token_id!r}. `radiofix token list` shows the ids.")


def _grants(database: Database, clause: str, *values: object) -> list[Grant]:
    collector = "(SELECT name FROM collectors WHERE token_id = tokens.id)"
    rows = database.execute(f"SELECT id, role, site, name, created_s, {collector} FROM tokens {clause}", values)
    return [Grant(token_id, Role(role), *rest) for token_id, role, *rest in rows]
