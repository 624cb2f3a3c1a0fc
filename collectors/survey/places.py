"""Places as a surveyor types them: `3.5,2`, `3.5,2,1.2 lab`, `kitchen`, or for a walk `0,0 8,0 8,5`."""

import math
import re

from radiofix.errors import InputError
from radiofix.types.scans import MAX_NAME_CHARS, Truth


def parse_places(text: str, floor: int | None = None, zone: str | None = None) -> list[Truth]:
    """One place for a stay, and several for a walk."""
    words = re.sub(r"\s*,\s*", ",", text).split()
    count = next((index for index, word in enumerate(words) if word[0] not in "+-.0123456789"), len(words))
    zone = " ".join(words[count:]) or (zone or "").strip() or None
    if zone and not (len(zone) <= MAX_NAME_CHARS and zone.isprintable()):
        raise InputError(f"A zone's name has at most {MAX_NAME_CHARS} printable characters.")
    points = [_point(word) for word in words[:count]]
    if len({len(point) for point in points}) > 1:
        raise InputError("Give z for every waypoint, or for none.")
    if not (points or zone):
        raise InputError("Give a point as X,Y or X,Y,Z in metres, or the name of a zone.")
    if not points:
        return [Truth(floor=floor, zone=zone)]
    return [Truth(x, y, z[0] if z else None, floor, zone) for x, y, *z in points]


def describe(*places: Truth) -> str:
    def one(place: Truth) -> str:
        point = ",".join(f"{value:.10g}" for value in (place.x, place.y, place.z) if value is not None)
        return " ".join(filter(None, [point, place.zone, "" if place.floor is None else f"on floor {place.floor}"]))

    return " to ".join(dict.fromkeys(map(one, places)))


def _point(word: str) -> tuple[float, ...]:
    try:
        point = tuple(map(float, word.split(",")))
    except ValueError:
        point = ()
    if len(point) not in (2, 3) or not all(map(math.isfinite, point)):
        raise InputError(
            f"{word!r} is not X,Y or X,Y,Z in metres, such as 3.5,2. For a numbered room, write `room 12`."
        )
    return point
