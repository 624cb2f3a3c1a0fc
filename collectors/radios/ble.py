"""Bluetooth through bleak: one long-lived scanner, restarted only by its watchdog."""

import asyncio
import logging
import sys
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from bleak import AdvertisementData, BleakScanner, BLEDevice
from bleak.exc import BleakBluetoothNotAvailableError, BleakDBusError, BleakError

from radiofix.collectors.radios import HeardAdvert, Radio, RadioError
from radiofix.collectors.radios.adverts import Sender, beacon_ids, is_rotating
from radiofix.collectors.upload.clock import uptime_s
from radiofix.types.signals.binning import is_heard

SILENCE_S = (30.0, 240.0)  # the watchdog's patience, which doubles each time that a restart does not help
CALL_S = 15.0  # BlueZ can leave a call unanswered
MAX_STRANGERS = 1_000  # unwanted devices that bleak may remember, at about 3 kB each
MAX_BEACONS = 4_000  # addresses whose beacon ids are remembered
_PERMISSION = "Add this user to the group bluetooth: `sudo usermod -aG bluetooth $USER`, then log in again."
_POWER = "Run `sudo rfkill unblock bluetooth` and `bluetoothctl power on`."
_SERVICE = "Run `sudo apt install bluez` and `sudo systemctl enable --now bluetooth`."
_REMEDIES = {
    "NO_BLUETOOTH": "Plug one in, or take dtoverlay=disable-bt out of /boot/firmware/config.txt.",
    "NO_BLE_CENTRAL_ROLE": "Use an adapter with Bluetooth 4.0 or later.",
    "POWERED_OFF": _POWER,
    "DENIED_BY_SYSTEM": _PERMISSION,
    "org.freedesktop.DBus.Error.AccessDenied": _PERMISSION,
    "org.freedesktop.DBus.Error.ServiceUnknown": _SERVICE,
    "org.bluez.Error.NotReady": _POWER,
}
log = logging.getLogger("radiofix")


class Bluetooth(Radio):
    name = "Bluetooth"

    def __init__(self, identify: Callable[[Sender], str | None], adapter: str | None = None) -> None:
        """`identify` gives the id under which a sender is kept, or None for one that is of no interest."""
        super().__init__()
        self.adverts = 0  # from any sender
        self._identify, self._adapter = identify, adapter
        self._patience_s = SILENCE_S[0]
        self._beacons: OrderedDict[str, tuple[str, ...]] = OrderedDict()
        self._strangers: OrderedDict[str, None] = OrderedDict()
        self._caches: list[dict[str, Any]] = []
        self._forgot = self._restart = False

    def lists_changed(self) -> None:
        """A stranger that bleak was made to forget stays unheard until a restart, and may now be wanted."""
        self._restart = self._forgot

    async def listen(self) -> None:
        # Without these filters BlueZ reports a device once, and then only when its RSSI changes by much.
        options: Any = {"filters": {"DuplicateData": True, "RSSI": -127}}
        if self._adapter:
            options["adapter"] = self._adapter
        scanner = BleakScanner(self._on_advert, scanning_mode="active", bluez=options)
        self._strangers.clear()
        self._forgot = self._restart = False
        try:
            await asyncio.wait_for(scanner.start(), CALL_S)
        except (BleakError, OSError) as error:
            raise RadioError(_explain(error)) from None
        try:
            self._caches = await _device_caches(scanner)
            self.working()
            await self._watch()
        finally:
            with suppress(BleakError, OSError, EOFError):
                await asyncio.wait_for(scanner.stop(), CALL_S)

    async def _watch(self) -> None:
        """Return when discovery seems to have died, which BlueZ does not report."""
        adverts, heard_s = self.adverts, uptime_s()
        while not self._restart:
            await asyncio.sleep(SILENCE_S[0] / 30)
            if self.adverts != adverts:
                adverts, heard_s, self._patience_s = self.adverts, uptime_s(), SILENCE_S[0]
            elif uptime_s() - heard_s > self._patience_s:
                log.warning("No Bluetooth advert for %.0f s: restarting the scanner.", self._patience_s)
                self._patience_s = min(2 * self._patience_s, SILENCE_S[1])
                return

    def _on_advert(self, device: BLEDevice, advert: AdvertisementData) -> None:
        details = device.details if isinstance(device.details, dict) else {}
        address = device.address.lower()
        # A beacon takes turns between frames, and only some of them hold an id.
        if ids := beacon_ids(advert.manufacturer_data, advert.service_data):
            by_kind = {one.partition(":")[0]: one for one in (*self._beacons.get(address, ()), *ids)}
            self._beacons[address] = tuple(sorted(by_kind.values(), reverse=True))  # the iBeacon's first
            self._beacons.move_to_end(address)
            if len(self._beacons) > MAX_BEACONS:
                self._beacons.popitem(last=False)
        rotating = is_rotating(address, details.get("props", {}).get("AddressType"))
        wanted = self._identify(Sender(address, self._beacons.get(address, ()), rotating))
        path = details.get("path", address)
        self._strangers.pop(path, None)
        if wanted is None:
            self._strangers[path] = None
            if len(self._strangers) > MAX_STRANGERS:
                oldest, self._forgot = self._strangers.popitem(last=False)[0], True
                for cache in self._caches:
                    cache.pop(oldest, None)
        if is_heard(advert.rssi):
            self.adverts += 1
            if wanted is not None:
                self._events.append(HeardAdvert(uptime_s(), wanted, advert.rssi))


async def _device_caches(scanner: BleakScanner) -> list[dict[str, Any]]:
    """Where bleak keeps each device until BlueZ drops it. In a crowd that is too long, and bleak has no limit."""
    if sys.platform != "linux":
        return [scanner._backend.seen_devices]
    from bleak.backends.bluezdbus.manager import get_global_bluez_manager

    return [scanner._backend.seen_devices, (await get_global_bluez_manager())._properties]


def _explain(error: Exception) -> str:
    remedy = "If it lasts, run `sudo systemctl restart bluetooth`."
    if isinstance(error, BleakBluetoothNotAvailableError):
        return f"Bluetooth is not available. {error.args[0]} {_REMEDIES.get(error.reason.name, remedy)}"
    if isinstance(error, BleakDBusError):
        return f"BlueZ does not scan: {str(error).rstrip('.')}. {_REMEDIES.get(error.dbus_error, remedy)}"
    if isinstance(error, TimeoutError):
        return f"BlueZ does not answer. {remedy}"
    if isinstance(error, OSError):
        return f"There is no system D-Bus to reach BlueZ on. {_SERVICE}"
    return f"Bluetooth does not start: {str(error).rstrip('.')}. `bluetoothctl list` shows the adapters."
