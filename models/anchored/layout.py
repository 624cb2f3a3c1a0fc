"""From the anchors' stated places to the cells in which a device may be.

Points here are x and y from the site's origin, and a height above the lowest storey's devices, with the storeys a
fixed distance apart. So it makes no difference whether a site's z runs through the building or starts on each floor.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import kmeans2

from radiofix.models.anchored.outlines import inside, walls_between
from radiofix.models.nearest import search_tree
from radiofix.models.tracks import Tracks
from radiofix.types.anchors import AnchorPosition
from radiofix.types.zones import Zone

STOREY_M = 3.5
MOUNT_M, HIGHEST_MOUNT_M = 2.6, 15.0  # an anchor's height above its floor: the usual one, and that in a high-bay store
STOREY_GAP_M = 2.2  # anchors whose heights are closer than this are on one storey
REGION_ANCHORS, INNER_ANCHORS, OWN_ANCHORS = 48, 16, 8  # that a region uses; whose ground it covers; that it is for
MAX_CELLS = 1_536  # in a region
# The rest are in spacings: the usual distance between neighbouring anchors.
CELL, NEXT_STOREY = 1 / 6, 1.5
BOX_ANCHORS, EDGE, REACH = 12, 0.17, 1.5  # odds fade over EDGE outside the nearest anchors' box, or past REACH of them
OVERLAP = 0.8  # of a region beyond the anchors whose ground it covers
LEAST_LOG_PRIOR = -4.0
OUTLINED_SHARE, OUTSIDE_LOG_PRIOR = 0.75, -2.5  # zones that hold this share of the anchors outline the storey


@dataclass(frozen=True)
class Region:
    """A part of a site that is small enough to treat as a whole. Regions overlap, and a small site is one."""

    anchors: np.ndarray  # [M] indices into the layout's
    votes: np.ndarray  # [M] how much hearing each of them says that a device is in this region
    cells_m: np.ndarray  # [K, 3]
    log_prior: np.ndarray  # [K]
    walls: np.ndarray  # [M, K] how many lie between an anchor and a cell
    spacing_m: float


class SiteLayout:
    def __init__(
        self, positions: Sequence[AnchorPosition], zones: Sequence[Zone], survey: Tracks | None, height_m: float
    ) -> None:
        """`survey` tells how high devices are carried, and which ground there is beyond the anchors."""
        self.positions, self.zones = tuple(positions), zones
        self.names = tuple(at.anchor for at in positions)
        stated_m = np.array([(at.x, at.y, at.z) for at in positions], float)
        self.origin_m = np.append(np.median(stated_m[:, :2], axis=0).round(), 0.0)
        self.floors, self.storey = _storeys(positions, stated_m[:, 2])
        self.has_z = bool(np.isfinite(stated_m[:, 2]).any())
        mounted_m = np.array([_median(stated_m[self.storey == storey, 2]) for storey in range(len(self.floors))])
        self.device_z_m = _grounds_m(mounted_m) + height_m  # by storey, as the site counts z
        surveyed_m = np.empty((0, 3)) if survey is None else self._take_in(survey)
        above_m = np.nan_to_num(stated_m[:, 2] - self.device_z_m[self.storey], nan=MOUNT_M - height_m)
        self.anchors_m = np.column_stack([stated_m[:, :2] - self.origin_m[:2], self.storey * STOREY_M + above_m])
        self._ground_m = np.vstack([np.column_stack([self.anchors_m[:, :2], self.storey * STOREY_M]), surveyed_m])

    def points_m(self, xyz_m: np.ndarray, floor: np.ndarray) -> np.ndarray:  # [N, 3], [N] with NaN for unknown
        """The site's coordinates as points here. They are NaN on a floor that has no anchor."""
        storey = np.zeros(len(xyz_m))
        if len(self.floors) > 1:
            by_z = np.abs(xyz_m[:, 2:] - self.device_z_m).argmin(axis=1) if self.has_z else storey
            storey = np.where(np.isfinite(xyz_m[:, 2]) & self.has_z, by_z, np.nan)
        if self.floors[0] is not None:
            labelled = floor[:, None] == np.array(self.floors)
            storey = np.where(np.isnan(floor), storey, np.where(labelled.any(axis=1), labelled.argmax(axis=1), np.nan))
        points_m = np.column_stack([xyz_m[:, :2] - self.origin_m[:2], storey * STOREY_M])
        return np.where(np.isfinite(points_m).all(axis=1, keepdims=True), points_m, np.nan)

    def truth_m(self, tracks: Tracks) -> np.ndarray:
        return self.points_m(tracks.xyz_m, np.array([place.floor for place in tracks.places], float)[tracks.place])

    def regions(self) -> list[Region]:
        count, spacing_m = len(self.names), _spacing_m(self.anchors_m[:, :2], self.storey)
        if count <= REGION_ANCHORS:
            return [self._region(np.arange(count), np.ones(count), self._ground_m)]
        apart_m = np.column_stack([self.anchors_m[:, :2], self.storey * NEXT_STOREY * spacing_m])
        centres = min(count // OWN_ANCHORS, len(np.unique(apart_m, axis=0)))
        centres_m = kmeans2(apart_m, centres, minit="++", missing="warn", rng=0)[0]
        distances_m, nearest = search_tree(apart_m).query(centres_m, REGION_ANCHORS)
        votes = np.exp(-np.square(distances_m / (distances_m[:, OWN_ANCHORS, None] + spacing_m / 2)))
        return [
            self._region(anchors, vote, self._ground_m[anchors[:INNER_ANCHORS]])
            for anchors, vote in zip(nearest, votes, strict=True)
        ]

    def _take_in(self, survey: Tracks) -> np.ndarray:
        """Gives the surveyed ground, by the metre."""
        floors = {place.floor for place in survey.places}
        if self.floors == (None,) and len(floors) == 1:
            self.floors = tuple(floors)
        points_m = self.truth_m(survey)
        for storey in range(len(self.floors)):
            carried_m = _median(survey.xyz_m[points_m[:, 2] == storey * STOREY_M, 2])
            if self.has_z and np.isfinite(carried_m):
                self.device_z_m[storey] = carried_m
        points_m = points_m[np.isfinite(points_m[:, 0])]
        return np.unique(np.column_stack([points_m[:, :2].round(), points_m[:, 2]]), axis=0)

    def _region(self, anchors: np.ndarray, votes: np.ndarray, around_m: np.ndarray) -> Region:
        spacing_m = _spacing_m(self.anchors_m[anchors, :2], self.storey[anchors])
        step_m = CELL * spacing_m
        while True:
            cells_m = _grid_m(around_m, step_m, 2.5 * spacing_m)
            log_prior, storey = np.zeros(len(cells_m)), storey_of(cells_m)
            for number in np.unique(storey):
                log_prior[storey == number] = self._log_prior(cells_m[storey == number, :2], number, spacing_m)
            if len(anchors) < len(self.names):  # farther from its own anchors, another region takes over
                beyond = search_tree(around_m[:, :2]).query(cells_m[:, :2])[0] / spacing_m - OVERLAP
                log_prior -= np.square(beyond.clip(0) / EDGE) / 2
            kept = log_prior >= min(LEAST_LOG_PRIOR, log_prior.max())
            if kept.sum() <= MAX_CELLS:
                break
            step_m *= max(1.05, (kept.sum() / MAX_CELLS) ** 0.5)
        cells_m, storey = cells_m[kept], storey[kept]
        walls = np.zeros((len(anchors), len(cells_m)), np.float32)
        for number in np.unique(storey):
            from_m, to_m = self.anchors_m[anchors] + self.origin_m, cells_m[storey == number] + self.origin_m
            walls[:, storey == number] = walls_between(self._zones_on(number), from_m[:, :2], to_m[:, :2])
        return Region(anchors, votes, cells_m, log_prior[kept], walls, spacing_m)

    def _log_prior(self, xy_m: np.ndarray, storey: int, spacing_m: float) -> np.ndarray:
        """Even among the anchors, and fading outside them. Drawn zones that outline the storey come first."""
        own_m = np.unique(self.anchors_m[self.storey == storey, :2], axis=0)
        anchors_m = own_m if len(own_m) >= 4 else np.unique(self.anchors_m[:, :2], axis=0)  # storeys are alike
        ground_m = self._ground_m[storey_of(self._ground_m) == storey, :2]
        spots_m = np.vstack([anchors_m, ground_m])
        spots_m = spots_m[np.unique(np.round(2 * spots_m / spacing_m), axis=0, return_index=True)[1]]
        outside_m = np.minimum(_outside_m(anchors_m, xy_m, spacing_m), _outside_m(spots_m, xy_m, spacing_m))
        vouched_m = search_tree(ground_m).query(xy_m)[0]
        log_prior = -np.square(np.minimum(outside_m, vouched_m) / (EDGE * spacing_m)) / 2
        zones, origin_m = self._zones_on(storey), self.origin_m[:2]
        beside_m = own_m[:, None] + 0.5 * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])  # many hang on an outer wall
        if inside(zones, beside_m.reshape(-1, 2) + origin_m).reshape(-1, 4).any(axis=1).mean() < OUTLINED_SHARE:
            return log_prior
        return np.where(inside(zones, xy_m + origin_m), 0.0, log_prior + OUTSIDE_LOG_PRIOR)

    def _zones_on(self, storey: int) -> list[Zone]:
        floor = self.floors[storey]
        return [zone for zone in self.zones if floor is None or zone.floor in (None, floor)]


def storey_of(points_m: np.ndarray) -> np.ndarray:
    return np.round(points_m[..., 2] / STOREY_M).astype(int)


def _outside_m(spots_m: np.ndarray, xy_m: np.ndarray, spacing_m: float) -> np.ndarray:
    """How far each point is outside the box around the spots nearest to it, or beyond their reach."""
    distance_m, near = search_tree(spots_m).query(xy_m, np.arange(min(BOX_ANCHORS, len(spots_m))) + 1)
    low_m, high_m = spots_m[near].min(axis=1), spots_m[near].max(axis=1)
    half_m = np.maximum(high_m - low_m, spacing_m) / 2  # a row of anchors has rooms on both sides
    outside_m = np.linalg.norm((np.abs(xy_m - (low_m + high_m) / 2) - half_m).clip(0), axis=1)
    return np.maximum(outside_m, distance_m[:, :2].mean(axis=1) - REACH * spacing_m)


def _storeys(positions: Sequence[AnchorPosition], z_m: np.ndarray) -> tuple[tuple[int | None, ...], np.ndarray]:
    """Each storey's floor, and each anchor's storey. Without floors, heights in well-filled groups give them."""
    if floors := sorted({at.floor for at in positions if at.floor is not None}):
        return tuple(floors), np.array([0 if at.floor is None else floors.index(at.floor) for at in positions])
    heights_m = np.unique(z_m)
    storey = np.searchsorted(heights_m[1:][np.diff(heights_m) > STOREY_GAP_M], z_m, side="right")
    if np.isnan(z_m).any() or np.bincount(storey).min() < 3:
        return (None,), np.zeros(len(positions), int)
    return (None,) * (storey.max() + 1), storey


def _grounds_m(mounted_m: np.ndarray) -> np.ndarray:
    """Each storey's floor level, from its anchors' usual z. Where z can be a height above the floor, it is."""
    above_floor_m = mounted_m[(mounted_m >= 0) & (mounted_m <= HIGHEST_MOUNT_M)]
    grounds_m = mounted_m - (above_floor_m.min() if len(above_floor_m) else MOUNT_M)
    grounds_m = np.where(np.abs(grounds_m) < STOREY_GAP_M, 0.0, grounds_m)
    return np.where(np.isnan(grounds_m), np.arange(len(mounted_m)) * STOREY_M, grounds_m)


def _spacing_m(xy_m: np.ndarray, storey: np.ndarray) -> float:
    """The usual distance to an anchor's two nearest neighbours. One box with several addresses counts once."""
    spots_m = np.unique(np.column_stack([(2 * xy_m).round() / 2, storey * 1e9]), axis=0)
    distances_m = search_tree(spots_m).query(spots_m, [2, 3])[0]
    return max(1.0, float(np.median(distances_m[distances_m < 1e9]))) if (distances_m < 1e9).any() else 8.0


def _grid_m(around_m: np.ndarray, step_m: float, reach_m: float) -> np.ndarray:
    """The nodes of a square grid that are within reach of these points, on their storeys."""
    span = np.arange(-np.ceil(reach_m / step_m), np.ceil(reach_m / step_m) + 1)
    offsets = np.stack(np.meshgrid(span, span, [0]), axis=-1).reshape(-1, 3)
    steps_m = np.array([step_m, step_m, STOREY_M])
    keys = np.unique(np.round(around_m / (steps_m * [4, 4, 1])), axis=0) * [4, 4, 1]  # near points add nothing
    return np.unique((keys[:, None] + offsets).reshape(-1, 3), axis=0) * steps_m


def _median(values: np.ndarray) -> float:
    return float(np.nanmedian(values)) if np.isfinite(values).any() else np.nan
