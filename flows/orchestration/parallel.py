"""Independent jobs of a flow: one after another here or, with RADIOFIX_DASK, as Prefect tasks on Dask."""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from radiofix.errors import InputError, UnreachableError
from radiofix.settings import Settings

Result = TypeVar("Result")


class InTurn:
    width = 1  # how many jobs run at once

    def run(self, name: str, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        """Their results, in order. For Dask, a job is a `partial` of a function or method."""
        return [job() for job in jobs]


class OnDask(InTurn):
    def __init__(self, runner: Any, width: int) -> None:
        self._runner, self.width = runner, width

    def run(self, name: str, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        from prefect import task

        # Packed, since Prefect and Dask each search and copy a task's arguments.
        remote = task(name=name, persist_result=False)(_unpack_and_run)
        futures = [self._runner.submit(remote, {"job": pickle.dumps(job)}) for job in jobs]
        return [future.result() for future in futures]


@contextmanager
def side_by_side(settings: Settings, jobs: int) -> Iterator[InTurn]:
    """For that many jobs at most."""
    if not settings.dask or jobs < 2:
        yield InTurn()
        return
    from prefect_dask import DaskTaskRunner

    if settings.dask.isdigit():
        runner = DaskTaskRunner(cluster_kwargs=_local_cluster(min(jobs, int(settings.dask))))
    elif settings.database_url and settings.storage_url and settings.prefect_url:
        runner = DaskTaskRunner(address=settings.dask, client_kwargs={"timeout": 10})
    else:
        raise InputError("A Dask scheduler needs RADIOFIX_DATABASE_URL, RADIOFIX_STORAGE_URL and RADIOFIX_PREFECT_URL.")
    with ExitStack() as stack:
        try:
            client = stack.enter_context(runner).client
            client.wait_for_workers(1, timeout=60)
        except OSError as error:
            raise UnreachableError(f"Dask (RADIOFIX_DASK) has no worker to give: {error}") from None
        yield OnDask(runner, sum(client.nthreads().values()))


def _local_cluster(processes: int) -> dict[str, object]:
    return {
        "n_workers": processes,
        "threads_per_worker": 1,
        "memory_limit": 0,  # or it takes a training's arrays for a leak, and kills it
        "security": True,  # TLS with a throwaway key: whoever reaches a Dask port can run code
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},  # its HTTP server is there even with no dashboard
        "worker_dashboard_address": None,
        "silence_logs": logging.CRITICAL,
    }


def _unpack_and_run(job: bytes) -> Any:
    return pickle.loads(job)()
