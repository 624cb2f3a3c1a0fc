"""The interface of every method's model, and the two ways that the models turn their outputs into a position."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from radiofix.errors import RefusedError
from radiofix.models.tracks import Tracks

MIN_HISTORY_S = 60.0  # a throttled phone scans every 30 to 60 s
MEDIAN_ROUNDS = 3
HOLD_ODDS = 4.0  # a new place must be this many times likelier than the one that is held


class Output(NamedTuple):
    xyz_m: Tensor  # [B, 3]
    spread: Tensor  # [B] grows with the expected error; calibration scales it into a radius
    place_probability: Tensor  # [B, P]


class Encoder(nn.Module):
    """The part of a model that reads one scan. Its code is computed once, however many windows hold the scan."""

    def code(self, anchor: Tensor, rssi_dbm: Tensor, age_s: Tensor) -> Tensor:  # [N, R] each, to [N, D]
        """See `Readings.padded` for the inputs."""
        raise NotImplementedError

    def forward(self, anchor: Tensor, rssi_dbm: Tensor, age_s: Tensor) -> Tensor:
        return self.code(anchor, rssi_dbm, age_s) * (rssi_dbm.amin(1, keepdim=True) < 0)


class Network(nn.Module):
    """A function of a track's last `window` scans, and of nothing else. See `tracks.windows` for the inputs.

    A scan comes as its encoder's code, or, if there is no encoder, as each anchor's dBm with 0 for "not heard".
    """

    encoder: Encoder | None

    def __init__(self, window: int, train: Tracks) -> None:
        super().__init__()
        self.window, self.encoder = window, None
        self.history_s = max(MIN_HISTORY_S, 2 * window * train.period_s)

    def forward(self, rssi_dbm: Tensor, age_s: Tensor) -> Output:  # [B, W, A], [B, W]
        raise NotImplementedError


class Cells(nn.Module):
    """The cubes that the survey occupies, each with its centre and its place."""

    centre_m: Tensor  # [C, 3]
    in_place: Tensor  # [C, P] one-hot

    def __init__(self, train: Tracks, size_m: float = 1.0) -> None:
        super().__init__()
        self.of_scan, centre_m, place = train.cells(size_m)
        self.register_buffer("centre_m", torch.tensor(centre_m, dtype=torch.float32))
        self.register_buffer("in_place", torch.eye(len(train.places))[place])

    def __len__(self) -> int:
        return len(self.centre_m)

    def squared_distance(self, xyz_m: Tensor) -> Tensor:  # [B, C]
        return (xyz_m * xyz_m).sum(1, keepdim=True) - 2 * xyz_m @ self.centre_m.T + self.centre_m.square().sum(1)

    def expectation(self, probability: Tensor) -> Output:  # [B, C]
        """Equation 7 of the BLE paper: the centres, weighted by their probabilities."""
        xyz_m = probability @ self.centre_m
        variance = (probability * self.squared_distance(xyz_m)).sum(1).clamp(min=0)
        return Output(xyz_m, (variance + 1).sqrt(), probability @ self.in_place)  # a sure cell is still a metre wide


class Coordinates(nn.Module):
    """For regressors: scales an output near ±1 to metres, and takes floor and zone from the cells nearby."""

    def __init__(self, train: Tracks) -> None:
        super().__init__()
        if not train.has_xy:
            raise RefusedError("This method needs coordinates, and the survey has only zones. Leave out --model.")
        self.cells = Cells(train)
        self.scale_m = max(float(train.xyz_m.std(axis=0).max()), 1.0)

    def forward(self, scaled: Tensor) -> Output:  # [B, 3]
        xyz_m = scaled * self.scale_m
        ones = torch.ones_like(xyz_m[:, :1])
        if self.training or self.cells.in_place.shape[1] == 1:
            return Output(xyz_m, ones[:, 0], ones)
        nearness = (-self.cells.squared_distance(xyz_m)).softmax(1)
        return Output(xyz_m, ones[:, 0], nearness @ self.cells.in_place)


def geometric_median(probability: Tensor, centre_m: Tensor, cell_m: float) -> tuple[Tensor, Tensor]:
    """The point with the least expected error, by Weiszfeld's method, and that error.

    The cells' probabilities are [B, C], and their centres [B, 3, C], or [3, C] if all share them.
    """
    share = probability.clamp(min=1e-12)  # its square stays clear of denormal numbers, which are slow
    weight = share.square()  # so the search starts near the likeliest cells
    for _ in range(MEDIAN_ROUNDS):
        xyz_m = (weight[:, None] @ centre_m.transpose(-1, -2))[:, 0] / weight.sum(1, keepdim=True)
        # Axis by axis, since arithmetic is slow along a dimension of only three numbers.
        x2, y2, z2 = ((centre_m[..., axis, :] - xyz_m[:, axis, None]).square() for axis in range(3))
        distance_m = (x2 + y2 + z2 + cell_m**2 / 4).sqrt()  # a cell is not a point
        weight = share / distance_m
    return xyz_m, (share * distance_m).sum(1)


def with_hysteresis(probability: Tensor, steps: int) -> Tensor:  # [B, steps, P] to [B, P]
    """The last scan's probabilities, where at each scan the place that is held gets better odds."""
    held = probability[:, 0]
    for step in range(1, steps):
        held = probability[:, step] * (1 + (HOLD_ODDS - 1) * (held >= held.amax(1, keepdim=True)))
    return held / held.sum(1, keepdim=True)


def dense_rows(anchor: Tensor, values: Tensor, anchors: int) -> Tensor:  # [N, R], [N, R] to [N, A]
    """Each reading's value in its anchor's column. The values of padding must be 0."""
    return torch.zeros_like(values[:, :1]).expand(-1, anchors).scatter_add(1, anchor, values)


def dense(widths: list[int], dropout: float) -> nn.Sequential:
    """Linear layers through `widths`, each followed by ReLU and dropout."""
    pairs = pairwise(widths)
    return nn.Sequential(*(layer for a, b in pairs for layer in (nn.Linear(a, b), nn.ReLU(), nn.Dropout(dropout))))
