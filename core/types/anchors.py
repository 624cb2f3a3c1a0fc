"""Where a site's anchors are said to be, and what the signals say of that."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from radiofix.types.geography import Metres
from radiofix.types.scans import Name

MIN_PLACED, MAX_PLACED = 3, 5_000  # to train from; on one site
SURVEYED_SHARE = 0.6  # of a site's ground; from there on, the default method takes over


class AnchorPosition(Struct, frozen=True, forbid_unknown_fields=True):
    anchor: Name
    x: Metres
    y: Metres
    z: Metres | None = None
    floor: Annotated[int, Meta(ge=-1000, le=1000)] | None = None

    @property
    def where(self) -> str:
        xy = f"{self.x:.1f}, {self.y:.1f}"
        return xy if self.floor is None else f"{xy} on floor {self.floor}"


class Contradiction(Struct, frozen=True):
    stated: AnchorPosition
    heard: AnchorPosition  # where the signals put it

    def __str__(self) -> str:
        return (
            f"The signals contradict the place of {self.stated.anchor}: it is given at {self.stated.where}, "
            f"and seems to be near {self.heard.where}."
        )


class Learnt(Struct, frozen=True):
    """What a model that starts from the anchors' places had to go by, and what it found."""

    unlabelled: int = 0  # distinct stays and moments of walks; those behind an earlier version count too
    labelled: int = 0  # distinct points whose place was known
    surveyed_share: float = 0.0  # of the area
    contradicted: tuple[Contradiction, ...] = ()
    unheard: tuple[str, ...] = ()  # placed, and in none of the scans
    unplaced: tuple[str, ...] = ()  # often heard, and left out since they have no place

    def summary(self) -> str:
        samples = f"{self.unlabelled:,} samples of use and {self.labelled:,} known points"
        return f"It learnt from the anchors' places, {samples}."

    def warnings(self) -> list[str]:
        lines = list(map(str, self.contradicted))
        if self.unheard:
            lines.append(f"Placed, and never heard: {_listed(self.unheard)}.")
        if self.unplaced:
            lines.append(f"Heard, and left out since they have no place: {_listed(self.unplaced)}.")
        return lines


class NextStep(Struct, frozen=True):
    step: Literal["anchors", "train", "use", "taps", "survey", "none"]
    why: str


class AnchorsRequest(Struct, forbid_unknown_fields=True):
    anchors: Annotated[list[AnchorPosition], Meta(max_length=MAX_PLACED)]


class AnchorsReply(Struct):
    anchors: list[AnchorPosition]
    contradicted: list[AnchorPosition]  # where the signals put them
    unplaced: list[str]  # the most heard first
    next_step: NextStep


def _listed(anchors: tuple[str, ...], most: int = 10) -> str:
    return ", ".join(anchors[:most]) + (f" and {len(anchors) - most:,} more" if len(anchors) > most else "")
