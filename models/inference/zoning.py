"""A model on a site whose zones are drawn. Other sites use the plain Locator, and pay nothing for this."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from radiofix.models.inference.locator import Estimates, Locator
from radiofix.types.scans import Position
from radiofix.types.zones import Zone, ZoneMap


@dataclass(frozen=True)
class ZonedEstimates(Estimates):
    zones: ZoneMap

    def positions(self) -> list[Position]:
        positions = super().positions()
        for position in positions:
            self.zones.label(position)
        return positions


def in_zones(estimates: Estimates, zones: ZoneMap) -> Estimates:
    return ZonedEstimates(**vars(estimates), zones=zones)


class ZonedLocator(Locator):
    def __init__(self, folder: Path, zones: Sequence[Zone]) -> None:
        super().__init__(folder)
        self._zones = ZoneMap(zones)

    def read(self, outputs: list[list[np.ndarray]], heard: np.ndarray) -> Estimates:
        return in_zones(super().read(outputs, heard), self._zones)
