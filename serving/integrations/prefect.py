"""How the API's routes reach the flows, which is through Prefect's own API."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from radiofix.errors import ApiError, InputError, RefusedError, UnreachableError
from radiofix.runtime.frameworks import running_prefect
from radiofix.scheduler.client import PrefectApi
from radiofix.scheduler.runs import SiteRuns
from radiofix.settings import Settings
from radiofix.types.upkeep.jobs import Job, Order, Schedule

Result = TypeVar("Result")


def tool_addresses(settings: Settings) -> dict[str, str]:
    """As a browser reaches them: by the settings, or else where this server does."""
    prefect, announced = running_prefect(settings), settings.folder("locks") / "mlflow-url"
    found = {
        "mlflow": settings.mlflow_link
        or settings.mlflow_url
        or (prefect and announced.exists() and announced.read_text()),
        "prefect": settings.prefect_link or (prefect and prefect.removesuffix("/api")),
    }
    return {tool: address.rstrip("/") for tool, address in found.items() if address}


async def prefect_address(settings: Settings) -> str:
    if (url := await asyncio.to_thread(running_prefect, settings)) is None:
        raise RefusedError(
            "This server runs no jobs. Start it with `radiofix up`, set RADIOFIX_PREFECT_URL, or use the command line."
        )
    return url


class Jobs:
    """One site's runs, each call in a thread."""

    def __init__(self, settings: Settings, url: str, site: str) -> None:
        self._settings, self._url, self._site = settings, url, site

    @classmethod
    @asynccontextmanager
    async def of(cls, settings: Settings, site: str) -> AsyncIterator["Jobs"]:
        yield cls(settings, await prefect_address(settings), site)

    async def start(self, order: Order, who: str) -> Job:
        return await self._call(lambda runs: runs.start(order, who))

    async def latest(self, before_s: float | None = None) -> tuple[list[Job], float | None]:
        return await self._call(lambda runs: runs.latest(before_s))

    async def find(self, job_id: str) -> Job:
        return await self._call(lambda runs: runs.find(job_id))

    async def schedule(self) -> Schedule | None:
        return await self._call(SiteRuns.schedule)

    async def _call(self, action: Callable[[SiteRuns], Result]) -> Result:
        def call() -> Result:
            with PrefectApi(self._settings, self._url) as prefect:
                return action(SiteRuns(prefect, self._site))

        try:
            return await asyncio.to_thread(call)
        except (InputError, UnreachableError) as error:  # a wrong password is the server's fault, not the caller's
            raise ApiError(503, str(error)) from None
