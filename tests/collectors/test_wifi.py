"""The kernel is a stand-in that answers in nl80211's bytes, which pyroute2 then decodes."""

import asyncio
import errno
import struct

import pytest
from dbus_fast import Message
from pyroute2.netlink.exceptions import NetlinkError
from pyroute2.netlink.nl80211 import NL80211_NAMES, MarshalNl80211, nl80211cmd

from radiofix.collectors import radios as radio
from radiofix.collectors.radios import HeardAdvert, Radios, Sweep, wifi
from radiofix.collectors.radios.ble import Bluetooth
from radiofix.collectors.radios.wifi import Wifi
from radiofix.collectors.scanning import ScanMaker, TimedScan
from radiofix.simulation.bluez import Advert

FAMILY, INDEX = 30, 7
CACHED = "aa:00:00:00:00:05"
HEARD = {"aa:00:00:00:00:01": -61.0, "aa:00:00:00:00:02": -72.5, CACHED: -80.0}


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
        self.outcomes, self.open, self.event, self.requests = list(outcomes), 0, None, []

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
        self.requests.append(bytes(message.data))
        return self.answer(message["cmd"], dict(message["attrs"]).get("NL80211_ATTR_IFINDEX"))

    async def answer(self, command, index):
        if command == NL80211_NAMES["NL80211_CMD_GET_INTERFACE"]:
            for number, name, kind in ((3, b"ap0", 3), (INDEX, b"wlx00c0ca", 2)):
                yield decoded("NEW_INTERFACE", number, attribute(4, name + b"\0"), attribute(5, struct.pack("I", kind)))
            return
        assert index == INDEX
        if command == NL80211_NAMES["NL80211_CMD_GET_SCAN"]:
            for bssid, rssi_dbm in HEARD.items():
                yield access_point(bssid, rssi_dbm, 9_000 if bssid == CACHED else 0)
            yield access_point("aa:00:00:00:00:01", -40, 12_000)  # its entry for an SSID that it used to hide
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


def test_a_scan_is_active_on_whichever_interface_there_is_and_gives_cached_entries_their_age(eventually):
    with Wifi(open_socket=(kernel := Kernel())) as listening:
        assert eventually(listening.take)[0][1:] == (HEARD, {CACHED: 9.0})
    wildcard = attribute(45, attribute(1, b""))  # NL80211_ATTR_SCAN_SSIDS, with one SSID of no bytes
    assert kernel.requests[1].endswith(wildcard)


def test_a_busy_or_failed_scan_is_tried_again_and_is_never_an_empty_scan(eventually, monkeypatch, caplog):
    monkeypatch.setattr(wifi, "SCAN_S", 1.0)
    kernel = Kernel(errno.EBUSY, errno.EAGAIN, "aborted", errno.ENETDOWN, "silent")
    with Wifi(open_socket=kernel) as listening:
        first = eventually(listening.take)[0]
        assert (first.rssi, kernel.outcomes) == (HEARD, [])
    assert kernel.open == 0
    assert "Network is down" in caplog.text and "gave no result" in caplog.text
    assert "resource" not in caplog.text.lower() and caplog.text.count("rfkill") == 1


def test_without_the_capability_network_manager_starts_the_scan(bluez, eventually):
    asked = []

    def network_manager(call):
        asked.append((call.member, *call.body))
        return Message.new_method_return(call, *(("o", ["/devices/2"]) if call.signature == "s" else ()))

    with Wifi(open_socket=Kernel(*[errno.EPERM] * 10_000)) as listening:
        assert "CAP_NET_ADMIN" in eventually(lambda: listening.problem)
        assert not listening.take()
        bluez.serve(wifi.MANAGER, network_manager)
        assert eventually(listening.take)[0].rssi == HEARD
    assert asked[:2] == [("GetDeviceByIpIface", "wlx00c0ca"), ("RequestScan", {})]
    assert "every 8 s" in listening.remark


def test_wifi_that_network_manager_has_switched_off_is_not_taken_for_busy(bluez, eventually):
    def network_manager(call):
        if call.member == "RequestScan":
            return Message.new_error(
                call, f"{wifi.MANAGER}.Device.NotAllowed", "Scanning not allowed while unavailable"
            )
        return Message.new_method_return(call, "o", ["/devices/2"])

    bluez.serve(wifi.MANAGER, network_manager)
    with Wifi(open_socket=Kernel(*[errno.EPERM] * 10_000)) as listening:
        assert "nmcli radio wifi on" in eventually(lambda: listening.problem)
        assert not listening.take()


def test_a_wrong_interface_is_told_the_right_ones(eventually):
    with Wifi("wlan0", Kernel()) as listening:
        assert "wlx00c0ca" in eventually(lambda: listening.problem)


def test_both_radios_listen_at_once(bluez, eventually):
    events = []
    with Radios([Bluetooth(lambda sender: sender.steady_id), Wifi(open_socket=Kernel())]) as radios:
        radios.require_one()
        bluez.advertise([Advert("00:11:22:33:44:55", -60)])
        eventually(lambda: events.extend(radios.take()) or {type(event) for event in events} == {HeardAdvert, Sweep})
    assert radios.problems == []


def test_wifi_joins_the_bins_of_beacons_with_its_age_until_it_is_old_and_otherwise_stands_alone():
    sweep = Sweep(1.2, {"w": -70, "c": -80}, {"c": 6.0})
    events = [
        HeardAdvert(0.5, "b", -60),
        sweep,
        HeardAdvert(2.5, "b", -61),
        HeardAdvert(12.5, "b", -62),
        sweep._replace(uptime_s=30.25),
    ]
    assert ScanMaker(1.0).feed(events, 31) == [
        TimedScan(0.0, {"b": -60}),
        TimedScan(1.0, {"w": -70, "c": -80}, {"c": 6.0}),
        TimedScan(2.0, {"b": -61, "w": -70, "c": -80}, {"w": 0.8, "c": 6.8}),
        TimedScan(12.0, {"b": -62}),
        TimedScan(30.25, {"w": -70, "c": -80}, {"c": 6.0}),
    ]


def test_a_visit_leaves_out_what_was_cached_at_the_place_before():
    sweep = Sweep(20.0, {"fresh": -60, "here": -70, "there": -50}, {"here": 6.0, "there": 12.0})
    assert sweep.since(10.0) == Sweep(20.0, {"fresh": -60, "here": -70}, {"here": 6.0})
