"""How unlike the survey a scan is, at the place where it seems to be.

A network is as sure of itself off the surveyed ground, or inside a metal box, as it is anywhere else. The readings
give those away: they do not fit what the survey heard at the estimated place, or most of them are missing.
"""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from radiofix.models.nearest import search_tree
from radiofix.models.tracking.area import BY_FLOOR, pool
from radiofix.models.tracks import Tracks

SPOT_M, MAX_SPOTS = 1.0, 20_000
NEAREST_SPOTS = 4  # a cell expects the mean of these, so that no one spot's fades count in full
DOUBT_ANCHORS = 5.0  # as many imagined anchors fit as usual, since a few real ones may all be off by chance
WIDENING = 1.5  # a higher power holds more scans off the surveyed ground, and overstates what drift does
ENOUGH_HEARD = 2 / 3  # of the expected anchors; training seldom leaves fewer
SAMPLE_SCANS = 2_000
LEAST_MISFIT_DB = 1.0  # readings are whole dB


class Misfit(nn.Module):
    """A factor on the spread. It is 1 for a scan that fits at least as well as held-out scans usually do."""

    # Bytes, since floats would make these tables larger than the network.
    below_db: Tensor  # [C, A] the level, negated
    heard_percent: Tensor  # [C, A]

    def __init__(self, survey: Tracks, centre_m: np.ndarray, held_out: Tracks) -> None:
        super().__init__()
        self.centre_m = centre_m
        self.expect(survey)
        sample = held_out.take(np.arange(0, len(held_out), len(held_out) // SAMPLE_SCANS + 1))
        cell = search_tree(centre_m).query(sample.xyz_m)[1]
        total_db, anchors = self._misfit(torch.from_numpy(sample.rssi_dbm), torch.from_numpy(cell))
        self.usual_db = max(LEAST_MISFIT_DB, float((total_db / anchors).median()))

    def expect(self, survey: Tracks) -> None:
        spot, spots_m, _ = pool(survey.xyz_m, SPOT_M, MAX_SPOTS)
        members = csr_array(((1 / np.bincount(spot))[spot].astype(np.float32), (spot, np.arange(len(spot)))))
        ranks = np.arange(min(NEAREST_SPOTS, len(spots_m))) + 1
        near = search_tree(spots_m * BY_FLOOR).query(self.centre_m * BY_FLOOR, ranks)[1]
        level, share = ((members @ values)[near].mean(axis=1) for values in (survey.rssi_dbm, survey.rssi_dbm < 0))
        self.register_buffer("below_db", torch.tensor(-level / share.clip(1e-9)).round().byte())
        self.register_buffer("heard_percent", torch.tensor(100 * share).round().byte())

    def forward(self, rssi_dbm: Tensor, cell: Tensor) -> Tensor:  # [B, A], [B] to [B]
        total_db, anchors = self._misfit(rssi_dbm, cell)
        expected = (self.heard_percent[cell].float() / 100).square().sum(1)
        misfit = (total_db / self.usual_db + DOUBT_ANCHORS) / (anchors + DOUBT_ANCHORS)
        silence = ENOUGH_HEARD * (expected + DOUBT_ANCHORS) / (anchors + DOUBT_ANCHORS)
        return misfit.clamp(min=1) ** WIDENING * silence.clamp(min=1).sqrt()

    def _misfit(self, rssi_dbm: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """The sum of the departures, and how many anchors it is over.

        A device's gain does not count, because the network copes with it.
        """
        weight = self.heard_percent[cell].float() / 100 * (rssi_dbm < 0)
        anchors = weight.sum(1).clamp(min=1e-3)
        departure_db = rssi_dbm + self.below_db[cell].float()
        gain_db = (weight * departure_db).sum(1) / anchors
        return (weight * (departure_db - gain_db[:, None]).abs()).sum(1), anchors
