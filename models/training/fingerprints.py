"""The survey as a table of reference fingerprints, for the nearest-neighbour methods."""

import math
from typing import Annotated

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn

from radiofix.models.tracks import Tracks
from radiofix.models.training.features import Representation, mean_heard, represent
from radiofix.models.training.network import Output
from radiofix.models.training.options import MethodOptions, Window

AVERAGE_S = 2.0  # long enough to calm fading, short enough for a walker to stay within about a metre
MIN_HEARD_SHARE = 0.3  # an anchor heard less often during a stay is usually absent from a scan there
MAX_REFERENCES = 50_000  # bounds the time of one answer; a larger survey is thinned evenly


class NeighbourOptions(MethodOptions, frozen=True, kw_only=True):
    k: Annotated[int, Meta(ge=1, le=100)] = 10
    representation: Representation = "zero-one"
    average: Window | None = None  # scans averaged into one fingerprint; None spans about 2 s


class Fingerprints(nn.Module):
    """Every scan of a walk is a reference. A stay is one reference: its mean."""

    features: Tensor  # [M, A]
    xyz_m: Tensor  # [M, 3]
    place: Tensor  # [M]

    def __init__(self, train: Tracks, options: NeighbourOptions) -> None:
        super().__init__()
        self.representation, self.places = options.representation, len(train.places)
        self.average = options.average or max(1, round(AVERAGE_S / train.period_s))
        starts = np.flatnonzero(~train.standing | (train.first == np.arange(len(train))))
        heard = np.add.reduceat(train.rssi_dbm < 0, starts, dtype=np.int32)
        steady = heard >= MIN_HEARD_SHARE * np.diff(starts, append=len(train))[:, None]
        rssi_dbm = np.add.reduceat(train.rssi_dbm, starts) / heard.clip(1) * steady
        kept = slice(None, None, math.ceil(len(starts) / MAX_REFERENCES))
        self.register_buffer("features", represent(torch.tensor(rssi_dbm[kept]).float(), self.representation))
        self.register_buffer("xyz_m", torch.tensor(np.nan_to_num(train.xyz_m[starts[kept]])))
        self.register_buffer("place", torch.tensor(train.place[starts[kept]]))
        self.blended = min(options.k + 1, len(self.features))

    def shortlist(self, rssi_dbm: Tensor, count: int) -> tuple[Tensor, Tensor]:  # [B, average, A]
        """The signal distances [B, count] of the nearest references, and their indices."""
        query = represent(mean_heard(rssi_dbm), self.representation)
        nearness = 2 * query @ self.features.T - self.features.square().sum(1)
        top, index = nearness.topk(min(count, len(self.features)))
        return (query.square().sum(1, keepdim=True) - top).clamp(min=1e-3).sqrt(), index

    def blend(self, distance: Tensor, index: Tensor) -> Output:  # [B, K + 1], nearest first
        """The neighbours' mean, weighted by how far their inverse distance exceeds that of the first one left out.

        Whole dBm often tie for the last place. A weight that fades to nothing there keeps rounding from deciding.
        """
        nearness = distance[:, :1] / distance
        weight = nearness - nearness[:, -1:] + 1e-7
        weight = (weight / weight.sum(1, keepdim=True))[:, :, None]
        neighbours_m = self.xyz_m[index]
        xyz_m = (weight * neighbours_m).sum(1)
        variance = (weight * (neighbours_m - xyz_m[:, None]).square()).sum((1, 2))
        in_place = self.place[index][:, :, None] == torch.arange(self.places)
        return Output(xyz_m, (variance + 1).sqrt(), (weight * in_place).sum(1))
