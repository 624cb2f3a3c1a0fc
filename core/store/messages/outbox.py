"""Messages that wait for a webhook or an MQTT broker to take them: zone events and alerts alike."""

import secrets
import time
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from radiofix.db.connections import Database
from radiofix.db.sql import among

ALERTS, ZONE_WEBHOOK, MQTT = "webhook", "zone_webhook", "mqtt"  # outlets, named after the site's settings for them
PAGE = 1000


class Message(NamedTuple):
    seq: int
    id: str  # random, so that no restored backup can use it again for another message
    body: bytes  # JSON


def enqueue(
    database: Database, site: str, outlet: str, body: object, device: str | None = None, message_id: str | None = None
) -> None:
    """Name the `device` that a message tells of, so that it is erased with it."""
    database.execute(
        "INSERT INTO outbox (site, outlet, id, device, body, created_s) VALUES (?, ?, ?, ?, ?, ?)",
        (site, outlet, message_id or f"{site}-{secrets.token_hex(12)}", device, msgspec.json.encode(body), time.time()),
    )


def waiting_messages(database: Database, site: str, outlet: str) -> list[Message]:
    """The oldest thousand."""
    query = "SELECT seq, id, body FROM outbox WHERE site = ? AND outlet = ? ORDER BY seq LIMIT ?"
    return list(map(Message._make, database.execute(query, (site, outlet, PAGE)).fetchall()))


def mark_delivered(database: Database, seqs: Iterable[int]) -> None:
    if seqs := list(seqs):
        database.execute(f"DELETE FROM outbox WHERE seq {among(seqs)}")


def give_up(database: Database, site: str, outlet: str, before_s: float) -> int:
    query = "DELETE FROM outbox WHERE site = ? AND outlet = ? AND created_s < ?"
    return database.execute(query, (site, outlet, before_s)).rowcount
