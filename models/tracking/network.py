"""The tracker's network: a dense encoder for each scan, a GRU over the window, and heads for cell and place."""

import numpy as np
import torch
from torch import Tensor, nn

from radiofix.models.readings import STALE_S
from radiofix.models.tracking.matcher import Matcher
from radiofix.models.tracking.misfit import Misfit
from radiofix.models.tracking.options import Options
from radiofix.models.tracks import PADDING_AGE_S, Tracks
from radiofix.models.training.network import Encoder, Network, Output, dense_rows, geometric_median, with_hysteresis
from radiofix.types.scans import RSSI_FLOOR_DBM

SPAN_S, WINDOWS = 20.0, (10, 40)  # longer windows gained nothing on held-out tracks, and cost time at every scan
SUMMARY = 128
CONTEXT = 4  # numbers that describe a scan as a whole
LABEL_WIDTH = 0.8  # in training, the truth is blurred over the cells with this deviation, in cell widths
BLUR, LEAST_SPREAD = 1.0, 0.6  # in cell widths: the expected error from this blur alone, and the least that is left
HOLD_SCANS = 12  # the place's hysteresis looks back over this many scans


class FirstLayer(Encoder):
    """One linear layer on three views of a scan. The two views that need no other scan make its code."""

    def __init__(self, anchors: int, width: int) -> None:
        super().__init__()
        self.anchors, self.linear = anchors, nn.Linear(3 * anchors + CONTEXT, width)

    def code(self, anchor: Tensor, rssi_dbm: Tensor, age_s: Tensor) -> Tensor:
        """The scan's dBm [N, A], followed by `of_scan`."""
        rows_dbm = dense_rows(anchor, rssi_dbm * (age_s <= STALE_S), self.anchors)
        return torch.cat([rows_dbm, self.of_scan(rows_dbm)], 1)

    def of_scan(self, rssi_dbm: Tensor) -> Tensor:  # [..., A] to [..., width]
        heard = (rssi_dbm < 0).float()
        mean_dbm = rssi_dbm.sum(-1, keepdim=True) / heard.sum(-1, keepdim=True).clamp(min=1)
        relative = (rssi_dbm - mean_dbm) / 12 * heard  # the same whatever the device's gain
        return torch.cat([relative, heard / 2], -1) @ self.linear.weight[:, : 2 * self.anchors].T

    def of_changes(self, changes: Tensor) -> Tensor:  # [..., A + CONTEXT] to [..., width]
        return nn.functional.linear(changes, self.linear.weight[:, 2 * self.anchors :], self.linear.bias)


class Tracker(Network):
    encoder: FirstLayer
    centre_m: Tensor  # [C, 3]

    def __init__(self, train: Tracks, centre_m: np.ndarray, cell_m: float, options: Options) -> None:
        super().__init__(options.window or int(np.clip(round(SPAN_S / train.period_s), *WINDOWS)), train)
        self.period_s, self.cell_m = train.period_s, cell_m
        self.register_buffer("centre_m", torch.tensor(centre_m, dtype=torch.float32))
        self.matcher: Matcher | None = None
        self.misfit: Misfit | None = None
        width = options.width
        self.encoder = FirstLayer(len(train.anchors), width)
        self.second = nn.Sequential(nn.LayerNorm(width), nn.GELU(), _layer(width, width))
        self.timing = nn.Linear(CONTEXT, width)
        self.gru = nn.GRU(width, options.memory, batch_first=True)
        self.summary = _layer(options.memory + width, SUMMARY)
        self.cell_head = nn.Linear(SUMMARY, len(centre_m))
        self.place_head = nn.Linear(SUMMARY, len(train.places))
        self.forgetting_head = nn.Sequential(nn.Linear(SUMMARY, 1), nn.Softplus())
        # Waves of 2 to 20 m, so that neighbouring cells start out alike and learn from each other's scans.
        phase = self.centre_m @ (torch.randn(3, SUMMARY) / torch.logspace(0.3, 1.3, SUMMARY))
        self.cell_head.weight.data = 0.1 * torch.cos(phase + 2 * torch.pi * torch.rand(SUMMARY))

    def follow(self, rssi_dbm: Tensor, encoded: Tensor, gap_s: Tensor) -> Tensor:
        """The state [B, L, memory + width] after each scan of sequences that start at step 0."""
        heard = (rssi_dbm < 0).float()
        count = heard.sum(2, keepdim=True).clamp(min=1)
        mean_dbm = rssi_dbm.sum(2, keepdim=True) / count
        # Phones repeat old readings, so only one that has changed is known to be from here.
        fresh = heard * (rssi_dbm != nn.functional.pad(rssi_dbm, (0, 0, 1, 0))[:, :-1])
        strength = ((rssi_dbm - RSSI_FLOOR_DBM) / 50).clamp(min=0)
        first = nn.functional.pad(torch.zeros_like(count[:, 1:]), (0, 0, 1, 0), value=1.0)
        gap = (gap_s[:, :, None] / self.period_s).clamp(0.1, 20).log() * (1 - first)
        context = torch.cat([gap, first, fresh.sum(2, keepdim=True) / count, (mean_dbm + 75).clamp(max=30) / 20], 2)
        changes = torch.cat([strength * strength.sqrt() * fresh, context], 2)
        scan = self.second(encoded + self.encoder.of_changes(changes))
        return torch.cat([self.gru(scan + self.timing(context))[0], scan], 2)

    def forward(self, codes: Tensor, age_s: Tensor) -> Output:
        # Padding moves to the end, where the GRU meets it only after the last real scan.
        padding = (age_s == PADDING_AGE_S).sum(1, keepdim=True)
        order = (torch.arange(self.window) + padding).clamp(max=self.window - 1)
        anchors, ordered = self.encoder.anchors, _pick(codes, order)
        states = self.follow(ordered[:, :, :anchors], ordered[:, :, anchors:], _gaps_s(age_s.gather(1, order)))
        steps = min(HOLD_SCANS, self.window) if self.place_head.out_features > 1 else 1
        recent = self.summary(_pick(states, (torch.arange(self.window - steps, self.window) - padding).clamp(min=0)))
        probability = self.cell_head(recent[:, -1]).softmax(1)
        if self.matcher:
            rate = self.forgetting_head(recent[:, -1])
            probability = self.matcher(probability, codes[:, :, :anchors], age_s.clamp(min=0) / self.period_s, rate)
        xyz_m, blurred_m = geometric_median(probability, self.centre_m.T, self.cell_m)
        # With the blur left in, a sure position's spread is too near an unsure one's for one factor to suit both.
        spread = self.cell_m * ((blurred_m / self.cell_m).square() - BLUR**2).clamp(min=LEAST_SPREAD**2).sqrt()
        if self.misfit:
            spread = spread * self.misfit(codes[:, -1, :anchors], probability.argmax(1))
        return Output(xyz_m, spread, with_hysteresis(self.place_head(recent).softmax(2), steps))


def _gaps_s(age_s: Tensor) -> Tensor:  # [B, W]
    return (nn.functional.pad(age_s, (1, 0))[:, :-1] - age_s).clamp(min=0)


def _pick(sequences: Tensor, steps: Tensor) -> Tensor:  # [B, L, X], [B, S] to [B, S, X]
    """As `gather`, but by whole rows, which ONNX Runtime copies far faster than single numbers."""
    return sequences.flatten(0, 1)[steps + torch.arange(sequences.shape[0])[:, None] * sequences.shape[1]]


def _layer(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.GELU())
