"""Tokens, collectors and live data."""

import sqlalchemy as sa
from alembic import op

from radiofix.db.migrations.schema import BYTES, FLAG, JSON, NUMBER, REAL, TEXT, columns, index, log, table

revision, down_revision = "1", None


def upgrade() -> None:
    _access()
    _scans()
    _surveys()
    _zones()


def _access() -> None:
    table(
        "tokens",
        "id",
        *columns(id=TEXT, digest=BYTES, role=TEXT),
        *columns(nullable=True, site=TEXT, name=TEXT),
        *columns(created_s=REAL),
        sa.UniqueConstraint("digest"),
    )
    table(
        "invitations",
        "digest",
        *columns(digest=BYTES, site=TEXT),
        *columns(nullable=True, name=TEXT),
        *columns(fixed=FLAG, expires_s=REAL),
    )
    table(  # contact_s is its latest heartbeat, and drained_s the latest with no backlog
        "collectors",
        "site name",
        *columns(site=TEXT, name=TEXT, fixed=FLAG, token_id=TEXT),
        *columns(nullable=True, contact_s=REAL, drained_s=REAL, heartbeat=JSON),
        sa.UniqueConstraint("token_id"),
    )


def _scans() -> None:
    log(  # rssi is as sent, and position as answered; a scan that was joined from readings has its bin's width
        "scans",
        *columns(site=TEXT, device=TEXT),
        *columns(nullable=True, id=TEXT),
        *columns(time_s=REAL, received_s=REAL, rssi=JSON),
        *columns(nullable=True, truth=JSON, position=JSON, bin_s=REAL),
    )
    log(
        "readings",
        *columns(site=TEXT, receiver=TEXT),
        *columns(nullable=True, id=TEXT),
        *columns(device=TEXT, time_s=REAL, time_known=FLAG, received_s=REAL, rssi=REAL),
        *columns(nullable=True, truth=JSON),
    )
    for name, sender in (("scans", "device"), ("readings", "receiver")):
        index(f"{name}_by_id", name, f"site {sender} id", "id IS NOT NULL", unique=True)
        # SQLite ends every index with the row's number by itself.
        by_time = "site device time_s" if op.get_bind().dialect.name == "sqlite" else "site device time_s seq"
        index(f"{name}_by_time", name, by_time)
        index(f"{name}_with_truth", name, "site seq", "truth IS NOT NULL")
    # seq is its latest scan, and seen_s that scan's time, or its receipt if the device's clock is ahead
    table("devices", "site device", *columns(site=TEXT, device=TEXT, seq=NUMBER, seen_s=REAL), with_rowid=False)


def _surveys() -> None:
    table(  # state is waiting, taken or withdrawn
        "visits",
        "site id",
        *columns(site=TEXT, id=TEXT, sender=TEXT, received_s=REAL, state=TEXT),
        *columns(nullable=True, visit=JSON),
    )
    # the rows with truth of `source`, scans or readings, have been through ingest up to seq
    table("taken_truth", "site source", *columns(site=TEXT, source=TEXT, seq=NUMBER), with_rowid=False)
    table("tags", "site id", *columns(site=TEXT, id=TEXT, device=TEXT), with_rowid=False)
    table("anchors", "site anchor visit", *columns(site=TEXT, anchor=TEXT, visit=TEXT), with_rowid=False)
    table("ignored_anchors", "site anchor", *columns(site=TEXT, anchor=TEXT), with_rowid=False)
    table("lessons", "site device", *columns(site=TEXT, device=TEXT, zone=TEXT, until_s=REAL), with_rowid=False)


def _zones() -> None:
    table(  # seq is the scan that it has been followed up to
        "presence",
        "site device",
        *columns(site=TEXT, device=TEXT, seq=NUMBER, present=FLAG, state=JSON),
        with_rowid=False,
    )
    log(
        "events",
        *columns(site=TEXT, device=TEXT, event=TEXT, zone=TEXT, time_s=REAL, dwell_s=REAL, received_s=REAL),
        *columns(owed_to_webhook=FLAG, owed_to_mqtt=FLAG),
    )
    index("events_by_site", "events", "site" if op.get_bind().dialect.name == "sqlite" else "site seq")
    for outlet in ("webhook", "mqtt"):
        index(f"events_for_{outlet}", "events", "site", f"owed_to_{outlet}")
