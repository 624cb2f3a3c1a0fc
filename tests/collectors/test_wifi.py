"""The kernel is a stand-in that answers in nl80211's bytes, which pyroute2 then decodes."""

import asyncio
import errno
import struct

import pytest
from dbus_fast import Message
from pyroute2.netlink.exceptions import NetlinkError
from pyroute2.netlink.nl80211 import NL80211_NAMES, MarshalNl80211, nl80211cmd

from radiofix.collectors.radios import base as radio
from radiofix.collectors.radios import wifi
from radiofix.collectors.radios.base import Heard, Sweep
from radiofix.collectors.radios.ble import Bluetooth
from radiofix.collectors.radios.sources import Radios
from radiofix.collectors.radios.wifi import Wifi
from radiofix.collectors.scanning import ScanMaker
from radiofix.simulation.bluez import Advert

FAMILY, INDEX = 30, 7
FRESH = {"aa:00:00:00:00:01": -61.0, "aa:00:00:00:00:02": -72.5}


def attribute(kind, content):
    return struct.pack("HH", 4 + len(content), kind) + content + b"\0" * (-len(content) % 4)


def decoded(command, index, *attributes):
    body = bytes([NL80211_NAMES[f"NL80211_CMD_{command}"], 1, 0, 0]) + attribute(3, struct.pack("I", index))
    body += b"".join(attributes)
    marshal = MarshalNl80211()
    marshal.msg_map = {FAMILY: nl80211cmd}
    return next(iter(marshal.parse(struct.pack("IHHII", 16 + len(body), FAMILY, 0, 1, 0) + body)))


def access_point(bssid, rssi_dbm, age_ms):
    ssid = attribute(6, b"\x00\x04\xff\xfe\x00\x80")  # the same for all, and no text
    signal, age = attribute(7, struct.pack("i", int(100 * rssi_dbm))), attribute(10, struct.pack("I", age_ms))
    return decoded(
        "NEW_SCAN_RESULTS",
        INDEX,
        attribute(47, attribute(1, bytes.fromhex(bssid.replace(":", ""))) + ssid + signal + age),
    )


class Kernel:
    """`outcomes` are those of the next scans: an error number, "aborted" or "silent"."""

    prid = FAMILY

    def __init__(self, *outcomes):
        self.outcomes, self.open, self.event = list(outcomes), 0, None

    def __call__(self):
        self.open += 1
        return self

    def close(self):
        self.open -= 1

    async def bind(self):
        pass

    def add_membership(self, group):
        assert group == "scan"

    async def nlm_request(self, message, msg_type, msg_flags):
        message.encode()
        return self.answer(message["cmd"], dict(message["attrs"]).get("NL80211_ATTR_IFINDEX"))

    async def answer(self, command, index):
        if command == NL80211_NAMES["NL80211_CMD_GET_INTERFACE"]:
            for number, name, kind in ((3, b"ap0", 3), (INDEX, b"wlx00c0ca", 2)):
                yield decoded("NEW_INTERFACE", number, attribute(4, name + b"\0"), attribute(5, struct.pack("I", kind)))
            return
        assert index == INDEX
        if command == NL80211_NAMES["NL80211_CMD_GET_SCAN"]:
            for bssid, rssi_dbm in FRESH.items():
                yield access_point(bssid, rssi_dbm, 0)
            yield access_point("aa:00:00:00:00:03", -50, 25_000)
            yield access_point("aa:00:00:00:00:04", 0, 0)
            return
        outcome = self.outcomes.pop(0) if self.outcomes else None
        self.event = {"aborted": "SCAN_ABORTED", "silent": None}.get(outcome, "NEW_SCAN_RESULTS")
        if isinstance(outcome, int):
            raise NetlinkError(outcome)

    async def get(self):
        await asyncio.sleep(0.01)
        yield decoded("NEW_SCAN_RESULTS", 3)  # of the other interface
        if self.event:
            yield decoded(self.event, INDEX)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(radio, "RETRY_S", (0.02, 0.1))
    monkeypatch.setattr(wifi, "BUSY_S", 0.01)


def test_a_scan_holds_the_fresh_bssids_of_whichever_interface_there_is(eventually):
    with Wifi(open_socket=Kernel()) as listening:
        assert eventually(listening.take)[0].rssi == FRESH


def test_a_busy_or_failed_scan_is_tried_again_and_is_never_an_empty_scan(eventually, monkeypatch, caplog):
    monkeypatch.setattr(wifi, "SCAN_S", 1.0)
    kernel = Kernel(errno.EBUSY, errno.EBUSY, "aborted", errno.ENETDOWN, "silent")
    with Wifi(open_socket=kernel) as listening:
        first = eventually(listening.take)[0]
        assert (first.rssi, kernel.outcomes) == (FRESH, [])
    assert kernel.open == 0
    assert "Network is down" in caplog.text and "gave no result" in caplog.text and "busy" not in caplog.text


def test_without_the_capability_network_manager_starts_the_scan(bluez, eventually):
    asked = []

    def network_manager(call):
        asked.append((call.member, *call.body))
        return Message.new_method_return(call, *(("o", ["/devices/2"]) if call.signature == "s" else ()))

    with Wifi(open_socket=Kernel(*[errno.EPERM] * 10_000)) as listening:
        assert "CAP_NET_ADMIN" in eventually(lambda: listening.problem)
        assert not listening.take()
        bluez.serve(wifi.MANAGER, network_manager)
        assert eventually(listening.take)[0].rssi == FRESH
    assert asked[:2] == [("GetDeviceByIpIface", "wlx00c0ca"), ("RequestScan", {})]


def test_a_wrong_interface_is_told_the_right_ones(eventually):
    with Wifi("wlan0", Kernel()) as listening:
        assert "wlx00c0ca" in eventually(lambda: listening.problem)


def test_both_radios_listen_at_once(bluez, eventually):
    events = []
    with Radios([Bluetooth(lambda sender: sender.steady_id), Wifi(open_socket=Kernel())]) as radios:
        radios.require_one()
        bluez.advertise([Advert("00:11:22:33:44:55", -60)])
        eventually(lambda: events.extend(radios.take()) or {type(event) for event in events} == {Heard, Sweep})
    assert radios.problems == []


def test_wifi_joins_the_bins_of_beacons_until_it_is_old_and_otherwise_stands_alone():
    events = [Heard(0.5, "b", -60), Sweep(1.2, {"w": -70}), Heard(2.5, "b", -61), Heard(12.5, "b", -62)]
    assert ScanMaker(1.0).feed([*events, Sweep(30.25, {"w": -71})], 31) == [
        (0.0, {"b": -60}),
        (1.0, {"w": -70}),
        (2.0, {"b": -61, "w": -70}),
        (12.0, {"b": -62}),
        (30.25, {"w": -71}),
    ]
