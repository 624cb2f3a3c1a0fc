"""The WiFi paper's recurrent baseline: ReLU layers on each scan, then a stack of LSTM layers."""

from typing import Annotated

from msgspec import Meta
from torch import Tensor, nn

from radiofix.models.tracks import Tracks
from radiofix.models.training.features import Representation, represent
from radiofix.models.training.loop import TrainingData, regress
from radiofix.models.training.network import Coordinates, Network, Output, dense
from radiofix.models.training.options import PLAIN_ADAM, NetworkOptions, Shape, Share, Window, widths


class Options(NetworkOptions, frozen=True, kw_only=True):
    representation: Representation = "powed"
    window: Window = 8
    encoder: Shape = "128-128"  # the LSTM layers are as wide as its last layer
    layers: Annotated[int, Meta(ge=1, le=8)] = 1
    dropout: Share = 0.0


PAPER = {**PLAIN_ADAM, "epochs": 1000, "encoder": "128-128-128-128", "layers": 3}


class Lstm(Network):
    def __init__(self, train: Tracks, options: Options) -> None:
        super().__init__(options.window, train)
        self.representation = options.representation
        encoder = [len(train.anchors), *widths(options.encoder)]
        self.layers = dense(encoder, options.dropout)
        self.memory = nn.LSTM(encoder[-1], encoder[-1], options.layers, batch_first=True)
        self.head = nn.Linear(encoder[-1], 3)
        self.coordinates = Coordinates(train)

    def forward(self, rssi_dbm: Tensor, age_s: Tensor) -> Output:
        states, _ = self.memory(self.layers(represent(rssi_dbm, self.representation)))  # [B, W, H]
        return self.coordinates(self.head(states[:, -1]))


def fit(data: TrainingData, options: Options) -> Network:
    return regress(Lstm(data.train, options), data, options)
