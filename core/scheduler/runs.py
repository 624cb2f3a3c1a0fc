"""A site's jobs and scheduled trainings. Each is a Prefect run, which holds its order, progress and outcome."""

import secrets
import time
from datetime import UTC, datetime
from typing import Any

import msgspec

from radiofix.db.locks import lock
from radiofix.errors import NotFoundError, RefusedError
from radiofix.scheduler.client import PrefectApi
from radiofix.scheduler.deployments import JOB_FLOW, QUICK, RETRAIN_FLOW, SLOW, Deployments
from radiofix.settings import Settings
from radiofix.types.upkeep.jobs import SLOW_ORDERS, TRAININGS, Job, Order, Retrain, Schedule

DOING, SHARE = "radiofix.doing", "radiofix.share"  # a run's labels, which hold its progress
WORKER = "prefect.worker.name"  # the label that Prefect's worker gives a run when it takes it
SCHEDULE = "schedule"  # who asks for a scheduled run
LATEST = 30
UNDER_WAY = ["PENDING", "RUNNING", "CANCELLING"]
WORKER_STOPPED = "Its worker stopped before it ended. Start it again."
_STATES = {"SCHEDULED": "queued", "COMPLETED": "done", "FAILED": "failed", "CRASHED": "failed", "CANCELLED": "failed"}
_UNTAKEN_S = 30.0  # an idle worker finds a run within seconds
_CLOCKS_APART_S = 5.0  # ours and Prefect's; a run that it has just made must count as due
_UNLABELLED_S = 60.0  # a worker labels a run as it takes it


class SiteRuns:
    def __init__(self, prefect: PrefectApi, site: str) -> None:
        self._prefect, self._settings, self._site = prefect, prefect.settings, site
        self._deployments = Deployments(prefect)
        self._tag = self._deployments.names.site_tag(site)

    def start(self, order: Order, who: str) -> Job:
        """An order that is already under way is not started again, and a site has one training at a time."""
        with lock(self._settings, f"jobs-{self._site}"):
            under_way = [job for job in self._search(_in_states("SCHEDULED", *UNDER_WAY)) if job.state != "failed"]
            if same := [job for job in under_way if job.order == order and job.who != SCHEDULE]:
                return same[0]
            if isinstance(order, TRAININGS) and (
                any(isinstance(job.order, TRAININGS) for job in under_way) or is_training(self._settings, self._site)
            ):
                raise RefusedError("This site is already training. Wait for that to end, or cancel it in Prefect.")
            name = SLOW if isinstance(order, SLOW_ORDERS) else QUICK
            deployment = self._deployments.find(JOB_FLOW, name) or self._deployments.deploy(JOB_FLOW, name)
            run = {
                "name": f"{order.kind}-{self._site}",
                "tags": [self._tag],
                "parameters": {"site": self._site, "order": msgspec.to_builtins(order), "who": who},
                "idempotency_key": secrets.token_hex(8),  # a second attempt then makes no second run
            }
            return self._job(self._prefect.post(f"deployments/{deployment['id']}/create_flow_run", run))

    def latest(self, before_s: float | None = None) -> tuple[list[Job], float | None]:
        """A page of jobs, newest first, and the time before which the next page lies.

        However many came after them, those under way and the latest training are on the first page too.
        """
        earlier = {} if before_s is None else {"expected_start_time": {"before_": iso_time(before_s - 1e-6)}}
        jobs = self._search(earlier, LATEST + 1)
        if len(jobs) <= LATEST:
            return jobs, None
        jobs, next_s = jobs[:LATEST], jobs[LATEST - 1].time
        if before_s is None:
            jobs += self._search(_in_states("SCHEDULED", *UNDER_WAY))
            jobs += self._search({"name": {"any_": [f"train-{self._site}", f"retrain-{self._site}"]}}, limit=1)
        return sorted({job.id: job for job in jobs}.values(), key=lambda job: -job.time), next_s

    def find(self, job_id: str) -> Job:
        run = self._prefect.get(f"flow_runs/{job_id}")
        if run is None or self._tag not in run["tags"] or not run["deployment_id"]:
            raise NotFoundError(f"{self._site!r} has no such job.")
        job = self._job(run)
        if job.state != "done":
            return job
        results = self._prefect.post("artifacts/filter", {"artifacts": {"flow_run_id": {"any_": [job_id]}}})
        return msgspec.structs.replace(job, result=results[0]["data"] if results else None)

    def schedule(self) -> Schedule | None:
        """With its last and next run."""
        if (schedule := self._deployments.schedule(self._site)) is None:
            return None
        own = {"deployment_id": {"any_": [self._deployments.find(RETRAIN_FLOW, self._site)["id"]]}}
        coming = own | _in_states("SCHEDULED") | {"expected_start_time": {"after_": iso_time(time.time())}}
        query = {"flow_runs": coming, "sort": "EXPECTED_START_TIME_ASC", "limit": 1}
        next_runs = [] if schedule.paused else self._prefect.post("flow_runs/filter", query)
        return msgspec.structs.replace(
            schedule,
            next_run=next((seconds(run["expected_start_time"]) for run in next_runs), None),
            last_run=next(iter(self._search(own | {"tags": None}, limit=1)), None),
        )

    def _search(self, conditions: dict[str, Any], limit: int = LATEST) -> list[Job]:
        """Prefect makes a cron line's runs ahead of their time. Those are left out."""
        ours = {"tags": {"all_": [self._tag]}, "deployment_id": {"is_null_": False}}
        is_due = {"expected_start_time": {"before_": iso_time(time.time() + _CLOCKS_APART_S)}}
        query = {"flow_runs": ours | is_due | conditions, "sort": "EXPECTED_START_TIME_DESC", "limit": limit}
        return [self._job(run) for run in self._prefect.post("flow_runs/filter", query)]

    def _job(self, run: dict[str, Any]) -> Job:
        state, text = self._state(run)
        share = (run["labels"] or {}).get(SHARE) if state == "running" else None
        job = {
            "id": run["id"],
            "order": run["parameters"].get("order", msgspec.to_builtins(Retrain())),
            "who": run["parameters"].get("who", SCHEDULE),
            "time": seconds(run["expected_start_time"]),
            "state": state,
            "text": text,
            "share": share or None,
        }
        return msgspec.convert(job, Job)

    def _state(self, run: dict[str, Any]) -> tuple[str, str]:
        kind = run["state"]["type"]
        state = _STATES.get(kind, "running")
        if state in ("done", "failed"):
            text = run["state"]["message"] or run["state"]["name"]
            unforeseen = kind == "CRASHED" or text.startswith("Flow run encountered an exception")  # Prefect's words
            if unforeseen and text != WORKER_STOPPED:
                text += "\nSee its log in Prefect, and start it again."
            return state, text
        if state == "running" and is_orphan(self._settings, run):
            return "failed", WORKER_STOPPED
        if state == "queued" and time.time() - seconds(run["expected_start_time"]) > _UNTAKEN_S:
            return state, "It waits for a free worker. If no other job is running, start one with `radiofix worker`."
        return state, (run["labels"] or {}).get(DOING, "Starting.")


def is_orphan(settings: Settings, run: dict[str, Any]) -> bool:
    """Prefect shows a run whose worker is gone as running, for ever. A worker holds a lock while it lives."""
    if worker := (run["labels"] or {}).get(WORKER):
        return not _is_held(settings, worker_lock(worker))
    return time.time() - seconds(run["updated"]) > _UNLABELLED_S


def is_training(settings: Settings, site: str) -> bool:
    """Whether a command, a job or a schedule is training the site now."""
    return _is_held(settings, training_lock(site))


def training_lock(site: str) -> str:
    return f"retrain-{site}"


def worker_lock(worker: str) -> str:
    return f"worker-{worker}"


def iso_time(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, UTC).isoformat()


def _is_held(settings: Settings, name: str) -> bool:
    try:
        with lock(settings, name, timeout_s=0):
            return False
    except TimeoutError:
        return True


def _in_states(*types: str) -> dict[str, Any]:
    return {"state": {"type": {"any_": types}}}


def seconds(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
