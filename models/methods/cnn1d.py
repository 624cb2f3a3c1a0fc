"""The BLE paper's 1D convolutional classifier over cells, with anchors as channels."""

from typing import Annotated

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn

from radiofix.errors import InputError
from radiofix.models.tracks import Tracks
from radiofix.models.training.features import Frames
from radiofix.models.training.frames import Frame, default_frame, frame_ends
from radiofix.models.training.loop import TrainingData, device, train
from radiofix.models.training.network import Cells, Network, Output, dense
from radiofix.models.training.options import PLAIN_ADAM, Amount, NetworkOptions, Positive, Shape, Share, Width, widths


class Options(NetworkOptions, frozen=True, kw_only=True):
    frame: Frame | None = None  # None spans about 3 s at the survey's rate
    overlap: bool = True
    homogenise: bool = False  # on a walk, some cell always has a single frame
    remove_outliers: bool = True
    kernels: Width = 32
    kernel_size: Annotated[int, Meta(ge=1, le=32)] = 3
    head: Shape = "128"  # the paper does not give this width
    dropout: Share = 0.1
    cell_m: Positive = 1.0
    offset_db: Amount = 3.0
    anchor_dropout: Share = 0.02


PAPER = {**PLAIN_ADAM, "epochs": 20, "batch": 32, "frame": 32, "overlap": False, "homogenise": True, "dropout": 0.5}


class Cnn1d(Network):
    """Section 4.3.3."""

    def __init__(self, tracks: Tracks, options: Options) -> None:
        super().__init__(options.frame or default_frame(tracks), tracks)
        pooled = (self.window - 2 * (options.kernel_size - 1)) // 2
        if pooled < 1:
            raise InputError(f"kernel_size={options.kernel_size} needs frame={2 * options.kernel_size} or more.")
        self.frames = Frames(tracks.rssi_dbm, options.remove_outliers)
        self.cells = Cells(tracks, options.cell_m)
        head = [pooled * options.kernels, *widths(options.head)]
        self.layers = nn.Sequential(
            nn.Conv1d(len(tracks.anchors), options.kernels, options.kernel_size),
            nn.ReLU(),
            nn.Conv1d(options.kernels, options.kernels, options.kernel_size),
            nn.ReLU(),
            nn.Dropout(options.dropout),
            nn.MaxPool1d(2),
            nn.Flatten(),
            dense(head, dropout=0),
            nn.Linear(head[-1], len(self.cells)),
        )

    def logits(self, rssi_dbm: Tensor) -> Tensor:  # [B, W, A] to [B, C]
        # Newest first, so that pooling an odd length drops the oldest step.
        return self.layers(self.frames(rssi_dbm).flip(1).transpose(1, 2))

    def forward(self, rssi_dbm: Tensor, age_s: Tensor) -> Output:
        return self.cells.expectation(self.logits(rssi_dbm).softmax(1))


def fit(data: TrainingData, options: Options) -> Network:
    network = Cnn1d(data.train, options)
    cell = network.cells.of_scan
    labels = torch.from_numpy(cell).to(device())

    def loss(rssi_dbm: Tensor, age_s: Tensor, last: np.ndarray) -> Tensor:
        return nn.functional.cross_entropy(network.logits(rssi_dbm), labels[last])

    rows = frame_ends(data.train, cell, network.window, options.overlap, options.homogenise)
    return train(network, data, options, loss, rows)
