"""Soft range limited KNN: a reference far from the previous position has its signal distance stretched.

The recursion starts afresh at the window's first step, so that a wrong position cannot hold a device for ever.
"""

from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor

from radiofix.models.tracks import Tracks
from radiofix.models.training import fingerprints
from radiofix.models.training.fingerprints import NeighbourOptions, Neighbours, chosen_options
from radiofix.models.training.loop import TrainingData
from radiofix.models.training.network import Network, Output
from radiofix.models.training.options import Positive

SHORTLIST = 200  # references nearest in signal, among which the range limit chooses
MAX_STRETCH = 30.0  # of the penalty's exponent, past which float32 overflows


class Options(NeighbourOptions, frozen=True, kw_only=True):
    steps: Annotated[int, Meta(ge=1, le=32)] = 6
    speed_m_s: Positive = 1.4  # walking pace; the penalty's σ is this times the time between steps


PAPER = {"k": 3, "average": 1, "representation": "powed", "distance": "euclidean"}


class SrlKnn(Neighbours):
    def __init__(self, train: Tracks, options: Options) -> None:
        super().__init__(train, options, options.steps)
        self.sigma_m = options.speed_m_s * train.period_s * self.fingerprints.average

    def forward(self, rssi_dbm: Tensor, age_s: Tensor) -> Output:
        references = self.fingerprints
        previous_m = torch.zeros_like(age_s[:, :1]).expand(-1, 3)
        has_previous = torch.zeros_like(age_s[:, :1], dtype=torch.bool)
        for scans in rssi_dbm.split(references.average, dim=1):
            distance, index = references.shortlist(scans, SHORTLIST)
            stretch = (references.xyz_m[index] - previous_m[:, None]).square().sum(2) / (4 * self.sigma_m**2)
            limited, rank = (distance * (stretch * has_previous).clamp(max=MAX_STRETCH).exp()).topk(
                references.blended, largest=False
            )
            output = references.blend(limited, index.gather(1, rank))
            heard = scans.flatten(1).sum(1, keepdim=True) < 0
            previous_m, has_previous = torch.where(heard, output.xyz_m, previous_m), has_previous | heard
        return output


def fit(data: TrainingData, options: Options) -> Network:
    return SrlKnn(data.train, chosen_options(data.train, data.validation, options))


refit = fingerprints.refit
