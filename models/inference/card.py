"""A stored model is a folder of two files: the ONNX graph, and this card of what is needed to feed and read it."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from radiofix.models.tracks import Place
from radiofix.store.files import Stamped, read_document, write_document

GRAPH_FILE = "model.onnx"
CARD_FILE = "model.json"


class Card(Stamped, frozen=True, kw_only=True):
    method: str
    anchors: tuple[str, ...]
    places: tuple[Place, ...]
    window: int  # a position depends on at most this many scans,
    history_s: float  # none of them older than this
    period_s: float  # the survey's usual time between scans
    bin_s: float  # loose readings within one bin of this width make a scan
    origin_m: tuple[float, float, float]  # the graph works near zero, where float32 keeps millimetres
    axes: int  # 3, or 2 for a survey without z, or 0 for one with zones alone
    radius_per_spread: float = 1.0
    successors: dict[str, str] = msgspec.field(default_factory=dict)  # other ids that count as one of `anchors`


def with_successors(folder: Path, successors: Mapping[str, str]) -> Path:
    """Teach the stored model in `folder` the site's replaced anchors. One that it knows by itself stays itself."""
    card = read_document(folder / CARD_FILE, Card)
    added = {new: old for new, old in successors.items() if old in card.anchors and new not in card.anchors}
    write_document(folder / CARD_FILE, msgspec.structs.replace(card, successors=card.successors | added))
    return folder
