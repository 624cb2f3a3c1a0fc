"""How the BLE paper's classifiers cut a survey into frames."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from radiofix.models.tracks import Tracks

Frame = Annotated[int, Meta(ge=2, le=512)]
FRAME_S = 3.2  # the paper's 32 samples at 100 ms
MIN_FRAME = 8  # two convolutions and a pooling leave nothing of a shorter one to compare


def default_frame(train: Tracks) -> int:
    """As many scans as span the paper's frame in time: a longer frame trails a moving device."""
    return int(np.clip(round(FRAME_S / train.period_s), MIN_FRAME, 32))


def frame_ends(train: Tracks, cell: np.ndarray, frame: int, overlap: bool, homogenise: bool) -> np.ndarray:
    """The rows at which training frames end. To homogenise is to cut every cell's series to the shortest."""
    rows = np.arange(len(train))
    if not overlap:
        ends_track = np.append(np.diff(train.track) != 0, True)
        count = rows - train.first + 1
        rows = rows[(count % frame == 0) | (ends_track & (count < frame))]
    if homogenise:
        rows = rows[np.argsort(cell[rows], stable=True)]
        rank = np.arange(len(rows)) - np.searchsorted(cell[rows], cell[rows])
        rows = np.sort(rows[rank < np.unique_counts(cell[rows]).counts.min()])
    return rows
