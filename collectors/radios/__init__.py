"""What a radio gives, the thread that each one runs in, and this machine's radios as one source."""

import asyncio
import logging
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import ExitStack, suppress
from enum import StrEnum
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import NamedTuple, Self

from radiofix.collectors.radios.adverts import Sender
from radiofix.errors import InputError, RadiofixError

RETRY_S = (1.0, 30.0)  # the first and the longest wait after a failure
START_S = 25.0  # past the time in which a first WiFi scan either works or fails
MAX_EVENTS = 200_000  # left untaken, as while a survey waits for its next place
log = logging.getLogger("radiofix")


class HeardAdvert(NamedTuple):
    """One Bluetooth advert."""

    uptime_s: float
    id: str
    rssi_dbm: float


class Sweep(NamedTuple):
    """One whole WiFi scan."""

    uptime_s: float
    rssi: dict[str, float]
    age_s: Mapping[str, float] = {}  # of the entries that this scan missed, and the kernel still had

    def only(self, anchors: Container[str]) -> "Sweep":
        rssi = {anchor: rssi_dbm for anchor, rssi_dbm in self.rssi.items() if anchor in anchors}
        return Sweep(self.uptime_s, rssi, {anchor: age_s for anchor, age_s in self.age_s.items() if anchor in rssi})

    def since(self, start_s: float) -> "Sweep":
        """Without the cached entries that were heard before that uptime."""
        return self.only(
            self.rssi.keys() - {one for one, age_s in self.age_s.items() if self.uptime_s - age_s < start_s}
        )


class RadioError(RadiofixError):
    """A radio that cannot listen."""


class Radio(ABC):
    """Listens for as long as its `with` block lasts, and starts again after any failure."""

    name: str

    def __init__(self) -> None:
        self.problem: str | None = None  # why it is not listening, with the remedy
        self.remark = ""  # what `radiofix doctor` should add about how it listens
        self.tried = threading.Event()  # set once it has worked or failed
        self._events: deque[HeardAdvert | Sweep] = deque(maxlen=MAX_EVENTS)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=self.name, daemon=True)

    @abstractmethod
    async def listen(self) -> None:
        """Call `working` and add to `_events`. Return to be started afresh, or raise RadioError."""

    def take(self) -> list[HeardAdvert | Sweep]:
        return [self._events.popleft() for _ in range(len(self._events))]

    def lists_changed(self) -> None:  # noqa: B027
        """The site now wants other senders."""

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


class Use(StrEnum):
    AUTO = "auto"
    BLE = "ble"
    WIFI = "wifi"
    BOTH = "both"

    def on(self, fixed: bool) -> "Use":
        """A fixed collector hears tags, which are Bluetooth, so it leaves WiFi to the uploads."""
        if fixed and self in (Use.WIFI, Use.BOTH):
            raise InputError("A fixed collector hears Bluetooth tags alone. Leave out --radio.")
        return Use.BLE if fixed else self


class Radios:
    def __init__(self, radios: Sequence[Radio]) -> None:
        self.radios = radios
        self._running = ExitStack()

    @classmethod
    def choose(
        cls, use: Use, identify: Callable[[Sender], str | None], adapter: str | None, interface: str | None
    ) -> Self:
        """AUTO is Bluetooth, and WiFi too on a machine that has it."""
        from radiofix.collectors.radios.ble import Bluetooth  # a recording is read without bleak

        radios: list[Radio] = [] if use == Use.WIFI else [Bluetooth(identify, adapter)]
        if use in (Use.WIFI, Use.BOTH) or (use == Use.AUTO and any(Path("/sys/class/net").glob("*/phy80211"))):
            radios.append(_wifi(interface))
        return cls(radios)

    @property
    def problems(self) -> list[str]:
        return [radio.problem for radio in self.radios if radio.problem]

    def wait_until_tried(self) -> None:
        for radio in self.radios:
            radio.tried.wait(START_S)

    def require_one(self) -> None:
        self.wait_until_tried()
        if len(self.problems) == len(self.radios):
            raise RadioError("No radio works. `radiofix doctor` gives the causes and remedies.")

    def take(self) -> list[HeardAdvert | Sweep]:
        return sorted((event for radio in self.radios for event in radio.take()), key=lambda event: event.uptime_s)

    def lists_changed(self) -> None:
        for radio in self.radios:
            radio.lists_changed()

    def __enter__(self) -> Self:
        for radio in self.radios:
            self._running.enter_context(radio)
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()


def _wifi(interface: str | None) -> Radio:
    if (package := find_spec("pyroute2")) is None:
        raise RadioError("WiFi scans need Linux. Use --radio ble.")
    # Its __init__ loads every netlink protocol, some 7 MB, so the package is entered without running that.
    sys.modules.setdefault("pyroute2", module_from_spec(package))
    from radiofix.collectors.radios.wifi import Wifi

    return Wifi(interface)
