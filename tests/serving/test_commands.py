"""The commands that read or change the store, on both databases."""

import json
import shlex
import time

import pandas as pd
import pytest

from radiofix.cli import app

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
    assert run("prune office")["records"] == {"scans": 0, "readings": 0, "visits": 0}
    assert run("export office history --out after.csv")["n"] == 30
    assert pd.read_csv("before.csv").equals(pd.read_csv("after.csv"))
    assert run("export office positions --out now.csv")["n"] == 1
    assert run("device export office cart --out cart.jsonl")["n"] >= 30
    assert run("status office")["disk"]["used_gb"] > 0
    assert run("device erase office cart")["scans"] == 30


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
