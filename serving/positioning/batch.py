"""Joins concurrent requests into one call, without ever waiting for more to come."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Generic, TypeVar

from radiofix.db.connections import FAILURES
from radiofix.errors import ApiError

Job = TypeVar("Job")
Result = TypeVar("Result")
MAX_WAITING = 2_000  # requests; at full speed, about a second's work
OVERLOADED = "The server is overloaded. Send the request again in a second."
TURNS = 3  # of the event loop, from a request's socket to here
ROUNDS = 4  # so that a steady stream of requests cannot put a batch off


class Batcher(Generic[Job, Result]):
    """A batch is whatever arrived while the last one ran. `work` must change nothing when it raises."""

    def __init__(self, work: Callable[[Sequence[Job]], list[Result]], executor: Executor | None = None) -> None:
        """With no executor, `work` runs on the event loop, which suits work that never waits."""
        self._work, self._executor = work, executor
        self._waiting: list[tuple[Job, asyncio.Future[Result]]] = []
        self._draining: asyncio.Task[None] | None = None

    def submit(self, job: Job) -> asyncio.Future[Result]:
        if len(self._waiting) >= MAX_WAITING:
            raise ApiError(503, OVERLOADED)
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting.append((job, future))
        if self._draining is None:
            self._draining = loop.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        try:
            while await self._let_in():
                batch, self._waiting = self._waiting, []
                jobs = [job for job, _ in batch]
                if self._executor:
                    outcomes = await asyncio.get_running_loop().run_in_executor(self._executor, self._attempt, jobs)
                else:
                    outcomes = self._attempt(jobs)
                for (_, future), outcome in zip(batch, outcomes, strict=True):
                    if future.done():  # its client has gone
                        continue
                    if isinstance(outcome, Exception):
                        future.set_exception(outcome)
                    else:
                        future.set_result(outcome)
        finally:
            self._draining = None

    async def _let_in(self) -> bool:
        """Reads the requests that are in their sockets already, or the first would make a batch by itself."""
        for _ in range(ROUNDS):
            count = len(self._waiting)
            for _ in range(TURNS):
                await asyncio.sleep(0)
            if len(self._waiting) == count:
                break
        return bool(self._waiting)

    def _attempt(self, jobs: Sequence[Job]) -> Sequence[Result | Exception]:
        try:
            return self._work(jobs)
        except Exception as error:
            if len(jobs) == 1 or isinstance(error, FAILURES):  # a full disk is nobody's request
                return [error] * len(jobs)
        return [self._attempt([job])[0] for job in jobs]  # one bad request must not fail the others
