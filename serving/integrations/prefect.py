"""The small interface through which the API reaches the flows: Prefect's own API."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from functools import cache
from typing import Any

import httpx
import msgspec

from radiofix.errors import ApiError, NotFoundError, RefusedError
from radiofix.runtime.frameworks import USER, password, running_prefect
from radiofix.settings import Settings
from radiofix.types.jobs import (
    DOING,
    JOB_FLOW,
    PULSE_S,
    QUICK,
    RETRAIN_FLOW,
    SHARE,
    SLOW,
    TRAININGS,
    Ingest,
    Job,
    Order,
    Schedule,
)

LATEST = 30
WORKER_START_S = 45  # on a home's first start, the deployments come a while after the API does
BUSY_WAITS_S = (0, 0.1, 0.3, 1, 2, 4)  # Prefect answers 503 while its database is locked
_STATES = {"SCHEDULED": "queued", "COMPLETED": "done", "FAILED": "failed", "CRASHED": "failed", "CANCELLED": "failed"}
# A run that Prefect has not heard of for this long has lost its worker. A pending one is still importing.
_LOST_S = {"RUNNING": 6 * PULSE_S, "CANCELLING": 6 * PULSE_S, "PENDING": 600.0}
_UNTAKEN_S = 30.0  # an idle worker asks for runs every two seconds
_trust = cache(httpx.create_ssl_context)  # reading the authorities takes longer than a call does


def tool_addresses(settings: Settings) -> dict[str, str]:
    """As a browser reaches them: by the settings, or else where this server does."""
    prefect, announced = running_prefect(settings), settings.folder("locks") / "mlflow-url"
    found = {
        "mlflow": settings.mlflow_link or (prefect and announced.exists() and announced.read_text()),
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
    """One site's."""

    def __init__(self, prefect: httpx.AsyncClient, site: str) -> None:
        self._prefect, self._site, self._tag = prefect, site, f"site:{site}"

    @classmethod
    @asynccontextmanager
    async def of(cls, settings: Settings, site: str) -> AsyncIterator["Jobs"]:
        url = await prefect_address(settings)
        auth, trust = (USER, await asyncio.to_thread(password, settings)), await asyncio.to_thread(_trust)
        try:
            async with httpx.AsyncClient(base_url=url, auth=auth, verify=trust, timeout=30, trust_env=False) as prefect:
                yield cls(prefect, site)
        except httpx.HTTPError as error:
            status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None
            remedy = "Give both the same RADIOFIX_PASSWORD." if status == 401 else "Try again, or see its log."
            raise ApiError(503, f"Prefect {f'answers {status}' if status else 'is silent'}. {remedy}") from None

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
        raise ApiError(
            503, "No worker has started yet. Try again, or see the log of `radiofix up` or `radiofix worker`."
        )

    async def _call(self, path: str, body: object = None) -> Any:
        """A GET, or with a body a POST. None is what does not exist."""
        for wait_s in BUSY_WAITS_S:
            await asyncio.sleep(wait_s)
            reply = await self._prefect.request("GET" if body is None else "POST", path, json=body)
            if reply.status_code != 503:
                break
        return None if reply.status_code == 404 and body is None else reply.raise_for_status().json()


def _job(run: dict[str, Any]) -> Job:
    state, text = _standing(run)
    job = {
        "id": run["id"],
        "order": run["parameters"]["order"],
        "who": run["parameters"]["who"],
        "time": datetime.fromisoformat(run["created"]).timestamp(),
        "state": state,
        "text": text,
        "share": (run["labels"] or {}).get(SHARE) or None if state == "running" else None,
    }
    return msgspec.convert(job, Job)


def _standing(run: dict[str, Any]) -> tuple[str, str]:
    kind, silent_s = run["state"]["type"], time.time() - datetime.fromisoformat(run["updated"]).timestamp()
    state = _STATES.get(kind, "running")
    if state in ("done", "failed"):
        text = run["state"]["message"] or run["state"]["name"]
        unforeseen = kind == "CRASHED" or text.startswith("Flow run encountered an exception")  # in Prefect's words
        return state, text + "\nSee its log in Prefect, and start it again." * unforeseen
    if silent_s > _LOST_S.get(kind, float("inf")):
        return "failed", "Its worker stopped before it ended. Start it again."
    if state == "queued" and silent_s > _UNTAKEN_S:
        return state, "It waits for a free worker. If no other job is running, start one with `radiofix worker`."
    return state, (run["labels"] or {}).get(DOING, "Starting.")
