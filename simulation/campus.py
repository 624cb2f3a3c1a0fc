"""Buildings of several floors that all use the same coordinates, with corridors between blocks of rooms."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from radiofix.simulation.radio import STOREY_M, Anchor, SimulatedRadio
from radiofix.simulation.recording import Recording, along
from radiofix.types.scans import Truth

BLOCK_M, HAND_M, CEILING_M = 20.0, 1.2, 2.6
AT_1M_DBM, LOSS_EXPONENT, SLAB_DB = -42.0, 3.2, 18.0  # the exponent stands in for walls
WALK_SCANS, PERIOD_S = 40, 2.0


@dataclass(frozen=True)
class Campus:
    buildings: int = 10
    floors: int = 10
    anchors_per_floor: int = 200
    blocks: tuple[int, int] = (6, 4)  # of each floor, along x and y

    def walks(self, per_floor: int, random: np.random.Generator) -> Iterator[Recording]:
        """Each hears its own floor and the two next to it. Other buildings are out of range."""
        for building in range(self.buildings):
            radios = [self._radio(building, floor) for floor in range(self.floors)]
            for floor in range(self.floors):
                near = radios[max(floor - 1, 0) : floor + 2]
                in_range = replace(near[0], anchors=tuple(anchor for radio in near for anchor in radio.anchors))
                xyz_m = np.vstack([self._route_m(floor, random) for _ in range(per_floor)])
                rssi_dbm = np.hstack([radio.hear(xyz_m, random) for radio in near])
                truth = [Truth(x, y, z, floor, building=f"building {building}") for x, y, z in xyz_m.tolist()]
                for start in range(0, len(xyz_m), WALK_SCANS):
                    rows = slice(start, start + WALK_SCANS)
                    yield Recording(in_range, PERIOD_S * np.arange(WALK_SCANS), truth[rows], rssi_dbm[rows])

    def _radio(self, building: int, floor: int) -> SimulatedRadio:
        seed = building * self.floors + floor
        places_m = np.random.default_rng(seed).uniform(0, BLOCK_M * np.array(self.blocks), (self.anchors_per_floor, 2))
        anchors = tuple(
            Anchor(f"ap-{building}-{floor}-{number}", (x, y, floor * STOREY_M + CEILING_M), AT_1M_DBM)
            for number, (x, y) in enumerate(places_m.tolist())
        )
        return SimulatedRadio(anchors, np.zeros((0, 2, 2)), seed, loss_exponent=LOSS_EXPONENT, floor_db=SLAB_DB)

    def _route_m(self, floor: int, random: np.random.Generator) -> np.ndarray:
        """From crossing to crossing."""
        crossings = [random.integers(np.add(self.blocks, 1))]
        while len(crossings) < 8:  # more than the fastest walk reaches
            crossing = crossings[-1] + random.choice([(1, 0), (-1, 0), (0, 1), (0, -1)])
            if (crossing >= 0).all() and (crossing <= self.blocks).all():
                crossings.append(crossing)
        xy_m = BLOCK_M * np.array(crossings) + random.uniform(-1.5, 1.5, (len(crossings), 2))
        waypoints_m = np.column_stack([xy_m, np.full(len(xy_m), floor * STOREY_M + HAND_M)])
        return along(waypoints_m, random.uniform(0.9, 1.4), PERIOD_S * np.arange(WALK_SCANS))
