"""Prefect's worker, for as long as there is work. The dispatcher starts it, with NAME POOL QUICK_POOL LINGER_S."""

import asyncio
import os
import signal
import sys
import time
from contextlib import suppress
from typing import Any

import psutil
from prefect.client.schemas.objects import FlowRun
from prefect.flow_engine import run_flow
from prefect.workers.process import ProcessWorker, ProcessWorkerResult

from radiofix.flows.upkeep.jobs import job_flow
from radiofix.scheduler.deployments import QUICK_WORKER

RUNS_AT_ONCE = 3  # a long training leaves room for the watch, and for one more site
QUICK_RUNS_AT_ONCE = 4
GRACE_S = 3  # for a run to tell Prefect that it was stopped


class QuickWorker(ProcessWorker):
    """Runs jobs in its own process. A rollback then waits neither for imports nor for a training."""

    type = QUICK_WORKER

    async def run(self, flow_run: FlowRun, configuration: Any, task_status: Any = None) -> ProcessWorkerResult:
        task_status.started(str(flow_run.id))
        await asyncio.to_thread(run_flow, job_flow, flow_run, flow_run.parameters, return_type="state")
        return ProcessWorkerResult(status_code=0, identifier=str(flow_run.id))


async def work(name: str, pool: str, quick_pool: str, linger_s: str) -> None:
    workers = [
        ProcessWorker(pool, name=name, limit=RUNS_AT_ONCE, prefetch_seconds=1),
        QuickWorker(quick_pool, name=name, limit=QUICK_RUNS_AT_ONCE, prefetch_seconds=1),
    ]
    await asyncio.gather(*(worker.start() for worker in workers), end_when_idle(workers, float(linger_s)))


async def end_when_idle(workers: list[ProcessWorker], linger_s: float) -> None:
    busy_at = time.monotonic()
    while True:
        await asyncio.sleep(0.2)
        if any(not worker.is_setup or worker.limiter.borrowed_tokens for worker in workers):
            busy_at = time.monotonic()
        elif time.monotonic() - busy_at > linger_s:
            os._exit(0)  # at once, before either can take another run


def end_with_runs(*_: object) -> None:
    """Prefect gives each run a process group of its own, in which it would outlive the worker."""
    runs = psutil.Process().children(recursive=True)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for run in runs:
            with suppress(psutil.NoSuchProcess):
                end(run)
        _gone, runs = psutil.wait_procs(runs, GRACE_S)
    os._exit(0)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, end_with_runs)
    os.nice(10)  # its runs inherit this, so the API comes first
    asyncio.run(work(*sys.argv[1:]))
