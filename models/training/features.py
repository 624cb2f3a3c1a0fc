"""From dBm to network inputs. These are layers of each model, so training and serving cannot disagree."""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from radiofix.types.scans import RSSI_FLOOR_DBM

Representation = Literal["none", "zero-one", "exponential", "powed"]
ALPHA = 24.0  # the WiFi paper leaves it out; this is the usual value in the fingerprinting literature
IQR_FENCE = 1.5  # equations 4 and 5 of the BLE paper


def represent(rssi_dbm: Tensor, kind: Representation) -> Tensor:
    """Equations 5 to 7 of the WiFi paper, with an anchor that is not heard at c = -100 dBm."""
    above_db = (rssi_dbm - RSSI_FLOOR_DBM).clamp(min=0) * (rssi_dbm < 0)
    if kind == "none":
        return above_db + RSSI_FLOOR_DBM
    if kind == "exponential":
        return ((above_db + RSSI_FLOOR_DBM) / ALPHA).exp()
    share = above_db / -RSSI_FLOOR_DBM
    if kind == "zero-one":
        return share
    return (math.e * share.clamp(min=1e-6).log()).exp()  # share ** e; both runtimes vectorise log and exp, not pow


def mean_heard(rssi_dbm: Tensor) -> Tensor:
    """[B, W, A] to [B, A]: each anchor's mean over the scans that heard it, or 0 if none did."""
    return rssi_dbm.sum(1) / (rssi_dbm < 0).sum(1).clamp(min=1)


class Frames(nn.Module):
    """The BLE paper's preprocessing, using nothing but the frame and the training split.

    Missed readings, padding and outliers take the frame's median. Each anchor is then min-max scaled.
    """

    low_dbm: Tensor
    span_db: Tensor

    def __init__(self, train_dbm: np.ndarray, remove_outliers: bool) -> None:
        super().__init__()
        self.remove_outliers = remove_outliers
        low_dbm = train_dbm.min(axis=0)
        high_dbm = train_dbm.max(axis=0, where=train_dbm < 0, initial=RSSI_FLOOR_DBM)
        self.register_buffer("low_dbm", torch.tensor(low_dbm))
        self.register_buffer("span_db", torch.tensor(np.maximum(high_dbm - low_dbm, 1)))

    def forward(self, rssi_dbm: Tensor) -> Tensor:  # [B, W, A]
        keep = rssi_dbm < 0
        ordered = rssi_dbm.sort(dim=1).values  # what was heard comes first, as it is negative
        top = (keep.sum(1, keepdim=True) - 1).clamp(min=0).float()
        q1, median, q3 = (ordered.gather(1, (top * share + 0.5).long()) for share in (0.25, 0.5, 0.75))
        if self.remove_outliers:
            fence_db = IQR_FENCE * (q3 - q1)
            keep = keep & (rssi_dbm >= q1 - fence_db) & (rssi_dbm <= q3 + fence_db)
        filled_dbm = torch.where(keep, rssi_dbm, median)
        return (filled_dbm - self.low_dbm) / self.span_db * (filled_dbm < 0)
