"""Joins the positions of a window's scans into one."""

import torch
from torch import Tensor, nn

from radiofix.models.grid.scoring import CODE, GridEncoder
from radiofix.models.tracks import Tracks
from radiofix.models.training.network import Network, Output, with_hysteresis

WINDOW = 8
SILENT_SPREAD_M = 100.0
STOREY_S = 2.0  # the storey and the place go by the scans of about this long


class Blend(nn.Module):
    """A quick average of the scans' positions, pushed ahead by how far it has run from a slow one."""

    def __init__(self) -> None:
        super().__init__()
        self.log_memory_s = nn.Parameter(torch.tensor([2.0, 8.0]).log())
        self.ahead = nn.Parameter(torch.tensor(0.0))

    def forward(self, codes: Tensor, age_s: Tensor, trusted: Tensor) -> tuple[Tensor, Tensor]:  # [B, W, D], [B, W]
        """Only scans on one storey are averaged: that of the recent scans that are most `trusted` [B, W]."""
        xyz_m, spread_m, storey = codes[:, :, :3], codes[:, :, 3].clamp(min=0.01), codes[:, :, 4]
        heard, age_s = (codes[:, :, 3] > 0) + 1e-12, age_s.clamp(min=0)
        sureness = heard / spread_m.clamp(min=0.1).square()
        same = (storey[:, :, None] == storey[:, None]).float()
        say = same @ (trusted * _fading(age_s / STOREY_S))[:, :, None]
        on_storey = storey == storey.gather(1, say[:, :, 0].argmax(1, keepdim=True))
        weight = (sureness * on_storey)[:, None] * _fading(age_s[:, None] / self.log_memory_s.exp()[:, None])
        # A scan from before a jump is far from the latest ones, and must not pull them back.
        for _ in range(2):
            weight = weight / weight.sum(2, keepdim=True)
            quick_m, slow_m = (weight @ xyz_m).unbind(1)
            apart = (xyz_m - quick_m[:, None]).square().sum(2) / (3 * spread_m + 2 * age_s).square()
            shares, weight = weight[:, 0], weight / (1 + apart[:, None]).square()
        doubt_m2 = (shares * (spread_m.square() + (xyz_m - quick_m[:, None]).square().sum(2) / 4)).sum(1)
        return quick_m + self.ahead * (quick_m - slow_m) * torch.tensor([1.0, 1.0, 0.0]), doubt_m2.sqrt()


class Grid(Network):
    def __init__(self, train: Tracks, encoder: GridEncoder, blend: Blend) -> None:
        super().__init__(WINDOW, train)
        self.encoder, self.blend = encoder, blend

    def forward(self, codes: Tensor, age_s: Tensor) -> Output:
        since_s = age_s[:, None] - age_s[:, :, None]  # [B, now, then]
        recent = _fading(since_s.clamp(min=0) / STOREY_S) * torch.ones(WINDOW, WINDOW).tril()
        probability = with_hysteresis(recent @ codes[:, :, CODE:] + 1e-12, WINDOW)
        likeliest = (probability >= probability.amax(1, keepdim=True)).float()
        xyz_m, spread_m = self.blend(codes, age_s, (codes[:, :, CODE:] @ likeliest[:, :, None])[:, :, 0])
        return Output(xyz_m, spread_m + SILENT_SPREAD_M * (codes[:, :, 3].amax(1) == 0), probability)


def _fading(age: Tensor) -> Tensor:
    return (-age.clamp(max=20)).exp()
