"""A site's collectors: their invitations, their tokens and their heartbeats."""

import time
from contextlib import closing

import msgspec

from radiofix.client.pinning import new_code
from radiofix.db.connections import Database, connect, transaction, upsert
from radiofix.errors import ApiError, InputError, NotFoundError
from radiofix.serving.launch.servers import announced_url
from radiofix.settings import Settings
from radiofix.store.tags import refuse_secret
from radiofix.store.tokens import Grant, Role, create_token, digest
from radiofix.types.collectors import EnrolReply, EnrolRequest, Heartbeat
from radiofix.types.scans import MAX_NAME_CHARS, anchor_id


class CollectorStatus(msgspec.Struct, kw_only=True):
    name: str
    fixed: bool
    revoked: bool
    last_contact: float | None  # Unix seconds; this and the rest are unknown until the first heartbeat
    clock_offset_s: float | None = None  # how far its own clock is ahead of the server's
    backlog: int | None = None
    dropped: int | None = None
    readings_per_s: float | None = None
    version: str | None = None
    problems: list[str] = []


class Invitation(msgspec.Struct):
    code: str
    url: str | None  # the server's address, as far as it knows
    expires: float


def issue_invitation(settings: Settings, site: str, name: str | None, fixed: bool, minutes: float) -> Invitation:
    from radiofix.serving.launch.certificates import certificate_files  # slow to import, for a command

    code, expires_s = new_code(certificate_files(settings)[0].read_text()), time.time() + 60 * minutes
    with closing(connect(settings)) as database:
        add_invitation(database, code.secret, site, None if name is None else usable_name(name), fixed, expires_s)
    return Invitation(str(code), announced_url(settings), expires_s)


def add_invitation(database: Database, secret: str, site: str, name: str | None, fixed: bool, expires_s: float) -> None:
    with transaction(database):
        database.execute("DELETE FROM invitations WHERE expires_s < ?", (time.time(),))
        database.execute(
            "INSERT INTO invitations VALUES (?, ?, ?, ?, ?)", (digest(secret), site, name, fixed, expires_s)
        )


def redeem(database: Database, request: EnrolRequest) -> EnrolReply:
    """Only a code that was issued for a name can take that name over, which ends the token that held it."""
    with transaction(database):
        query = "DELETE FROM invitations WHERE digest = ? AND site != '' AND expires_s > ? RETURNING site, name, fixed"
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
            upsert("collectors", "site name", "fixed token_id contact_s drained_s heartbeat"),
            (site, name, fixed, grant.id, None, None, None),
        )
    return EnrolReply(site, name, bool(fixed), token)


def revoke_collector(database: Database, site: str, name: str) -> None:
    if not (_end_token(database, site, name) or _end_token(database, site, anchor_id(name))):
        raise NotFoundError(f"{site!r} has no enrolled collector {name!r}. `radiofix collectors {site}` lists them.")


def record_heartbeat(database: Database, grant: Grant, heartbeat: Heartbeat, received_s: float) -> None:
    database.execute(
        "UPDATE collectors SET contact_s = ?1, heartbeat = ?2, drained_s = coalesce(?3, drained_s) WHERE token_id = ?4",
        (received_s, msgspec.json.encode(heartbeat), None if heartbeat.backlog else received_s, grant.id),
    )


def list_collectors(database: Database, site: str) -> list[CollectorStatus]:
    rows = database.execute(
        "SELECT c.name, fixed, t.id IS NULL, contact_s, heartbeat FROM collectors c"
        " LEFT JOIN tokens t ON t.id = token_id WHERE c.site = ? ORDER BY c.name",
        (site,),
    )
    found = []
    for name, fixed, revoked, contact_s, heartbeat in rows:
        said = msgspec.json.decode(heartbeat or b"{}")
        if said:
            said["clock_offset_s"] = round(said.pop("clock") - contact_s, 3)
        found.append(
            CollectorStatus(name=name, fixed=bool(fixed), revoked=bool(revoked), last_contact=contact_s, **said)
        )
    return found


def enrol_tag(database: Database, site: str, tag: str, device: str | None) -> None:
    refuse_secret(tag)
    database.execute(
        upsert("tags", "site id", "device"), (site, anchor_id(usable_name(tag)), usable_name(device or tag))
    )


def remove_tag(database: Database, site: str, tag: str) -> None:
    if not database.execute("DELETE FROM tags WHERE site = ? AND id = ?", (site, anchor_id(tag))).rowcount:
        raise NotFoundError(f"{site!r} has no tag {tag!r}. `radiofix tags {site}` lists them.")


def usable_name(text: str) -> str:
    if not (0 < len(text.strip()) <= MAX_NAME_CHARS and text.isprintable()):
        raise InputError(f"{text[:60]!r} is not usable as a name: give 1 to {MAX_NAME_CHARS} printable characters.")
    return text.strip()


def _end_token(database: Database, site: str, name: str) -> bool:
    query = "DELETE FROM tokens WHERE id IN (SELECT token_id FROM collectors WHERE site = ? AND name = ?)"
    return bool(database.execute(query, (site, name)).rowcount)
