"""The flow that carries out the API's orders, with the code that the commands use. Each imports only what it needs."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx
import msgspec

from radiofix.errors import InputError, RadiofixError, RefusedError
from radiofix.flows.orchestration import schedules
from radiofix.flows.orchestration.prefect_setup import flow
from radiofix.flows.readers.hints import parse_hints
from radiofix.progress import listener, note
from radiofix.settings import Settings
from radiofix.store.files import copy_files, remove_files
from radiofix.store.journal import acting
from radiofix.types import jobs

# isort: split
from prefect import get_client
from prefect.runtime import flow_run
from prefect.states import Completed, Failed, State

if TYPE_CHECKING:
    from radiofix.flows.training.registry import Registry

REPORT_S = 1.0  # between two reports of one step's progress


@flow(name=jobs.JOB_FLOW, persist_result=False)
def job_flow(site: str, order: dict[str, Any], who: str) -> State:
    """Its final state's message is the outcome, or the cause of a refusal."""
    acting.set(who)
    listener.set(_reporter(flow_run.id))
    try:
        with _pulsing(flow_run.id):
            return Completed(message=_carry_out(site, msgspec.convert(order, jobs.Order)))
    except RadiofixError as error:
        return Failed(message=str(error))


def _carry_out(site: str, order: jobs.Order) -> str:
    if isinstance(order, jobs.Ingest):
        return _ingest(site, order)
    if isinstance(order, jobs.Reschedule):
        return _reschedule(site, order)
    from radiofix.flows.training import comparisons as evidence
    from radiofix.flows.training import promotion
    from radiofix.flows.training.registry import Registry

    registry = Registry(Settings.load(), site)
    match order:
        case jobs.Promote():
            note("Judging it at the gate.")
            if not (decision := promotion.promote(registry, order.version, order.force, order.reason)).promoted:
                raise RefusedError(str(decision))
            return str(decision)
        case jobs.Rollback():
            return str(promotion.rollback(registry, order.reason))
        case jobs.Compare():
            note("Running it on the gate tracks.")
            evidence.compare_version(registry, order.version)
            return f"Version {order.version} is judged."
        case jobs.Check():
            note("Comparing the latest scans with the survey.")
            return str(evidence.check_site(registry))
    outcome = _train(registry, order)
    evidence.compare_aliases(registry)
    return outcome


def _train(registry: "Registry", order: jobs.Train | jobs.Retrain) -> str:
    note("Loading the survey.")
    from radiofix.flows.training.flow import train_flow
    from radiofix.flows.upkeep.retraining import retrain_flow

    if isinstance(order, jobs.Train):
        return train_flow(registry.site, None, order.model, order.settings, promote=order.promote).reason
    schedule = schedules.find_schedule(registry.site) or jobs.Schedule(site=registry.site)
    return retrain_flow(registry.site, schedule.model, schedule.settings).reason


def _ingest(site: str, order: jobs.Ingest) -> str:
    settings = Settings.load()
    note("Reading and checking the files.")
    from radiofix.flows.ingest.flow import ingest_flow
    from radiofix.flows.ingest.survey_map import map_survey

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "The upload"
        copy_files(upload := jobs.uploads_folder(settings, site) / order.upload, folder)
        remove_files(upload)
        files, notes, report = list(folder.glob("*")), list[str](), listener.get()
        listener.set(lambda text, share: notes.append(text) if share is None else report(text, share))
        try:
            # Of several files, those that are no surveys are passed over, as they are in a folder.
            hints = parse_hints(order.columns, order.missing, order.units)
            ingested = ingest_flow(site, files if len(files) == 1 else [folder], hints=hints)
        except RadiofixError as error:
            raise InputError(str(error).replace(f"{folder}/", "").replace(f"{scratch}/", "")) from None
    map_survey(settings, site)
    return "\n".join([str(msgspec.structs.replace(ingested, report=None)), *notes]).replace(f"{folder}/", "")


def _reschedule(site: str, order: jobs.Reschedule) -> str:
    """The method and settings of the schedule before stay."""
    before = schedules.find_schedule(site)
    if not (order.cron or order.on_data or order.on_drift):
        if before:
            schedules.remove_schedule(site)
        return f"{site} no longer retrains by itself."
    schedule = msgspec.structs.replace(before or jobs.Schedule(site=site), **msgspec.structs.asdict(order))
    schedules.save_schedule(schedule)
    return str(schedule)


def _reporter(run_id: Any) -> Callable[[str, float | None], None]:
    reported_s = 0.0

    def report(text: str, share: float | None) -> None:
        nonlocal reported_s
        if not share or time.monotonic() - reported_s >= REPORT_S:
            reported_s = time.monotonic()
            _label(run_id, {jobs.DOING: text, jobs.SHARE: share or 0.0})

    return report


@contextmanager
def _pulsing(run_id: Any) -> Iterator[None]:
    """Prefect takes a run whose worker was stopped for running, for ever. By this the API tells the two apart."""
    ended = threading.Event()

    def pulse() -> None:
        while not ended.wait(jobs.PULSE_S):
            _label(run_id, {jobs.PULSE: time.time()})

    threading.Thread(target=pulse, daemon=True, name="pulse").start()
    try:
        yield
    finally:
        ended.set()


def _label(run_id: Any, labels: dict[str, Any]) -> None:
    with suppress(httpx.HTTPError), get_client(sync_client=True) as client:  # no training ends for this
        client.update_flow_run_labels(run_id, labels)
