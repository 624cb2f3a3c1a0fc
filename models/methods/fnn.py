"""A feed-forward network on the latest scan alone."""

from torch import Tensor, nn

from radiofix.models.tracks import Tracks
from radiofix.models.training.features import Representation, represent
from radiofix.models.training.loop import TrainingData, regress
from radiofix.models.training.network import Coordinates, Network, Output, dense
from radiofix.models.training.options import PLAIN_ADAM, NetworkOptions, Shape, Share, widths


class Options(NetworkOptions, frozen=True, kw_only=True):
    representation: Representation = "powed"
    head: Shape = "128-128-128-128-128"
    dropout: Share = 0.0


PAPER = {**PLAIN_ADAM, "epochs": 1000}


class Fnn(Network):
    def __init__(self, train: Tracks, options: Options) -> None:
        super().__init__(1, train)
        self.representation = options.representation
        head = [len(train.anchors), *widths(options.head)]
        self.layers = nn.Sequential(dense(head, options.dropout), nn.Linear(head[-1], 3))
        self.coordinates = Coordinates(train)

    def forward(self, rssi_dbm: Tensor, age_s: Tensor) -> Output:
        return self.coordinates(self.layers(represent(rssi_dbm[:, 0], self.representation)))


def fit(data: TrainingData, options: Options) -> Network:
    return regress(Fnn(data.train, options), data, options)
