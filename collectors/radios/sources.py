"""The radios of this machine, as one source."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from enum import StrEnum
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Self

from radiofix.collectors.radios.adverts import Sender
from radiofix.collectors.radios.base import Heard, Radio, RadioError, Sweep
from radiofix.collectors.radios.ble import Bluetooth
from radiofix.errors import InputError

START_S = 25.0  # past the time in which a first WiFi scan either works or fails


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

    def take(self) -> list[Heard | Sweep]:
        return sorted((event for radio in self.radios for event in radio.take()), key=lambda event: event.uptime_s)

    def lists_changed(self) -> None:
        for radio in self.radios:
            if isinstance(radio, Bluetooth):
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
