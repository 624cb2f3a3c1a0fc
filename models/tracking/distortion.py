"""What another device, on another day, would make of the same scans."""

import torch
from torch import Tensor

from radiofix.models.tracking.options import Options

# Most devices are like the survey's, with this share of the others' gain. Their overall level then says where they are.
ALIKE_SHARE, ALIKE_GAIN = 0.6, 0.15
FLOOR_SHARE, FLOOR_DB = 0.4, 10.0  # of devices are deafer than the survey's, by up to this much


def distort(rssi_dbm: Tensor, weakest_dbm: float, options: Options) -> Tensor:  # [B, L, A]
    count, _, anchors = rssi_dbm.shape

    def uniform(*shape: int) -> Tensor:
        return torch.rand(count, 1, *shape or (1,))

    shift_db = options.gain_db * torch.where(uniform() < ALIKE_SHARE, ALIKE_GAIN, 1.0) * torch.randn(count, 1, 1)
    shift_db = shift_db + options.offset_db * 2 * uniform() * torch.randn(count, 1, anchors)
    # Noise is a function of the reading, so that a stale reading still equals the one before it.
    noise_db = (
        options.noise_db * 2**0.5 * torch.sin(rssi_dbm * (1 + 5 * uniform(anchors)) + 2 * torch.pi * uniform(anchors))
    )
    # Each share varies between sequences about its option's value, and most sequences lose little.
    heard = (rssi_dbm < 0) & (uniform(anchors) >= options.anchor_dropout * 3 * uniform().square())
    heard &= torch.rand_like(rssi_dbm) >= options.reading_dropout * 2 * uniform()
    heard &= rssi_dbm >= weakest_dbm + FLOOR_DB * (1 - uniform() / FLOOR_SHARE)
    return (rssi_dbm + shift_db + noise_db).clamp(max=-1) * heard
