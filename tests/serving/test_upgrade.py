"""What commit 6c48e49 stored opens whole, on both databases. tests/servers/format_1 has what it wrote and answered."""

import json
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from radiofix.db import migrations
from radiofix.db.connections import opened
from radiofix.errors import RadiofixError, RefusedError
from radiofix.flows.backups.restoring import restore_backup
from radiofix.store.journal import load_journal
from radiofix.store.live.retention import tidy
from radiofix.store.messages.outbox import ALERTS, ZONE_WEBHOOK, waiting_messages
from radiofix.store.renaming import remove_site, rename_site
from radiofix.store.sites import all_sites, load_site, signing_secret
from radiofix.store.surveys.visits import visits_to_ingest

FORMAT_1 = Path(__file__).parents[1] / "servers" / "format_1"
THEN = json.loads((FORMAT_1 / "expected.json").read_text()) | json.loads((FORMAT_1 / "backup.json").read_text())
# It dies without tidying up, just before the statement of that number.
DYING = """
import itertools, os, sys, sqlalchemy as sa
from radiofix.db.connections import connect
from radiofix.settings import Settings
count = itertools.count()
sa.event.listen(sa.Engine, "before_cursor_execute", lambda *_: next(count) == int(sys.argv[1]) and os._exit(9))
connect(Settings.load())
"""


@pytest.fixture
def backup(tmp_path):
    with tarfile.open(FORMAT_1 / "backup.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "backup"


@pytest.fixture
def old(either_database, settings, backup, monkeypatch):
    """An installation as that release left it. For PostgreSQL, its rows are put into tables of format 1."""
    monkeypatch.setattr("radiofix.serving.state.tidy_sites", lambda _, __, stop: stop.wait())
    backup.rename(settings.home)
    if settings.database_url:
        with (
            migrations.engine(settings).begin() as new,
            closing(sqlite3.connect(settings.home / "radiofix.db")) as rows,
        ):
            config = Config(attributes={"connection": new})
            config.set_main_option("script_location", str(Path(migrations.__file__).parent))
            command.upgrade(config, "1")
            (tables := sa.MetaData()).reflect(new, only=lambda name, _: name != "radiofix_version")
            for name, table in tables.tables.items():
                for row in rows.execute(f"SELECT {', '.join(table.columns.keys())} FROM {name}"):
                    new.execute(table.insert().values(row))
            for name in ("scans", "readings", "events"):
                new.exec_driver_sql(f"SELECT setval(pg_get_serial_sequence('{name}', 'seq'), max(seq)) FROM {name}")
        (settings.home / "radiofix.db").unlink()
    return settings


def holds(now, then):
    """Later versions may say more. A status depends on today's date."""
    if isinstance(then, dict):
        return all(holds(now[key], then[key]) for key in then.keys() - {"format_version", "status"})
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def assert_whole(api):
    for path, reply in THEN["replies"].items():
        assert holds(api(path, token=THEN["token"]).json(), reply), path
    export = [json.loads(line) for line in api("devices/tag/export").text.splitlines()]
    for kind in ("scan", "event"):
        assert holds(
            *([record for record in records if record["kind"] == kind] for records in (export, THEN["export"]))
        )
    assert api("readings", {"readings": THEN["readings"]}).json() == {
        "accepted": 0,
        "duplicates": len(THEN["readings"]),
    }
    assert api("scans", {"scans": THEN["scans"]}).json()["duplicates"] == 2
    with opened(api.settings) as database:
        assert holds(json.loads(msgspec.json.encode(all_sites(database))), THEN["sites"])
        assert signing_secret(database, "office") == THEN["secret"]
        assert [one.visit.id for one in visits_to_ingest(database, "office")] == ["tapped"]
        assert [message.id for message in waiting_messages(database, "office", ALERTS)] == ["a1"]
        assert database.execute("SELECT count(*) FROM sign_in_links").fetchone()[0] == 1
    assert holds(msgspec.to_builtins(load_journal(api.settings, "office", 1).decisions), THEN["journal"])


def test_an_installation_opens_whole_after_kills_during_the_upgrade_and_can_be_archived(old, start_api):
    for statement in (12, 70):
        assert subprocess.run([sys.executable, "-c", DYING, str(statement)]).returncode == 9
    with opened(old) as database:
        waiting = waiting_messages(database, "office", ZONE_WEBHOOK)
        events = THEN["replies"]["events"]["events"]
        assert [(one.id, json.loads(one.body)) for one in waiting] == [(f"office-{one['id']}", one) for one in events]
        assert_whole(api := start_api())
        tidy(database, load_site(old, "office"), now=True)
        assert database.execute("SELECT count(*) FROM scans").fetchone()[0] == 3
        assert_whole(api)


@pytest.mark.parametrize("either_database", ["sqlite"], indirect=True)
def test_a_damaged_document_is_named_and_nothing_is_upgraded(old):
    (path := old.home / "sites/office/journal.json").write_text("{")
    with pytest.raises(RadiofixError, match=r"journal\.json is damaged"):
        load_site(old, "office")
    path.unlink()
    assert len(load_site(old, "office").zones) == 2


def test_a_backup_is_restored_whole_with_new_event_ids_and_never_under_a_server(
    settings, backup, start_api, monkeypatch
):
    monkeypatch.setattr("radiofix.flows.backups.restoring._set_schedules", lambda *_: None)  # tests/servers has those
    restore_backup(settings, backup, replace=False)
    assert_whole(start_api())
    with pytest.raises(RefusedError, match="is running"):
        restore_backup(settings, backup, replace=True)
    with opened(settings) as database:
        columns = "site, device, event, zone, time_s, dwell_s, received_s"
        query = f"INSERT INTO events ({columns}) VALUES ('', '', '', '', 0, 0, 0)"
        assert database.execute(f"{query} RETURNING seq").fetchone()[0] > 10**15


def test_a_site_is_renamed_and_removed_with_all_its_rows_and_files(old, start_api):
    with opened(old) as database:
        tidy(database, load_site(old, "office"), now=True)
        rename_site(old, "office", "lab")
        assert holds(start_api()("devices/cart/history", site="lab").json(), THEN["replies"]["devices/cart/history"])
        with pytest.raises(RefusedError, match="already"):
            rename_site(old, "lab", "empty")
        remove_site(old, "lab")
        tables = database.site_tables()
        left = {site for table in tables for (site,) in database.execute(f"SELECT site FROM {table}").fetchall()}
    assert left - {None} == {"empty"} and [path.name for path in (old.home / "sites").iterdir()] == ["empty"]
