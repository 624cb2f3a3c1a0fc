"""A Bayes filter over the cells, straight from the radio map. It gives a standing survey's tracker a second opinion.

The network has to learn the map from noisy examples, and allows for every pace. The filter has the map exactly, and
expects a stroll. On generated walks their mean is better than either.
"""

import numpy as np
import torch
from torch import Tensor, nn

MAX_ANCHORS, MAX_PRODUCTS = 64, 10_000_000  # for one window; beyond these, it would more than double a scan's cost
TEMPERING = 1.15  # of the readings' scatter, since the map's errors recur from scan to scan
STEP_M, STEP_POWER = 0.95, 2 / 3  # the diffusion over t seconds that best follows a steady walker goes as t^(2/3)
STRIDE = 1.5  # a device stays in its cell or moves by this many usual steps, which leaves room for longer gaps
LOST_STRIDES = 20.0  # after a gap worth this many of them, it may be anywhere
OWN_GAIN = 0.7  # of what all anchors gain in one scan, this share is put down to chance and not to the place
SAME_GAIN_DB = 2.5  # a device whose gain seems to be nearer than this to the survey's probably has the same
TINY = 1e-7


def is_affordable(window: int, cells: int, anchors: int) -> bool:
    return anchors <= MAX_ANCHORS and window * cells * (cells + 3 * anchors) <= MAX_PRODUCTS


class GridFilter(nn.Module):
    level_db: Tensor  # [A, C] above `usual_dbm`
    moves: Tensor  # [C, C] from, to

    def __init__(
        self, centre_m: Tensor, level_dbm: np.ndarray, scatter_db: float, period_s: float, jumps_per_s: float
    ) -> None:
        super().__init__()
        self.usual_dbm, self.period_s, self.jumps_per_s = float(level_dbm.mean()), period_s, jumps_per_s
        self.variance_db2 = (TEMPERING * max(scatter_db, 1.0)) ** 2
        self.register_buffer("level_db", torch.tensor(level_dbm.T - self.usual_dbm, dtype=torch.float32))
        stride_m = STRIDE * STEP_M * period_s**STEP_POWER
        moves = (-0.5 * (torch.cdist(centre_m, centre_m) / stride_m).square()).softmax(1)
        self.register_buffer("moves", moves * (moves > TINY))

    def forward(self, rssi_dbm: Tensor, gap_s: Tensor) -> Tensor:  # [B, W, A], [B, W] to [B, C]
        """The probability of each cell after the last scan. Padding is a scan that hears nothing, after no time."""
        strides = (gap_s / self.period_s) ** (2 * STEP_POWER) / STRIDE**2
        lost = (self.jumps_per_s * gap_s + (strides - 1).clamp(min=0) / LOST_STRIDES).clamp(max=1)
        moving = strides.clamp(max=1)
        shares = (1 - lost) * (1 - moving), (1 - lost) * moving, lost / len(self.moves)
        steps = zip(
            *(part.unbind(1) for part in (self._likelihood(rssi_dbm), *(s[:, :, None] for s in shares))), strict=True
        )
        belief = next(steps)[0]
        for likelihood, stays, moves, anywhere in steps:
            belief = (stays * belief + moves * (belief @ self.moves) + anywhere) * likelihood
            belief = belief / belief.sum(1, keepdim=True)
        return belief

    def _likelihood(self, rssi_dbm: Tensor) -> Tensor:  # [B, W, A] to [B, W, C]
        """Gaussian, with the squares multiplied out so that matrix products do the work."""
        heard = (rssi_dbm < 0).float()
        count = heard.sum(2, keepdim=True)
        reading_db = (rssi_dbm - self.usual_dbm) * heard
        terms = torch.cat([self.level_db, -self.level_db.square() / 2])
        fit = torch.cat([reading_db, heard], 2) @ terms / self.variance_db2
        # What the heard anchors gain on the map, and how much of the misfit that explains.
        gain_db = (reading_db.sum(2, keepdim=True) - heard @ self.level_db) / count.clamp(min=1)
        weight = count / (2 * self.variance_db2)
        fit = fit + weight * gain_db.square()
        scan_db = (fit.softmax(2) * gain_db).sum(2, keepdim=True)
        device_db = (scan_db * count).sum(1, keepdim=True) / count.sum(1, keepdim=True).clamp(min=1)
        device_db = device_db**3 / (device_db.square() + SAME_GAIN_DB**2)
        return (fit - (1 - OWN_GAIN) * weight * (gain_db - device_db).square()).softmax(2) + TINY
