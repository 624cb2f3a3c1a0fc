"""What `up` and `worker` keep running: it looks for runs that are due, and only then starts Prefect's worker.

That worker takes over a hundred megabytes and keeps the server busy, while most hours have nothing for it to do.
"""

import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from radiofix.db.connections import FAILURES, opened
from radiofix.db.locks import StillHeld, in_use, lock
from radiofix.errors import RadiofixError
from radiofix.runtime.frameworks import prefect_environment
from radiofix.runtime.processes import STOP_S, Running
from radiofix.scheduler.client import PrefectApi
from radiofix.scheduler.deployments import ALL_SITES, JOB_FLOW, QUICK, RETRAIN_FLOW, SLOW, WATCH_FLOW, Deployments
from radiofix.scheduler.offline_runs import report_offline_runs
from radiofix.scheduler.runs import (
    SCHEDULE,
    UNDER_WAY,
    WORKER,
    WORKER_STOPPED,
    is_orphan,
    iso_time,
    seconds,
    worker_lock,
)
from radiofix.settings import Settings
from radiofix.store.activity import activity
from radiofix.store.journal import Decision, record_decision
from radiofix.store.sites import site_exists, site_names

POLL_S = 1.0
ASK_S = 2.0  # between questions to a server elsewhere, which cannot ring the doorbell
HEARTBEAT_S = 30  # Prefect shows a pool as not ready after three missed ones
QUIET_WATCH_S = 3600.0  # between watches while nothing arrives or changes
RETRY_S = 10.0
LINGER_S, WATCH_LINGER_S = 60, 5  # of an idle worker. Someone at the console seldom starts just one job.


def doorbell(settings: Settings) -> Path:
    """The home's own server touches this when it may have queued a run, which spares it being asked all day."""
    return settings.folder("locks") / "prefect-queued"


class Dispatcher:
    def __init__(self, prefect: PrefectApi, name: str, logs: Path | None) -> None:
        self._prefect, self._settings, self._name = prefect, prefect.settings, name
        self._deployments, self.workers = Deployments(prefect), Running(logs)
        self._pools = [self._deployments.names.pool, self._deployments.names.quick_pool]
        self._beat_s = self._watched_s = self._retry_at_s = 0.0
        self._next_watch_s = time.time() + self._settings.watch_s
        self._activity: object = None
        self._doorbell, self._rung_ns = doorbell(self._settings), 0
        self._ask_at_s, self._started_for = 0.0, ""

    def prepare(self) -> None:
        """Make the deployments, bring stored ones up to date, and settle what happened while nothing was running."""
        for flow, name in ((JOB_FLOW, SLOW), (JOB_FLOW, QUICK), (WATCH_FLOW, ALL_SITES)):
            self._deployments.deploy(flow, name)
        for site in site_names(self._settings):
            deployment = self._deployments.find(RETRAIN_FLOW, site)
            if deployment and self._deployments.names.site_tag(site) not in deployment["tags"]:
                pauses, schedule = self._deployments.pauses(site), self._deployments.schedule(site)
                assert schedule
                self._deployments.save_schedule(schedule)
                self._deployments.pause(site, *pauses)
        self._end_orphans()
        report_offline_runs(self._prefect)

    def poll(self) -> None:
        now_s = time.time()
        if now_s - self._beat_s > HEARTBEAT_S:
            self._beat_s = now_s
            for pool in self._pools:
                beat = {"name": self._name, "heartbeat_interval_seconds": HEARTBEAT_S}
                self._prefect.post(f"work_pools/{pool}/workers/heartbeat", beat)
                # Asking as a worker does is what makes the UI show the deployments as ready.
                self._prefect.post(f"work_pools/{pool}/get_scheduled_flow_runs", {"limit": 1})
        if now_s >= self._next_watch_s:
            self._next_watch_s = now_s + self._settings.watch_s
            self._queue_watch(now_s)
        if self.workers.parts:
            [worker] = self.workers.parts
            if worker.process.poll() is None:
                return
            if worker.process.returncode:
                self._retry_at_s = now_s + RETRY_S
                worker.kill_leftovers()
            self._end_orphans(own_too=True)
            self.workers.parts.clear()
        if now_s >= self._retry_at_s and (due := self._due_run(now_s)):
            # A watch that the last worker left is held up, as by a paused pool, and would start one after another.
            linger_s = WATCH_LINGER_S if due["name"] == WATCH_FLOW and due["id"] != self._started_for else LINGER_S
            self._started_for = due["id"]
            environment = prefect_environment(self._settings)
            environment |= {"PREFECT_API_URL": self._prefect.url, "RADIOFIX_HOME": str(self._settings.home)}
            arguments = ["radiofix.flows.orchestration.worker", self._name, *self._pools, str(linger_s)]
            self.workers.start("Schedules", arguments, environment)

    def _due_run(self, now_s: float) -> Any:
        """Prefect's scheduler does not ring, but makes its runs so far ahead that one look a heartbeat will do."""
        rung_ns = self._doorbell.stat().st_mtime_ns if self._doorbell.exists() else 0
        if rung_ns == self._rung_ns and 0 < self._ask_at_s - now_s <= HEARTBEAT_S + 1:  # more, if the clock went back
            return None
        ask_at_s = now_s + (ASK_S if self._settings.prefect_url else HEARTBEAT_S)
        soon = {
            "state": {"type": {"any_": ["SCHEDULED"]}},
            "next_scheduled_start_time": {"before_": iso_time(ask_at_s + 1)},
        }
        query = {"flow_runs": soon, "work_pools": {"name": {"any_": self._pools}}}
        runs = self._prefect.post("flow_runs/filter", query | {"sort": "NEXT_SCHEDULED_START_TIME_ASC", "limit": 1})
        self._rung_ns = rung_ns
        self._ask_at_s = seconds(runs[0]["next_scheduled_start_time"]) - 1 if runs else ask_at_s
        return runs[0] if runs and now_s >= self._ask_at_s else None

    def _queue_watch(self, now_s: float) -> None:
        with opened(self._settings) as database:
            latest = activity(database)
        if latest == self._activity and now_s - self._watched_s < QUIET_WATCH_S:
            return
        deployment = self._deployments.find(WATCH_FLOW, ALL_SITES) or self._deployments.deploy(WATCH_FLOW, ALL_SITES)
        queued = {"deployment_id": {"any_": [deployment["id"]]}, "state": {"type": {"any_": ["SCHEDULED"]}}}
        if not deployment["paused"] and not self._prefect.post("flow_runs/count", {"flow_runs": queued}):
            period = int(now_s // self._settings.watch_s)  # several workers then make one run between them
            run = {"name": WATCH_FLOW, "idempotency_key": f"{deployment['id']}-{period}"}
            self._prefect.post(f"deployments/{deployment['id']}/create_flow_run", run)
        self._activity, self._watched_s = latest, now_s

    def _end_orphans(self, own_too: bool = False) -> None:
        query = {"flow_runs": {"state": {"type": {"any_": UNDER_WAY}}}, "work_pools": {"name": {"any_": self._pools}}}
        for run in self._prefect.post("flow_runs/filter", query):
            is_own = (run["labels"] or {}).get(WORKER) == self._name
            if (is_own and own_too) or (not is_own and is_orphan(self._settings, run)):
                state = {"type": "CRASHED", "message": WORKER_STOPPED}
                self._prefect.post(f"flow_runs/{run['id']}/set_state", {"state": state, "force": True})
                site = run["parameters"].get("site")
                if site and "order" not in run["parameters"] and site_exists(self._settings, site):
                    record_decision(self._settings, site, Decision("failed", None, WORKER_STOPPED, SCHEDULE))


@contextmanager
def dispatching(settings: Settings, url: str, logs: Path | None) -> Iterator[None]:
    """In a thread, for the length of the block. While Prefect or the database is down, it keeps trying."""
    name = f"{socket.gethostname()}-{os.getpid()}-{int(time.time())}"
    tried, stopping = threading.Event(), threading.Event()

    def run() -> None:
        dispatcher = None
        with PrefectApi(settings, url) as prefect:
            while not stopping.is_set():
                try:
                    with in_use(settings), lock(settings, worker_lock(name)) as still_held:
                        dispatcher = dispatcher or Dispatcher(prefect, name, logs)
                        dispatcher.prepare()
                        tried.set()
                        _poll(dispatcher, still_held, stopping)
                except Exception as error:
                    print(f"Schedules cannot start yet. {error}", file=sys.stderr, flush=True)
                    tried.set()
                    stopping.wait(RETRY_S)
        if dispatcher:
            dispatcher.workers.stop()

    thread = threading.Thread(target=run, daemon=True, name="dispatcher")
    thread.start()
    try:
        tried.wait()
        yield
    finally:
        stopping.set()
        thread.join(STOP_S + 2)


def _poll(dispatcher: Dispatcher, still_held: StillHeld, stopping: threading.Event) -> None:
    """The lock is kept through Prefect's outages, since runs that are under way outlast those."""
    failing = False
    while not stopping.wait(POLL_S) and still_held():
        try:
            dispatcher.poll()
            failing = False
        except (RadiofixError, OSError, *FAILURES) as error:
            if not failing:
                print(f"Schedules are waiting. {error}", file=sys.stderr, flush=True)
            failing = True
