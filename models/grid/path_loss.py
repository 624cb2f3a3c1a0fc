"""A log-distance law for each anchor on each storey. It carries levels on into ground that the survey missed."""

from dataclasses import dataclass

import numpy as np

SLOPE = 0.13  # levels lost for each e-fold of the squared distance: 30 dB a decade, as is usual indoors
LOUDNESS = 15.0  # an anchor's search starts amid the spots that hear it within about 3 dB of the loudest
NEAR, STRIDE = 2.0, 1.6  # in cell widths: the law levels off within the first, and a search moves by at most the second
PULL = 6e-3  # holds an anchor near its start where the readings say little
ROUNDS = 5


@dataclass(frozen=True)
class PathLoss:
    """One row for each source: an anchor as it is heard on one storey. Lengths are in cell widths."""

    at: np.ndarray  # [sources, 2] where it seems to be
    power: np.ndarray  # [sources]

    @classmethod
    def fit(cls, source: np.ndarray, spot: np.ndarray, level: np.ndarray, weight: np.ndarray) -> "PathLoss":
        """By Gauss-Newton, for all sources at once. Each row of the arguments is a source's level at a spot [M, 2]."""

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(source, weight * values)

        def centred(values: np.ndarray) -> np.ndarray:
            return values - (total(values) / weights)[source]

        loud, weights = np.exp(LOUDNESS * level.astype(float)), np.bincount(source, weight)
        at = start = np.column_stack([total(loud * axis) for axis in spot.T]) / total(loud)[:, None]
        for _ in range(ROUNDS):
            offset = spot - at[source]
            squared = np.square(offset).sum(axis=1) + NEAR**2
            rest = centred(level + SLOPE * np.log(squared))
            by_x, by_y = (centred(2 * SLOPE * axis / squared) for axis in offset.T)
            xx, xy, yy = total(by_x * by_x) + PULL, total(by_x * by_y), total(by_y * by_y) + PULL
            x, y = np.stack([total(by_x * rest), total(by_y * rest)]) - PULL * (at - start).T
            step = np.column_stack([yy * x - xy * y, xx * y - xy * x]) / (xx * yy - xy**2)[:, None]
            at = at + 0.8 * step.clip(-STRIDE, STRIDE)
        return cls(at, total(level + loss(np.square(spot - at[source]).sum(axis=1))) / weights)


def loss(squared_distance: np.ndarray) -> np.ndarray:
    return SLOPE * np.log(squared_distance + NEAR**2)
