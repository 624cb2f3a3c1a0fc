"""Matches each anchor's recent level against the radio map. It gives a standing survey's tracker a second opinion.

The network has to learn the map, and how to average fades, from noisy examples. This has both exactly, and needs only
to be told how fast the device moves, and so how soon a scan is out of date.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from radiofix.models.tracking.options import Options
from radiofix.models.tracking.radio_map import RadioMap
from radiofix.models.tracking.sequences import Sequences

# Averaging trades lag against noise. The best rate of forgetting goes as the 2/3 power of the metres in a scan period.
FORGETTING, STRIDE_POWER = 0.7, 2 / 3
FASTEST_M_S = 4.0  # a jump counts as no more than this
STILL_RATE = 0.12  # a device that forgets more slowly than this probably stays in its fades
MOVING_SHARE = 2 / 3  # of the full weight: the network knows how people move, and that an average lags behind them
FADE_SHARE = 0.6  # of the variance that lasts at a point, this share is its fade, and the rest is the map's error
SOFT_MAX_DB = 7.0  # as in the map, but softer, since the loudest of a few scans is often a fluke
# Shares of devices, and the deviation of their gain from the survey's. With more of the first kind, a weak tag in the
# middle of a hall is taken for a usual one at its edge.
DEVICES = (0.3, 1.2), (0.7, 8.0)
STRAY_SHARE = 0.05  # an anchor is heard this often even where the survey never heard it


def forgetting(batch: Sequences, period_s: float) -> np.ndarray:
    """[B, L] the rate, per scan period, that suits each step: by the highest mean speed since any earlier step."""
    time_s = batch.gap_s.cumsum(axis=1).astype(np.float32)
    since_s = time_s[:, :, None] - time_s[:, None]
    xyz_m = torch.from_numpy(batch.xyz_m)
    moved_m = torch.cdist(xyz_m, xyz_m, compute_mode="donot_use_mm_for_euclid_dist").numpy()
    speed_m_s = (moved_m / np.where(since_s > 0, since_s, np.inf)).max(axis=2).clip(max=FASTEST_M_S)
    return FORGETTING * (speed_m_s * period_s) ** STRIDE_POWER


class Matcher(nn.Module):
    level_db: Tensor  # [A, C] above `usual_dbm`, which keeps the squares small
    log_heard: Tensor  # [A, C]

    def __init__(self, radio_map: RadioMap, nodes: np.ndarray, options: Options) -> None:
        """`nodes` are the map's node for each cell."""
        super().__init__()
        self.weight, self.usual_dbm = options.matching, float(radio_map.level_dbm.mean())
        self.fade_db2, self.passing_db2 = FADE_SHARE * radio_map.lasting_db2, radio_map.passing_db2
        self.map_db2 = radio_map.lasting_db2 - self.fade_db2 + options.offset_db**2  # anchors drift after the survey
        self.register_buffer("level_db", torch.tensor(radio_map.level_dbm[nodes].T - self.usual_dbm))
        self.register_buffer("log_heard", torch.tensor(radio_map.heard_share[nodes].T + STRAY_SHARE).log())

    def forward(self, opinion: Tensor, rssi_dbm: Tensor, age: Tensor, rate: Tensor) -> Tensor:
        """The network's `opinion` [B, C], blended with the map's. `age` [B, W] and `rate` [B, 1] go by scan periods."""
        scans, level_db = self._recent(rssi_dbm, (-(rate * age).clamp(max=20)).exp()[:, None])
        moving = rate.square() / (rate.square() + STILL_RATE**2)
        # More scans average away the noise that passes, and the fades too if the device moves, but not the map's error.
        lasting_db2 = self.map_db2 + self.fade_db2 * (1 - moving)
        weight = scans / (lasting_db2 * scans + self.passing_db2 + self.fade_db2 * moving)
        matched = self._match(level_db, weight, scans.clamp(max=1))
        return opinion + self.weight * (1 - (1 - MOVING_SHARE) * moving) * (matched - opinion)

    def _recent(self, rssi_dbm: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:  # [B, W, A], [B, 1, W] to [B, A]
        """How many scans heard each anchor, and how loudly."""
        heard = (rssi_dbm < 0).float()
        scans = (counts @ heard)[:, 0]
        power = (counts @ (((rssi_dbm - self.usual_dbm) / SOFT_MAX_DB).exp() * heard))[:, 0]
        return scans, SOFT_MAX_DB * ((power + 1e-12) / (scans + 1e-12)).log()

    def _match(self, level_db: Tensor, weight: Tensor, heard: Tensor) -> Tensor:  # [B, A] to [B, C]
        """Gaussian, with the squares multiplied out so that matrix products do the work."""
        fit = (weight * level_db) @ self.level_db - weight @ (self.level_db.square() / 2) + heard @ self.log_heard
        # What all anchors gain on the map may be the device's own, whether it is like the survey's or not.
        excess, total = (weight * level_db).sum(1, keepdim=True) - weight @ self.level_db, weight.sum(1, keepdim=True)
        by_device = [
            fit + excess.square() / (2 * (total + gain_db**-2)) - (1 + total * gain_db**2).log() / 2 + math.log(share)
            for share, gain_db in DEVICES
        ]
        alike, other = torch.cat(by_device, 1).softmax(1).split(self.level_db.shape[1], 1)
        return alike + other
