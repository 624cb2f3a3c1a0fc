"""WiFi through nl80211, which gives true dBm to any user. NetworkManager only has percentages.

Starting a scan takes CAP_NET_ADMIN. Without it NetworkManager is asked to start one, and the kernel's result is read.
"""

import asyncio
import errno
import os
from collections.abc import Callable
from contextlib import aclosing, closing
from typing import Any

from dbus_fast import BusType, DBusFastError, Message, MessageType
from dbus_fast.aio import MessageBus
from pyroute2.netlink import NLM_F_ACK, NLM_F_DUMP, NLM_F_REQUEST
from pyroute2.netlink.exceptions import NetlinkError
from pyroute2.netlink.nl80211 import NL80211_NAMES, AsyncNL80211, nl80211cmd

from radiofix.collectors.radios import Radio, RadioError, Sweep
from radiofix.collectors.upload.clock import uptime_s
from radiofix.types.signals.binning import is_heard

PERIOD_S = 5.0  # a scan of both bands takes up to about 4 s, and uploads need the radio in between
SCAN_S = 20.0  # a scan that takes longer has failed
BUSY_S = 0.5
MANAGED_PERIOD_S = 8.0  # while connected, NetworkManager holds a request back until this long after its last scan began
MAX_AGE_S = 15.0  # of a cached entry: one that a scan or two missed is probably still in range
STATION = 2  # NL80211_IFTYPE_STATION
MANAGER = "org.freedesktop.NetworkManager"
_PERMISSION = (
    "This user may not start WiFi scans. Run under the systemd unit, which grants CAP_NET_ADMIN, or allow "
    f"{MANAGER}.wifi.scan in polkit; docs/pi.md has both."
)
_SWITCH_ON = "Run `sudo rfkill unblock wifi`, and set the WiFi country in `sudo raspi-config`."
_LOOK = "`sudo iw dev` and `sudo dmesg` show the device's state."


class Wifi(Radio):
    name = "WiFi"

    def __init__(self, interface: str | None = None, open_socket: Callable[[], Any] = AsyncNL80211) -> None:
        super().__init__()
        self._interface, self._open_socket = interface, open_socket

    async def listen(self) -> None:
        try:
            with closing(self._open_socket()) as requests:
                await requests.bind()
                name, index = await self._find_interface(requests)
                while True:
                    started_s = uptime_s()
                    async with asyncio.timeout(SCAN_S):
                        while (sweep := await self._scan(requests, name, index)) is None:
                            await asyncio.sleep(BUSY_S)
                    self._events.append(sweep)
                    self.working()
                    await asyncio.sleep(max(BUSY_S, started_s + PERIOD_S - uptime_s()))
        except TimeoutError:
            raise RadioError(
                f"A WiFi scan gave no result in {SCAN_S:.0f} s: the device is busy or still connecting. {_LOOK}"
            ) from None
        except NetlinkError as error:
            if error.code == errno.ENOENT:
                raise RadioError("This machine has no WiFi driver loaded. Use --radio ble.") from None
            remedy = _SWITCH_ON if error.code in (errno.ENETDOWN, errno.ERFKILL) else _LOOK
            raise RadioError(f"WiFi does not scan: {os.strerror(error.code)}. {remedy}") from None

    async def _find_interface(self, requests: Any) -> tuple[str, int]:
        stations = {
            found.get_attr("NL80211_ATTR_IFNAME"): found.get_attr("NL80211_ATTR_IFINDEX")
            for found in await _request(requests, "GET_INTERFACE", NLM_F_DUMP)
            if found.get_attr("NL80211_ATTR_IFTYPE") == STATION
        }
        name = self._interface or min(stations, default="")
        if name not in stations:
            raise RadioError(
                f"There is no WiFi interface {name or 'to scan on'}. Found: {', '.join(stations) or 'none'}."
            )
        return name, stations[name]

    async def _scan(self, requests: Any, name: str, index: int) -> Sweep | None:
        """None if the device is busy or the scan is broken off, which is not the same as hearing nothing."""
        with closing(self._open_socket()) as events:
            await events.bind()
            events.add_membership("scan")
            started_s = uptime_s()
            if not (await self._trigger(requests, name, index) and await _finished(events, index)):
                return None
        entries = await _request(requests, "GET_SCAN", NLM_F_DUMP, index)
        return _sweep([message.get_attr("NL80211_ATTR_BSS") for message in entries], uptime_s() - started_s)

    async def _trigger(self, requests: Any, name: str, index: int) -> bool:
        # Without an SSID a scan only listens, and misses more. An empty one asks every access point to answer.
        try:
            await _request(requests, "TRIGGER_SCAN", NLM_F_ACK, index, ["NL80211_ATTR_SCAN_SSIDS", [""]])
        except NetlinkError as error:
            if error.code in (errno.EBUSY, errno.EAGAIN):  # the second is the Pi's driver, while it connects
                return False
            if error.code != errno.EPERM:
                raise
            await _ask_network_manager(name)
            self.remark = (
                f"NetworkManager starts the scans, so while connected they come every {MANAGED_PERIOD_S:g} s at best. "
                f"With CAP_NET_ADMIN they come every {PERIOD_S:g} s."
            )
        return True


def _sweep(entries: list[Any], took_s: float) -> Sweep:
    """The kernel also lists what earlier scans heard. Those entries get their age."""
    rssi, ages_s = dict[str, float](), dict[str, float]()
    for entry in filter(None, entries):
        bssid, signal = entry.get_attr("NL80211_BSS_BSSID"), entry.get_attr("NL80211_BSS_SIGNAL_MBM")
        age_s = (entry.get_attr("NL80211_BSS_SEEN_MS_AGO") or 0) / 1000
        # An access point has an entry for each SSID or channel that it was heard with, and the newest counts.
        if signal and is_heard(signal["VALUE"] / 100) and age_s <= ages_s.get(bssid, max(took_s, MAX_AGE_S)):
            rssi[bssid], ages_s[bssid] = signal["VALUE"] / 100, age_s
    return Sweep(uptime_s(), rssi, {bssid: round(age_s, 1) for bssid, age_s in ages_s.items() if age_s > took_s})


async def _request(
    netlink: Any, command: str, flags: int, index: int | None = None, *attributes: list[Any]
) -> list[Any]:
    message = nl80211cmd()
    message["cmd"] = NL80211_NAMES[f"NL80211_CMD_{command}"]
    message["attrs"] = [] if index is None else [["NL80211_ATTR_IFINDEX", index], *attributes]
    replies = await netlink.nlm_request(message, msg_type=netlink.prid, msg_flags=NLM_F_REQUEST | flags)
    return [reply async for reply in replies]


async def _finished(events: Any, index: int) -> bool:
    while True:
        async with aclosing(events.get()) as messages:
            async for message in messages:
                ours = message.get_attr("NL80211_ATTR_IFINDEX") == index
                if ours and message["event"] in ("NL80211_CMD_NEW_SCAN_RESULTS", "NL80211_CMD_SCAN_ABORTED"):
                    return message["event"] == "NL80211_CMD_NEW_SCAN_RESULTS"


async def _ask_network_manager(name: str) -> None:
    try:
        bus = await MessageBus(bus_type=BusType.SYSTEM).connect()
    except (OSError, DBusFastError):
        raise RadioError(_PERMISSION) from None
    try:
        root = "/" + MANAGER.replace(".", "/")
        reply = await bus.call(Message(MANAGER, root, MANAGER, "GetDeviceByIpIface", signature="s", body=[name]))
        if reply.message_type != MessageType.ERROR:
            wireless = f"{MANAGER}.Device.Wireless"
            reply = await bus.call(
                Message(MANAGER, reply.body[0], wireless, "RequestScan", signature="a{sv}", body=[{}])
            )
        if reply.error_name == f"{MANAGER}.Device.NotAllowed":  # a request that only comes too soon is queued
            raise RadioError(
                f"WiFi is off, blocked or not managed by NetworkManager. {_SWITCH_ON} Then run `nmcli radio wifi on`."
            )
        if reply.message_type == MessageType.ERROR:
            raise RadioError(_PERMISSION)
    finally:
        bus.disconnect()
