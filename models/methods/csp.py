"""The BLE paper's baseline: common spatial patterns, one cell against the rest, then a linear discriminant."""

import math
from typing import Annotated

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor

from radiofix.models.tracks import Tracks
from radiofix.models.training.features import Frames
from radiofix.models.training.frames import Frame, default_frame, frame_ends
from radiofix.models.training.loop import Batches, TrainingData
from radiofix.models.training.network import Cells, Network, Output
from radiofix.models.training.options import MethodOptions, Positive, Width

MAX_FILTERS = 512  # the discriminant's cost is cubic in them; a survey with many cells keeps an even sample
MAX_FRAMES = 20_000


class Options(MethodOptions, frozen=True, kw_only=True):
    frame: Frame | None = None
    overlap: bool = True
    homogenise: bool = False
    remove_outliers: bool = True
    centre: bool = False  # take each frame's mean out first, as EEG does; most of the signal goes with it
    channels: Width = 32  # principal components kept of the anchors
    shrinkage: Annotated[float, Meta(gt=0, le=1)] = 0.8
    cell_m: Positive = 1.0


PAPER = {"frame": 32, "overlap": False, "homogenise": True}  # it says nothing of its CSP beyond the shared frames


class Csp(Network):
    filters: Tensor  # [A, F]
    weight: Tensor  # [F, C]
    bias: Tensor  # [C]

    def __init__(self, train: Tracks, options: Options) -> None:
        super().__init__(options.frame or default_frame(train), train)
        self.centre = options.centre
        self.frames = Frames(train.rssi_dbm, options.remove_outliers)
        self.cells = Cells(train, options.cell_m)

    def signal(self, rssi_dbm: Tensor) -> Tensor:  # [B, W, A]
        x = self.frames(rssi_dbm)
        return x - x.mean(1, keepdim=True) if self.centre else x

    def forward(self, rssi_dbm: Tensor, age_s: Tensor) -> Output:
        power = _log_power(self.signal(rssi_dbm) @ self.filters)
        return self.cells.expectation((power @ self.weight + self.bias).softmax(1))


def fit(data: TrainingData, options: Options) -> Network:
    network = Csp(data.train, options)
    rows = frame_ends(data.train, network.cells.of_scan, network.window, options.overlap, options.homogenise)
    rows = rows[:: math.ceil(len(rows) / MAX_FRAMES)]
    cell, cells = torch.from_numpy(network.cells.of_scan[rows]), len(network.cells)
    batches = Batches(data.train, network)
    parts = np.array_split(rows, math.ceil(len(rows) / 512))

    latest = torch.cat([network.signal(batches[part][0])[:, -1] for part in parts])
    components = torch.linalg.eigh(latest.T @ latest).eigenvectors[:, -options.channels :]
    x = torch.cat([network.signal(batches[part][0]) @ components for part in parts])  # [N, W, K]
    filters = _spatial_filters(_class_means((x.mT @ x).double(), cell, cells)[cell.unique()]).float()

    power = torch.cat([_log_power(part @ filters) for part in x.split(512)]).double()  # [N, F]
    means = _class_means(power, cell, cells)
    within = (power - means[cell]).T.cov().reshape(power.shape[1], -1)
    spherical = (within.diagonal().mean() + 1e-6) * torch.eye(len(within))
    weight = torch.linalg.solve(within.lerp(spherical.double(), options.shrinkage), means.T)
    bias = -0.5 * (means.T * weight).sum(0) - 1e9 * (cell.bincount(minlength=cells) == 0)  # a cell with no frame
    for name, value in (("filters", components @ filters), ("weight", weight), ("bias", bias)):
        network.register_buffer(name, value.float())
    return network


def _log_power(filtered: Tensor) -> Tensor:  # [B, W, F] to [B, F]
    return (filtered.square().mean(1) + 1e-4).log()


def _class_means(values: Tensor, cell: Tensor, cells: int) -> Tensor:
    sums = values.new_zeros(cells, *values.shape[1:]).index_add(0, cell, values)
    return sums / cell.bincount(minlength=cells).clamp(min=1).view(-1, *[1] * (values.dim() - 1))


def _spatial_filters(covariance: Tensor) -> Tensor:  # [C, K, K] to [K, F]
    """For each cell, the directions in which it has the most and the least power against all cells."""
    scale, basis = torch.linalg.eigh(covariance.mean(0))
    whiten = basis / (scale + 1e-6 * scale.max() + 1e-12).sqrt()
    sample = covariance[:: math.ceil(2 * len(covariance) / MAX_FILTERS)]
    extremes = torch.linalg.eigh(whiten.T @ sample @ whiten).eigenvectors[:, :, [0, -1]]
    return (whiten @ extremes).transpose(0, 1).flatten(1)
