"""A site's latest stored scans, as tracks."""

import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from functools import cache

import numpy as np

from radiofix.db.connections import connect
from radiofix.models.readings import Readings
from radiofix.models.tracks import Place, Tracks
from radiofix.settings import Settings
from radiofix.store.live.devices import recent_devices
from radiofix.store.live.scans import latest_scans
from radiofix.store.sites import Site
from radiofix.types.scans import MAX_ANCHORS, RSSI_CEILING_DBM, RSSI_FLOOR_DBM, anchor_id

RECENT_S = 86_400.0  # by receipt
MAX_SCANS = 30_000
PER_DEVICE = 300  # of each device's latest, so that quiet ones and reference tags are never crowded out
MAX_DEVICES = 200


@dataclass(frozen=True)
class Live:
    tracks: Tracks  # one a device
    devices: list[str]
    arrival: np.ndarray  # rises with the order of receipt


def recent_scans(settings: Settings, site: Site) -> Live | None:
    since_s = time.time() - RECENT_S
    with closing(connect(settings)) as database:
        devices = sorted({*site.references, *recent_devices(database, site.name, MAX_DEVICES)})
        each = max(PER_DEVICE, MAX_SCANS // max(len(devices), 1))
        rows = [
            (number, row.time_s, row.seq, row.scan.rssi)
            for number, device in enumerate(devices)
            for row in latest_scans(database, site.name, device, each)
            if row.received_s >= since_s
        ]
    if not rows:
        return None
    track, time_s, arrival, sent = zip(*rows, strict=True)
    spelled = cache(anchor_id)
    scans = [
        {spelled(a): dbm for a, dbm in rssi.items() if RSSI_FLOOR_DBM < (dbm or 0) < RSSI_CEILING_DBM} for rssi in sent
    ]
    commonest = Counter(anchor for scan in scans for anchor in scan).most_common(MAX_ANCHORS)
    column = {anchor: index for index, (anchor, _) in enumerate(commonest)}
    rssi_dbm = np.zeros((len(scans), len(column) + 1), np.float32)
    for row, scan in zip(rssi_dbm, scans, strict=True):
        row[[column.get(anchor, -1) for anchor in scan]] = list(scan.values())
    unknown_m, nowhere = np.full((len(scans), 3), np.nan), np.zeros(len(scans), int)
    readings = Readings.of_dense(rssi_dbm[:, :-1])
    tracks = Tracks(tuple(column), (Place(),), readings, np.array(time_s), np.array(track), unknown_m, nowhere)
    return Live(tracks.renamed(site.successors), devices, np.array(arrival))
