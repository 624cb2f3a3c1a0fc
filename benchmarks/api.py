"""The API against other services with the same TCN, in one run. It needs wrk and the `benchmarks` extra.

python benchmarks/api.py [peers] [locate] [scans] [client] [textbook]

With no part named, all but `textbook` run.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import httpx
import msgspec
import numpy as np
import psutil
import torch
from commands import started
from load import CONNECTIONS, HTTP, Load, Server, in_turns, scan_bodies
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


@contextmanager
def other_service(folder: str, *arguments: str, health: str, threads: int = 1) -> Iterator[Server]:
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
            yield Server(f"http://127.0.0.1:{port}", server.pid)
        finally:
            for process in [*psutil.Process(server.pid).children(recursive=True), server]:
                process.kill()


def answers(url: str) -> bool:
    try:
        return HTTP.get(url).is_success
    except httpx.TransportError:
        return False


class Other(NamedTuple):
    server: Server
    path: str
    wrap: bytes = b"%s"  # what it wants around a body

    def position_m(self, body: bytes) -> list[float]:
        headers = {"content-type": "application/json"}
        answer = HTTP.post(self.server.url + self.path, content=self.wrap % body, headers=headers).json()
        [at] = answer["predictions"] if isinstance(answer, dict) else answer
        return list(at.values()) if isinstance(at, dict) else at


def peers(stack: ExitStack) -> Iterator[tuple[str, Other]]:
    """The same ONNX graph behind FastAPI and LitServe, each in the ways that might suit it."""
    uvicorn = "uvicorn", "fastapi_service:app", "--no-access-log", "--loop=uvloop", "--http=httptools"
    server = stack.enter_context(other_service("peers", *uvicorn, health="/openapi.json"))
    for route in ("inline", "threaded"):
        yield f"FastAPI and orjson, {route}", Other(server, f"/{route}")
    for batch in (1, CONNECTIONS // 2):
        server = stack.enter_context(other_service("peers", "litserve_service", f"--batch={batch}", health="/health"))
        yield f"LitServe, batches of {batch}", Other(server, "/predict")


def textbook(stack: ExitStack, scratch: Path) -> Iterator[tuple[str, Other]]:
    """The same weights in eager torch, behind BentoML and MLflow as their tutorials have it."""
    import mlflow

    bentoml = "bentoml", "serve", "service:Textbook"
    for threads, routes in ((1, ("plain", "batched")), (os.cpu_count(), ("batched",))):
        server = stack.enter_context(other_service("textbook", *bentoml, health="/readyz", threads=threads))
        for route in routes:
            yield f"BentoML {route}, {threads} torch threads", Other(server, f"/{route}")
    sys.path.append(str(HERE / "textbook"))
    mlflow.pyfunc.save_model(
        scratch / "pyfunc", python_model=HERE / "textbook" / "pyfunc_model.py", pip_requirements=[]
    )
    serve = "mlflow", "models", "serve", f"--model-uri={scratch / 'pyfunc'}", "--env-manager=local"
    server = stack.enter_context(other_service("textbook", *serve, health="/ping"))
    yield "mlflow models serve", Other(server, "/invocations", b'{"inputs":%s}')


def locate_loads(server: Server, size: int) -> dict[str, Load]:
    """The other services take as long whether or not they have seen a scan before. radiofix does not, so both count."""
    paths, bodies = ["/v1/sites/tcn/locate"], locate_bodies(size)
    loads = {
        "sliding windows": Load(server, paths, in_eras(bodies)),
        "no scan twice": Load(server, paths, in_eras(bodies), era_every=1),
    }
    return loads | {"columns": Load(server, paths, in_columns(bodies), COLUMNS_MEDIA)} if size > 1 else loads


def locate(server: Server, others: dict[str, Other]) -> None:
    for size in SIZES:
        loads = {
            name: Load(other.server, [other.path], [other.wrap % body for body in in_eras(locate_bodies(size))])
            for name, other in others.items()
        }
        found = in_turns(loads | locate_loads(server, size))
        best_per_s = max((found[name]["per_s"] for name in others), default=np.nan)
        for name, figures in found.items():
            report(f"{size} a request, {name}", **figures, times_best=figures["per_s"] / best_per_s)
        if size == 1:
            peak_per_s, paced = found["sliding windows"]["per_s"], locate_loads(server, size)["sliding windows"]
            paced.pause_ms = 1000 * CONNECTIONS / (peak_per_s / 2) - 1.5  # less about what an answer takes
            [figures] = in_turns({"paced": paced}).values()
            report("1 a request, paced", **figures, share_of_peak=figures["per_s"] / peak_per_s)


def scans(server: Server, client: Client) -> None:
    for devices in (500, 10_000):
        bodies = scan_bodies([scans[-1]["rssi"] for scans in windows()], devices)
        server.fill_windows("tracker", bodies)
        [figures] = in_turns({"scans": Load(server, ["/v1/sites/tracker/scans"], bodies)}).values()
        report(f"/scans, {devices} devices", **figures, memory_mb=server.memory_mb)
    calls = {"devices": lambda: client.devices("tracker"), "history": lambda: client.history("tracker", "500-1")}
    report("client, ms a call", **{name: median_ms(call) for name, call in calls.items()})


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
    with started("serve") as (url, process), Client(url, token) as client:
        server, body = Server(url, process.pid, token), locate_bodies(1)[0]
        with ExitStack() as stack:
            others = dict(peers(stack) if "peers" in parts else ())
            others |= textbook(stack, scratch) if "textbook" in parts else ()
            [at] = client.locate("tcn", [msgspec.json.decode(body, type=LocateRequest).tracks[0].scans]).positions
            for name, other in others.items():
                assert np.allclose(other.position_m(body), [at.x, at.y, at.z], atol=2e-3), f"{name} has another model"
            if "locate" in parts:
                locate(server, others)
        if "scans" in parts:
            scans(server, client)
        if "client" in parts:
            tracks = msgspec.convert(windows(), list[list[Scan]])
            times_ms = {f"tracks_{n}": median_ms(lambda n=n: client.locate("tcn", tracks[:n])) for n in (1, 64, 1000)}
            report("client locate, ms a call", **times_ms)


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
