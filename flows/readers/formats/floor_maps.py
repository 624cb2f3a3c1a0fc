"""The maps beside a floor's traces: its plan, its size in metres, and its outline and shops in degrees."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from radiofix.errors import InputError
from radiofix.flows.readers.formats.phone_traces import floor_number
from radiofix.flows.readers.sources import MAP_FILES, Source
from radiofix.types.scans import MAX_NAME_CHARS
from radiofix.types.zones import Zone

Polygon = list[list[list[float]]]  # an outline and its holes, as GeoJSON has them
Length = Annotated[float, msgspec.Meta(ge=1, le=100_000)]


@dataclass(frozen=True)
class FloorMap:
    """The floor's origin is the lower left corner of its plan, and y points north."""

    floor: int
    picture: bytes
    width_m: float
    origin_deg: tuple[float, float] | None  # longitude and latitude
    shops: list[Zone]
    shops_left_out: int  # outlines that enclose no area, or have too many corners


class _Size(msgspec.Struct):
    width: Length
    height: Length


class _Info(msgspec.Struct):
    map_info: _Size


class _Geometry(msgspec.Struct):
    type: str
    coordinates: Any = None

    def polygons(self) -> list[Polygon]:
        parts = {"Polygon": [self.coordinates], "MultiPolygon": self.coordinates}.get(self.type, [])
        return msgspec.convert(parts, list[Polygon])


class _Feature(msgspec.Struct):
    geometry: _Geometry
    properties: dict[str, Any] = {}


class _Features(msgspec.Struct):
    features: Annotated[list[_Feature], msgspec.Meta(min_length=1)]


def read_floor_maps(sources: Sequence[Source]) -> list[FloorMap]:
    """Of each folder that is named for a floor, and holds at least its plan and its size."""
    paths = {source.name: source.path for source in sources}
    maps = {}
    for folder in sorted({source.name.parent for source in sources}):
        picture, info, outlines = (paths.get(folder / name) for name in MAP_FILES)
        if picture and info and (floor := floor_number(folder.name)) is not None:
            try:
                maps[floor] = _read(floor, picture, info, outlines)
            except (ValueError, RecursionError, msgspec.DecodeError) as error:
                raise InputError(f"The floor's map in {folder} cannot be read: {error}.") from None
    return list(maps.values())


def _read(floor: int, picture: Path, info: Path, outlines: Path | None) -> FloorMap:
    size = msgspec.json.decode(info.read_text("utf-8-sig"), type=_Info).map_info
    if not outlines:
        return FloorMap(floor, picture.read_bytes(), size.width, None, [], 0)
    features = msgspec.json.decode(outlines.read_text("utf-8-sig"), type=_Features).features
    outline = next((feature for feature in features if feature.properties.get("type") == "floor"), features[0])
    corners = np.concatenate([polygon[0] for polygon in outline.geometry.polygons() if polygon])[:, :2]
    low, span = corners.min(axis=0), np.ptp(corners, axis=0)  # the plan is the outline's bounding box
    if not (span > 0).all() or (np.abs(corners) >= [180, 89]).any():
        raise ValueError("its outline is no area in degrees")
    shops, left_out = [], 0
    for name, polygon in _named([feature for feature in features if feature is not outline]):
        rings = [((np.array(ring)[:-1, :2] - low) / span * [size.width, size.height]).round(2) for ring in polygon]
        fields = {"name": name, "floor": floor, "outline": rings[0].tolist(), "holes": [r.tolist() for r in rings[1:]]}
        try:
            shops.append(msgspec.convert(fields, Zone))
        except msgspec.ValidationError:
            left_out += 1
    return FloorMap(floor, picture.read_bytes(), size.width, (float(low[0]), float(low[1])), shops, left_out)


def _named(features: Sequence[_Feature]) -> Iterator[tuple[str, Polygon]]:
    """A name that comes again is numbered, so that each outline is a zone of its own."""
    counts: Counter[str] = Counter()
    for feature in features:
        name = str(feature.properties.get("name") or "unnamed")[: MAX_NAME_CHARS - 10]
        for polygon in feature.geometry.polygons():
            if polygon and all(polygon):
                counts[name] += 1
                yield (name if counts[name] == 1 else f"{name} ({counts[name]})"), polygon
