"""The map itself: how often and how loudly each anchor is heard in each cell.

It is stored as one block for each pair of an anchor and a tile that it reaches, so its size follows what was heard.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve
from scipy.sparse import csr_array, diags_array
from scipy.spatial.distance import cdist

from radiofix.models.grid.path_loss import PathLoss, loss
from radiofix.models.grid.tiles import APART_M, TILE, Tiling, plan_m
from radiofix.models.nearest import search_tree
from radiofix.models.tracks import Tracks
from radiofix.types.scans import RSSI_FLOOR_DBM

LEVEL_DB = 50.0  # a level is the dB above the floor, in units of this; so it lies between 0 and 2
STRENGTH_POWER = 1.5  # a reading's strength is its level to this power, since loud readings say more
HALF_LIFE_S = 5.0  # a reading counts half as much for each such stretch of its age
# Lengths are in cell widths.
SPOT = 0.7  # scans this near each other are pooled
NARROW, WIDE, CUT_OFF = 1.0, 2.4, 2.5  # two kernels' deviations, and how many of those they reach
KRIGING_LENGTH, KRIGING_NOISE = 10.0, 0.04  # of the Gaussian process that interpolates fingerprints
SHARE_POWER = 0.3  # an anchor that is heard only now and then still says a good deal
LEAST_SHARE = 0.02  # an anchor that is heard less often everywhere in a tile does not reach it
SCANS_PER_SPOT = 3  # a long stay at one spot counts as this many scans, or it would drown out its neighbours
SWEEP_S = 0.4  # the readings of one scan may be this much older than the scan before, and still be new
TILES_AT_ONCE = 32
# What a block holds for each cell: the anchor's part in the fingerprint, how often it is heard by each kernel, its
# level, and its level by the path-loss law alone.
CHANNELS = "strength", "narrow share", "wide share", "level", "law"


@dataclass(frozen=True)
class AnchorWeights:
    rarity: np.ndarray  # [A] higher for an anchor that is heard in few scans
    novelty: np.ndarray  # [A] lower for one of several that are always heard together, as one radio's networks are

    @classmethod
    def of(cls, tracks: Tracks) -> "AnchorWeights":
        readings, new = tracks.readings, _is_new(tracks)
        shape = len(tracks.anchors), len(tracks)
        heard = _unit_rows(csr_array((_level(tracks)[new], (readings.anchor[new], readings.scan[new])), shape))
        by_scan = heard.T.tocsr()
        twins = [(heard[start : start + 1000] @ by_scan).power(6).sum(axis=1) for start in range(0, shape[0], 1000)]
        rarity = (np.diff(heard.indptr) + 20.0) ** -0.35
        return cls((rarity / rarity.max()).astype(np.float32), np.concatenate(twins).clip(1) ** -0.5)


@dataclass(frozen=True)
class Tables:
    anchor: np.ndarray  # [blocks]
    tile: np.ndarray  # [blocks]
    blocks: np.ndarray  # [blocks, CHANNELS, TILE] uint8
    cells: np.ndarray  # [tiles, TILE, 4]: the last three of `scoring.TERMS`, and the norm of the wide shares

    @classmethod
    def of(cls, tracks: Tracks, tiling: Tiling, weights: AnchorWeights) -> "Tables":
        spots = _Spots(tracks, tiling.cell_m, weights)
        storey_starts = np.flatnonzero(np.diff(tiling.plan_m[:, 0, 2])) + 1
        starts = np.union1d(np.arange(0, len(tiling), TILES_AT_ONCE), storey_starts)
        parts = [spots.mapped(tiling, tiles) for tiles in np.split(np.arange(len(tiling)), starts[1:])]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class _Spots:
    """Sums over the survey, for each spot and each anchor."""

    def __init__(self, tracks: Tracks, cell_m: float, weights: AnchorWeights) -> None:
        readings, scan, level, new = tracks.readings, tracks.readings.scan, _level(tracks), _is_new(tracks)
        scans_m, spot_m = plan_m(tracks), SPOT * cell_m
        heard_m, unplaced_s = _where_heard(tracks, scans_m, new)
        keys = (np.vstack([scans_m, heard_m]) / spot_m).round().astype(int)
        lowest, sides = keys.min(axis=0), np.ptp(keys, axis=0) + 1
        _, example, spot = np.unique(np.ravel_multi_index((keys - lowest).T, sides), True, True)
        self.at_m = keys[example] * spot_m
        shape = len(example), len(tracks.anchors)
        of_scan, of_reading = spot[: len(tracks)], spot[len(tracks) :]

        _, visit, scans = np.unique(
            tracks.track.astype(int) * shape[0] + of_scan, return_inverse=True, return_counts=True
        )
        counted = np.minimum(1, SCANS_PER_SPOT / scans[visit]).astype(np.float32)
        self.scans = np.bincount(of_scan, counted, shape[0]).astype(np.float32)
        strength = level**STRENGTH_POWER * 0.5 ** (readings.ages_s / HALF_LIFE_S) * weights.rarity[readings.anchor]
        fingerprints = _unit_rows(csr_array((strength, (scan, readings.anchor)), (len(tracks), shape[1])))
        self.strength = csr_array((counted, (of_scan, np.arange(len(tracks)))), (shape[0], len(tracks))) @ fingerprints
        count = (counted[scan[new]] * 0.5 ** (unplaced_s / HALF_LIFE_S)).astype(np.float32)
        self.heard = csr_array((count, (of_reading, readings.anchor[new])), shape)
        levels = csr_array((count * level[new], (of_reading, readings.anchor[new])), shape)

        self.cell_m, self.storey = cell_m, (self.at_m[:, 2] / APART_M).round().astype(int)
        spot, mean = self.heard.tocoo().row, levels.data / self.heard.data
        self.sources, source = np.unique(self.storey[spot] * shape[1] + self.heard.indices, return_inverse=True)
        at = self.at_m[spot, :2] / cell_m
        self.law = PathLoss.fit(source, at, mean, self.heard.data.clip(max=2))
        self.rest = self.heard.copy()  # what the law leaves of the levels
        self.rest.data *= mean - self.law.power[source] + loss(np.square(at - self.law.at[source]).sum(axis=1))

    def mapped(self, tiling: Tiling, tiles: np.ndarray) -> tuple[np.ndarray, ...]:
        """The fields of `Tables` for some tiles of one storey."""
        cells_m = tiling.plan_m[tiles].reshape(-1, 3)
        near = np.flatnonzero(self.storey == round(cells_m[0, 2] / APART_M))
        near = near[search_tree(cells_m).query(self.at_m[near])[0] < CUT_OFF * WIDE * self.cell_m]
        anchors = np.unique(self.heard[near].indices)
        strength, heard, rest = (sums[near][:, anchors].toarray() for sums in (self.strength, self.heard, self.rest))
        distance = (cdist(cells_m, self.at_m[near]) / self.cell_m).astype(np.float32)
        source = self.sources.searchsorted(self.storey[near[0]] * self.heard.shape[1] + anchors)
        squared = cdist(cells_m[:, :2] / self.cell_m, self.law.at[source], "sqeuclidean").astype(np.float32)
        law = self.law.power[source].astype(np.float32) - loss(squared)

        shares, level = [], law
        for width in NARROW, WIDE:
            weight = np.exp(-0.5 * (distance / width).clip(max=CUT_OFF) ** 2) * (distance < CUT_OFF * width)
            count, scans = weight @ heard, weight @ self.scans[near]
            shares.append((count / (scans[:, None] + 0.1)).clip(max=1))
            level = level + weight @ rest / (count + 1) / 2
        strength = self._kriged(near, distance, strength).clip(0) * (shares[1] > 0)
        strength /= np.linalg.norm(strength, axis=1, keepdims=True).clip(1e-9)

        shape = len(tiles), TILE, len(anchors)
        tile, anchor = np.nonzero(shares[1].reshape(shape).max(axis=1) >= LEAST_SHARE)
        channels = np.sqrt(strength), shares[0] ** SHARE_POWER, shares[1] ** SHARE_POWER, level / 2, law / 2
        blocks = np.stack([values.reshape(shape)[tile, :, anchor] for values in channels], axis=1)
        amount = np.log((shares[1] * level.clip(0)).sum(axis=1) + 0.5)
        cells = distance.min(axis=1), np.log(scans + 0.05), amount, np.linalg.norm(channels[2], axis=1)
        as_bytes = (255 * blocks.clip(0, 1)).round().astype(np.uint8)
        return anchors[anchor], tiles[tile], as_bytes, np.stack(cells, axis=1).reshape(len(tiles), TILE, -1)

    def _kriged(self, near: np.ndarray, distance: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Unlike a kernel average, this follows the trend across a gap in the survey and past its edge."""
        scanned = self.scans[near] > 0
        spots_m, scans = self.at_m[near[scanned]], self.scans[near[scanned]]
        covariance = _matern(cdist(spots_m, spots_m) / self.cell_m) + np.diag(KRIGING_NOISE * (0.3 + 0.7 / scans))
        weights = solve(covariance, _matern(distance[:, scanned]).T, assume_a="pos") / scans[:, None]
        return weights.T.astype(np.float32) @ sums[scanned]


def _matern(distance: np.ndarray) -> np.ndarray:
    return (1 + distance / KRIGING_LENGTH) * np.exp(-distance / KRIGING_LENGTH)


def _level(tracks: Tracks) -> np.ndarray:
    return (tracks.readings.rssi_dbm - RSSI_FLOOR_DBM) / np.float32(LEVEL_DB)


def _is_new(tracks: Tracks) -> np.ndarray:
    """[R] whether a reading was heard since the scan before. The others repeat one that is already counted."""
    gap_s = np.where(tracks.first == np.arange(len(tracks)), 2 * HALF_LIFE_S, np.diff(tracks.time_s, prepend=0))
    return tracks.readings.ages_s < gap_s.clip(0)[tracks.readings.scan] + SWEEP_S


def _where_heard(tracks: Tracks, scans_m: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the device was when it heard each new reading, and by how long that was before its track began."""
    scan, age_s = tracks.readings.scan[new], tracks.readings.ages_s[new]
    before = np.maximum(scan - 1, tracks.first[scan])
    back = (age_s / (tracks.time_s[scan] - tracks.time_s[before]).clip(1e-3)).clip(max=1)
    back *= scans_m[before, 2] == scans_m[scan, 2]
    return scans_m[scan] + back[:, None] * (scans_m[before] - scans_m[scan]), age_s * (before == scan)


def _unit_rows(matrix: csr_array) -> csr_array:
    return diags_array((matrix.power(2).sum(axis=1) + 1e-9) ** -0.5) @ matrix
