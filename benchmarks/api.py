"""The API against other services with the same TCN, in one run. It needs wrk and the `benchmarks` extra.

python benchmarks/api.py [peers] [locate] [scans] [client] [textbook]

With no part named, all but `textbook` run.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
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
from radiofix.store.access.tokens import Role, create_token
from radiofix.store.sites import Site, create_site
from radiofix.types.scans import LocateRequest
from radiofix.types.signals.track_columns import COLUMNS_MEDIA, to_columns

HERE = Path(__file__).parent
HTTP = httpx.Client(timeout=120)
SECONDS, CONNECTIONS = int(os.environ.get("SECONDS_EACH", 4)), 32
DEVICES, STEPS = 64, 64  # that are followed through /locate, and how many times each
SIZES = (1, 64)  # tracks a request


def champion(site: str, method: str, scratch: Path) -> None:
    """Speed does not depend on how long a model has trained. The TCN's weights also go to the other services."""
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
        os.environ["PEER_MODEL"] = str(fitted.folder)


@cache
def windows(shuffled: bool = True) -> list[list[dict]]:
    """Every window of eight scans in wifi220's val."""
    tracks = to_tracks(readings("wifi220/val"), 5.0)[0]
    heard = [{tracks.anchors[a]: int(row[a]) for a in np.flatnonzero(row)} for row in tracks.rssi_dbm]
    scans = [
        {"time": 1767225600 + time_s, "rssi": rssi} for time_s, rssi in zip(tracks.time_s.tolist(), heard, strict=True)
    ]
    ends = np.flatnonzero(np.arange(len(tracks)) - tracks.first >= 7)
    return [scans[end - 7 : end + 1] for end in (np.random.default_rng(0).permutation(ends) if shuffled else ends)]


@cache
def locate_bodies(size: int) -> list[bytes]:
    """Devices that walk on, each asking for its position with its last eight scans. No two share a scan."""
    walked, tracks = windows(shuffled=False), []
    for step in range(STEPS):
        for device in range(DEVICES):
            scans = walked[device * (len(walked) - STEPS) // DEVICES + step]
            tracks.append({"scans": [{**scan, "time": round(scan["time"] + device / 100, 3)} for scan in scans]})
    return [msgspec.json.encode({"tracks": tracks[start : start + size]}) for start in range(0, len(tracks), size)]


def in_eras(bodies: list[bytes]) -> list[bytes]:
    """With the first digits of each time left for wrk to change, so that a body sent again holds new scans."""
    return [re.sub(rb'"time":\d{4}', b'"time":ERA', body) for body in bodies]


def in_columns(bodies: list[bytes]) -> list[bytes]:
    return [msgspec.msgpack.encode(to_columns(msgspec.json.decode(body, type=LocateRequest).tracks)) for body in bodies]


def wrk(
    url: str,
    bodies: Sequence[dict | bytes],
    token: str = "",
    pause_ms: float = 0,
    paths: Sequence[str] = (),
    media: str = "application/json",
    era_every: int | None = None,
) -> dict[str, float]:
    """A new era starts with each pass over the bodies, or every `era_every` requests."""
    with tempfile.NamedTemporaryFile() as file:
        for body in bodies:
            content = body if isinstance(body, bytes) else msgspec.json.encode(body).replace(b'"TICK"', b"TICK")
            file.write(b"%d\n%s" % (len(content), content))
        file.flush()
        headers = ["-H", f"Content-Type: {media}", "-H", f"Authorization: Bearer {token}"]
        era_every = era_every or len(bodies)
        for seconds in (1, SECONDS):  # the first warms up
            command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}", "--timeout=30", *headers]
            settings = {"PAUSE_MS": pause_ms, "START_S": wrk.clock_s, "FIRST_ERA": wrk.era, "ERA_EVERY": era_every}
            environment = os.environ | {name: str(value) for name, value in settings.items()}
            cpu_s = servers_cpu_s()
            output = subprocess.check_output(
                [*command, "-s", HERE / "load.lua", url, "--", file.name, *paths], env=environment, text=True
            )
            figures = json.loads(output.splitlines()[-1])
            wrk.clock_s += 5 * figures["per_s"] * seconds / len(bodies) + 1
            wrk.era += int(figures["per_s"] * seconds + CONNECTIONS) // era_every + 2
    return figures | {"server_cpu_us": 1e6 * (servers_cpu_s() - cpu_s) / (figures["per_s"] * SECONDS)}


def servers_cpu_s() -> float:
    return sum(sum(process.cpu_times()[:2]) for process in psutil.Process().children(recursive=True))


wrk.clock_s = 1767225600.0  # the devices' own, which runs on from one load to the next
wrk.era = 0


@contextmanager
def other_service(folder: str, *arguments: str, health: str, threads: int = 1) -> Iterator[str]:
    port = claim_port("127.0.0.1", 0)
    environment = {**os.environ, "PYTHONPATH": f"{HERE / folder}:{os.environ.get('PYTHONPATH', '')}"}
    environment["OMP_NUM_THREADS"] = str(threads)
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    command = [sys.executable, "-m", *arguments, "--host=127.0.0.1", f"--port={port}"]
    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(command, env=environment, cwd=HERE / folder, **quiet) as server:
        try:
            while not answers(f"http://127.0.0.1:{port}{health}"):
                assert server.poll() is None, f"{command} has ended"
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            for process in [*psutil.Process(server.pid).children(recursive=True), server]:
                process.kill()


def answers(url: str) -> bool:
    try:
        return HTTP.get(url).is_success
    except httpx.TransportError:
        return False


def measure(name: str, url: str, expected_m: list[float], wrap: bytes = b"%s") -> dict[int, float]:
    """Requests answered in a second, by tracks a request."""
    answer = HTTP.post(url, json=json.loads(wrap % locate_bodies(1)[0])).raise_for_status().json()
    [at] = answer["predictions"] if isinstance(answer, dict) else answer
    assert np.allclose(list(at.values()) if isinstance(at, dict) else at, expected_m, atol=2e-3), "another model"
    rates = {}
    for size in SIZES:
        figures = wrk(url, [wrap % body for body in in_eras(locate_bodies(size))])
        report(f"{name}, {size} a request", **figures)
        rates[size] = figures["per_s"] - figures["failed"] / SECONDS
    return rates


def peers(expected_m: list[float]) -> Iterator[dict[int, float]]:
    """The same ONNX graph behind FastAPI and LitServe, each in the ways that might suit it."""
    uvicorn = "uvicorn", "fastapi_service:app", "--no-access-log", "--loop=uvloop", "--http=httptools"
    with other_service("peers", *uvicorn, health="/openapi.json") as url:
        for route in ("inline", "threaded"):
            yield measure(f"FastAPI and orjson, {route}", f"{url}/{route}", expected_m)
    for batch in (1, CONNECTIONS // 2):
        with other_service("peers", "litserve_service", f"--batch={batch}", health="/health") as url:
            yield measure(f"LitServe, batches of {batch}", f"{url}/predict", expected_m)


def textbook(scratch: Path, expected_m: list[float]) -> Iterator[dict[int, float]]:
    """The same weights in eager torch, behind BentoML and MLflow as their tutorials have it."""
    import mlflow

    bentoml = "bentoml", "serve", "service:Textbook"
    for threads, routes in ((1, ("plain", "batched")), (os.cpu_count(), ("batched",))):
        with other_service("textbook", *bentoml, health="/readyz", threads=threads) as url:
            for route in routes:
                yield measure(f"BentoML {route}, {threads} torch threads", f"{url}/{route}", expected_m)
    sys.path.append(str(HERE / "textbook"))
    mlflow.pyfunc.save_model(
        scratch / "pyfunc", python_model=HERE / "textbook" / "pyfunc_model.py", pip_requirements=[]
    )
    serve = "mlflow", "models", "serve", f"--model-uri={scratch / 'pyfunc'}", "--env-manager=local"
    with other_service("textbook", *serve, health="/ping") as url:
        yield measure("mlflow models serve", f"{url}/invocations", expected_m, b'{"inputs":%s}')


def locate(url: str, token: str, best: dict[int, float]) -> None:
    """The other services take as long whether or not they have seen a scan before. radiofix does not, so both count."""
    peak = {}
    for size in SIZES:
        for name, era_every in (("sliding windows", None), ("no scan twice", 1)):
            figures = wrk(url, in_eras(locate_bodies(size)), token, era_every=era_every)
            report(f"radiofix /locate, {size} a request, {name}", **figures, times_best=figures["per_s"] / best[size])
            peak.setdefault(size, figures["per_s"])
    figures = wrk(url, in_columns(locate_bodies(64)), token, media=COLUMNS_MEDIA)
    report("radiofix /locate, 64 a request, columns", **figures, times_best=figures["per_s"] / best[64])
    pause_ms = 1000 * CONNECTIONS / (peak[1] / 2) - 1.5  # less about what an answer takes
    figures = wrk(url, in_eras(locate_bodies(1)), token, pause_ms)
    report("radiofix /locate, paced", **figures, share_of_peak=figures["per_s"] / peak[1])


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
        [first] = msgspec.json.decode(locate_bodies(1)[0], type=LocateRequest).tracks
        [at] = client.locate("tcn", [first.scans]).positions
        others = []
        if "peers" in parts:
            others += peers([at.x, at.y, at.z])
        if "textbook" in parts:
            others += textbook(scratch, [at.x, at.y, at.z])
        best = {size: max((rates[size] for rates in others), default=np.nan) for size in SIZES}
        if "locate" in parts:
            locate(f"{url}/v1/sites/tcn/locate", token, best)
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
                    times_best=figures["per_s"] / best[1],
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
        main(Path(folder), sys.argv[1:] or ["peers", "locate", "scans", "client"])
