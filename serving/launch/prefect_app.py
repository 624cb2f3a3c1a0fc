"""Prefect's lasting server, set up for a machine that is idle most of the time."""

import asyncio
import os
import subprocess
import sys
from contextlib import suppress
from datetime import timedelta
from functools import partial
from importlib.metadata import version
from typing import Any

from starlette.types import ASGIApp, Receive, Scope, Send

from radiofix.scheduler.dispatcher import doorbell
from radiofix.scheduler.retries import retrying
from radiofix.settings import Settings

POLL_S = 2.0  # of the server's own queue of chores, in place of ten times a second
_SET_UP = ("DATABASE_MIGRATE_ON_START", "REGISTER_BLOCKS_ON_START", "MEMOIZE_BLOCK_AUTO_REGISTRATION")
_QUEUES_A_RUN = ("/create_flow_run", "/flow_runs/", "/set_state", "/resume", "/schedule")


def app() -> ASGIApp:
    settings = Settings.load()
    _set_up_apart(settings)
    os.environ.update({f"PREFECT_SERVER_{step}": "false" for step in _SET_UP})
    from prefect.server.api.server import create_app

    with suppress(ImportError):  # a later Prefect may do its chores another way
        _poll_less()
    prefect, bell = retrying(create_app(final=True)), doorbell(settings)

    async def ringing(scope: Scope, receive: Receive, send: Send) -> None:
        await prefect(scope, receive, send)
        if scope.get("method") == "POST" and scope["path"].endswith(_QUEUES_A_RUN):
            with suppress(OSError):  # the dispatcher then finds the run at its next heartbeat
                bell.touch()

    return ringing


def _set_up_apart(settings: Settings) -> None:
    """Making the tables and block types imports Alembic and every plug-in, which would hold 60 MB here for good.

    The home's own database needs it once for each release of Prefect. Of PostgreSQL's state, the home knows nothing.
    """
    done, release = settings.folder("prefect") / "set-up-for", version("prefect")
    is_current = done.with_name("prefect.db").exists() and done.exists() and done.read_text() == release
    if settings.database_url or not is_current:
        done.unlink(missing_ok=True)  # or a set-up that is cut short would pass for a whole one
        subprocess.run([sys.executable, "-P", "-m", __name__], check=True)
        with suppress(OSError):  # on a full disk, it is only done again
            done.write_text("" if settings.database_url else release)


async def _set_up() -> None:
    from prefect.server.api.server import create_app

    server = create_app(ephemeral=True)
    async with server.router.lifespan_context(server):
        pass


def _poll_less() -> None:
    """Prefect has no setting for this, and it is half of what an idle server does."""
    from burner_redis.pubsub import PubSub
    from docket import Worker
    from prefect.server.api import background_workers

    pause, get_message = timedelta(seconds=POLL_S), PubSub.get_message

    async def next_message(self: Any, ignore_subscribe_messages: bool = False, timeout: float | None = 0.0) -> Any:
        while (message := await get_message(self, ignore_subscribe_messages)) is None and timeout != 0:
            await asyncio.sleep(POLL_S)
            timeout = None if timeout is None else 0
        return message

    PubSub.get_message = next_message
    slower = partial(Worker, minimum_check_interval=pause, scheduling_resolution=pause)
    background_workers.Worker = slower  # type: ignore[assignment, misc]


if __name__ == "__main__":
    asyncio.run(_set_up())
