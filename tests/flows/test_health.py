"""From stored scans to drift. tests/servers/test_find3.py runs `status` itself."""

import time

import numpy as np

from radiofix.db.connections import opened, transaction
from radiofix.flows.upkeep.live import recent_scans
from radiofix.models.evaluation.drift import find_drift
from radiofix.store.live.devices import DeviceState, save_devices
from radiofix.store.live.packing import pack_scan
from radiofix.store.live.scans import NewScan, add_scans
from radiofix.types.scans import Scan
from radiofix.types.sites import Site

DEVICES = 300


def test_a_beacon_that_dies_among_300_devices_is_named_at_the_next_check(settings, office):
    walks, began_s = office.gate.followed_by(office.validation).heard(), time.time() - 120
    dead = office.gate.anchors[8]

    def check_after(seconds, silent):
        scans = []
        for second in seconds:
            for device in range(DEVICES):
                rssi = {one: dbm for one, dbm in walks[(2 * device + second) % len(walks)].items() if one != silent}
                at_s = began_s + second
                scans.append(NewScan("office", f"phone-{device}", None, at_s, at_s, pack_scan(Scan(rssi=rssi))))
        with transaction(database):
            stored = zip(scans, add_scans(database, scans), strict=True)
            save_devices(database, {("office", one.device): DeviceState(seq, *one[3:5]) for one, seq in stored})
        live = recent_scans(database, Site(name="office"))
        drift = find_drift(office.train, np.zeros(len(office.train)), live.tracks, live.arrival)
        return [(change.anchor, change.kind) for change in drift.changes]

    with opened(settings) as database:
        assert check_after(range(0, 60, 2), silent=None) == []
        assert check_after(range(60, 80, 2), silent=dead) == [(dead, "gone")]
