"""The `--set` keys that methods share. Each method adds its own in its file."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1, le=100_000)]
Width = Annotated[int, Meta(ge=1, le=4096)]
Window = Annotated[int, Meta(ge=1, le=512)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Amount = Annotated[float, Meta(ge=0, le=1000)]
Positive = Annotated[float, Meta(gt=0, le=1000)]
Shape = Annotated[str, Meta(pattern=r"^[1-9]\d{0,3}(-[1-9]\d{0,3}){0,15}$")]  # layer widths, such as 128-128


class MethodOptions(Struct, frozen=True, kw_only=True):
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0


class NetworkOptions(MethodOptions, frozen=True, kw_only=True):
    epochs: Count | None = None  # None fits the number to the survey's size
    batch: Count = 64
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 3e-3
    schedule: Literal["one-cycle", "constant"] = "one-cycle"
    weight_decay: Share = 0.05
    offset_db: Amount = 2.0  # augmentation: each anchor of a window is shifted by this standard deviation,
    anchor_dropout: Share = 0.05  # or goes unheard with this probability


# Both papers train with plain Adam at its default rate, and no augmentation.
PLAIN_ADAM = {"learning_rate": 1e-3, "schedule": "constant", "weight_decay": 0, "offset_db": 0, "anchor_dropout": 0}


def widths(shape: str) -> list[int]:
    return [int(width) for width in shape.split("-")]
