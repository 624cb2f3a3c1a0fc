"""A stored model is a folder: its ONNX graphs, and this card of what is needed to feed and read them."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from radiofix.errors import RadiofixError
from radiofix.models.inference.smoothing import SCANS, SPAN_S, Smoothing
from radiofix.models.tracks import Place

GRAPH_FILE = "model.onnx"
ENCODER_FILE = "encoder.onnx"
CARD_FILE = "model.json"
ENCODER_INPUTS = "anchor", "rssi_dbm", "age_s"
CARD_FORMAT = 2  # a card of format 1 lacks the last three fields, whose defaults leave its answers as they were


class Card(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = CARD_FORMAT
    method: str
    anchors: tuple[str, ...]
    places: tuple[Place, ...]
    window: int  # the graph reads at most this many scans,
    history_s: float  # none of them older than this
    period_s: float  # the survey's usual time between scans
    bin_s: float  # loose readings within one bin of this width make a scan
    origin_m: tuple[float, float, float]  # the graph works near zero, where float32 keeps millimetres
    axes: int  # 3, or 2 for a survey without z, or 0 for one with zones alone
    radius_per_spread: float = 1.0
    successors: dict[str, str] = msgspec.field(default_factory=dict)  # other ids that count as one of `anchors`
    has_encoder: bool = False  # without one, a scan's code is its row of dBm
    building_pitch_m: float = 0.0  # if buildings overlap, the graph has each this much farther along x than the last
    smoothing: Smoothing = Smoothing()

    def reach(self, moved: bool) -> tuple[int, float]:
        """How many scans a position depends on, and the age of the oldest, by whether its scan has `moved_m`."""
        return (self.window + SCANS, self.history_s + SPAN_S) if moved else (self.window, self.history_s)


def graph_inputs(has_encoder: bool) -> tuple[str, str]:
    return "codes" if has_encoder else "rssi_dbm", "age_s"


def read_card(folder: Path) -> Card:
    try:
        fields = msgspec.json.decode((folder / CARD_FILE).read_bytes(), type=dict)
        if (found := fields.get("format_version", 1)) not in range(1, CARD_FORMAT + 1):
            raise RadiofixError(
                f"The model has format {found}; this radiofix reads up to {CARD_FORMAT}. Upgrade radiofix."
            )
        return msgspec.convert(fields, Card)
    except msgspec.DecodeError as error:
        raise RadiofixError(f"{folder / CARD_FILE} is damaged: {error}") from error


def write_card(folder: Path, card: Card) -> None:
    (folder / CARD_FILE).write_bytes(msgspec.json.encode(card))


def with_successors(folder: Path, successors: Mapping[str, str]) -> Path:
    """Teach the stored model in `folder` the site's replaced anchors. One that it knows by itself stays itself."""
    card = read_card(folder)
    added = {new: old for new, old in successors.items() if old in card.anchors and new not in card.anchors}
    if added:
        write_card(folder, msgspec.structs.replace(card, successors=card.successors | added))
    return folder
