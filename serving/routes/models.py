"""A site's models and their evidence, and the jobs that change them."""

import asyncio
import re
from typing import Annotated
from uuid import UUID

from litestar.params import FromPath, FromQuery, JSONBody, RawBody
from msgspec import Meta, Struct

from radiofix.errors import InputError, NotFoundError
from radiofix.registry.versions import Version
from radiofix.runtime.frameworks import CHAMPION
from radiofix.serving.http.cursors import from_cursor, to_cursor
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import ADMINS, READERS, Route
from radiofix.serving.integrations.methods import method_settings
from radiofix.serving.integrations.prefect import Jobs, prefect_address
from radiofix.store.evidence import Checkup, Comparison, dataset_hash, load_evidence
from radiofix.store.files import files_under, replacing
from radiofix.store.journal import Decision, load_journal
from radiofix.store.surveys.survey_files import uploads_folder
from radiofix.types.sites import Canary
from radiofix.types.upkeep.jobs import UPLOAD_ID, Job, Order, Schedule, Setting, UploadOrder, VersionNumber

MAX_FILE_NAME_BYTES = 200
PastTime = Annotated[float, Meta(ge=1, le=1e10)]


class ModelsReply(Struct):
    versions: list[Version]
    journal: list[Decision]  # oldest first
    rollback_to: int | None
    dataset: str  # the current one
    canary: Canary | None


class ComparisonReply(Struct):
    comparison: Comparison | None
    current: bool  # whether it is of today's dataset and champion; if not, a `compare` job renews it


class CheckupReply(Struct):
    checkup: Checkup | None


class JobsReply(Struct):
    jobs: list[Job]
    next: str | None = None


class MethodsReply(Struct):
    methods: dict[str, list[Setting]]


class ScheduleReply(Struct):
    schedule: Schedule | None


class Uploaded(Struct):
    size_bytes: int


async def models(request: ApiRequest) -> ModelsReply:
    """The versions with their metrics and aliases, and who promoted, refused or rolled back what."""
    versions = await asyncio.to_thread(request.worker.registry.versions, request.site.name)
    champion = next((version.version for version in versions if CHAMPION in version.aliases), None)
    journal = await request.on_site(load_journal, champion)
    before = journal.before({version.version for version in versions} - {champion})
    dataset = await request.on_site(dataset_hash)
    return ModelsReply(versions, list(journal.decisions), before, dataset, request.site.canary)


async def comparison(request: ApiRequest, version: FromPath[VersionNumber]) -> ComparisonReply:
    """A version beside the champion on the gate tracks: error percentiles, an error map and the gate's reasons."""
    found = await request.on_site(load_evidence, Comparison, version)
    champions = await asyncio.to_thread(request.worker.registry.champions)
    dataset = await request.on_site(dataset_hash)
    return ComparisonReply(found, bool(found and found.holds_for(dataset, champions.get(request.site.name))))


async def health(request: ApiRequest) -> CheckupReply:
    """The latest check for drift, with the reference tags and the shadow."""
    return CheckupReply(await request.on_site(load_evidence, Checkup))


async def schedule(request: ApiRequest) -> ScheduleReply:
    """When the site retrains by itself. A `reschedule` job changes it."""
    async with Jobs.of(request.worker.settings, request.site.name) as site_jobs:
        return ScheduleReply(await site_jobs.schedule())


async def upload(request: ApiRequest, upload: FromPath[str], name: FromPath[str], body: RawBody) -> Uploaded:
    """Add a survey file to an upload, whose id the caller makes up. An `ingest` job then reads them all."""
    if not re.fullmatch(UPLOAD_ID, upload):
        raise InputError("An upload's id has up to 64 letters, digits, '-' and '_'.")
    if not (re.fullmatch(r"[^./\\][^/\\]*", name) and name.isprintable() and len(name.encode()) <= MAX_FILE_NAME_BYTES):
        raise InputError(f"A file's name has up to {MAX_FILE_NAME_BYTES} bytes, no slash, and no dot at its start.")
    await prefect_address(request.worker.settings)  # without jobs, nothing would ever read the file or remove it

    def store() -> None:
        with replacing(uploads_folder(request.worker.settings, request.site.name) / upload / name) as draft:
            draft.write_bytes(body)

    await asyncio.to_thread(store)
    return Uploaded(len(body))


async def start_job(request: ApiRequest, data: JSONBody[Order]) -> Job:
    """Start a job, such as an ingest, a training, a promotion or a rollback, as a Prefect run."""
    async with Jobs.of(request.worker.settings, request.site.name) as site_jobs:
        if isinstance(data, UploadOrder):
            folder = uploads_folder(request.worker.settings, request.site.name) / data.upload
            if not await asyncio.to_thread(files_under, folder):
                raise NotFoundError(f"The upload {data.upload!r} has no files. Send them first.")
        return await site_jobs.start(data, f"{request.grant.name or 'token'} ({request.grant.id})")


async def jobs(request: ApiRequest, cursor: FromQuery[str | None] = None) -> JobsReply:
    """Jobs and scheduled runs, newest first."""
    async with Jobs.of(request.worker.settings, request.site.name) as site_jobs:
        found, next_s = await site_jobs.latest(from_cursor(cursor, PastTime))
    return JobsReply(found, to_cursor(next_s))


async def job(request: ApiRequest, id: FromPath[UUID]) -> Job:
    """A job's progress or outcome."""
    async with Jobs.of(request.worker.settings, request.site.name) as site_jobs:
        return await site_jobs.find(str(id))


async def methods(request: ApiRequest) -> MethodsReply:
    """The training methods, with their settings. The first call takes some seconds."""
    return MethodsReply(await asyncio.to_thread(method_settings))


ROUTES = [
    Route("GET", "/v1/methods", READERS, methods),
    Route("GET", "models", READERS, models),
    Route("GET", "models/{version}/comparison", READERS, comparison),
    Route("GET", "health", READERS, health),
    Route("GET", "schedule", READERS, schedule),
    Route("PUT", "uploads/{upload}/{name}", ADMINS, upload),
    Route("POST", "jobs", ADMINS, start_job),
    Route("GET", "jobs", READERS, jobs),
    Route("GET", "jobs/{id}", READERS, job),
]
