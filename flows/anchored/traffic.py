"""Unlabelled scans: a sample of the stored ones, and any in files. They are personal data, and are never copied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from zlib import crc32

import numpy as np
import pandas as pd

from radiofix.db.connections import Database
from radiofix.flows.datasets.scans import choose_bin_s, to_tracks
from radiofix.flows.readers import read_survey
from radiofix.flows.readers.hints import Hints
from radiofix.flows.readers.layouts import LOOSE
from radiofix.flows.upkeep.live import stored_tracks
from radiofix.models.tracks import Place, Tracks
from radiofix.store.archive.reading import archived_rows, merged
from radiofix.store.live.devices import recent_devices
from radiofix.store.live.scans import ScanRow, first_times_s, latest_scans, recent_scans
from radiofix.types.scans import anchor_id
from radiofix.types.sites import Site

MAX_SCANS, MAX_DEVICES, RUN_SCANS = 60_000, 1_000, 60  # stored scans are read in runs, spread over each device's past
PAST_S = 7 * 86_400.0  # before a device's latest scan; what is older says less of how the building is now
HELD_OUT, HELD_OUT_S = 8, 600.0  # one in this many of a device's spells of this length is kept for the gate
REFERENCE_SCANS, LONGEST_RUN_S = 200, 600.0


@dataclass(frozen=True)
class UnlabelledScans:
    learning: Tracks
    held_out: Tracks  # a scan never changes sides, so no version has learnt from these
    bin_s: float | None = None  # that suits the files


def load_traffic(
    database: Database, site: Site, paths: Sequence[Path] = (), hints: Hints | None = None
) -> UnlabelledScans:
    devices = sorted(recent_devices(database, site.name), key=lambda name: crc32(name.encode()))[:MAX_DEVICES]
    runs = max(1, MAX_SCANS // RUN_SCANS // max(len(devices), 1))
    tracks = stored_tracks(_spread_rows(database, site.name, device, runs) for device in devices)[0]
    held, bin_s = _is_held_out(tracks, devices), None
    if paths:
        readings = _joined_receivers(read_survey(paths, hints, site.tie))
        given, first = to_tracks(readings, bin_s := choose_bin_s(readings))
        lengths = np.bincount(given.track)
        starts = first[np.searchsorted(given.track, np.arange(len(lengths)))]
        # Files may all name one device and start at one time, so their first reading and length tell them apart.
        names = list(map(str, zip(readings["rssi_dbm"].take(starts).tolist(), lengths.tolist(), strict=True)))
        held = np.append(held, _is_held_out(given, names))
        anchors = sorted({*tracks.anchors, *given.anchors})
        tracks = tracks.with_anchors(anchors).followed_by(_without_truth(given).with_anchors(anchors))
    tracks = tracks.renamed(site.successors)
    held &= held.mean() < 0.5 if len(held) else False  # with so little, all of it is needed to learn from
    return UnlabelledScans(tracks.take(~held), tracks.take(held), bin_s)


def load_references(database: Database, site: Site, anchors_m: Mapping[str, tuple[float, ...]]) -> Tracks:
    """The latest scans of reference tags, and of receivers that the others hear, with where they stand as truth.

    `anchors_m` has the x, y, z and floor of each anchor.
    """
    known = {device: at for device in recent_devices(database, site.name) if (at := anchors_m.get(anchor_id(device)))}
    known |= {device: (*at_m, np.nan, np.nan)[:4] for device, at_m in site.references.items()}
    tracks = stored_tracks(latest_scans(database, site.name, device, REFERENCE_SCANS) for device in known)[0]
    truth = np.array(list(known.values()), float).reshape(-1, 4)
    places = tuple(Place(None if np.isnan(floor) else int(floor)) for floor in truth[:, 3])
    return replace(tracks, xyz_m=truth[tracks.track, :3], places=places, place=tracks.track).renamed(site.successors)


def _spread_rows(database: Database, site: str, device: str, runs: int) -> list[ScanRow]:
    """Oldest first. Scans with truth are left out, since they belong to a survey and may be its gate's."""
    rows = earlier = recent_scans(database, site, device, RUN_SCANS)
    if not rows or runs == 1:
        return [row for row in rows if not row.truth]
    latest_s, run_s = rows[-1].time_s, rows[-1].time_s - rows[0].time_s
    first_s = max(first_times_s(database, site, [device])[0] or 0.0, latest_s - PAST_S)
    ends_s = np.linspace(latest_s, first_s, runs, endpoint=False)[1:].tolist()
    for number, end_s in enumerate(ends_s):
        until_s = min(earlier[0].time_s - 1e-3, end_s)
        if not (earlier := recent_scans(database, site, device, RUN_SCANS, until_s)):
            # The rest are in archives, which are read once for all the runs.
            spans_s = [(end_s - min(run_s, LONGEST_RUN_S), end_s) for end_s in ends_s[number:]]
            rows = merged(archived_rows(database, site, "scans", device, spans_s)[: runs * RUN_SCANS], rows)
            break
        rows = earlier + rows
    return [row for row in rows if not row.truth]


def _is_held_out(tracks: Tracks, names: Sequence[str]) -> np.ndarray:
    keys = np.column_stack([tracks.track, tracks.time_s // HELD_OUT_S]).astype(int)
    spells, of_scan = np.unique(keys, axis=0, return_inverse=True)
    return np.array([crc32(f"{names[track]} {spell}".encode()) % HELD_OUT == 0 for track, spell in spells], bool)[
        of_scan
    ]


def _joined_receivers(readings: pd.DataFrame) -> pd.DataFrame:
    """Where each receiver keeps a log of its own, a device's track is spread over them."""
    if (readings["scan"] != LOOSE).any() or readings.groupby("track")["anchor"].nunique().max() > 1:
        return readings
    joined = readings.assign(track=readings.groupby("device", observed=True, dropna=False).ngroup())
    return joined.sort_values(["track", "time_s"], kind="stable", ignore_index=True)


def _without_truth(tracks: Tracks) -> Tracks:
    return replace(tracks, places=(Place(),), xyz_m=np.full((len(tracks), 3), np.nan), place=np.zeros(len(tracks), int))
