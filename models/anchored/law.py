"""What is believed of the anchors' levels before anything is heard, as terms whose weights are to be learnt.

Each term is scaled by how much it varies between buildings or anchors, so every weight starts as a standard normal.
"""

from dataclasses import dataclass

import numpy as np

from radiofix.models.anchored.layout import Region, SiteLayout, storey_of
from radiofix.models.anchored.samples import USUAL_DBM

AT_1M_DBM = (
    -59.0
)  # a Bluetooth beacon's usual power; a device's own gain takes up any difference that all anchors share
NEAR_M = 1.2  # the law levels off within this
# The usual value of each loss, and its deviation between buildings. They are textbook values for 2.4 GHz.
DECADE_DB, WALL_DB, STOREY_DB = (21.0, 2.0), (2.0, 1.5), (14.0, 4.0)
POWER_DB, CLUTTER_DB = 20.0, 0.5  # deviations of the site's power, and of a loss that grows with each spacing
GRAIN_DB = 1.0, 0.5  # of a loss that goes by the direction, as along and across racks or corridors
# Deviations of one anchor from the others.
GAIN_DB, OWN_DECADE_DB = 2.5, 1.5
BEARING_DB = 2.2, 1.8, 1.4, 1.0  # an antenna's pattern and nearby shadows, as harmonics of the bearing
SHADOW_DB, SHADOW_SPACINGS, WAVES = 1.3, 0.7, 12


@dataclass(frozen=True)
class Law:
    usual_db: np.ndarray  # [M, K] above USUAL_DBM
    shared: np.ndarray  # [M, K, G] terms whose weights are the building's
    own: np.ndarray  # [M, K, F] terms whose weights are each anchor's; the first is its gain

    @classmethod
    def of(cls, layout: SiteLayout, region: Region) -> "Law":
        offset_m = (region.cells_m - layout.anchors_m[region.anchors, None]).astype(np.float32)
        distance_m = softened_m(offset_m)
        storeys = np.abs(storey_of(region.cells_m) - layout.storey[region.anchors, None])
        decades, ones = np.log10(distance_m / region.spacing_m), np.ones_like(distance_m)
        loss_db = DECADE_DB[0] * np.log10(distance_m) + WALL_DB[0] * region.walls + STOREY_DB[0] * storeys
        bearing = (offset_m[..., :1] + 1j * offset_m[..., 1:2]) / distance_m[..., None]
        grain = np.array(GRAIN_DB) * bearing ** np.array([2, 4]) * np.log2(1 + distance_m / region.spacing_m)[..., None]
        shared = [
            POWER_DB * ones,
            DECADE_DB[1] * decades,
            CLUTTER_DB * distance_m / region.spacing_m,
            WALL_DB[1] * region.walls,
            STOREY_DB[1] * storeys,
            *np.moveaxis(grain.real, -1, 0),
            *np.moveaxis(grain.imag, -1, 0),
        ]
        harmonics = np.array(BEARING_DB) * bearing ** np.arange(1, len(BEARING_DB) + 1)
        per_m = np.random.default_rng(0).normal(0, 1 / (SHADOW_SPACINGS * region.spacing_m), (2, WAVES))
        waves = np.concatenate([harmonics, SHADOW_DB / WAVES**0.5 * np.exp(1j * offset_m[..., :2] @ per_m)], axis=-1)
        own = np.concatenate([np.stack([GAIN_DB * ones, OWN_DECADE_DB * decades], -1), waves.real, waves.imag], axis=-1)
        usual_db = AT_1M_DBM - USUAL_DBM - loss_db
        return cls(usual_db.astype(np.float32), np.stack(shared, axis=-1, dtype=np.float32), own.astype(np.float32))

    @property
    def doubt_db2(self) -> np.ndarray:
        """[M] the variance of each anchor's level about the usual one."""
        return np.square(self.own).sum(axis=2).mean(axis=1)


def softened_m(offset_m: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(offset_m).sum(axis=-1) + NEAR_M**2)
