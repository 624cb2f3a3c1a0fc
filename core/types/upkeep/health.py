"""What is known of a champion's health: the flows find it out, and the commands and the API show it."""

import shlex
from typing import Literal

import msgspec

from radiofix.types.brokers import BrokerLink

MIN_PLACES = 8  # surveyed cells that live scans must come from, before most kinds of drift can be told
MAX_NAMED = 10

Kind = Literal["gone", "new", "moved", "louder", "quieter"]


class Spot(msgspec.Struct, frozen=True):
    x: float | None
    y: float | None
    floor: int | None
    zone: str | None

    def __str__(self) -> str:
        spot = None if self.x is None else f"({self.x:.0f}, {self.y:.0f})"
        return " ".join(filter(None, [self.zone, spot, None if self.floor is None else f"on floor {self.floor}"]))


class Change(msgspec.Struct, frozen=True):
    anchor: str
    kind: Kind
    evidence: str
    areas: list[Spot]  # where it is or was strongest, and so where to survey again
    replaces: str | None = None  # the silent anchor whose place a new one seems to have taken, as after a renaming

    def advice(self, site: str) -> str:
        if self.replaces is None:
            return str(self)
        command = shlex.join(["radiofix", "site", "replace-anchor", site, self.replaces, self.anchor])
        return f"{self.anchor} is new: {self.evidence}. If it has taken that one's place, run `{command}`."

    def __str__(self) -> str:
        return f"{self.anchor} is {self.kind}: {self.evidence}. Survey again near {', '.join(map(str, self.areas))}."


class Reference(msgspec.Struct, frozen=True):
    device: str
    n: int
    mean_m: float | None = None
    radius_coverage: float | None = None


class Shadow(msgspec.Struct, frozen=True):
    """How the challenger's answers differ from the champion's."""

    version: int
    n: int
    other_place: float  # the share of scans on another floor or in another zone
    mean_m: float | None
    p95_m: float | None


class Health(msgspec.Struct, kw_only=True):
    site: str
    champion: int | None
    challenger: int | None
    scans: int = 0
    places: int = 0  # that the scans came from
    surveyed_places: int = 0
    drift: bool = False
    alarms: dict[str, str] = msgspec.field(default_factory=dict)  # in words, by a key that stays while the cause does
    anchors: list[Change] = msgspec.field(default_factory=list)
    no_signal: float | None = None
    radius_m: float | None = None  # the median, live
    usual_radius_m: float | None = None  # and on held-out tracks
    references: list[Reference] = msgspec.field(default_factory=list)
    shadow: Shadow | None = None
    collectors: dict[str, list[str]] = msgspec.field(default_factory=dict)  # the problems of those that have any
    unheard_tags: list[str] = msgspec.field(default_factory=list)  # enrolled, with nothing stored of them
    mqtt: BrokerLink | None = None

    def __str__(self) -> str:
        lines = self._model_lines()
        lines += [f"The collector {name} is not healthy. {' '.join(found)}" for name, found in self.collectors.items()]
        if self.unheard_tags:
            more = f", and {len(self.unheard_tags) - MAX_NAMED} more" if len(self.unheard_tags) > MAX_NAMED else ""
            lines.append(
                f"Enrolled but never heard: {', '.join(self.unheard_tags[:MAX_NAMED])}{more}. Check that each is on, "
                f"and compare `radiofix tags {self.site}` with the id that a receiver shows."
            )
        if self.mqtt:
            lines.append(self.mqtt.text)
        return "\n".join(lines)

    def _model_lines(self) -> list[str]:
        if self.champion is None:
            return [f"{self.site} has no champion. Run `radiofix train {self.site}`."]
        lines = [
            f"{self.site}: version {self.champion}; {self.scans:,} recent scans from {self.places} surveyed places."
        ]
        lines += [f"Drift: {alarm}" for alarm in self.alarms.values()]
        if not self.alarms:
            needed = min(MIN_PLACES, self.surveyed_places or MIN_PLACES)
            lines.append("No drift." if self.places >= needed else f"Judging drift takes {needed} places or more.")
        if self.radius_m is not None:
            lines.append(
                f"The usual radius is {self.radius_m:.1f} m, and {self.usual_radius_m:.1f} m on held-out tracks."
            )
        for tag in self.references:
            error = "has no recent position" if tag.mean_m is None else f"is {tag.mean_m:.2f} m off over {tag.n} scans"
            lines.append(f"The reference {tag.device} {error}.")
        if shadow := self.shadow:
            apart = (
                ""
                if shadow.mean_m is None
                else f"{shadow.mean_m:.2f} m away on average ({shadow.p95_m:.2f} m at p95) and "
            )
            lines.append(
                f"In shadow, version {shadow.version} is {apart}in another zone or floor for {shadow.other_place:.0%}."
            )
        return lines
