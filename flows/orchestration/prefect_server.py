"""The Prefect server that a command talks to: a lasting one, or else a temporary one on the same database."""

import atexit
import os
import time
from functools import cache
from typing import Any

from radiofix.db.framework_databases import prefect_database
from radiofix.errors import InputError, UnreachableError
from radiofix.runtime.frameworks import PREFECT_SERVER_LOG, prefect_environment, running_prefect
from radiofix.runtime.ports import claim_port
from radiofix.runtime.processes import LOOPBACK, Running, Server, uvicorn_arguments
from radiofix.scheduler.client import PrefectApi
from radiofix.settings import Settings

PATIENCE_S = 20.0  # with a lasting server, which may be restarting


def use_prefect(settings: Settings) -> None:
    """For a process of our own, before it imports Prefect: keeps Prefect's files in the home, and its log quiet."""
    os.environ.update(prefect_environment(settings))


def prefect_url(settings: Settings) -> str:
    """The address of its API, once it answers."""
    if (url := running_prefect(settings)) is None:
        return _temporary_server(settings)
    deadline = time.monotonic() + PATIENCE_S
    with PrefectApi(settings, url) as prefect:
        while True:
            try:
                if prefect.post("flows/count") is None:
                    raise InputError(f"There is no Prefect API at {url}. Check RADIOFIX_PREFECT_URL.")
                return url
            except UnreachableError:
                if time.monotonic() > deadline:
                    raise UnreachableError(f"Prefect does not answer at {url}. Is its server running?") from None
                time.sleep(0.5)


@cache
def _temporary_server(settings: Settings) -> str:
    """Prefect can start one itself, but that one outlives a command that is killed."""
    port = claim_port(LOOPBACK, 0)
    server = Server("Prefect", LOOPBACK, port, "/api/health", uvicorn_arguments(port, "--factory", f"{__name__}:app"))
    environment = prefect_environment(settings) | prefect_database(settings) | {"PREFECT_UI_ENABLED": "false"}
    group = Running(settings.folder("logs"))
    group.start("Prefect-temporary", server.arguments, environment | PREFECT_SERVER_LOG)
    atexit.register(group.stop)
    group.wait_until_ready([server])
    return f"{server.url}/api"


def app() -> Any:
    from prefect.server.api.server import create_app

    from radiofix.scheduler.retries import retrying

    return retrying(create_app(ephemeral=True))
