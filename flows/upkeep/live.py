"""A site's latest stored scans, as tracks."""

import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from functools import cache

import msgspec
import numpy as np

from radiofix.db.connections import connect
from radiofix.models.readings import Readings
from radiofix.models.tracks import Place, Tracks
from radiofix.settings import Settings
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
        query = "SELECT device FROM devices WHERE site = ? ORDER BY seq DESC LIMIT ?"
        devices = sorted({*site.references, *(name for (name,) in database.execute(query, (site.name, MAX_DEVICES)))})
        query = (
            "SELECT time_s, seq, rssi, received_s FROM scans WHERE site = ? AND device = ?"
            " ORDER BY time_s DESC, seq DESC LIMIT ?"
        )
        each = max(PER_DEVICE, MAX_SCANS // max(len(devices), 1))
        found = database.each(query, [(site.name, device, each) for device in devices])
        rows = sorted((number, *row) for number, scans in enumerate(found) for row in scans if row[3] >= since_s)
    if not rows:
        return None
    track, time_s, arrival, texts, _ = zip(*rows, strict=True)
    spelled = cache(anchor_id)
    scans = [
        {
            spelled(a): dbm
            for a, dbm in msgspec.json.decode(text).items()
            if RSSI_FLOOR_DBM < (dbm or 0) < RSSI_CEILING_DBM
        }
        for text in texts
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
