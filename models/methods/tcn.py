"""TCN_DNNLoc: a temporal convolutional network over a window of scans, and a dense regressor.

Only the window's last output is used, so each convolution is computed just at the steps that it depends on.
The result is exactly that of the padded convolutions in the paper.
"""

from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from radiofix.models.tracks import Tracks
from radiofix.models.training.features import Representation, represent
from radiofix.models.training.loop import TrainingData, regress
from radiofix.models.training.network import Coordinates, Network, Output, dense
from radiofix.models.training.options import PLAIN_ADAM, NetworkOptions, Shape, Share, Width, Window, widths


class Options(NetworkOptions, frozen=True, kw_only=True):
    representation: Representation = "powed"
    window: Window = 8
    kernels: Width = 128
    kernel_size: Annotated[int, Meta(ge=1, le=32)] = 4
    blocks: Annotated[int, Meta(ge=1, le=8)] = 3
    head: Shape = "128-128"
    dropout: Share = 0.0


PAPER = {**PLAIN_ADAM, "epochs": 1000, "dropout": 0.1}  # table 6


class CausalConvolution(nn.Module):
    """A dilated causal convolution with weight norm, evaluated at the steps `outputs` from the steps `inputs`."""

    taps: Tensor

    def __init__(self, channels: int, options: Options, dilation: int, outputs: list[int]) -> None:
        super().__init__()
        self.convolution = weight_norm(nn.Conv1d(channels, options.kernels, options.kernel_size, dilation=dilation))
        lags = [lag * dilation for lag in reversed(range(options.kernel_size)) if lag * dilation <= max(outputs)]
        self.inputs = sorted({step - lag for step in outputs for lag in lags if step >= lag})
        # Row 0 of the padded input stands for every step before the window.
        taps = [[self.inputs.index(step - lag) + 1 if step >= lag else 0 for lag in lags] for step in outputs]
        self.register_buffer("taps", torch.tensor(taps))

    def forward(self, x: Tensor) -> Tensor:  # [B, inputs, C] to [B, outputs, K]
        steps, lags = self.taps.shape
        weight = self.convolution.weight[:, :, -lags:].transpose(1, 2).flatten(1)  # [K, lags × C]
        gathered = nn.functional.pad(x, (0, 0, 1, 0)).index_select(1, self.taps.flatten())
        return nn.functional.linear(gathered.view(-1, steps, weight.shape[1]), weight, self.convolution.bias)


class ResidualBlock(nn.Module):
    """Figure 6."""

    kept: Tensor

    def __init__(self, channels: int, options: Options, dilation: int, outputs: list[int]) -> None:
        super().__init__()
        self.second = CausalConvolution(options.kernels, options, dilation, outputs)
        self.first = CausalConvolution(channels, options, dilation, self.second.inputs)
        self.dropout = nn.Dropout(options.dropout)
        self.shortcut = nn.Identity() if channels == options.kernels else nn.Linear(channels, options.kernels)
        self.register_buffer("kept", torch.tensor([self.first.inputs.index(step) for step in outputs]))

    def forward(self, x: Tensor) -> Tensor:
        y = self.dropout(self.first(x).relu())
        y = self.dropout(self.second(y).relu())
        return (y + self.shortcut(x.index_select(1, self.kept))).relu()


class TcnDnnLoc(Network):
    """Figure 5."""

    steps: Tensor

    def __init__(self, train: Tracks, options: Options) -> None:
        super().__init__(options.window, train)
        self.representation = options.representation
        blocks, steps = [], [options.window - 1]
        for level in reversed(range(options.blocks)):  # from the output back, since each says what it needs
            blocks.append(ResidualBlock(options.kernels if level else len(train.anchors), options, 2**level, steps))
            steps = blocks[-1].first.inputs
        self.register_buffer("steps", torch.tensor(steps))
        self.extractor = nn.Sequential(*reversed(blocks))
        head = [options.kernels, *widths(options.head)]
        self.regressor = nn.Sequential(dense(head, options.dropout), nn.Linear(head[-1], 3))
        self.coordinates = Coordinates(train)

    def forward(self, rssi_dbm: Tensor, age_s: Tensor) -> Output:
        x = represent(rssi_dbm.index_select(1, self.steps), self.representation)
        return self.coordinates(self.regressor(self.extractor(x)[:, 0]))


def fit(data: TrainingData, options: Options) -> Network:
    return regress(TcnDnnLoc(data.train, options), data, options)
