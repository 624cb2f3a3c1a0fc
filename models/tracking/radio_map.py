"""How loudly and how often each anchor is heard over an area, going by a survey's points."""

import numpy as np
from scipy.sparse import csr_array

from radiofix.models.nearest import search_tree
from radiofix.models.tracking.area import BY_FLOOR, Area, pool
from radiofix.models.tracking.propagation import FADE_DB2, Shadowing, decades, fit_law, locate_anchors
from radiofix.models.tracks import Tracks

MAX_SPOTS = 1_000  # a Gaussian process costs the cube of this
# From an open hall to a building of rooms. The one that best predicts left-out spots wins.
SHADOWINGS = [Shadowing(12, *place) for place in ((2, 4), (10, 4), (40, 2), (40, 4), (160, 8))]
TRIAL_ANCHORS = 12  # enough to choose among them
SOFT_MAX_DB = 5.0  # averaging near the power domain keeps deep fades from dragging a spot's level down
SCANS_PER_FADE = 4  # a spot's level is as unsure from having this few scans as from its own fading
LEAST_DB2 = 1.0  # readings are whole dB
NEIGHBOURHOODS = 2, 4, 8, 16, 32, 64  # spots over which the share of scans that hear an anchor may be averaged


class RadioMap:
    """Holds `level_dbm` and `heard_share` for each node of the area and each anchor.

    A reading departs from the level by a variance that lasts while the device stays, and by one that passes.
    """

    def __init__(self, tracks: Tracks, area: Area) -> None:
        self.spot, self.spots_m, _ = pool(tracks.xyz_m, 1.0, MAX_SPOTS)
        self._counts, level_dbm = _spot_levels(tracks.rssi_dbm, self.spot)
        heard = self._counts > 0
        self._anchors_m = locate_anchors(self.spots_m, level_dbm, heard)
        power_dbm, decade_db = fit_law(self.spots_m, level_dbm, heard, self._anchors_m)
        self._rest_db = (level_dbm - power_dbm + decade_db * decades(self.spots_m[:, None] - self._anchors_m)) * heard
        shadowing = min(SHADOWINGS, key=self._left_out_error)
        weights, missed_db = self._regress(np.arange(len(tracks.anchors)), shadowing)
        self.level_dbm = (shadowing.by_place(area.nodes_m, self.spots_m) @ weights + power_dbm).astype(np.float32)
        for anchor, (at_m, spots) in enumerate(zip(self._anchors_m, heard.T, strict=True)):
            offset_m = area.nodes_m - at_m
            own_db = shadowing.by_anchor(offset_m, self.spots_m[spots] - at_m) @ weights[spots, anchor]
            self.level_dbm[:, anchor] += own_db - decade_db * decades(offset_m)
        # Departures are from the map as it would be without that spot, so they hold the map's own error too.
        self.left_out_dbm = (level_dbm - missed_db).astype(np.float32)  # [spots, A]
        self.lasting_db2 = max(LEAST_DB2, float(np.square(missed_db[heard]).mean()))
        about_level_db = (tracks.rssi_dbm - level_dbm[self.spot])[tracks.rssi_dbm < 0]
        self.passing_db2 = max(LEAST_DB2, float(np.square(about_level_db).mean()))
        self.heard_share = self._heard_share(area.nodes_m)

    def _heard_share(self, nodes_m: np.ndarray) -> np.ndarray:
        """Averaged over as many spots as best predicts a left-out one. With fewer, a spot's own luck gives it away."""
        scans = np.bincount(self.spot)[:, None]
        share, tree = (self._counts / scans).astype(np.float32), search_tree(self.spots_m * BY_FLOOR)

        def around(xyz_m: np.ndarray, skip: int, count: int) -> np.ndarray:
            near = tree.query(xyz_m * BY_FLOOR, (np.arange(count) + 1 + skip).clip(max=tree.n))[1]
            return sum((share[spot] for spot in near.T[1:]), share[near[:, 0]]) / count

        count = min(NEIGHBOURHOODS, key=lambda count: np.square(around(self.spots_m, 1, count) - share).sum())
        return around(nodes_m, 0, min(count, tree.n))

    def _regress(self, anchors: np.ndarray, shadowing: Shadowing) -> tuple[np.ndarray, np.ndarray]:
        """Each spot's weight in the process, and its error when left out. Both are [spots, anchors]."""
        by_place = shadowing.by_place(self.spots_m, self.spots_m)
        weights, missed_db = np.zeros((2, len(self.spots_m), len(anchors)))
        for column, anchor in enumerate(anchors):
            heard = np.flatnonzero(self._counts[:, anchor])
            offset_m = self.spots_m[heard] - self._anchors_m[anchor]
            noises = np.diag(FADE_DB2 * (1 + SCANS_PER_FADE / self._counts[heard, anchor]))
            inverse = np.linalg.inv(by_place[np.ix_(heard, heard)] + shadowing.by_anchor(offset_m, offset_m) + noises)
            weights[heard, column] = inverse @ self._rest_db[heard, anchor]
            missed_db[heard, column] = weights[heard, column] / inverse.diagonal()
        return weights, missed_db

    def _left_out_error(self, shadowing: Shadowing) -> float:
        by_reach = np.argsort(-np.count_nonzero(self._counts, axis=0), stable=True)
        trial = by_reach[:: max(1, len(by_reach) // (2 * TRIAL_ANCHORS))][:TRIAL_ANCHORS]
        return float(np.square(self._regress(trial, shadowing)[1]).sum())


def _spot_levels(rssi_dbm: np.ndarray, spot: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How often each spot heard each anchor, and how loudly. Both are [spots, A]."""
    members = csr_array((np.ones(len(spot), np.float32), (spot, np.arange(len(spot)))))
    heard = rssi_dbm < 0
    counts = members @ heard.astype(np.float32)
    power = members @ (np.exp(rssi_dbm / SOFT_MAX_DB) * heard)
    return counts, SOFT_MAX_DB * np.log(np.where(counts > 0, power, 1) / counts.clip(1))
