"""What a radio gives, and the thread that each one runs in."""

import asyncio
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from contextlib import suppress
from typing import NamedTuple, Self

from radiofix.errors import RadiofixError

RETRY_S = (1.0, 30.0)  # the first and the longest wait after a failure
MAX_EVENTS = 200_000  # left untaken, as while a survey waits for its next place
log = logging.getLogger("radiofix")


class Heard(NamedTuple):
    """One Bluetooth advert."""

    uptime_s: float
    id: str
    rssi_dbm: float


class Sweep(NamedTuple):
    """One whole WiFi scan."""

    uptime_s: float
    rssi: dict[str, float]


class RadioError(RadiofixError):
    """A radio that cannot listen."""


class Radio(ABC):
    """Listens for as long as its `with` block lasts, and starts again after any failure."""

    name: str

    def __init__(self) -> None:
        self.problem: str | None = None  # why it is not listening, with the remedy
        self.tried = threading.Event()  # set once it has worked or failed
        self._events: deque[Heard | Sweep] = deque(maxlen=MAX_EVENTS)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=self.name, daemon=True)

    @abstractmethod
    async def listen(self) -> None:
        """Call `working` and add to `_events`. Return to be started afresh, or raise RadioError."""

    def take(self) -> list[Heard | Sweep]:
        return [self._events.popleft() for _ in range(len(self._events))]

    def working(self) -> None:
        if self.problem:
            log.info("%s works again.", self.name)
        self.problem = None
        self.tried.set()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join(5)

    def _run(self) -> None:
        wait_s = RETRY_S[0]
        while not self._stopping.is_set():
            started_s = time.monotonic()
            try:
                # A new loop each time gives bleak a new D-Bus connection, which ends any discovery left half open.
                asyncio.run(self._until_stopped())
            except Exception as error:
                problem = str(error) if isinstance(error, RadioError) else f"{self.name} failed: {error!r}."
                if problem != self.problem:
                    log.error("%s", problem)
                self.problem = problem
                self.tried.set()
                wait_s = RETRY_S[0] if time.monotonic() - started_s > RETRY_S[1] else wait_s
                self._stopping.wait(wait_s)
                wait_s = min(2 * wait_s, RETRY_S[1])

    async def _until_stopped(self) -> None:
        listening = asyncio.create_task(self.listen())
        while not (listening.done() or self._stopping.is_set()):
            await asyncio.wait([listening], timeout=0.2)
        listening.cancel()
        with suppress(asyncio.CancelledError):
            await listening
