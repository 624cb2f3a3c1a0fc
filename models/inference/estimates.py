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
        numbers = np.concatenate([self.xyz_m, self.radius_m[:, None]], axis=1).round(4)
        unknown = np.isnan(numbers)
        rows = (np.where(unknown, np.array(None), numbers) if unknown.any() else numbers).tolist()
        positions = [Position(status="ok", x=x, y=y, z=z, radius_m=radius_m) for x, y, z, radius_m in rows]
        if any(place.floor is not None for place in self.places):
            floors = ranked(tuple(place.floor for place in self.places), self.place_probability)
            for at, floor in zip(positions, floors, strict=True):
                at.floor, at.floor_probability, at.runner_up_floor, at.runner_up_floor_probability = floor
        if any(place.zone is not None for place in self.places):
            zones = ranked(tuple(place.zone for place in self.places), self.place_probability)
            for at, zone in zip(positions, zones, strict=True):
                at.zone, at.zone_probability, at.runner_up_zone, at.runner_up_zone_probability = zone
                at.zones = () if at.zone is None else (at.zone,)
        if any(place.building is not None for place in self.places):
            for at, place in zip(positions, self.place.tolist(), strict=True):
                at.building = self.places[place].building
        if self.moving is not None:
            for at, moving in zip(positions, self.moving.tolist(), strict=True):
                at.moving = bool(moving) if moving in (0, 1) else None
        heard = self.heard.tolist()
        return [at if is_ok else Position(status="no_signal") for at, is_ok in zip(positions, heard, strict=True)]
