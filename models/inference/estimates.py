"""A model's answers for a batch of scans, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from radiofix.models.inference.places import ranked
from radiofix.models.tracks import Place
from radiofix.types.scans import Position


@dataclass(frozen=True)
class Estimates:
    places: tuple[Place, ...]
    xyz_m: np.ndarray  # [B, 3] float64; NaN on an axis that the survey lacks
    radius_m: np.ndarray  # [B]
    place_probability: np.ndarray  # [B, P]
    heard: np.ndarray  # [B] whether the last scan holds a known anchor
    moving: np.ndarray | None = field(default=None, kw_only=True)  # [B] 1, 0, or NaN while it is not known

    @property
    def place(self) -> np.ndarray:
        return self.place_probability.argmax(axis=1)

    @staticmethod
    def join(parts: Sequence["Estimates"]) -> "Estimates":
        names = [name for name, value in vars(parts[0]).items() if type(value) is np.ndarray]
        arrays: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return replace(parts[0], **arrays)

    def take(self, rows: np.ndarray) -> "Estimates":
        arrays: dict[str, Any] = {name: value[rows] for name, value in vars(self).items() if type(value) is np.ndarray}
        return replace(self, **arrays)

    def positions(self) -> list[Position]:
        numbers = np.column_stack([self.xyz_m, self.radius_m]).round(4)
        rows = np.where(np.isnan(numbers), np.array(None), numbers).tolist()
        floors = ranked([place.floor for place in self.places], self.place_probability)
        zones = ranked([place.zone for place in self.places], self.place_probability)
        positions = [
            Position(
                status="ok",
                x=x,
                y=y,
                z=z,
                floor=floor[0],
                zone=zone[0],
                zones=() if zone[0] is None else (zone[0],),
                radius_m=radius_m,
                floor_probability=floor[1],
                runner_up_floor=floor[2],
                runner_up_floor_probability=floor[3],
                zone_probability=zone[1],
                runner_up_zone=zone[2],
                runner_up_zone_probability=zone[3],
            )
            if heard
            else Position(status="no_signal")
            for (x, y, z, radius_m), floor, zone, heard in zip(rows, floors, zones, self.heard.tolist(), strict=True)
        ]
        if any(place.building is not None for place in self.places):
            for position, place in zip(positions, self.place.tolist(), strict=True):
                position.building = self.places[place].building if position.status == "ok" else None
        if self.moving is not None:
            for position, moving in zip(positions, self.moving.tolist(), strict=True):
                position.moving = bool(moving) if moving in (0, 1) and position.status == "ok" else None
        return positions
