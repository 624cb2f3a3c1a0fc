"""Wrote backup.tar.xz and backup.json, with the radiofix of commit 6c48e49 on the path. Neither may be written again.

It adds all the other kinds of stored thing to the home beside it, and backs that up. A backup is laid out as a home.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import httpx

from radiofix.ports import claim_port
from radiofix.settings import Settings
from radiofix.sites import load_site

HERE, WORK = Path(__file__).resolve().parent, Path("/tmp/format-1")
RADIOFIX, THEN = [sys.executable, "-m", "radiofix"], json.loads((HERE / "expected.json").read_text())
NOWHERE = "http://127.0.0.1:9"


def run(*arguments):
    return json.loads(subprocess.run([*RADIOFIX, *arguments, "--json"], check=True, stdout=subprocess.PIPE).stdout)


with tarfile.open(HERE / "home.tar.xz") as archive:
    archive.extractall(WORK, filter="data")
os.environ.update(RADIOFIX_HOME=str(WORK / "home"), USER="radiofix", LOGNAME="radiofix")
run("zone", "add", "office", "west", "-20,-9", "12,-9", "12,30", "-20,30")
run("zone", "add", "office", "east", "12,-9", "50,-9", "50,30", "12,30", "--floor", "1")
run("site", "set", "office", f"zone_webhook={NOWHERE}", f"webhook={NOWHERE}", "stale_after_s=100000000")
run("site", "reference", "office", "pump", "--at", "3,7")
run("site", "tie", "office", "52.5", "13.4")
run("site", "create", "empty", "--set", "dwell_s=7")
run("tags", "office", "--add", "AA-BB-CC-00-11-22=trolley")

from radiofix.flows.upkeep.alerts import Alert, send_alerts  # noqa: E402  (the home is set by now)

send_alerts(Settings.load(), load_site(Settings.load(), "office"), Alert("office", "drift", "It has drifted.", id="a1"))
port, now_s, rssi = claim_port("127.0.0.1", 0), time.time() // 1, THEN["scans"][0]["rssi"]
readings = [{"id": "1", "receiver": name, "device": "tag", "time": now_s, "rssi": dbm} for name, dbm in rssi.items()]
waypoints = [{"time": now_s + at_s, "truth": {"x": 1, "y": 2}} for at_s in (-5, 5)]
with subprocess.Popen([*RADIOFIX, "serve", f"--port={port}", "--json"], stdout=subprocess.PIPE) as server:
    url = json.loads(server.stdout.readline())["api"]
    api = httpx.Client(base_url=f"{url}/v1/sites/office", headers={"authorization": f"Bearer {THEN['token']}"})
    api.post("scans", json={"scans": [{"id": "1", "device": "phone", "time": now_s, "rssi": rssi}]}).raise_for_status()
    api.post("readings", json={"readings": readings}).raise_for_status()
    api.post("taps", json={"id": "tapped", "device": "phone", "waypoints": waypoints}).raise_for_status()
    api.post(f"{url}/v1/links", json={"url": f"{url}/"}).raise_for_status()
    while len(api.get("events").json()["events"]) < 2:
        time.sleep(0.2)
    paths = ["devices", "events", "devices/tag/history", "devices/cart/history", "collectors"]
    expected = {
        "replies": {path: api.get(path).raise_for_status().json() for path in paths},
        "export": list(map(json.loads, api.get("devices/tag/export").text.splitlines())),
        "readings": readings,
        "sites": run("site", "list"),
        "secret": run("site", "secret", "office")["secret"],
    }
    server.terminate()
(WORK / "home" / "password").write_text("not-a-secret-but-a-sample")
run("backup", str(WORK / "backup"))


def anonymous(member):
    member.uname = member.gname = ""
    return member


(HERE / "backup.json").write_text(json.dumps(expected) + "\n")
with tarfile.open(HERE / "backup.tar.xz", "w:xz") as archive:
    archive.add(WORK / "backup", "backup", filter=anonymous)
shutil.rmtree(WORK)
