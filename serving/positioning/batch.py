"""Joins concurrent requests into batches, without ever waiting for more to come."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from radiofix.db.connections import FAILURES
from radiofix.errors import ApiError

Job = TypeVar("Job")
Result = TypeVar("Result")
MAX_WAITING = 2_000  # requests; at full speed, a fraction of a second's work
OVERLOADED = "The server is overloaded. Send the request again in a second."
FULL_BYTES = 48_000  # of bodies; a smaller batch spends much of its time on starting and committing
TURNS, ROUNDS = 3, 4  # a request takes this many turns of the event loop from its socket to here


class Batcher(Generic[Job, Result]):
    """A batch is whatever arrived while the last one ran. `work` must change nothing when it raises.

    With enough for two full batches, two run at once, so that the model or the disk has one while Python has the other.
    """

    def __init__(self, work: Callable[[Sequence[Job]], Awaitable[list[Result]]]) -> None:
        self._work = work
        self._waiting: deque[tuple[Job, int, asyncio.Future[Result]]] = deque()
        self._lanes: set[asyncio.Task[None] | None] = set()
        self._waiting_bytes = self._running_bytes = 0

    def submit(self, job: Job, size_bytes: int = 0) -> asyncio.Future[Result]:
        if len(self._waiting) >= MAX_WAITING:
            raise ApiError(503, OVERLOADED)
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting.append((job, size_bytes, future))
        self._waiting_bytes += size_bytes
        if not self._lanes or (len(self._lanes) == 1 and self._waiting_bytes >= FULL_BYTES):
            self._lanes.add(loop.create_task(self._drain()))
        return future

    async def _drain(self) -> None:
        try:
            await self._let_in()
            while self._waiting and (len(self._lanes) == 1 or self._waiting_bytes >= FULL_BYTES):
                await self._run_batch()
                await self._let_in()
        finally:
            self._lanes.discard(asyncio.current_task())

    async def _let_in(self) -> None:
        """Those that are already in their sockets, or the first of them would make a batch by itself."""
        for _ in range(ROUNDS):
            count = len(self._waiting)
            for _ in range(TURNS):
                await asyncio.sleep(0)
            if len(self._waiting) == count:
                return

    async def _run_batch(self) -> None:
        half_bytes = (self._waiting_bytes + self._running_bytes) // 2
        jobs, futures, taken_bytes = [], [], 0
        while self._waiting and (half_bytes < FULL_BYTES or taken_bytes < half_bytes):
            job, size_bytes, future = self._waiting.popleft()
            jobs.append(job)
            futures.append(future)
            taken_bytes += size_bytes
        self._waiting_bytes -= taken_bytes
        self._running_bytes += taken_bytes
        if len(self._lanes) == 1 and self._waiting_bytes >= FULL_BYTES:
            self._lanes.add(asyncio.create_task(self._drain()))
        outcomes = await self._attempt(jobs)
        self._running_bytes -= taken_bytes
        for future, outcome in zip(futures, outcomes, strict=True):
            if future.done():  # its client has gone
                continue
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)

    async def _attempt(self, jobs: Sequence[Job]) -> Sequence[Result | Exception]:
        try:
            return await self._work(jobs)
        except Exception as error:
            if len(jobs) == 1 or isinstance(error, FAILURES):  # a full disk is nobody's request
                return [error] * len(jobs)
        return [(await self._attempt([job]))[0] for job in jobs]  # one bad request must not fail the others
