"""Where a device can be, going by where the survey was, and random routes through it."""

import numpy as np

from radiofix.models.nearest import search_tree
from radiofix.models.tracks import MIN_SIGHTINGS, Tracks

MAX_ANCHORS, MAX_CELLS = 1_000, 7_000  # of a compact site; the network then trains in a few minutes
CELL_M = 1.0
STEP_M = 0.5  # between nodes, unless that would give more than MAX_NODES
MAX_NODES = 12_000
LAYER_M = 0.85  # more than a hand sways, less than the metre between the heights of a 3D survey
WALK_REACH_M = 0.4  # a walk vouches for its own line and little more
# A standing point vouches for the ground as far as its neighbours, which closes the holes that held-out points leave.
REACH_PER_SPACING = 1.05
BY_FLOOR = np.array([1.0, 1.0, 3.0])  # in this measure, the next floor is farther than the next room
BY_PLAN = np.array([1.0, 1.0, 0.4])  # and in this one, a hand's height hardly counts, but a storey still does
# A route mostly goes straight on, and turns by each angle with odds of exp(-cost).
TURNS = np.array([0, 0.15, -0.15, 0.4, -0.4, 0.8, -0.8, np.pi / 2, -np.pi / 2, 2.3, -2.3, np.pi])
TURN_COSTS = np.array([0, 2, 2, 3.5, 3.5, 4.5, 4.5, 4.5, 4.5, 6, 6, 6])
CLEARANCE_STEPS, EDGE_COST = 5.0, 6.0  # people keep clear of walls; without this cost, routes slide along them


def pool(xyz_m: np.ndarray, size_m: float, limit: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Points pooled into at most `limit` cells: each point's cell, each cell's mean position, and the width used."""
    while True:
        keys = np.column_stack([np.floor(xyz_m[:, :2] / size_m + 0.5), _layers(xyz_m[:, 2], size_m)])
        cells, of_point = np.unique(keys, axis=0, return_inverse=True)
        if len(cells) <= limit:
            sums_m = np.column_stack([np.bincount(of_point, axis) for axis in xyz_m.T])
            return of_point, sums_m / np.bincount(of_point)[:, None], size_m
        size_m *= max(1.1, (len(cells) / limit) ** 0.5)


class Area:
    """A grid of nodes around the survey's points. Each has the height and place of the point nearest to it."""

    def __init__(self, tracks: Tracks) -> None:
        points_m, rows = np.unique(tracks.xyz_m.astype(float), axis=0, return_index=True)
        standing = tracks.standing[rows]
        reach_m = np.where(standing, _standing_reach_m(points_m[standing]), WALK_REACH_M)
        self.step_m = max(STEP_M, reach_m.max() / 12)
        while len(grid := _grid(points_m, reach_m, self.step_m)) > MAX_NODES:
            self.step_m *= max(1.1, (len(grid) / MAX_NODES) ** 0.5)
        source = grid[:, 2].astype(int)
        self.nodes_m = np.column_stack([grid[:, :2], points_m[source, 2]])
        self.place = tracks.place[rows][source]
        self.unwalked_m2 = float(standing[source].sum() * self.step_m**2)
        self.unwalked_share = float(standing[source].mean())
        self._tree = search_tree(self.nodes_m * BY_PLAN)
        around = self._tree.query_ball_point(self._tree.data, CLEARANCE_STEPS * self.step_m, return_length=True)
        self._edginess = 1 - (around / np.quantile(around, 0.9)).clip(max=1)  # 0 in the open, about 0.4 by a wall

    def node_at(self, xyz_m: np.ndarray) -> np.ndarray:
        return self._tree.query(xyz_m * BY_PLAN)[1]

    def routes_m(self, count: int, steps: int, random: np.random.Generator) -> np.ndarray:
        """[count, steps, 3]: paths that keep inside the area, with points `step_m` apart."""
        at_m = self.nodes_m[random.integers(len(self.nodes_m), size=count)]
        heading, each, points_m = random.uniform(0, 2 * np.pi, count), np.arange(count), []
        for _ in range(steps):
            angle = heading[:, None] + TURNS
            move_m = self.step_m * np.stack([np.cos(angle), np.sin(angle), np.zeros_like(angle)], axis=-1)
            next_m, ahead_m = at_m[:, None] + move_m, at_m[:, None] + 3 * move_m
            (outside, _), (outside_ahead, ahead) = self._outside(next_m), self._outside(ahead_m)
            cost = TURN_COSTS + 15 * outside + 2 * outside_ahead + EDGE_COST * self._edginess[ahead]
            turn = (random.gumbel(size=angle.shape) - cost).argmax(axis=1)
            heading, at_m = angle[each, turn], next_m[each, turn]
            at_m[:, 2] = self.nodes_m[self.node_at(at_m), 2]
            points_m.append(at_m)
        return np.stack(points_m, axis=1)

    def _outside(self, xyz_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far outside, in steps, and the nearest node. Inside, that is never farther than half a diagonal."""
        distance_m, node = self._tree.query(xyz_m * BY_PLAN)
        return (distance_m / self.step_m - 0.72).clip(0), node


def compact_cells(survey: Tracks, cell_m: float = CELL_M) -> np.ndarray | None:
    """The centres of the network's cells, or None if the site is too large for it."""
    if np.count_nonzero(np.bincount(survey.readings.anchor) >= MIN_SIGHTINGS) > MAX_ANCHORS:
        return None
    _, centre_m, width_m = pool(Area(survey).nodes_m if survey.has_xy else np.zeros((1, 3)), cell_m, MAX_CELLS)
    return centre_m if width_m == cell_m else None


def _layers(z_m: np.ndarray, cell_m: float) -> np.ndarray:
    """Numbers the heights. A layer starts where the survey does, so that no floor is cut in two by a round number."""
    heights_m, starts_m = np.round(z_m, 1), [-np.inf]
    for height_m in np.unique(heights_m):
        if height_m - starts_m[-1] > max(LAYER_M, cell_m / 2):
            starts_m.append(height_m)
    return np.searchsorted(starts_m, heights_m, side="right")


def _standing_reach_m(points_m: np.ndarray) -> float:
    if len(points_m) < 2:
        return STEP_M
    spots_m = pool(points_m, STEP_M, MAX_NODES)[1] * BY_FLOOR
    third_nearest_m = search_tree(spots_m).query(spots_m, [min(4, len(spots_m))])[0]
    return max(STEP_M, REACH_PER_SPACING * float(np.median(third_nearest_m)))


def _grid(points_m: np.ndarray, reach_m: np.ndarray, step_m: float) -> np.ndarray:
    """Rows of x, y and the nearest point's index, for the nodes in reach of a point and within the survey's bounds."""
    own = np.column_stack([np.round(points_m[:, :2] / step_m), _layers(points_m[:, 2], step_m)])
    low, high, parts = own.min(axis=0), own.max(axis=0), []
    for reach in np.unique(reach_m):
        points = np.flatnonzero(reach_m == reach)
        points = points[np.unique(own[points], axis=0, return_index=True)[1]]
        span = np.arange(-round(reach / step_m), round(reach / step_m) + 1)
        offsets = np.stack(np.meshgrid(span, span, [0]), axis=-1).reshape(-1, 3)
        keys, source = (own[points, None] + offsets).reshape(-1, 3), points.repeat(len(offsets))
        distance_m = np.linalg.norm(keys[:, :2] * step_m - points_m[source, :2], axis=1)
        keep = (distance_m <= max(reach, 0.72 * step_m)) & ((keys >= low) & (keys <= high)).all(axis=1)
        parts.append(np.column_stack([keys, source, distance_m])[keep])
    found = np.concatenate(parts)
    found = found[found[:, 4].argsort(stable=True)]
    found = found[np.unique(found[:, :3], axis=0, return_index=True)[1]]
    return np.column_stack([found[:, :2] * step_m, found[:, 3]])
