"""Runs servers as child processes that start together and end together."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from radiofix.client.pinning import trusting
from radiofix.errors import RadiofixError

LOOPBACK = "127.0.0.1"
START_S = 300  # the first start makes two databases, perhaps on a busy machine
STOP_S = 8


@dataclass(frozen=True)
class Server:
    name: str
    host: str
    port: int
    health_path: str
    arguments: Sequence[str]  # of `python -m`
    environment: Mapping[str, str] = field(default_factory=dict)
    certificate: Path | None = None  # if it speaks TLS

    @property
    def url(self) -> str:
        return self.url_at({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host))

    def url_at(self, host: str) -> str:
        return f"{'https' if self.certificate else 'http'}://{f'[{host}]' if ':' in host else host}:{self.port}"

    def is_ready(self) -> bool:
        try:
            verify = trusting(self.certificate.read_text()) if self.certificate else None
            return httpx.get(self.url + self.health_path, trust_env=False, verify=verify or True).is_success
        except httpx.TransportError:
            return False


def uvicorn_arguments(port: int, *app: str, host: str = LOOPBACK) -> list[str]:
    return ["uvicorn", f"--host={host}", f"--port={port}", "--no-access-log", "--timeout-graceful-shutdown=3", *app]


class Running:
    def __init__(self, logs: Path | None) -> None:
        self.logs = logs  # with no folder, the children write to our own stderr
        self.children: list[tuple[str, subprocess.Popen[bytes]]] = []

    def start(self, name: str, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        """Run `python -m` with these arguments."""
        with (self.logs / f"{name.lower()}.log").open("wb") if self.logs else nullcontext(sys.stderr) as log:
            # Its own session, so that it is stopped once, by us, along with whatever it starts.
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", "radiofix.runtime.child", *arguments],
                env={**os.environ, **environment},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self.children.append((name, child))

    def wait_until_ready(self, servers: Sequence[Server]) -> None:
        deadline = time.monotonic() + START_S
        for server in servers:
            while not server.is_ready():
                self.check()
                if time.monotonic() > deadline:
                    raise RadiofixError(f"{server.name} did not start in {START_S} s. {self._where}")
                time.sleep(0.2)

    def check(self) -> None:
        for name, child in self.children:
            if child.poll() is not None:
                raise RadiofixError(f"{name} stopped. {self._where}")

    def watch(self) -> None:
        """Until a child stops, or a signal comes."""
        while True:
            self.check()
            time.sleep(0.5)

    def stop(self) -> None:
        for _, child in self.children:
            child.terminate()
        deadline = time.monotonic() + STOP_S
        for _, child in self.children:
            with suppress(subprocess.TimeoutExpired):
                child.wait(max(0, deadline - time.monotonic()))
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()

    @property
    def _where(self) -> str:
        return f"Its log is in {self.logs}." if self.logs else "Its log is above."


@contextmanager
def running(servers: Sequence[Server], logs: Path | None) -> Iterator[Running]:
    """Enter once every server answers. SIGINT, SIGTERM and SIGHUP raise KeyboardInterrupt inside."""
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    for number in signals:
        signal.signal(number, signal.default_int_handler)
    group = Running(logs)
    try:
        for server in servers:
            group.start(f"{server.name}-{server.port}", server.arguments, server.environment)
        group.wait_until_ready(servers)
        yield group
    finally:
        for number in signals:
            signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C must not cut the clean-up short
        group.stop()
