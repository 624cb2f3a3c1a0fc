"""This release's API against an earlier one's, in one run. It needs wrk, and the earlier release in an environment.

python benchmarks/releases.py EARLIER/.venv/bin/radiofix [scans] [locate]

Each release trains its own models from the same files, by its command line.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from api import locate_loads, windows
from commands import RADIOFIX, started
from load import TURNS_S, Load, Server, in_turns, scan_bodies
from surveys import readings, report, survey

from radiofix.flows.datasets.scans import to_tracks

MALL_COLUMNS = {"time_s": "time", "rssi_dbm": "rssi"} | {name: name for name in ("track", "anchor", "x", "y", "floor")}


@contextmanager
def serving(radiofix: list[str], home: Path, models: dict[str, tuple[str, Path]]) -> Iterator[Server]:
    command = ["env", f"RADIOFIX_HOME={home}", *radiofix]
    for site, (method, files) in models.items():  # speed does not depend on how long a model has trained
        train = "train", site, files, "--model", method, "--set", "epochs=1"
        subprocess.run([*command, *train], stdout=subprocess.DEVNULL, check=True)
    token = json.loads(subprocess.check_output([*command, "token", "create", "--role", "admin", "--json"]))["token"]
    with started("serve", radiofix=command) as (url, process):
        yield Server(url, process.pid, token)


def compare(name: str, earlier: Load, loads: dict[str, Load], turns_s: Sequence[int] = TURNS_S) -> None:
    found = in_turns({"earlier release": earlier} | loads, turns_s)
    for kind, figures in found.items():
        report(f"{name}, {kind}", **figures, times_earlier=figures["per_s"] / found["earlier release"]["per_s"])


def scans(earlier: Server, ours: Server) -> None:
    wifi220 = [scans[-1]["rssi"] for scans in windows()]
    mall = [{name: int(dbm) for name, dbm in one.items()} for one in to_tracks(readings("mall/val"), 2.0)[0].heard()]
    for site, heard, devices, each in (
        ("wifi220", wifi220, 500, 1),
        ("wifi220", wifi220, 3_200, 50),
        ("mall", mall, 500, 1),
        ("wifi220", wifi220, 10_000, 1),
    ):
        bodies = scan_bodies(heard, devices, each)
        for server in earlier, ours:
            server.fill_windows(site, bodies)
        theirs, this = (Load(server, [f"/v1/sites/{site}/scans"], bodies) for server in (earlier, ours))
        turns_s = [35] if devices > 5_000 else TURNS_S  # long enough for a round of following that many into stays
        compare(f"/scans, {site}, {devices} devices, {each} a request", theirs, {"this release": this}, turns_s)


def main(earlier_radiofix: str, parts: list[str], scratch: Path) -> None:
    models = {"tcn": ("tcn", survey("wifi220/train"))} if "locate" in parts else {}
    if "scans" in parts:
        readings("mall/train")[list(MALL_COLUMNS)].rename(columns=MALL_COLUMNS).to_csv(
            scratch / "mall.csv", index=False
        )
        models |= {"wifi220": ("tracker", survey("wifi220/train")), "mall": ("tracker", scratch / "mall.csv")}
    with (
        serving([earlier_radiofix], scratch / "earlier", models) as earlier,
        serving(RADIOFIX, scratch / "ours", models) as ours,
    ):
        for size in (1, 64) if "locate" in parts else ():
            theirs = locate_loads(earlier, size)["sliding windows"]
            compare(f"/locate, {size} a request", theirs, locate_loads(ours, size))
        if "scans" in parts:
            scans(earlier, ours)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], sys.argv[2:] or ["scans", "locate"], Path(folder))
