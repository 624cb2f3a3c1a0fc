"""Signal strengths from log-distance loss, walls, floors, shadowing and fading."""

from dataclasses import dataclass

import numpy as np

STOREY_M = 3.5
WAVES = 24  # sinusoids in each anchor's shadowing field


@dataclass(frozen=True)
class Anchor:
    id: str
    xyz_m: tuple[float, float, float]
    at_1m_dbm: float


@dataclass(frozen=True)
class SimulatedRadio:
    """The defaults are textbook values for an office at 2.4 GHz."""

    anchors: tuple[Anchor, ...]
    walls_m: np.ndarray  # [K, 2, 2] segments, the same on every floor
    seed: int = 0  # of the shadowing, which belongs to the building and so never changes
    loss_exponent: float = 2.4
    wall_db: float = 4.0
    floor_db: float = 15.0
    shadowing_db: float = 3.0
    shadowing_m: float = 2.5  # the distance over which it is alike
    fading_db: float = 3.0
    missed: float = 0.05  # the share of readings that are lost
    sensitivity_dbm: float = -95.0

    def mean_dbm(self, xyz_m: np.ndarray) -> np.ndarray:  # [N, 3] to [N, A]
        random = np.random.default_rng(self.seed)
        columns = []
        for anchor in self.anchors:
            at_m = np.array(anchor.xyz_m)
            distance_m = np.linalg.norm(xyz_m - at_m, axis=1).clip(0.5)
            phase = xyz_m @ random.normal(0, 1 / self.shadowing_m, (3, WAVES)) + random.uniform(0, 2 * np.pi, WAVES)
            columns.append(
                anchor.at_1m_dbm
                - 10 * self.loss_exponent * np.log10(distance_m)
                - self.wall_db * self._walls_between(at_m[:2], xyz_m[:, :2])
                - self.floor_db * np.abs(xyz_m[:, 2] // STOREY_M - at_m[2] // STOREY_M)
                + self.shadowing_db * np.sqrt(2 / WAVES) * np.cos(phase).sum(axis=1)
            )
        return np.column_stack(columns)

    def hear(self, xyz_m: np.ndarray, random: np.random.Generator, offset_db: np.ndarray | float = 0.0) -> np.ndarray:
        """One scan at each position, in whole dBm, with 0 for an anchor that is not heard."""
        mean_dbm = self.mean_dbm(xyz_m) + offset_db
        rssi_dbm = (mean_dbm + random.normal(0, self.fading_db, mean_dbm.shape)).round().clip(max=-20)
        return np.where(
            (rssi_dbm >= self.sensitivity_dbm) & (random.random(rssi_dbm.shape) >= self.missed), rssi_dbm, 0
        )

    def _walls_between(self, anchor_m: np.ndarray, xy_m: np.ndarray) -> np.ndarray:
        def side(start: np.ndarray, end: np.ndarray, point: np.ndarray) -> np.ndarray:
            along, to = end - start, point - start
            return along[..., 0] * to[..., 1] - along[..., 1] * to[..., 0]

        a, b, device = self.walls_m[:, 0], self.walls_m[:, 1], xy_m[:, None]
        splits_link = side(a, b, anchor_m) * side(a, b, device) < 0
        return (splits_link & (side(anchor_m, device, a) * side(anchor_m, device, b) < 0)).sum(axis=1)
