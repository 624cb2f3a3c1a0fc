"""A site's latest stored scans, as tracks."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from radiofix.db.connections import Database
from radiofix.models.inference.encoding import displacements
from radiofix.models.readings import Readings
from radiofix.models.tracks import Place, Tracks
from radiofix.store.live.devices import recent_devices
from radiofix.store.live.scans import ScanRow, latest_scans
from radiofix.types.scans import anchor_id
from radiofix.types.signals.binning import is_heard
from radiofix.types.sites import Site

RECENT_S = 86_400.0  # by receipt
MAX_SCANS = 30_000
PER_DEVICE = 300  # of each device's latest, so that quiet ones and reference tags are never crowded out
MAX_DEVICES = 200


@dataclass(frozen=True)
class Live:
    tracks: Tracks  # one a device
    devices: list[str]
    arrival: np.ndarray  # rises with the order of receipt


def recent_scans(database: Database, site: Site) -> Live | None:
    since_s = time.time() - RECENT_S
    devices = sorted({*site.references, *recent_devices(database, site.name, MAX_DEVICES, since_s)})
    each = max(PER_DEVICE, MAX_SCANS // max(len(devices), 1))
    latest = (latest_scans(database, site.name, device, each) for device in devices)
    tracks, arrival = stored_tracks([row for row in rows if row.received_s >= since_s] for rows in latest)
    return Live(tracks.renamed(site.successors), devices, arrival) if len(tracks) else None


def stored_tracks(devices: Iterable[Iterable[ScanRow]]) -> tuple[Tracks, np.ndarray]:
    """A track of each device's rows, and the `seq` of each scan."""
    numbers, spelled = dict[str, int](), cache(anchor_id)
    parts, tracks, time_s, arrival, moved_m = [Readings.of_dense(np.empty((0, 0)))], [], [], [], []
    for track, rows in enumerate(devices):
        counts, anchors, values = [], [], list[tuple[float, float]]()
        for row in rows:
            scan = row.scan
            ages_s = scan.age_s or {}
            heard = {spelled(a): (dbm, ages_s.get(a, 0)) for a, dbm in scan.rssi.items() if dbm and is_heard(dbm)}
            counts.append(len(heard))
            anchors += [numbers.setdefault(anchor, len(numbers)) for anchor in heard]
            values += heard.values()
            time_s.append(row.time_s)
            arrival.append(row.seq)
            moved_m.append(scan.moved_m)
        tracks += [track] * len(counts)
        rssi_dbm, age_s = np.array(values, np.float32).reshape(-1, 2).T
        parts.append(
            Readings(np.array(counts, int), np.array(anchors, np.int32), rssi_dbm, age_s if age_s.any() else None)
        )
    found = Tracks(
        anchors=tuple(numbers),
        places=(Place(),),
        readings=Readings.join(parts),
        time_s=np.array(time_s, float),
        track=np.array(tracks, int),
        xyz_m=np.full((len(tracks), 3), np.nan),
        place=np.zeros(len(tracks), int),
        moved_m=displacements(moved_m),
    )
    return found, np.array(arrival)
