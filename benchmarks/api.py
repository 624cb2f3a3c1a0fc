"""The API against textbook services with the same TCN, in one run. It needs wrk, and an otherwise idle machine.

python benchmarks/api.py [baselines] [locate] [scans] [client]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import msgspec
import numpy as np
import psutil
import torch
from commands import started
from surveys import readings, report, splits

from radiofix import Client, Scan
from radiofix.db.connections import connect
from radiofix.flows.datasets.scans import to_tracks
from radiofix.flows.training import register as training
from radiofix.flows.training.recipes import Recipe
from radiofix.flows.training.registry import Registry
from radiofix.models.inference.locator import Locator
from radiofix.models.methods import method_options
from radiofix.models.training import fitting
from radiofix.runtime.ports import claim_port
from radiofix.settings import Settings
from radiofix.store.sites import Site, create_site
from radiofix.store.tokens import Role, create_token

HERE = Path(__file__).parent
HTTP = httpx.Client(timeout=120)
SECONDS, CONNECTIONS = int(os.environ.get("SECONDS_EACH", 8)), 32


def champion(site: str, method: str, scratch: Path) -> None:
    """Speed does not depend on how long a model has trained. The TCN's weights also go to the textbook services."""
    settings, data, export = Settings.load(), splits("wifi220/train"), fitting.export
    networks = []
    fitting.export = lambda network, *rest: (export(network, *rest), networks.append(network))
    options = method_options(method, {"epochs": 1})
    fitted = fitting.fit_model(method, options, data.train, data.validation, data.bin_s, scratch / site / "files")
    fitting.export = export
    create_site(settings, Site(name=site))
    registry = Registry(settings, site)
    with registry.run(method) as run:
        registry.set_alias("champion", training.register(registry, run, fitted, Recipe("", {}, method, {"seed": 0})))
    if method == "tcn":
        card, [network] = Locator(fitted.folder).card, networks
        saved = {
            "anchors": card.anchors,
            "origin_m": torch.tensor(card.origin_m),
            "scale_m": network.coordinates.scale_m,
        }
        torch.save({**saved, "weights": network.state_dict()}, os.environ["TEXTBOOK_WEIGHTS"])


def windows() -> list[list[dict]]:
    """Every window of eight scans in wifi220's val, shuffled."""
    tracks = to_tracks(readings("wifi220/val"), 5.0)[0]
    heard = [{tracks.anchors[a]: int(row[a]) for a in np.flatnonzero(row)} for row in tracks.rssi_dbm]
    scans = [
        {"time": 1767225600 + time_s, "rssi": rssi} for time_s, rssi in zip(tracks.time_s.tolist(), heard, strict=True)
    ]
    ends = np.flatnonzero(np.arange(len(tracks)) - tracks.first >= 7)
    return [scans[end - 7 : end + 1] for end in np.random.default_rng(0).permutation(ends)]


def locate_bodies(size: int) -> list[dict]:
    tracks = [{"scans": scans} for scans in windows()]
    return [{"tracks": tracks[start : start + size]} for start in range(0, len(tracks) - size, max(1, size // 8))]


def wrk(
    url: str, bodies: list[dict], token: str = "", pause_ms: float = 0, paths: Sequence[str] = ()
) -> dict[str, float]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(msgspec.json.Encoder().encode_lines(bodies).replace(b'"TICK"', b"TICK"))
        file.flush()
        headers = ["-H", "Content-Type: application/json", "-H", f"Authorization: Bearer {token}"]
        for seconds in (2, SECONDS):  # the first warms up
            command = [
                "wrk",
                "-t1",
                f"-c{CONNECTIONS}",
                f"-d{seconds}",
                "--timeout=30",
                *headers,
                "-s",
                HERE / "load.lua",
            ]
            environment = {**os.environ, "PAUSE_MS": str(pause_ms), "START_S": str(wrk.clock_s)}
            cpu_s = servers_cpu_s()
            output = subprocess.check_output([*command, url, "--", file.name, *paths], env=environment, text=True)
            figures = json.loads(output.splitlines()[-1])
            wrk.clock_s += 5 * figures["per_s"] * seconds / len(bodies) + 1
    return figures | {"server_cpu_us": 1e6 * (servers_cpu_s() - cpu_s) / (figures["per_s"] * SECONDS)}


def servers_cpu_s() -> float:
    return sum(sum(process.cpu_times()[:2]) for process in psutil.Process().children(recursive=True))


wrk.clock_s = 1767225600.0  # the devices' own, which runs on from one load to the next


@contextmanager
def textbook(*arguments: str, health: str, threads: int = 1) -> Iterator[str]:
    port = claim_port("127.0.0.1", 0)
    environment = {**os.environ, "PYTHONPATH": f"{HERE / 'textbook'}:{os.environ.get('PYTHONPATH', '')}"}
    environment["OMP_NUM_THREADS"] = str(threads)
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    command = [sys.executable, "-m", *arguments, "--host=127.0.0.1", f"--port={port}"]
    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(command, env=environment, cwd=HERE / "textbook", **quiet) as server:
        try:
            with httpx.Client(transport=httpx.HTTPTransport(retries=9), timeout=120) as http:
                http.get(f"http://127.0.0.1:{port}{health}").raise_for_status()
            yield f"http://127.0.0.1:{port}"
        finally:
            for process in [*psutil.Process(server.pid).children(recursive=True), server]:
                process.kill()


def baselines(scratch: Path, expected_m: list[float]) -> dict[int, float]:
    """The best of them, in requests a second, by tracks a request."""
    import mlflow

    best = {1: 0.0, 64: 0.0}

    def measure(name: str, url: str, wrap=lambda body: body) -> None:
        answer = httpx.post(url, json=wrap(locate_bodies(1)[0]), timeout=60).raise_for_status().json()
        [at] = answer["predictions"] if isinstance(answer, dict) else answer
        assert np.allclose(list(at.values()) if isinstance(at, dict) else at, expected_m, atol=2e-3), "another model"
        for size in best:
            figures = wrk(url, [wrap(body) for body in locate_bodies(size)])
            report(f"{name}, {size} a request", **figures)
            best[size] = max(best[size], figures["per_s"] - figures["failed"] / SECONDS)

    for threads, routes in ((1, ("plain", "batched")), (os.cpu_count(), ("batched",))):
        with textbook("bentoml", "serve", "service:Textbook", health="/readyz", threads=threads) as url:
            for route in routes:
                measure(f"BentoML {route}, {threads} torch threads", f"{url}/{route}")
    sys.path.append(str(HERE / "textbook"))
    mlflow.pyfunc.save_model(
        scratch / "pyfunc", python_model=HERE / "textbook" / "pyfunc_model.py", pip_requirements=[]
    )
    with textbook(
        "mlflow", "models", "serve", f"--model-uri={scratch / 'pyfunc'}", "--env-manager=local", health="/ping"
    ) as url:
        measure("mlflow models serve", f"{url}/invocations", lambda body: {"inputs": {"tracks": body["tracks"]}})
    return best


def main(scratch: Path, parts: list[str]) -> None:
    os.environ |= {
        "RADIOFIX_HOME": str(scratch / "home"),
        "BENTOML_HOME": str(scratch),
        "TEXTBOOK_WEIGHTS": str(scratch / "tcn.pt"),
    }
    champion("tcn", "tcn", scratch)
    if "scans" in parts:
        champion("tracker", "tracker", scratch)
    with closing(connect(Settings.load())) as database:
        token = create_token(database, Role.ADMIN)[0]
    with started("serve") as (url, server), Client(url, token) as client:
        tracks = msgspec.convert(windows(), list[list[Scan]])
        [at] = client.locate("tcn", tracks[:1]).positions
        best = baselines(scratch, [at.x, at.y, at.z]) if "baselines" in parts else {1: np.nan, 64: np.nan}
        if "locate" in parts:
            peak = {size: wrk(f"{url}/v1/sites/tcn/locate", locate_bodies(size), token) for size in best}
            for size, figures in peak.items():
                report(f"radiofix /locate, {size} a request", **figures, times_baseline=figures["per_s"] / best[size])
            pause_ms = 1000 * CONNECTIONS / (peak[1]["per_s"] / 2) - 1.5  # less about what an answer takes
            figures = wrk(f"{url}/v1/sites/tcn/locate", locate_bodies(1), token, pause_ms)
            report("radiofix /locate, paced", **figures, share_of_peak=figures["per_s"] / peak[1]["per_s"])
        if "scans" in parts:
            heard = [scans[-1]["rssi"] for scans in windows()]
            for devices in map(int, os.environ.get("DEVICES", "500 10000").split()):
                bodies = [
                    {"scans": [{"device": f"{devices}-{n}", "time": "TICK", "rssi": heard[n % len(heard)]}]}
                    for n in range(devices)
                ]
                fill_windows(url, token, "tracker", bodies)
                figures = wrk(f"{url}/v1/sites/tracker/scans", bodies, token)
                family = psutil.Process(server.pid).children(recursive=True)
                memory_mb = sum(process.memory_info().rss for process in family) / 1e6
                report(
                    f"radiofix /scans, {devices} devices",
                    **figures,
                    times_baseline=figures["per_s"] / best[1],
                    memory_mb=memory_mb,
                )
            calls = {
                "devices": lambda: client.devices("tracker"),
                "history": lambda: client.history("tracker", "500-1"),
            }
            report("client, ms a call", **{name: median_ms(call) for name, call in calls.items()})
        if "client" in parts:
            sizes = (1, 64, 1000)
            report(
                "client locate, ms a call",
                **{f"tracks_{n}": median_ms(lambda n=n: client.locate("tcn", tracks[:n])) for n in sizes},
            )


def fill_windows(url: str, token: str, site: str, bodies: list[dict]) -> None:
    """Give every device a full window of history, as devices that have been live for a while have."""
    window = Registry(Settings.load(), site).locator(1).card.window
    for _ in range(window):
        wrk.clock_s += 5
        scans = [{**body["scans"][0], "time": wrk.clock_s} for body in bodies]
        headers = {"authorization": f"Bearer {token}"}
        HTTP.post(f"{url}/v1/sites/{site}/scans", json={"scans": scans}, headers=headers).raise_for_status()
    wrk.clock_s += 5


def median_ms(call) -> float:
    took_s = []
    for _ in range(9):
        started_s = time.perf_counter()
        call()
        took_s.append(time.perf_counter() - started_s)
    return 1000 * float(np.median(took_s))


if __name__ == "__main__":
    assert shutil.which("wrk"), "install wrk"
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), sys.argv[1:] or ["baselines", "locate", "scans", "client"])
