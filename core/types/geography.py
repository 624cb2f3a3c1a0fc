"""A site's metres and the globe's degrees."""

import math
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct, structs

# WGS 84
EQUATOR_RADIUS_M = 6_378_137.0
ECCENTRICITY_SQUARED = 0.00669437999014

Values = TypeVar("Values", bound=Any)  # one number, or an array of them
Metres = Annotated[float, Meta(ge=-1e8, le=1e8)]  # past any map projection


class FloorOrigin(Struct, frozen=True):
    """Where the point 0, 0 of a floor with a frame of its own lies in the site's."""

    floor: int
    x: Metres
    y: Metres


class Tie(Struct, frozen=True):
    """The site's point (x, y) lies at this latitude and longitude. The ground is taken as flat around it."""

    latitude: Annotated[float, Meta(gt=-89, lt=89)]
    longitude: Annotated[float, Meta(ge=-180, le=180)]
    x: Metres = 0.0
    y: Metres = 0.0
    bearing_deg: Annotated[float, Meta(ge=-360, le=360)] = 0.0  # of the y axis, clockwise from north
    floors: tuple[FloorOrigin, ...] = ()

    def on_floor(self, floor: float | None) -> "Tie":
        """The tie for that floor's x and y."""
        origin = next((origin for origin in self.floors if origin.floor == floor), None)
        return structs.replace(self, x=self.x - origin.x, y=self.y - origin.y, floors=()) if origin else self

    def to_degrees(self, x: Values, y: Values) -> tuple[Values, Values]:
        """Longitude and latitude."""
        east_m, north_m = _turned(x - self.x, y - self.y, self.bearing_deg)
        per_east, per_north = self._metres_per_degree()
        return _wrapped(self.longitude + east_m / per_east), self.latitude + north_m / per_north

    def to_metres(self, longitude: Values, latitude: Values) -> tuple[Values, Values]:
        per_east, per_north = self._metres_per_degree()
        east_m, north_m = _wrapped(longitude - self.longitude) * per_east, (latitude - self.latitude) * per_north
        x, y = _turned(east_m, north_m, -self.bearing_deg)
        return x + self.x, y + self.y

    def _metres_per_degree(self) -> tuple[float, float]:
        latitude = math.radians(self.latitude)
        flattened = 1 - ECCENTRICITY_SQUARED * math.sin(latitude) ** 2
        across_m = math.radians(EQUATOR_RADIUS_M) / math.sqrt(flattened)
        return across_m * math.cos(latitude), across_m * (1 - ECCENTRICITY_SQUARED) / flattened


def _turned(x: Any, y: Any, clockwise_deg: float) -> tuple[Any, Any]:
    cos, sin = math.cos(math.radians(clockwise_deg)), math.sin(math.radians(clockwise_deg))
    return x * cos + y * sin, y * cos - x * sin


def _wrapped(degrees: Any) -> Any:
    return (degrees + 180) % 360 - 180
