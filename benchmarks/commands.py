"""Runs the command line as a user does."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from radiofix.runtime.ports import claim_port

RADIOFIX = [sys.executable, "-m", "radiofix"]


def timed(*arguments: object) -> tuple[str, float]:
    started_s = time.perf_counter()
    done = subprocess.run([*RADIOFIX, *map(str, arguments)], stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout, time.perf_counter() - started_s


def run(*arguments: object) -> Any:
    return json.loads(timed(*arguments, "--json")[0])


@contextmanager
def started(*arguments: str, radiofix: list[str] = RADIOFIX) -> Iterator[tuple[str, subprocess.Popen]]:
    """`up` or `serve`: the API's address, and the process."""
    command = [*radiofix, *arguments, f"--port={claim_port('127.0.0.1', 0)}", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield json.loads(server.stdout.readline())["api"], server
        finally:
            server.terminate()
