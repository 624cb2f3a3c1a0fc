"""The cells that cover the surveyed ground, grouped into tiles of neighbours."""

from dataclasses import dataclass

import numpy as np

from radiofix.models.nearest import search_tree
from radiofix.models.tracks import Tracks

TILE = 16  # cells
SHORTLIST = 14  # tiles are scored for each scan; a smaller site is padded to this many
REACH = 4.0  # cells lie within this many cell widths of a surveyed point
STOREY_GAP_M = 2.5  # without floor numbers, heights this far apart are different storeys
APART_M = 1e4  # storeys are this far apart in `plan_m`, so that nothing is averaged across them
# A cell is about as wide as the gaps in the survey, since the map knows nothing finer. The site's size plays no part.
CELL_PER_GAP, CELL_M = 1.75, (1.0, 2.5)
GAP_SAMPLE = 5_000


def storeys(tracks: Tracks) -> np.ndarray:
    """Numbers each scan's floor of a building. Without coordinates, each place stands for one."""
    if not tracks.has_xy:
        return tracks.place
    names = [(place.building, place.floor) for place in tracks.places]
    storey = np.array([names.index(name) for name in names])[tracks.place]
    if all(place.floor is None for place in tracks.places):
        storey = storey + len(names) * ((tracks.xyz_m[:, 2] - tracks.xyz_m[:, 2].min()) // STOREY_GAP_M).astype(int)
    return storey


def plan_m(tracks: Tracks) -> np.ndarray:
    """[N, 3] each scan's x and y, and a height that stands for its storey."""
    return np.column_stack([np.nan_to_num(tracks.xyz_m[:, :2]), APART_M * storeys(tracks)])


def folds(tracks: Tracks, count: int, seed: int) -> np.ndarray:
    """Gives each scan one of `count` folds. Tracks that start at one point share theirs: stays, and repeated walks."""
    start = plan_m(tracks)[tracks.first].round() if tracks.has_xy else tracks.track[:, None]
    group = np.unique(start, axis=0, return_inverse=True)[1]
    return np.random.default_rng(seed).permutation(group.max() + 1)[group] % count


def suitable_cell_m(tracks: Tracks) -> float:
    at_m, left_out = plan_m(tracks), folds(tracks, 8, 0) == 0
    if left_out.all() or not tracks.has_xy:
        return CELL_M[0]
    gap_m = search_tree(at_m[~left_out]).query(at_m[left_out][:: left_out.sum() // GAP_SAMPLE + 1])[0]
    return float(np.clip(CELL_PER_GAP * np.median(gap_m), *CELL_M))


@dataclass(frozen=True)
class Tiling:
    """Arrays are [tiles, TILE, ...]. A tile that is not full repeats a cell, which `real` marks as padding."""

    cell_m: float
    plan_m: np.ndarray
    z_m: np.ndarray
    place: np.ndarray
    real: np.ndarray

    @classmethod
    def of(cls, tracks: Tracks, cell_m: float) -> "Tiling":
        points_m, scale = plan_m(tracks), np.array([cell_m, cell_m, APART_M])
        span = int(np.ceil(REACH)) if tracks.has_xy else 0
        around = np.mgrid[-span : span + 1, -span : span + 1, 0:1].reshape(3, -1).T
        occupied = np.unique((points_m / scale).round(), axis=0)
        cells_m = np.unique((occupied[:, None] + around).reshape(-1, 3), axis=0) * scale
        distance_m, scan = search_tree(points_m).query(cells_m)
        cells_m, scan = (values[distance_m <= REACH * cell_m] for values in (cells_m, scan))
        on_storeys = (np.flatnonzero(cells_m[:, 2] == height) for height in np.unique(cells_m[:, 2]))
        tiles = [tile for cells in on_storeys for tile in _tiles(cells_m, cells)]
        tiles += [tiles[0]] * (spare := max(0, SHORTLIST - len(tiles)))
        cell = np.array([np.resize(tile, TILE) for tile in tiles])
        real = np.arange(TILE) < np.array([[len(tile)] for tile in tiles])
        real[len(real) - spare :] = False
        return cls(cell_m, cells_m[cell], np.nan_to_num(tracks.xyz_m[scan[cell], 2]), tracks.place[scan[cell]], real)

    def __len__(self) -> int:
        return len(self.real)


def _tiles(cells_m: np.ndarray, cells: np.ndarray) -> list[np.ndarray]:
    """Halves the cells across their longer side until each part is a tile. Neighbours stay near in the list."""
    if len(cells) <= TILE:
        return [cells]
    ordered = cells[np.argsort(cells_m[cells, np.ptp(cells_m[cells], axis=0).argmax()], stable=True)]
    half = TILE * -(-len(cells) // (2 * TILE))
    return _tiles(cells_m, ordered[:half]) + _tiles(cells_m, ordered[half:])
