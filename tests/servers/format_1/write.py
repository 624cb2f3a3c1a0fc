"""Wrote home.tar.xz and expected.json, with the radiofix of commit 00f7dad on the path. Neither may be written again.

A later format gets a folder of its own.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import httpx
import msgspec
import numpy as np

from radiofix.ports import claim_port
from radiofix.simulation.office import office_radio, office_walk

HERE, WORK = Path(__file__).resolve().parent, Path("/tmp/format-1")
RADIOFIX = [sys.executable, "-m", "radiofix"]
# Other projects' pages and fonts, what is made again at each start, and the password.
LEFT_OUT = {"data-docs", "report.html", "ui", "logs", "locks", "served", "password", "memo_store.toml"}


def run(*arguments):
    return json.loads(subprocess.run([*RADIOFIX, *arguments, "--json"], check=True, stdout=subprocess.PIPE).stdout)


(WORK / "walks").mkdir(parents=True)
os.chdir(WORK)
os.environ.update(RADIOFIX_HOME=str(WORK / "home"), USER="radiofix", LOGNAME="radiofix")
radio, random = office_radio(), np.random.default_rng(1)
for number in range(8):
    office_walk(radio, random, 40).write(Path(f"walks/{number}.csv"))
run("train", "office", "walks", "--model", "wknn")
run("train", "office", "--model", "tcn", "--set", "epochs=2", "--set", "kernels=8", "--no-promote")
run("promote", "office", "2", "--force", "--reason", "A trial.")
run("rollback", "office")
run("shadow", "office", "2")
run("site", "set", "office", "keep_scans_days=999999", "stale_after_s=60")
run("schedule", "office", "--cron", "0 3 1 1 *", "--timezone", "Asia/Tokyo", "--on-data", "--model", "wknn")
token, port = run("token", "create", "--role", "admin")["token"], claim_port("127.0.0.1", 0)

scans = msgspec.to_builtins(office_walk(radio, random, 12).scans("cart"))
scans = [{"id": str(n), "device": "cart", "time": scan["time"], "rssi": scan["rssi"]} for n, scan in enumerate(scans)]
tracks = {"tracks": [{"scans": [{"time": scan["time"], "rssi": scan["rssi"]} for scan in scans[:5]]}]}
with subprocess.Popen([*RADIOFIX, "serve", f"--port={port}", "--json"], stdout=subprocess.PIPE) as server:
    url = json.loads(server.stdout.readline())["api"]
    api = httpx.Client(base_url=f"{url}/v1/sites/office", headers={"authorization": f"Bearer {token}"})
    api.post("scans", json={"scans": scans}).raise_for_status()
    expected = {
        "token": token,
        "scans": scans[:2],
        "tracks": tracks,
        "located": api.post("locate", json=tracks).raise_for_status().json(),
        "history": api.get("devices/cart/history").raise_for_status().json(),
        **{command: run(command, "office") for command in ("models", "journal", "datasets")},
        "schedule": run("schedule", "office", "--list"),
    }
    server.terminate()


def kept(member):
    member.uname = member.gname = ""
    return None if LEFT_OUT & set(member.name.split("/")) else member


(HERE / "expected.json").write_text(json.dumps(expected) + "\n")
with tarfile.open(HERE / "home.tar.xz", "w:xz") as archive:
    archive.add(WORK / "home", "home", filter=kept)
shutil.rmtree(WORK)
