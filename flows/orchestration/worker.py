"""The Prefect worker that `radiofix up` and `radiofix worker` start, with `python -m`."""

import asyncio
import os
import signal
import socket
import time
import traceback
from contextlib import suppress
from datetime import timedelta

import psutil

from radiofix.flows.orchestration.quick_worker import quick_worker
from radiofix.flows.orchestration.schedules import POOL, deploy
from radiofix.settings import Settings

# isort: split
from prefect.client.schemas.schedules import IntervalSchedule
from prefect.workers.process import ProcessWorker

RUNS_AT_ONCE = 3  # a long training leaves room for the watch, and for one more site
GRACE_S = 3  # for a run to tell Prefect that it was stopped
NAME = f"{socket.gethostname()}-{os.getpid()}"


async def work() -> None:
    workers = ProcessWorker(POOL, name=NAME, limit=RUNS_AT_ONCE, prefetch_seconds=1), quick_worker(NAME)
    await asyncio.gather(*(worker.start() for worker in workers))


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
    # Its runs inherit both: a low priority, and one core left to the API.
    os.nice(10)
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) - 1)))
    while True:
        try:
            deploy("watch", "sites", IntervalSchedule(interval=timedelta(seconds=Settings.load().watch_s)), {}, [])
            asyncio.run(work())
            break
        except Exception:  # Prefect's worker gives up on its server after some minutes, which would end `up`
            traceback.print_exc()
            time.sleep(10)
