"""Devices as people know them: by name, type and labels, and by the last place in which they were seen."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field, structs

from radiofix.types.scans import DevicePosition, DeviceScan, Name, Position, Reading
from radiofix.types.signals.tags import tag_id

MAX_LABELS, MAX_LABEL_CHARS = 50, 1000

Status = Literal["ok", "no_signal", "no_model", "stale"]
Labels = Annotated[dict[Name, Annotated[str, Meta(max_length=MAX_LABEL_CHARS)]], Meta(max_length=MAX_LABELS)]
_tag_id = lru_cache(50_000)(tag_id)


class LastFix(Position, kw_only=True):
    """The position of the latest scan that had one."""

    time: float


class Device(DevicePosition, kw_only=True):
    """One that is registered and has never been heard is `stale`, with the time 0."""

    name: str | None = None
    type: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    last_fix: LastFix | None = None


class DevicesReply(Struct):
    devices: list[Device]
    next: str | None = None  # the cursor for the devices after these


class Gone(Struct, frozen=True):
    """On a filtered stream: the device no longer passes the filter."""

    device: str


class Details(Struct, frozen=True):
    name: str | None = None
    type: str | None = None
    labels: dict[str, str] = field(default_factory=dict)


class DetailsChange(Struct, frozen=True, forbid_unknown_fields=True):
    """What is left out stays as it is, and null clears it."""

    name: Name | UnsetType | None = UNSET
    type: Name | UnsetType | None = UNSET
    labels: Labels | UnsetType | None = UNSET

    def applied_to(self, details: Details) -> Details:
        given = {key: value for key, value in structs.asdict(self).items() if value is not UNSET}
        if self.labels is None:
            given["labels"] = {}
        return structs.replace(details, **given)


class DeviceFilter(Struct, frozen=True):
    """A device passes if it meets all that is given. Letter case and spacing make no difference."""

    zone: str | None = None
    floor: int | None = None
    type: str | None = None
    labels: Sequence[str] = ()  # each KEY=VALUE, or a key or a value alone
    status: Status | None = None
    q: str | None = None  # words, each of which must occur in its id, name, type or the value of a label

    def passes(self, device: Device) -> bool:
        """The zone and floor are those of its last fix, so that one scan that hears nothing does not hide it."""
        fix = device.last_fix
        if self.zone and not (fix and any(is_same(self.zone, zone) for zone in fix.zones)):
            return False
        if self.floor is not None and not (fix and fix.floor == self.floor):
            return False
        return self.status in (None, device.status) and self.describes(device.device, device)

    def describes(self, device: str, details: Details | Device) -> bool:
        """By what a device is, wherever it is."""
        if self.type and not is_same(self.type, details.type):
            return False
        if not all(_has_label(details.labels, label) for label in self.labels):
            return False
        if not self.q:
            return True
        text = " ".join(map(folded, [device, details.name or "", details.type or "", *details.labels.values()]))
        return all(word in text for word in folded(self.q).split())


@lru_cache(50_000)
def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def is_same(asked: str, text: str | None) -> bool:
    return text is not None and folded(asked) == folded(text)


def best_matches(devices: Sequence[Device], text: str) -> list[Device]:
    """Those with exactly that id or name; failing that, with all its words; failing that, with them as parts.

    So "pump 12" finds `Pump-12`, and finds `Pump 120` only if there is no better.
    """
    asked = _words(text)

    def words_of(device: Device) -> set[str]:
        return set(_words(" ".join([device.device, device.name or "", device.type or "", *device.labels.values()])))

    return (
        [one for one in devices if text == one.device or is_same(text, one.name)]
        or [one for one in devices if asked and asked in (_words(one.device), _words(one.name or ""))]
        or [one for one in devices if asked and words_of(one).issuperset(asked)]
        or [one for one in devices if DeviceFilter(q=text).passes(one)]
    )


def name_tags(heard: Iterable[DeviceScan | Reading], tags: Mapping[str, str]) -> None:
    """What is sent under the id of an enrolled tag, in any spelling, counts for the device that the tag stands for."""
    if tags:
        for one in heard:
            one.device = tags.get(_tag_id(one.device), one.device)


def feature_collection(reply: DevicesReply) -> dict[str, Any]:
    """GeoJSON. Each device is a point at its last fix, or has no geometry."""
    features = []
    for device in reply.devices:
        fix = device.last_fix
        point = {"type": "Point", "coordinates": [fix.longitude, fix.latitude]} if fix and fix.x is not None else None
        features.append({"type": "Feature", "id": device.device, "geometry": point, "properties": device})
    return {"type": "FeatureCollection", "features": features, "next": reply.next}


def _words(text: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", folded(text))


def _has_label(labels: Mapping[str, str], asked: str) -> bool:
    key, _, value = asked.partition("=" if "=" in asked else ":")
    return any(
        (is_same(key, name) and is_same(value, text)) or is_same(asked, name) or is_same(asked, text)
        for name, text in labels.items()
    )
