"""Sites and their documents move into the database, and senders' clocks are kept.

Stored scans are not rewritten, so this is quick. The documents' files are only read, so a kill loses nothing.
"""

import json
import time
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import context, op

from radiofix.db.migrations.schema import BYTES, FLAG, JSON, NUMBER, REAL, TEXT, columns, index, log, table
from radiofix.db.migrations.whereabouts import add_whereabouts
from radiofix.errors import RadiofixError
from radiofix.store.files import Stored, storage_root
from radiofix.types.signals.tags import tag_id

revision, down_revision = "2", "1"


def upgrade() -> None:
    _refuse_without_the_sites()
    _sites()
    _access()
    _live()
    _archive()
    _outbox()
    _collectors()
    _installation()
    add_whereabouts()
    for folder in _site_folders():
        _take_documents(folder)


def _refuse_without_the_sites() -> None:
    """A machine that shares an installation's PostgreSQL, and not its files, would leave every site behind."""
    bind = op.get_bind()
    if bind.dialect.name != "postgresql" or not context.config.attributes["earlier_format"] or any(_site_folders()):
        return
    has_mlflow = bind.scalar(sa.text("SELECT to_regclass('mlflow.registered_models')"))
    if has_mlflow and bind.scalar(sa.text("SELECT count(*) FROM mlflow.registered_models")):
        raise RadiofixError(
            "The database needs an upgrade, which reads the sites' files, and none are here. Run `radiofix site list` "
            "once where they are, with that RADIOFIX_HOME or RADIOFIX_STORAGE_URL."
        )


def _sites() -> None:
    table("sites", "site", *columns(site=TEXT, settings=JSON), *columns(nullable=True, webhook_secret=TEXT))
    table("zones", "site place", *columns(site=TEXT, place=NUMBER, zone=JSON))  # place keeps their order
    log(
        "journal",
        *columns(site=TEXT, action=TEXT, reason=TEXT, who=TEXT, time_s=REAL),
        *columns(nullable=True, version=NUMBER),
    )
    index("journal_by_site", "journal", "site")
    table("alerts", "site alarm", *columns(site=TEXT, alarm=TEXT), with_rowid=False)
    table(
        "anchor_positions",
        "site anchor",
        *columns(site=TEXT, anchor=TEXT, x=REAL, y=REAL),
        *columns(nullable=True, z=REAL, floor=NUMBER),
        with_rowid=False,
    )
    _add("visits", tapped=FLAG, reason=TEXT)


def _access() -> None:
    table("sessions", "digest", *columns(digest=TEXT, sealed_token=TEXT, expires_s=REAL))
    table("sign_in_links", "digest", *columns(digest=BYTES, sealed_token=TEXT, expires_s=REAL))
    op.execute(  # they were invitations to no site
        "INSERT INTO sign_in_links (digest, sealed_token, expires_s)"
        " SELECT digest, name, expires_s FROM invitations WHERE site = ''"
    )
    op.execute("DELETE FROM invitations WHERE site = ''")


def _live() -> None:
    _add("devices", received_s=REAL, heard_s=REAL, clock=BYTES, sender=TEXT, sender_seq=NUMBER)
    op.execute("UPDATE devices SET received_s = seen_s, sender_seq = 0")
    table(
        "receivers",
        "site receiver",
        *columns(site=TEXT, receiver=TEXT, heard_until_s=REAL, received_s=REAL, clock=BYTES),
        with_rowid=False,
    )
    _add("scans", stillness=BYTES)
    for name in ("scans", "readings", "events"):
        index(f"{name}_by_receipt", name, "site received_s")
    index("events_by_device", "events", "site device time_s")


def _archive() -> None:
    table(
        "archives",
        "site name",
        *columns(site=TEXT, source=TEXT, name=TEXT, first_device=TEXT, last_device=TEXT, first_s=REAL, last_s=REAL),
        *columns(first_received_s=REAL, last_received_s=REAL, row_count=NUMBER, size_bytes=NUMBER, written_s=REAL),
        *columns(cleared=FLAG),
    )
    index("archives_by_time", "archives", "site source last_s")
    index("archives_to_clear", "archives", "site", "NOT cleared")
    _add("devices", archived_s=REAL)
    for name in ("scans", "readings"):
        _add(name, archived=FLAG)


def _outbox() -> None:
    log(
        "outbox",
        *columns(site=TEXT, outlet=TEXT, id=TEXT),
        *columns(nullable=True, device=TEXT),
        *columns(body=JSON, created_s=REAL),
    )
    index("outbox_by_outlet", "outbox", "site outlet seq")
    for mark, outlet in (("webhook", "zone_webhook"), ("mqtt", "mqtt")):
        query = f"SELECT seq AS id, event, site, device, zone, time_s AS time, dwell_s FROM events WHERE owed_to_{mark}"
        for event in op.get_bind().execute(sa.text(f"{query} ORDER BY seq")).mappings().all():
            _wait(event["site"], outlet, f"{event['site']}-{event['id']}", dict(event))
        op.drop_index(f"events_for_{mark}", "events")
        op.execute(f"ALTER TABLE events DROP COLUMN owed_to_{mark}")


def _collectors() -> None:
    _add("collectors", dropped_s=REAL)  # when its count of dropped readings last rose
    table("mqtt_links", "site", *columns(site=TEXT, state=TEXT, text=TEXT, since_s=REAL, checked_s=REAL))
    op.rename_table("lessons", "learning_tags")
    tags = op.get_bind().execute(sa.text("SELECT site, id, device FROM tags ORDER BY id")).all()
    op.execute("DELETE FROM tags")
    for (site, tag), device in {(site, tag_id(tag)): device for site, tag, device in tags}.items():
        _insert("tags", site=site, id=tag, device=device)


def _installation() -> None:
    table("installation", "key", *columns(key=TEXT, value=TEXT))
    if context.config.attributes["earlier_format"] or any(_site_folders()):
        _insert("installation", key="prefect", value="")  # its Prefect deployments have no prefix


def _site_folders() -> Iterator[Stored]:
    try:
        folders: list[Any] = list((storage_root(context.config.attributes["settings"]) / "sites").iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return
    yield from (folder for folder in folders if (folder / "site.json").exists())


def _take_documents(folder: Stored) -> None:
    def document(name: str) -> dict[str, Any]:
        path = folder / f"{name}.json"
        try:
            return json.loads(path.read_bytes()) if path.exists() else {}
        except ValueError as error:
            raise RadiofixError(f"{path} is damaged, so nothing was upgraded: {error}. Mend or remove it.") from None

    site, stored = folder.name, document("site")
    settings = {key: value for key, value in stored.items() if key not in ("name", "zones", "format_version")}
    _insert("sites", site=site, settings=_json(settings), webhook_secret=document("webhook-secret").get("secret"))
    for place, zone in enumerate(stored.get("zones", ())):
        _insert("zones", site=site, place=place, zone=_json(zone))
    for decision in document("journal").get("decisions", ()):
        _insert("journal", site=site, **decision)
    for alarm in document("alarms").get("alarms", ()):
        _insert("alerts", site=site, alarm=alarm)
    for alert in document("alerts").get("waiting", ()):
        _wait(site, "webhook", alert["id"], alert)


def _wait(site: str, outlet: str, message_id: str, body: dict[str, Any]) -> None:
    values = {"site": site, "outlet": outlet, "id": message_id, "device": body.get("device"), "body": _json(body)}
    _insert("outbox", **values, created_s=time.time())


def _add(to: str, **kinds: sa.types.TypeEngine) -> None:
    for column in columns(nullable=True, **kinds):
        op.add_column(to, column)


def _insert(into: str, /, **values: object) -> None:
    names = ", ".join(values)
    op.get_bind().execute(sa.text(f"INSERT INTO {into} ({names}) VALUES (:{names.replace(', ', ', :')})"), values)


def _json(value: object) -> bytes:
    return json.dumps(value).encode()
