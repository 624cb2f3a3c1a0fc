"""Real bleak, against a stand-in for BlueZ."""

import gc
import sys
from uuid import UUID

import pytest
from bleak import AdvertisementData, BLEDevice

from radiofix.collectors import radios as radio
from radiofix.collectors.radios import HeardAdvert, ble
from radiofix.collectors.radios.ble import Bluetooth
from radiofix.collectors.scanning import ScanMaker, TimedScan
from radiofix.simulation.bluez import Advert

BEACON = "00:11:22:33:44:55"
IBEACON = b"\x02\x15" + UUID(int=0xABC).bytes + bytes([1, 2, 0, 3, 197])
IBEACON_ID = "ibeacon:00000000-0000-0000-0000-000000000abc:258:3"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(radio, "RETRY_S", (0.02, 0.1))


@pytest.fixture
def hear(bluez, eventually):
    """What a listening radio makes of some adverts."""

    def hear(listening, adverts):
        eventually(lambda: bluez.discovering and listening.tried.is_set() and not listening.problem)
        bluez.advertise([*adverts, Advert(BEACON, -99)])
        events = []
        eventually(lambda: events.extend(listening.take()) or (events and events[-1][1:] == (BEACON, -99)))
        return [event[1:] for event in events[:-1]]

    return hear


def steady():
    return Bluetooth(lambda sender: sender.steady_id)


def test_every_advert_is_a_reading_from_one_active_scanner(bluez, hear):
    with steady() as listening:
        assert hear(listening, [Advert(BEACON, -60)] * 50) == [(BEACON, -60)] * 50
        assert bluez.filters == {"DuplicateData": True, "RSSI": -127, "Transport": "le"}
    assert (bluez.calls.count("StartDiscovery"), bluez.calls.count("StopDiscovery")) == (1, 1)


def test_a_repeated_cached_value_counts_through_the_median_of_its_bin():
    events = [HeardAdvert(10 + n / 10, BEACON, rssi) for n, rssi in enumerate([-60, -90, -61, -61, -62])]
    maker = ScanMaker(1.0)
    assert maker.feed(events, 10.9) == []
    assert maker.feed([], 11.0) == [TimedScan(10.0, {BEACON: -61})]


def test_placeholder_values_are_not_readings(hear):
    with steady() as listening:
        adverts = [Advert(BEACON, rssi) for rssi in (127, 0, -127, -32768, 4, 43, -70)]
        assert hear(listening, adverts) == [(BEACON, -70)]


def test_a_beacon_is_known_by_its_payload_and_a_phone_not_at_all(hear):
    uid, telemetry = bytes([0, 235, *range(16)]), bytes([0x20, *range(13)])
    adverts = [
        Advert("5a:00:00:00:00:01", -50, random=True, apple=IBEACON),
        Advert("c0:00:00:00:00:02", -51, random=True, eddystone=uid),
        Advert("c0:00:00:00:00:02", -52, random=True, eddystone=telemetry),
        Advert("c0:00:00:00:00:03", -53, random=True, apple=IBEACON[:9]),
        Advert("5a:00:00:00:00:04", -54, random=True, apple=b"\x10\x05hello"),
        Advert("1a:00:00:00:00:05", -55, random=True),
    ]
    eddystone = "eddystone:00010203040506070809:0a0b0c0d0e0f"
    with steady() as listening:
        assert hear(listening, adverts) == [
            (IBEACON_ID, -50),
            (eddystone, -51),
            (eddystone, -52),
            ("c0:00:00:00:00:03", -53),
        ]


def test_a_beacon_that_sends_both_kinds_of_frame_is_found_by_either_id(hear):
    uid, eddystone = bytes([0, 235, *range(16)]), "eddystone:00010203040506070809:0a0b0c0d0e0f"
    frames = [{"apple": IBEACON}, {"eddystone": uid}, {"apple": IBEACON}, {"eddystone": bytes([0x20, *range(13)])}]
    adverts = [Advert("c0:00:00:00:00:02", -50 - n, random=True, **frame) for n, frame in enumerate(frames)]
    for listed, first in ((eddystone, 1), (IBEACON_ID, 0)):
        with Bluetooth(lambda sender, listed=listed: sender.among({listed, BEACON})) as listening:
            assert hear(listening, adverts) == [(listed, -50 - n) for n in range(first, 4)]


def test_the_random_uuids_of_macos_are_no_ids():
    listening = steady()
    for payload in ({}, {0x4C: IBEACON}):
        device = BLEDevice(str(UUID(int=1 << 127 | 1 << 126)).upper(), None, ("peripheral", "manager"))
        listening._on_advert(device, AdvertisementData(None, payload, {}, [], None, -60, ()))
    assert [event.id for event in listening.take()] == [IBEACON_ID]


def test_the_watchdog_revives_discovery_that_died_silently_despite_in_progress(bluez, monkeypatch, eventually):
    monkeypatch.setattr(ble, "SILENCE_S", (0.5, 0.5))
    with steady() as listening:
        eventually(lambda: bluez.advertise([Advert(BEACON, -60)]) or listening.take())
        bluez.errors = {method: ["org.bluez.Error.InProgress"] * 2 for method in ("StartDiscovery", "StopDiscovery")}
        bluez.discovering = False
        eventually(lambda: not bluez.errors["StartDiscovery"])
        eventually(lambda: bluez.advertise([Advert(BEACON, -61)]) or -61 in [one.rssi_dbm for one in listening.take()])
    assert "StopDiscovery" in bluez.calls and listening.problem is None


def test_an_adapter_that_is_off_is_explained_and_used_once_it_is_on(bluez, hear, eventually):
    bluez.powered = False
    with steady() as listening:
        assert "rfkill unblock" in eventually(lambda: listening.problem)
        bluez.powered = True
        assert hear(listening, [Advert(BEACON, -60)]) == [(BEACON, -60)]


def test_a_crowd_of_phones_is_neither_kept_nor_remembered(bluez, hear, monkeypatch):
    monkeypatch.setattr(ble, "MAX_STRANGERS", 100)
    monkeypatch.setattr("radiofix.simulation.bluez.MAX_DEVICES", 10)
    wanted, blocks = {BEACON}, []
    with Bluetooth(lambda sender: sender.among(wanted)) as listening:
        hear(listening, [Advert("c0:00:00:00:00:09", -60)])
        for wave in range(3):
            phones = (Advert(f"5a:{(wave << 20 | n).to_bytes(5).hex(':')}", -60, random=True) for n in range(2000))
            assert hear(listening, phones) == []
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    assert blocks[2] - blocks[0] < 2000  # remembering the phones would take tens of blocks for each


def test_a_forgotten_stranger_is_heard_once_it_is_enrolled(bluez, hear, monkeypatch, eventually):
    monkeypatch.setattr(ble, "MAX_STRANGERS", 5)
    wanted, tag = {BEACON}, "c0:00:00:00:00:00"
    with Bluetooth(lambda sender: sender.among(wanted)) as listening:
        hear(listening, [Advert(f"c0:00:00:00:00:{n:02x}", -60) for n in range(20)])
        wanted.add(tag)
        listening.lists_changed()
        eventually(lambda: bluez.calls.count("StartDiscovery") == 2)
        assert hear(listening, [Advert(tag, -61)]) == [(tag, -61)]
