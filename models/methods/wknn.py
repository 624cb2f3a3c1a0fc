"""Weighted k nearest neighbours: the classic fingerprinting baseline."""

from torch import Tensor

from radiofix.models.training import fingerprints
from radiofix.models.training.fingerprints import NeighbourOptions, Neighbours, chosen_options
from radiofix.models.training.loop import TrainingData
from radiofix.models.training.network import Network, Output

Options = NeighbourOptions
PAPER: dict[str, object] = {}  # neither paper gives settings for it


class Wknn(Neighbours):
    def forward(self, rssi_dbm: Tensor, age_s: Tensor) -> Output:
        return self.fingerprints.blend(*self.fingerprints.shortlist(rssi_dbm, self.fingerprints.blended))


def fit(data: TrainingData, options: Options) -> Network:
    return Wknn(data.train, chosen_options(data.train, data.validation, options))


refit = fingerprints.refit
