"""A site's collectors: their invitations, their tokens and their heartbeats."""

import time
from collections.abc import Iterable
from typing import Literal

import msgspec

from radiofix.db.connections import Database, transaction
from radiofix.db.sql import upsert
from radiofix.errors import ApiError, NotFoundError, RefusedError
from radiofix.store.access.tokens import Grant, Role, create_token, digest
from radiofix.store.surveys.found_anchors import found_anchors, ignored_anchors
from radiofix.store.surveys.tags import enrolled_tags
from radiofix.types.collectors import EnrolReply, EnrolRequest, Heartbeat, Orders
from radiofix.types.scans import anchor_id
from radiofix.types.signals.binning import DEFAULT_BIN_S

SILENT_S = 45.0  # four missed heartbeats
DROPPED_LATELY_S = 86_400.0  # long enough for someone to see it


class CollectorStatus(msgspec.Struct, kw_only=True):
    name: str
    state: Literal["online", "problems", "silent", "not started", "revoked"] = "not started"
    fixed: bool
    revoked: bool
    last_contact: float | None  # Unix seconds; this and the rest are unknown until the first heartbeat
    clock_offset_s: float | None = None  # how far its own clock is ahead of the server's
    backlog: int | None = None
    dropped: int | None = None
    readings_per_s: float | None = None
    version: str | None = None
    problems: list[str] = []


def add_invitation(database: Database, secret: str, site: str, name: str | None, fixed: bool, expires_s: float) -> None:
    with transaction(database):
        database.execute("DELETE FROM invitations WHERE expires_s < ?", (time.time(),))
        database.execute(
            "INSERT INTO invitations (digest, site, name, fixed, expires_s) VALUES (?, ?, ?, ?, ?)",
            (digest(secret), site, name, fixed, expires_s),
        )


def redeem(database: Database, request: EnrolRequest) -> EnrolReply:
    """Only a code that was issued for a name can take that name over, which ends the token that held it."""
    with transaction(database):
        query = "DELETE FROM invitations WHERE digest = ? AND expires_s > ? RETURNING site, name, fixed"
        found = database.execute(query, (digest(request.secret), time.time())).fetchall()
        if not found:
            raise ApiError(401, "The code is unknown, used or expired. `radiofix invite SITE` issues another.")
        site, invited, fixed = found[0]
        name = anchor_id(invited or request.name) if fixed else (invited or request.name).strip()
        if not (name and name.isprintable()):
            raise ApiError(422, f"{name!r} cannot name a collector. Give --name in printable characters.")
        if _end_token(database, site, name) and not invited:
            raise ApiError(
                409,
                f"{site!r} already has a collector named {name!r}. Give this one another --name, or replace that one "
                f"with a code from `radiofix invite {site} --name {name}`.",
            )
        token, grant = create_token(database, Role.COLLECTOR, site, name)
        database.execute(
            upsert("collectors", "site name", "fixed token_id contact_s drained_s heartbeat dropped_s"),
            (site, name, fixed, grant.id, None, None, None, None),
        )
    return EnrolReply(site, name, bool(fixed), token)


def revoke_collector(database: Database, site: str, name: str) -> None:
    if not (_end_token(database, site, name) or _end_token(database, site, anchor_id(name))):
        raise NotFoundError(f"{site!r} has no enrolled collector {name!r}. `radiofix collectors {site}` lists them.")


def forget_collector(database: Database, site: str, name: str) -> None:
    """Take a revoked collector off the list."""
    found = {one.name: one for one in list_collectors(database, site)}
    if (collector := found.get(name) or found.get(anchor_id(name))) is None:
        raise NotFoundError(f"{site!r} has no collector {name!r}. `radiofix collectors {site}` lists them.")
    if not collector.revoked:
        raise RefusedError(f"{name!r} is still enrolled. Revoke it first.")
    database.execute("DELETE FROM collectors WHERE site = ? AND name = ?", (site, collector.name))


def record_heartbeat(database: Database, grant: Grant, heartbeat: Heartbeat, received_s: float) -> None:
    row = database.execute("SELECT heartbeat FROM collectors WHERE token_id = ?", (grant.id,)).fetchone()
    dropped_before = msgspec.json.decode(row[0], type=Heartbeat).dropped if row and row[0] else 0
    drained_s = None if heartbeat.backlog else received_s
    dropped_s = received_s if heartbeat.dropped > dropped_before else None
    database.execute(
        "UPDATE collectors SET contact_s = ?, heartbeat = ?, drained_s = coalesce(?, drained_s),"
        " dropped_s = coalesce(?, dropped_s) WHERE token_id = ?",
        (received_s, msgspec.json.encode(heartbeat), drained_s, dropped_s, grant.id),
    )


def list_collectors(database: Database, site: str) -> list[CollectorStatus]:
    rows = database.execute(
        "SELECT c.name, fixed, t.id IS NULL, contact_s, heartbeat, dropped_s FROM collectors c"
        " LEFT JOIN tokens t ON t.id = token_id WHERE c.site = ? ORDER BY c.name",
        (site,),
    )
    found = []
    for name, fixed, revoked, contact_s, heartbeat, dropped_s in rows:
        said = msgspec.json.decode(heartbeat or b"{}")
        if said:
            said["clock_offset_s"] = round(said.pop("clock") - contact_s, 3)
        status = CollectorStatus(name=name, fixed=bool(fixed), revoked=bool(revoked), last_contact=contact_s, **said)
        _judge(status, dropped_s)
        found.append(status)
    return found


def _judge(status: CollectorStatus, dropped_s: float | None) -> None:
    """From the heartbeat's figures, since a collector of an earlier release does not name these problems itself."""
    now_s = time.time()
    if status.revoked:
        status.state = "revoked"
    elif status.last_contact is not None:
        if not status.readings_per_s:
            kind = "tags" if status.fixed else "anchors"
            status.problems.append(
                f"It hears none of the site's {kind}. If some are near it, run `radiofix doctor` there."
            )
        if dropped_s is not None and dropped_s > now_s - DROPPED_LATELY_S:
            status.problems.append(f"It has dropped data in the last day: {status.dropped:,} items in all.")
        if status.last_contact < now_s - SILENT_S:
            status.state = "silent"
            status.problems.insert(0, "It has stopped reporting. Check its power and its network.")
        else:
            status.state = "problems" if status.problems else "online"


def site_orders(
    database: Database, site: str, model_anchors: Iterable[str] = (), scan_s: float = DEFAULT_BIN_S
) -> Orders:
    """A site's anchors are those that its surveys found and those that its champion knows."""
    ignored = ignored_anchors(database, site)
    anchors = {*found_anchors(database, site), *model_anchors} - ignored
    return Orders(
        anchors=tuple(sorted(anchors)),
        ignored=tuple(sorted(ignored)),
        tags=enrolled_tags(database, site),
        scan_s=scan_s,
    )


def collectors_behind(database: Database, site: str, running_s: float, until_s: float) -> dict[str, bool]:
    """Those that were running at the first time, and may still hold what they heard up to the second; with `fixed`."""
    query = (
        "SELECT c.name, fixed FROM collectors c JOIN tokens t ON t.id = token_id"
        " WHERE c.site = ? AND contact_s > ? AND coalesce(drained_s, 0) < ?"
    )
    return {name: bool(fixed) for name, fixed in database.execute(query, (site, running_s, until_s))}


def _end_token(database: Database, site: str, name: str) -> bool:
    query = "DELETE FROM tokens WHERE id IN (SELECT token_id FROM collectors WHERE site = ? AND name = ?)"
    return bool(database.execute(query, (site, name)).rowcount)
