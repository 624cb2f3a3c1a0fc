"""Runs servers as child processes that start together and end together."""

import os
import secrets
import select
import signal
import socket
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
FIRST_WAIT_S, LONGEST_WAIT_S = 1.0, 60.0  # before a part that died starts again
STEADY_S = 120.0  # a part that ran this long was not failing to start
_MARK = "RADIOFIX_PART"  # in the environment of a part, and so of everything that it starts


@dataclass(frozen=True)
class Server:
    name: str
    host: str
    port: int
    health_path: str
    arguments: Sequence[str]  # of `python -m`
    environment: Mapping[str, str] = field(default_factory=dict)
    certificate: Path | None = None  # if it speaks TLS
    listener: socket.socket | None = None  # if it starts only when someone connects to this, which it then takes over

    @property
    def label(self) -> str:
        return f"{self.name}-{self.port}"

    @property
    def url(self) -> str:
        return self.url_at({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host))

    def url_at(self, host: str) -> str:
        return f"{'https' if self.certificate else 'http'}://{f'[{host}]' if ':' in host else host}:{self.port}"

    def is_ready(self) -> bool:
        try:
            verify = trusting(self.certificate.read_text()) if self.certificate else False  # plain HTTP
            return httpx.get(self.url + self.health_path, trust_env=False, verify=verify).is_success
        except httpx.TransportError:
            return False


def uvicorn_arguments(at: int | socket.socket, *app: str, host: str = LOOPBACK) -> list[str]:
    """To serve at a port, or on a listener that it inherits."""
    address = [f"--host={host}", f"--port={at}"] if isinstance(at, int) else [f"--fd={at.fileno()}"]
    return ["uvicorn", *address, "--no-access-log", "--timeout-graceful-shutdown=3", *app]


class Part:
    """One child process, which can be started again after it dies."""

    def __init__(
        self, name: str, arguments: Sequence[str], environment: Mapping[str, str], log: Path | None, fds: Sequence[int]
    ) -> None:
        self.name, self._arguments, self._log, self._fds = name, arguments, log, fds
        self._environment = {**os.environ, **environment, _MARK: secrets.token_hex(8)}
        self._wait_s = FIRST_WAIT_S
        self._restart_at: float | None = None
        self._start()

    def revive(self) -> None:
        """If it has died, start it again after a wait that doubles for as long as it keeps dying."""
        if self.process.poll() is None:
            return
        now = time.monotonic()
        if self._restart_at is None:
            if now - self._started_at > STEADY_S:
                self._wait_s = FIRST_WAIT_S
            self.kill_leftovers()
            print(f"{self.name} stopped. It starts again in {self._wait_s:g} s.", file=sys.stderr, flush=True)
            self._restart_at, self._wait_s = now + self._wait_s, min(2 * self._wait_s, LONGEST_WAIT_S)
        elif now >= self._restart_at:
            self._restart_at = None
            with suppress(OSError):  # with no memory or disk to start it, the next attempt follows as usual
                self._start()

    def kill_leftovers(self) -> None:
        """BentoML's workers and Prefect's runs have sessions of their own, and would keep their ports and locks."""
        import psutil

        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(_MARK) == self._environment[_MARK]:
                    process.kill()

    def _start(self) -> None:
        with self._log.open("ab") if self._log else nullcontext(sys.stderr) as log:
            # Its own session, so that it is stopped once, by us, along with whatever it starts.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "radiofix.runtime.child", *self._arguments],
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                pass_fds=self._fds,
            )
        self._started_at = time.monotonic()


class Running:
    def __init__(self, logs: Path | None) -> None:
        self.logs = logs  # with no folder, the children write to our own stderr
        self.parts: list[Part] = []
        self._begun: set[Path] = set()
        self._unasked: dict[socket.socket, Server] = {}

    def add(self, server: Server) -> None:
        if server.listener:
            self._unasked[server.listener] = server
        else:
            self.start(server.label, server.arguments, server.environment)

    def start(
        self, name: str, arguments: Sequence[str], environment: Mapping[str, str], fds: Sequence[int] = ()
    ) -> Part:
        """Run `python -m` with these arguments, and hand it these open files."""
        log = self.logs / f"{name.lower()}.log" if self.logs else None
        if log and log not in self._begun:  # a part that starts again adds to its log
            log.write_bytes(b"")
            self._begun.add(log)
        self.parts.append(Part(name, arguments, environment, log, fds))
        return self.parts[-1]

    def wait_until_ready(self, servers: Sequence[Server]) -> None:
        deadline = time.monotonic() + START_S
        for server in servers:
            while not (server.listener or server.is_ready()):
                self.check()
                if time.monotonic() > deadline:
                    raise RadiofixError(f"{server.name} did not start in {START_S} s. {self._where}")
                time.sleep(0.2)

    def check(self) -> None:
        for part in self.parts:
            if part.process.poll() is not None:
                raise RadiofixError(f"{part.name} stopped. {self._where}")

    def watch(self) -> None:
        """Until a child stops, or a signal comes."""
        while True:
            self.check()
            time.sleep(0.5)

    def keep_running(self) -> None:
        """Until a signal comes. A child that stops is started again, and the others go on."""
        while True:
            for part in self.parts:
                part.revive()
            for listener in select.select(list(self._unasked), [], [], 1.0)[0]:
                server = self._unasked[listener]
                try:
                    self.start(server.label, server.arguments, server.environment, [listener.fileno()])
                    del self._unasked[listener]
                except OSError:  # with no memory or disk to start it, the caller waits and the others go on
                    time.sleep(FIRST_WAIT_S)

    def stop(self) -> None:
        for part in self.parts:
            part.process.terminate()
        deadline = time.monotonic() + STOP_S
        for part in self.parts:
            with suppress(subprocess.TimeoutExpired):
                part.process.wait(max(0, deadline - time.monotonic()))
            with suppress(ProcessLookupError):
                os.killpg(part.process.pid, signal.SIGKILL)
            part.process.wait()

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
            group.add(server)
        group.wait_until_ready(servers)
        yield group
    finally:
        for number in signals:
            signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C must not cut the clean-up short
        group.stop()
