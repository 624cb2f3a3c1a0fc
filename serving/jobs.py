"""The small interface through which the API reaches the flows: Prefect's own API."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from functools import cache
from typing import Any

import httpx
import msgspec

from radiofix.errors import ApiError, NotFoundError, RefusedError
from radiofix.frameworks import USER, password, running_prefect
from radiofix.jobs import DOING, JOB_FLOW, QUICK, RETRAIN_FLOW, SHARE, SLOW, TRAININGS, Ingest, Job, Order, Schedule
from radiofix.settings import Settings

LATEST = 30
WORKER_START_S = 45  # on a home's first start, the deployments come a while after the API does
BUSY_WAITS_S = (0, 0.1, 0.3, 1, 2, 4)  # Prefect answers 503 while its database is locked
_STATES = {"SCHEDULED": "queued", "COMPLETED": "done", "FAILED": "failed", "CRASHED": "failed", "CANCELLED": "failed"}
_trust = cache(httpx.create_ssl_context)  # reading the authorities takes longer than a call does


def tool_addresses(settings: Settings) -> dict[str, str]:
    if (prefect := running_prefect(settings)) is None:
        return {}
    mlflow = settings.folder("locks") / "mlflow-url"
    return {"prefect": prefect.removesuffix("/api")} | ({"mlflow": mlflow.read_text()} if mlflow.exists() else {})


class Jobs:
    """One site's."""

    def __init__(self, prefect: httpx.AsyncClient, site: str) -> None:
        self._prefect, self._site, self._tag = prefect, site, f"site:{site}"

    @classmethod
    @asynccontextmanager
    async def of(cls, settings: Settings, site: str) -> AsyncIterator["Jobs"]:
        if (url := await asyncio.to_thread(running_prefect, settings)) is None:
            raise RefusedError("This server runs no jobs. Start it with `radiofix up`, or use the command line.")
        auth, trust = (USER, await asyncio.to_thread(password, settings)), await asyncio.to_thread(_trust)
        try:
            async with httpx.AsyncClient(base_url=url, auth=auth, verify=trust, timeout=30, trust_env=False) as prefect:
                yield cls(prefect, site)
        except httpx.HTTPError as error:
            cause = f"answers {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else "is silent"
            raise ApiError(503, f"Prefect {cause}. Try again, or see its log.") from None

    async def start(self, order: Order, who: str) -> Job:
        """An order that is already under way is not started again."""
        for job in await self.latest():
            if job.state in ("queued", "running"):
                if job.order == order:
                    return job
                if isinstance(order, TRAININGS) and isinstance(job.order, TRAININGS):
                    raise RefusedError("This site is already training. Wait for that to end, or cancel it in Prefect.")
        deployment = await self._deployment(SLOW if isinstance(order, (Ingest, *TRAININGS)) else QUICK)
        parameters = {"site": self._site, "order": msgspec.to_builtins(order), "who": who}
        run = {"name": f"{order.kind}-{self._site}", "tags": [self._tag], "parameters": parameters}
        run["idempotency_key"] = secrets.token_hex(8)  # a second attempt then makes no second run
        return _job(await self._call(f"deployments/{deployment}/create_flow_run", run))

    async def latest(self) -> list[Job]:
        """The newest first."""
        wanted = {"tags": {"all_": [self._tag]}, "deployment_id": {"is_null_": False}}
        query = {"flow_runs": wanted, "sort": "EXPECTED_START_TIME_DESC", "limit": LATEST}
        return [_job(run) for run in await self._call("flow_runs/filter", query)]

    async def find(self, job_id: str) -> Job:
        run = await self._call(f"flow_runs/{job_id}")
        if run is None or self._tag not in run["tags"] or not run["deployment_id"]:
            raise NotFoundError(f"{self._site!r} has no such job.")
        return _job(run)

    async def schedule(self) -> Schedule | None:
        deployment = await self._call(f"deployments/name/{RETRAIN_FLOW}/{self._site}")
        return None if deployment is None else Schedule.of(deployment)

    async def _deployment(self, name: str) -> str:
        for _ in range(WORKER_START_S):
            if deployment := await self._call(f"deployments/name/{JOB_FLOW}/{name}"):
                return str(deployment["id"])
            await asyncio.sleep(1)
        raise ApiError(503, "The worker that runs jobs has not started. Try again, or see the log `schedules.log`.")

    async def _call(self, path: str, body: object = None) -> Any:
        """A GET, or with a body a POST. None is what does not exist."""
        for wait_s in BUSY_WAITS_S:
            await asyncio.sleep(wait_s)
            reply = await self._prefect.request("GET" if body is None else "POST", path, json=body)
            if reply.status_code != 503:
                break
        return None if reply.status_code == 404 and body is None else reply.raise_for_status().json()


def _job(run: dict[str, Any]) -> Job:
    state, labels = _STATES.get(run["state"]["type"], "running"), run["labels"] or {}
    ended = state in ("done", "failed")
    job = {
        "id": run["id"],
        "order": run["parameters"]["order"],
        "who": run["parameters"]["who"],
        "time": datetime.fromisoformat(run["created"]).timestamp(),
        "state": state,
        "text": (run["state"]["message"] or run["state"]["name"]) if ended else labels.get(DOING, "Starting."),
        "share": None if ended else labels.get(SHARE) or None,
    }
    return msgspec.convert(job, Job)
