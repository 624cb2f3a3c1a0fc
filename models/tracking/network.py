"""The tracker's network: a dense encoder for each scan, a GRU over the window, and heads for cell and place."""

import numpy as np
import torch
from torch import Tensor, nn

from radiofix.models.tracking.matcher import Matcher
from radiofix.models.tracking.options import Options
from radiofix.models.tracking.strangeness import Strangeness
from radiofix.models.tracks import PADDING_AGE_S, Tracks
from radiofix.models.training.network import Network, Output
from radiofix.types.scans import RSSI_FLOOR_DBM

SPAN_S, WINDOWS = 20.0, (10, 40)  # longer windows gained nothing on held-out tracks, and cost time at every scan
SUMMARY = 128
CONTEXT = 4  # numbers that describe a scan as a whole
LABEL_WIDTH = 0.8  # in training, the truth is blurred over the cells with this deviation, in cell widths
BLUR, LEAST_SPREAD = 1.0, 0.6  # in cell widths: the expected error from this blur alone, and the least that is left
MEDIAN_ROUNDS = 3
HOLD_ODDS, HOLD_SCANS = 4.0, 12  # a new place must be this many times likelier than the one held over these scans


class Tracker(Network):
    centre_m: Tensor  # [C, 3]

    def __init__(self, train: Tracks, centre_m: np.ndarray, cell_m: float, options: Options) -> None:
        super().__init__(options.window or int(np.clip(round(SPAN_S / train.period_s), *WINDOWS)), train)
        self.period_s, self.cell_m = train.period_s, cell_m
        self.register_buffer("centre_m", torch.tensor(centre_m, dtype=torch.float32))
        self.matcher: Matcher | None = None
        self.strangeness: Strangeness | None = None
        width = options.width
        self.reader = nn.Sequential(_layer(3 * len(train.anchors) + CONTEXT, width), _layer(width, width))
        self.timing = nn.Linear(CONTEXT, width)
        self.gru = nn.GRU(width, options.memory, batch_first=True)
        self.summary = _layer(options.memory + width, SUMMARY)
        self.cell_head = nn.Linear(SUMMARY, len(centre_m))
        self.place_head = nn.Linear(SUMMARY, len(train.places))
        self.forgetting_head = nn.Sequential(nn.Linear(SUMMARY, 1), nn.Softplus())
        # Waves of 2 to 20 m, so that neighbouring cells start out alike and learn from each other's scans.
        phase = self.centre_m @ (torch.randn(3, SUMMARY) / torch.logspace(0.3, 1.3, SUMMARY))
        self.cell_head.weight.data = 0.1 * torch.cos(phase + 2 * torch.pi * torch.rand(SUMMARY))

    def follow(self, rssi_dbm: Tensor, gap_s: Tensor) -> Tensor:  # [B, L, A], [B, L] to [B, L, memory + width]
        """The state after each scan of sequences that start at step 0."""
        heard = (rssi_dbm < 0).float()
        count = heard.sum(2, keepdim=True).clamp(min=1)
        mean_dbm = rssi_dbm.sum(2, keepdim=True) / count
        # Phones repeat old readings, so only one that has changed is known to be from here.
        fresh = heard * (rssi_dbm != nn.functional.pad(rssi_dbm, (0, 0, 1, 0))[:, :-1])
        strength = ((rssi_dbm - RSSI_FLOOR_DBM) / 50).clamp(min=0)
        first = nn.functional.pad(torch.zeros_like(count[:, 1:]), (0, 0, 1, 0), value=1.0)
        gap = (gap_s[:, :, None] / self.period_s).clamp(0.1, 20).log() * (1 - first)
        context = torch.cat([gap, first, fresh.sum(2, keepdim=True) / count, (mean_dbm + 75).clamp(max=30) / 20], 2)
        relative = (rssi_dbm - mean_dbm) / 12 * heard  # the same whatever the device's gain
        scan = self.reader(torch.cat([relative, strength * strength.sqrt() * fresh, heard / 2, context], 2))
        return torch.cat([self.gru(scan + self.timing(context))[0], scan], 2)

    def forward(self, rssi_dbm: Tensor, age_s: Tensor) -> Output:
        # Padding moves to the end, where the GRU meets it only after the last real scan.
        padding = (age_s == PADDING_AGE_S).sum(1, keepdim=True)
        order = (torch.arange(self.window) + padding).clamp(max=self.window - 1)
        states = self.follow(_pick(rssi_dbm, order), _gaps_s(age_s.gather(1, order)))
        steps = min(HOLD_SCANS, self.window) if self.place_head.out_features > 1 else 1
        recent = self.summary(_pick(states, (torch.arange(self.window - steps, self.window) - padding).clamp(min=0)))
        probability = self.cell_head(recent[:, -1]).softmax(1)
        if self.matcher:
            rate = self.forgetting_head(recent[:, -1])
            probability = self.matcher(probability, rssi_dbm, age_s.clamp(min=0) / self.period_s, rate)
        xyz_m, spread = self._median(probability)
        if self.strangeness:
            spread = spread * self.strangeness(rssi_dbm[:, -1], probability.argmax(1))
        return Output(xyz_m, spread, steadied(self.place_head(recent).softmax(2), steps))

    def _median(self, probability: Tensor) -> tuple[Tensor, Tensor]:  # [B, C]
        """The point with the least expected error, by Weiszfeld's method, and that error."""
        share = probability.clamp(min=1e-12)  # its square stays clear of denormal numbers, which are slow
        weight = share.square()  # so the search starts near the likeliest cells
        for _ in range(MEDIAN_ROUNDS):
            xyz_m = weight @ self.centre_m / weight.sum(1, keepdim=True)
            # Axis by axis, since arithmetic is slow along a dimension of only three numbers.
            x2, y2, z2 = ((self.centre_m[:, axis] - xyz_m[:, axis, None]).square() for axis in range(3))
            distance_m = (x2 + y2 + z2 + self.cell_m**2 / 4).sqrt()  # a cell is not a point
            weight = share / distance_m
        # With the blur left in, a sure position's spread is too near an unsure one's for one factor to suit both.
        blurred = (share * distance_m).sum(1) / self.cell_m
        return xyz_m, self.cell_m * (blurred.square() - BLUR**2).clamp(min=LEAST_SPREAD**2).sqrt()


def steadied(probability: Tensor, steps: int) -> Tensor:  # [B, steps, P] to [B, P]
    """The last scan's probabilities, with hysteresis: at each scan, the place that is held gets better odds."""
    held = probability[:, 0]
    for step in range(1, steps):
        held = probability[:, step] * (1 + (HOLD_ODDS - 1) * (held >= held.amax(1, keepdim=True)))
    return held / held.sum(1, keepdim=True)


def _gaps_s(age_s: Tensor) -> Tensor:  # [B, W]
    return (nn.functional.pad(age_s, (1, 0))[:, :-1] - age_s).clamp(min=0)


def _pick(sequences: Tensor, steps: Tensor) -> Tensor:  # [B, L, X], [B, S] to [B, S, X]
    """As `gather`, but by whole rows, which ONNX Runtime copies far faster than single numbers."""
    return sequences.flatten(0, 1)[steps + torch.arange(sequences.shape[0])[:, None] * sequences.shape[1]]


def _layer(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.GELU())
