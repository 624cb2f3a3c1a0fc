"""A Prefect worker that runs jobs in its own process. A rollback then waits neither for imports nor for a training."""

import asyncio
from typing import Any

from radiofix.flows.orchestration.schedules import POOL, deploy
from radiofix.flows.upkeep.jobs import job_flow
from radiofix.types.jobs import JOB_FLOW, QUICK, SLOW

# isort: split
from prefect.client.schemas.objects import FlowRun
from prefect.flow_engine import run_flow
from prefect.workers.process import ProcessWorker, ProcessWorkerResult

QUICK_POOL = f"{POOL}-{QUICK}"
RUNS_AT_ONCE = 4


class QuickWorker(ProcessWorker):
    type = "radiofix-quick"

    async def run(self, flow_run: FlowRun, configuration: Any, task_status: Any = None) -> ProcessWorkerResult:
        task_status.started(str(flow_run.id))
        await asyncio.to_thread(run_flow, job_flow, flow_run, flow_run.parameters, return_type="state")
        return ProcessWorkerResult(status_code=0, identifier=str(flow_run.id))


def quick_worker(name: str) -> QuickWorker:
    """Also makes both of the job flow's deployments."""
    deploy(JOB_FLOW, SLOW, None, {}, [])
    deploy(JOB_FLOW, QUICK, None, {}, [], QUICK_POOL, QuickWorker.type)
    return QuickWorker(QUICK_POOL, name=name, limit=RUNS_AT_ONCE, prefetch_seconds=1)
