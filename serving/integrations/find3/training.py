"""FIND3's calls that train a model, change what it learns from, or say how good it is."""

import asyncio
import math
import time
from datetime import UTC, datetime

import msgspec
from litestar import delete, get
from litestar.params import FromPath

from radiofix.errors import InputError
from radiofix.runtime.frameworks import CHAMPION
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import ADMINS, READERS, SENDERS
from radiofix.serving.integrations.find3.access import Reply, admit, success
from radiofix.serving.integrations.prefect import Jobs
from radiofix.store.evidence import Comparison, load_evidence
from radiofix.types.scans import Name
from radiofix.types.upkeep.jobs import Compare, Job, Order, Relabel, Retrain

WAIT_S = 25.0  # FIND3 answers once it is done. We wait too, but for less than a client's usual timeout.
POLL_S = 0.5


@get("api/v1/calibrate/{family:str}")
async def calibrate(request: ApiRequest, family: FromPath[str]) -> Reply:
    await admit(request, family, SENDERS)
    job = await _run(request, Retrain())
    return success(f"calibrated data. {job.text}" if job.state == "done" else "calibrating: the training goes on")


@delete("api/v1/location/{family:str}/{device:path}", status_code=200)  # it shares its path with a device's location
async def delete_location(request: ApiRequest, family: FromPath[str], device: FromPath[str]) -> Reply:
    await admit(request, family, ADMINS)
    job = await _run(request, Relabel(zone=msgspec.convert(device, Name)))
    doing = "deleted" if job.state == "done" else "deleting"
    return success(f"{doing} location '{device}' for {family}")


@get("api/v1/efficacy/{family:str}")
async def efficacy(request: ApiRequest, family: FromPath[str]) -> Reply:
    """How often the champion gives each room rightly, on scans that it has not learned from."""
    await admit(request, family, READERS)
    versions = await asyncio.to_thread(request.worker.registry.versions, request.site.name)
    if (champion := next((one for one in versions if CHAMPION in one.aliases), None)) is None:
        raise InputError("There is no model yet. Learn some rooms, and calibrate.")
    compared = await request.on_site(load_evidence, Comparison, champion.version)
    if not (compared and compared.version.zones):
        await _run(request, Compare(version=champion.version))
        compared = await request.on_site(load_evidence, Comparison, champion.version)
    if not (compared and compared.version.zones):
        raise InputError("The model has not been judged on any room yet.")
    rooms = {room: _binary_stats(compared.version.zones, room) for room in compared.version.zones}
    figures = {
        "accuracy_breakdown": {room: stats["sensitivity"] for room, stats in rooms.items()},
        "confusion_metrics": {champion.model: rooms},
        "last_calibration_time": datetime.fromtimestamp(champion.created_s, UTC),
    }
    return success("got stats", efficacy=figures)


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


def _binary_stats(confusion: dict[str, dict[str, int]], room: str) -> dict[str, float]:
    """One room against all the others. `confusion` counts scans by their true room, and then by the one given."""
    hits, inside = confusion[room].get(room, 0), sum(confusion[room].values())
    given = sum(row.get(room, 0) for row in confusion.values())
    total = sum(sum(row.values()) for row in confusion.values())
    rejections = total - inside - (given - hits)
    sensitivity, specificity = hits / inside, rejections / max(total - inside, 1)
    spread = math.sqrt(inside * given * (total - inside) * (total - given))
    return {
        "true_positives": hits,
        "false_positives": given - hits,
        "true_negatives": rejections,
        "false_negatives": inside - hits,
        "sensitivity": sensitivity,
        "specificity": specificity,
        "informedness": sensitivity + specificity - 1,
        "mcc": (hits * total - inside * given) / spread if spread else 0.0,
    }


HANDLERS = [calibrate, delete_location, efficacy]
