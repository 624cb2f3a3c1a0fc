"""Sequences of the survey's own scans, along routes that it never took."""

import numpy as np

from radiofix.models.nearest import search_tree
from radiofix.models.tracking.area import BY_FLOOR
from radiofix.models.tracking.options import Options
from radiofix.models.tracking.sequences import Sequences, paces, usual_gaps_s
from radiofix.models.tracks import Tracks

TWINS = 3
HEADING_M = 3.0  # a twin walks the same way, since a body shades the signal and readings lag behind the walker
# Surveyors keep going; other people stop and turn back. These are chances at each scan.
STOPS, RESUMES, TURNS_BACK = 0.015, 0.25, 0.01
PARKED_FADE_DB = 3.0  # a parked device keeps its fades; tetam's points lie this far from their map


class WalkResampler:
    """Follows a real walk, and now and then hops to a twin: a scan taken nearby, in the same direction.

    Without coordinates, a twin is any scan of the same place.
    """

    def __init__(self, tracks: Tracks, options: Options, jumps_per_s: float, random: np.random.Generator) -> None:
        self.tracks, self.options, self.jumps_per_s, self.random = tracks, options, jumps_per_s, random
        self.end = np.searchsorted(tracks.track, tracks.track, side="right")
        self.gap_s = usual_gaps_s(tracks)
        later = (tracks.first < np.arange(len(tracks)))[:, None]
        self.stale = later & (tracks.rssi_dbm < 0) & (tracks.rssi_dbm == np.roll(tracks.rssi_dbm, 1, axis=0))
        if tracks.has_xy:
            where, step_m = tracks.xyz_m * BY_FLOOR, np.diff(tracks.xyz_m, axis=0, prepend=0) * later
            slowest_m = 0.1 * tracks.period_s  # under 0.1 m/s, a heading counts for less
            heading_m = HEADING_M * step_m / np.linalg.norm(step_m, axis=1, keepdims=True).clip(slowest_m)
        else:
            where, heading_m = tracks.place[:, None], random.uniform(-0.2, 0.2, (len(tracks), 1))
        tree, others = search_tree(np.hstack([where, heading_m])), np.arange(2, TWINS + 2).clip(max=len(tracks))
        self.twins = tree.query(tree.data, others)[1]
        self.opposite = tree.query(np.hstack([where, -heading_m]))[1]

    def draw(self, count: int, length: int) -> Sequences:
        random, tracks = self.random, self.tracks
        slowness, speedup = paces(count, random)
        hop_chance = 2 * self.options.hops * random.random(count)
        rows, strides = np.empty((2, count, length), int)
        row, owed, stopped = random.integers(len(tracks), size=count), random.random(count), np.zeros(count, bool)
        for step in range(length):
            stop, hop, turn, jump = random.random((4, count))
            stopped = stop < np.where(stopped, 1 - RESUMES, STOPS)
            strides[:, step], owed = np.divmod(owed + (slowness * speedup)[:, 0] * ~stopped, 1)
            stuck = (row + strides[:, step] >= self.end[row]) | (strides[:, step] == 0)
            row = row + strides[:, step] * ~stuck
            row = np.where(stuck | (hop < hop_chance), self.twins[row, random.integers(TWINS, size=count)], row)
            row = np.where(turn < TURNS_BACK, self.opposite[row], row)
            jumped = jump < self.jumps_per_s * self.gap_s[row] * slowness[:, 0]
            row = rows[:, step] = np.where(jumped, random.integers(len(tracks), size=count), row)
        rssi_dbm, xyz_m = self._mixed(rows)
        fade_db = (speedup == 0)[:, :, None] * random.normal(0, PARKED_FADE_DB, (count, 1, len(tracks.anchors)))
        rssi_dbm += fade_db.astype(np.float32) * (rssi_dbm < 0)
        # A stale reading must still repeat the one before it after a hop, and it lingers after a jump.
        stale = self.stale[rows] & (strides <= 1)[:, :, None]
        for step in range(1, length):
            before_dbm = rssi_dbm[:, step - 1]
            np.copyto(rssi_dbm[:, step], before_dbm, where=stale[:, step] & (before_dbm < 0))
        return Sequences(rssi_dbm, self.gap_s[rows] * slowness, xyz_m, tracks.place[rows])

    def _mixed(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scans with some of a twin's readings, and truth as far toward the twin's. So none can be learnt by heart."""
        random, tracks = self.random, self.tracks
        twins = self.twins[rows, random.integers(TWINS, size=rows.shape)]
        share = self.options.mixing * random.random((len(rows), 1, 1), np.float32)
        own_dbm, own_m = tracks.rssi_dbm[rows], tracks.xyz_m[rows]
        rssi_dbm = np.where(random.random(own_dbm.shape, np.float32) < share, tracks.rssi_dbm[twins], own_dbm)
        return rssi_dbm, own_m + share * (tracks.xyz_m[twins] - own_m)
