"""FIND3's calls that train a model, change what it learns from, or say how good it is."""

import asyncio
import time

from litestar import get
from litestar.params import FromPath

from radiofix.errors import InputError
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import SENDERS
from radiofix.serving.integrations.find3.access import Reply, admit, success
from radiofix.serving.integrations.prefect import Jobs
from radiofix.types.jobs import Job, Order, Retrain

WAIT_S = 25.0  # FIND3 answers once it is done. We wait too, but for less than a client's usual timeout.
POLL_S = 0.5


@get("api/v1/calibrate/{family:str}")
async def calibrate(request: ApiRequest, family: FromPath[str]) -> Reply:
    await admit(request, family, SENDERS)
    job = await _run(request, Retrain())
    return success(f"calibrated data. {job.text}" if job.state == "done" else "calibrating: the training goes on")


async def _run(request: ApiRequest, order: Order) -> Job:
    """Gives the job once it is done, or as it stands after the wait."""
    async with Jobs.of(request.worker.settings, request.site.name) as jobs:
        job = await jobs.start(order, f"{request.grant.name or 'token'} ({request.grant.id})")
        until_s = time.monotonic() + WAIT_S
        while job.state in ("queued", "running") and time.monotonic() < until_s:
            await asyncio.sleep(POLL_S)
            job = await jobs.find(job.id)
    if job.state == "failed":
        raise InputError(job.text)
    return job


HANDLERS = [calibrate]
