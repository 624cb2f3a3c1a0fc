"""The Prefect server that a command talks to: a lasting one, or else a temporary one on the same database."""

import atexit
import os
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import httpx

from radiofix.errors import InputError, UnreachableError
from radiofix.runtime.framework_databases import prefect_database
from radiofix.runtime.frameworks import USER, password, prefect_environment, running_prefect
from radiofix.runtime.ports import claim_port
from radiofix.runtime.processes import LOOPBACK, Running, Server, uvicorn_arguments
from radiofix.settings import Settings

PATIENCE_S = 20.0  # with a lasting server, which may be restarting


@cache
def use_prefect(settings: Settings) -> Callable[[], None]:
    """Point this process at it, starting it if need be. Gives a function that waits until it answers.

    Prefect can start one itself, but only after its own import, and that one outlives a command that is killed.
    """
    os.environ.update(prefect_environment(settings))
    if url := running_prefect(settings):
        os.environ["PREFECT_API_URL"] = url
        return lambda: _sign_in(settings, url)
    port = claim_port(LOOPBACK, 0)
    server = Server("Prefect", LOOPBACK, port, "/api/health", uvicorn_arguments(port, "--factory", f"{__name__}:app"))
    group = Running(settings.folder("logs"))
    group.start("Prefect-temporary", server.arguments, prefect_database(settings) | {"PREFECT_UI_ENABLED": "false"})
    atexit.register(group.stop)
    os.environ["PREFECT_API_URL"] = f"{server.url}/api"
    return lambda: group.wait_until_ready([server])


def _sign_in(settings: Settings, url: str) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            status = httpx.get(f"{url}/admin/version", auth=(USER, password(settings))).status_code
            cause = f"status {status}"
        except httpx.TransportError as error:
            status, cause = 503, str(error) or type(error).__name__
        if status == 200:
            return
        if status == 401:
            raise InputError(f"Prefect at {url} refuses the password. Set RADIOFIX_PASSWORD as it is set there.")
        if status < 500 or time.monotonic() > deadline:
            raise UnreachableError(f"Prefect does not answer at {url}: {cause}. Is `radiofix prefect` running?")
        time.sleep(0.5)


def app() -> Any:
    from prefect.server.api.server import create_app

    return create_app(ephemeral=True)
