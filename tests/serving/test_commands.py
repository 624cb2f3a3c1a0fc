"""The commands that read or change the store, on both databases."""

import json
import shlex
import time

import duckdb
import pandas as pd
import pytest
import sqlalchemy as sa

from radiofix.cli import app
from radiofix.db.connections import opened, transaction
from radiofix.store.archive.catalogue import Archive, add_archive
from radiofix.store.live.scans import NewScan, add_scans

pytestmark = pytest.mark.usefixtures("either_database")
RSSI = {"02:00:00:00:00:00": -50}


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command):
        capfd.readouterr()
        assert not app([*shlex.split(command), "--json"], standalone_mode=False)
        return json.loads(capfd.readouterr().out)

    return run


def test_history_and_a_device_are_exported_before_and_after_pruning_and_then_erased(api, run):
    api("scans", {"scans": [{"device": "cart", "time": time.time() - 5000 + n, "rssi": RSSI} for n in range(30)]})
    assert run("export office history --out before.csv")["n"] == 30
    pruned = run("prune office")
    assert (pruned["records"], pruned["archived"]) == ({"scans": 0, "readings": 0, "visits": 0}, 30)
    archive = api.settings.home / "sites/office/history/scans"  # read as the manual has it
    in_duckdb = duckdb.execute("SELECT x FROM read_parquet(?) WHERE device = 'cart'", [f"{archive}/*/*.parquet"])
    assert (
        in_duckdb.df()["x"].tolist()
        == pd.read_parquet(archive)["x"].tolist()
        == pd.read_csv("before.csv")["x"].tolist()
    )
    assert run("export office history --out after.csv")["n"] == 30
    assert pd.read_csv("before.csv").equals(pd.read_csv("after.csv"))
    assert run("export office positions --out now.csv")["n"] == 1
    assert run("device export office cart --out cart.jsonl")["n"] >= 30
    assert run("status office")["disk"]["used_gb"] > 0
    assert run("device erase office cart")["scans"] == 30


def test_status_says_how_many_days_the_disk_budget_lasts(settings, run, capfd):
    run("site create lab --set disk_budget_gb=0.011")
    now_s = time.time()
    with opened(settings) as database:
        add_archive(database, Archive("lab", "scans", "a", "", "", 0, 0, now_s - 86_400, now_s, 1, 10**6, now_s, True))
    app(["status", "lab"], standalone_mode=False)
    assert "0.001 GB of a budget of 0.011 GB, and gains 0.001 GB a day. 10 days are left." in capfd.readouterr().out


def test_a_backup_keeps_no_second_copy_of_its_rows_while_it_is_made(settings, run, tmp_path):
    run("site create lab")
    with opened(settings) as database, transaction(database, "lab"):
        add_scans(database, [NewScan("lab", "cart", None, n, n, bytes(1000)) for n in range(5000)])
    beside_bytes = []

    def measure(*_):
        beside_bytes.append(sum(file.stat().st_size for file in tmp_path.glob("copy/radiofix.db-*")))

    sa.event.listen(sa.Pool, "reset", measure)  # just after each commit, when a log would be at its largest
    try:
        run("backup copy")
    finally:
        sa.event.remove(sa.Pool, "reset", measure)
    assert max(beside_bytes) < 0.2 * (tmp_path / "copy" / "radiofix.db").stat().st_size


def test_settings_zones_tags_and_tokens_are_kept_and_follow_a_renamed_site(settings, run):
    run("site create lab --set dwell_s=7")
    run("zone add lab desk 0,0 2,0 2,2")
    run("tags lab --add AA-BB-CC-00-11-22=trolley")
    run("discovered lab --ignore phone")
    token, secret = run("token create --role reader --site lab"), run("site secret lab")
    run("site rename lab hall")
    assert [(site["name"], site["dwell_s"]) for site in run("site list")] == [("hall", 7)]
    assert [zone["name"] for zone in run("zone list hall")] == ["desk"]
    assert [tag["device"] for tag in run("tags hall")] == ["trolley"] and run("discovered hall")[0]["ignored"]
    assert [(one["id"], one["site"]) for one in run("token list")] == [(token["id"], "hall")]
    assert run("site secret hall") == secret != run("site secret hall --new")
    run("site remove hall --yes")
    assert run("site list") == run("token list") == []
