"""Puts servers under load with wrk. A machine's speed drifts, so servers that are compared take short turns."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import httpx
import msgspec
import psutil

HTTP = httpx.Client(timeout=120)
TURNS_S = [int(os.environ.get("SECONDS_EACH", 2))] * int(os.environ.get("ROUNDS", 5))
CONNECTIONS = int(os.environ.get("CONNECTIONS", 32))
PERIOD_S = 5  # between a device's scans, by its own clock
WINDOW = 10  # the scans that the tracker reads at that rate


@dataclass
class Server:
    url: str
    pid: int
    token: str = ""
    clock_s: float = 1767225600.0  # its devices' own, which runs on from one load to the next
    era: int = 0

    @property
    def processes(self) -> list[psutil.Process]:
        return [process := psutil.Process(self.pid), *process.children(recursive=True)]

    @property
    def cpu_s(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self.processes)

    @property
    def memory_mb(self) -> float:
        return sum(process.memory_info().rss for process in self.processes[1:]) / 1e6

    def fill_windows(self, site: str, bodies: Sequence[dict]) -> None:
        """Give every device a full window of history, as devices that have been live for a while have."""
        url, headers = f"{self.url}/v1/sites/{site}/scans", {"authorization": f"Bearer {self.token}"}
        for _ in range(WINDOW):
            scans = [{**scan, "time": self.clock_s} for body in bodies for scan in body["scans"]]
            HTTP.post(url, json={"scans": scans}, headers=headers).raise_for_status()
            self.clock_s += PERIOD_S


@dataclass
class Load:
    server: Server
    paths: Sequence[str]  # the bodies take turns with these
    bodies: Sequence[dict | bytes]
    media: str = "application/json"
    era_every: int | None = None  # a new era starts with each pass over the bodies, or every so many requests
    pause_ms: float = 0
    connections: int = CONNECTIONS

    def run(self, seconds: int) -> dict[str, float]:
        server, era_every = self.server, self.era_every or len(self.bodies)
        settings = {"PAUSE_MS": self.pause_ms, "START_S": server.clock_s, "FIRST_ERA": server.era}
        environment = os.environ | {name: str(value) for name, value in (settings | {"ERA_EVERY": era_every}).items()}
        command = ["wrk", "-t1", f"-c{self.connections}", f"-d{seconds}", "--timeout=30"]
        command += ["-H", f"Content-Type: {self.media}", "-H", f"Authorization: Bearer {server.token}"]
        with tempfile.NamedTemporaryFile() as file:
            for body in self.bodies:
                content = body if isinstance(body, bytes) else msgspec.json.encode(body).replace(b'"TICK"', b"TICK")
                file.write(b"%d\n%s" % (len(content), content))
            file.flush()
            command += ["-s", Path(__file__).with_name("load.lua"), server.url, "--", file.name, *self.paths]
            cpu_s = server.cpu_s
            figures = json.loads(subprocess.check_output(command, env=environment, text=True).splitlines()[-1])
        count = figures["per_s"] * seconds
        server.clock_s += PERIOD_S * (count / len(self.bodies) + 0.2)
        server.era += int(count + self.connections) // era_every + 2
        answered_per_s = figures["per_s"] - figures["failed"] / seconds
        return figures | {"per_s": answered_per_s, "server_cpu_us": 1e6 * (server.cpu_s - cpu_s) / count}


def in_turns(loads: dict[str, Load], turns_s: Sequence[int] = TURNS_S) -> dict[str, dict[str, float]]:
    """Each one's median figures, and all its failures. A server is stopped while it waits, so none gets free time."""
    processes = {load.server.pid: load.server.processes for load in loads.values()}
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in loads}
    for seconds in (1, *turns_s):  # the first warms up
        for name, load in loads.items():
            others = [process for pid, family in processes.items() if pid != load.server.pid for process in family]
            try:
                for process in others:
                    process.suspend()
                runs[name].append(load.run(seconds))
            finally:
                for process in others:
                    process.resume()
    return {
        name: {figure: (sum if figure == "failed" else median)(run[figure] for run in timed) for figure in timed[0]}
        for name, (_, *timed) in runs.items()
    }


def scan_bodies(heard: Sequence[dict], devices: int, each: int = 1) -> list[dict]:
    """One scan of each device, `each` to a request."""
    scans = [{"device": f"{devices}-{n}", "time": "TICK", "rssi": heard[n % len(heard)]} for n in range(devices)]
    return [{"scans": scans[start : start + each]} for start in range(0, devices, each)]
