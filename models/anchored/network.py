"""The graph of the `anchors` method: each anchor's recent level, matched against the map of the device's region."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from radiofix.models.anchored.layout import SiteLayout, storey_of
from radiofix.models.anchored.maps import LOUD_DB, RegionMap
from radiofix.models.anchored.samples import PASSING_DB2, SOFT_MAX_DB, USUAL_DBM
from radiofix.models.tracks import Tracks
from radiofix.models.training.network import Network, Output

WINDOW = 32
# How fast old scans are forgotten, from a parked tag to a forklift. Each rate is judged by how well it would have
# foretold the last few scans. That favours too slow a rate, since a position suffers more from lag than a level does.
RATES_PER_S, JUDGED_SCANS, HASTE, JUDGING_WEIGHT = (0.03, 0.2, 0.35, 0.6), 20, 2.2, 0.1
DRIFT_DB2 = 3.0  # anchors drift after training
# Shares of devices and the deviation of their gain, which is so many times wider until the site's own are known.
DEVICES, UNKNOWN_DEVICES = ((0.7, 2.2), (0.3, 8.0)), 2.5
STILL_PER_S = 0.25  # a device whose scans are forgotten more slowly than this probably stands
CLEAR_M, CLEAR_POWER = 4.0, 2.0  # a moving device's odds go as this power of how much ground there is around
MEDIAN_ROUNDS = 4
VOTE_DB_PER_S = 2.0  # an older reading says less about the region


class AnchorNetwork(Network):
    # The first dimension of these is the region. Cells are padded to one number, with no chance of holding a device.
    columns: Tensor  # [G, M]
    votes: Tensor  # [A, G]
    tables: Tensor  # [G, 3 M, K] the levels, half their squares negated, and the log of silence
    lasting_db2: Tensor  # [G, M]
    widening: Tensor  # [G, 1] of the devices' gains
    log_prior: Tensor  # [G, K]
    log_clear: Tensor  # [G, K] what is added to that for a device that moves
    centre_m: Tensor  # [G, K, 3] with z as the site counts it
    storey: Tensor  # [G, K]

    def __init__(self, layout: SiteLayout, maps: Sequence[RegionMap], scans: Tracks) -> None:
        super().__init__(WINDOW, scans)
        self.storeys = len(layout.floors)
        cells = max(len(one.cells_m) for one in maps)

        def padded(values: np.ndarray, fill: float = 0.0) -> np.ndarray:
            return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, cells - values.shape[-1])], constant_values=fill)

        def keep(name: str, values: Sequence[np.ndarray] | np.ndarray, kind: torch.dtype = torch.float32) -> None:
            self.register_buffer(name, torch.tensor(np.array(values), dtype=kind))

        votes = np.zeros((len(layout.names), len(maps)))
        for number, one in enumerate(maps):
            votes[one.anchors, number] = one.votes
        keep("votes", votes)
        keep("columns", [one.anchors for one in maps], torch.long)
        keep("tables", [padded(np.vstack([one.level_db, -(one.level_db**2) / 2, one.log_silence])) for one in maps])
        keep("lasting_db2", [one.lasting_db2 + DRIFT_DB2 for one in maps])
        keep("widening", [np.where([one.trust], 1.0, UNKNOWN_DEVICES) for one in maps])
        keep("log_prior", [padded(one.log_prior, -1e6) for one in maps])
        keep("log_clear", [padded(_log_clear(one)) for one in maps])
        centres_m = [np.vstack([one.cells_m.T[:2], layout.device_z_m[storey_of(one.cells_m)]]) for one in maps]
        keep("centre_m", [padded(centre_m).T for centre_m in centres_m])
        keep("storey", [padded(storey_of(one.cells_m)) for one in maps])

    def forward(self, rssi_dbm: Tensor, age_s: Tensor) -> Output:
        age_s = age_s.clamp(min=0)
        # With one region, its tables serve the whole batch, and are not copied for each window.
        region: Tensor | int = 0
        if len(self.columns) > 1:
            region = self._region(rssi_dbm, age_s)
            rssi_dbm = rssi_dbm.gather(2, self.columns[region][:, None].expand(-1, self.window, -1))
        scans, level_db, rate_per_s = _recent(rssi_dbm, age_s)
        moving = rate_per_s.square() / (rate_per_s.square() + STILL_PER_S**2)
        probability = self._match(scans, level_db, self.log_prior[region] + moving * self.log_clear[region], region)
        on_storey = [self.storey[region] == storey for storey in range(self.storeys)]
        by_storey = torch.stack([(probability * on).sum(1) for on in on_storey], 1)
        likeliest = self.storey[region] == by_storey.argmax(1, keepdim=True)
        return Output(*_median(probability, likeliest, self.centre_m[region]), by_storey)

    def _region(self, rssi_dbm: Tensor, age_s: Tensor) -> Tensor:
        level_db = (rssi_dbm - VOTE_DB_PER_S * age_s[:, :, None] - 1e3 * (rssi_dbm == 0)).amax(1)
        return ((level_db - level_db.amax(1, keepdim=True) + LOUD_DB).clamp(min=0) @ self.votes).argmax(1)

    def _match(self, scans: Tensor, level_db: Tensor, log_prior: Tensor, region: Tensor | int) -> Tensor:
        """As `maps.match`, for two kinds of device. A scan that fits nowhere well is trusted less."""
        weight = scans / (self.lasting_db2[region] * scans + PASSING_DB2)
        weighted_db, heard, nothing = weight * level_db, scans.clamp(max=1), torch.zeros_like(weight)
        rows = [[weighted_db, weight, nothing], [weight, nothing, nothing], [nothing, nothing, 1 - heard]]
        fit, mapped, silence = (torch.stack([torch.cat(row, 1) for row in rows], 1) @ self.tables[region]).unbind(1)
        fit = fit - (weighted_db * level_db).sum(1, keepdim=True) / 2
        excess, total = weighted_db.sum(1, keepdim=True) - mapped, weight.sum(1, keepdim=True)
        devices = [(share, gain_db * self.widening[region]) for share, gain_db in DEVICES]
        fits = [fit + excess.square() / (2 * (total + 1 / gain_db**2)) for _, gain_db in devices]
        misfit = (-2 * fits[-1] - 2 * self.log_prior[region]).amin(1, keepdim=True)
        trust = ((heard.sum(1, keepdim=True) + 1) / (misfit + 1)).clamp(max=1)
        priors = [math.log(share) - (1 + total * gain_db**2).log() / 2 for share, gain_db in devices]
        shared = silence + log_prior
        log_odds = torch.stack([trust * fit + prior + shared for fit, prior in zip(fits, priors, strict=True)], 1)
        odds = (log_odds - log_odds.amax((1, 2), keepdim=True)).clamp(min=-40).exp().sum(1)
        return odds / odds.sum(1, keepdim=True)


def _log_clear(radio_map: RegionMap) -> np.ndarray:
    """Routes between places seldom run along a building's edge, though things are often parked there."""
    cells_m = radio_map.cells_m * [1, 1, 1e3]
    around = np.exp(-cdist(cells_m, cells_m, "sqeuclidean") / (2 * CLEAR_M**2)) @ np.exp(radio_map.log_prior)
    return CLEAR_POWER * np.log(around / around.max())


def _recent(rssi_dbm: Tensor, age_s: Tensor) -> tuple[Tensor, Tensor, Tensor]:  # [B, W, M], [B, W]
    """How many scans lately heard each anchor, and how loudly [B, M]; and the rate of forgetting [B, 1]."""
    heard = (rssi_dbm < 0).float()
    above_db = (rssi_dbm - USUAL_DBM) * heard
    rate_per_s = _rate_per_s(above_db, heard, age_s)
    counts = (-(rate_per_s * age_s).clamp(max=20)).exp()[:, None]
    scans = (counts @ heard)[:, 0]
    power = (counts @ ((above_db / SOFT_MAX_DB).exp() * heard))[:, 0]
    return scans, SOFT_MAX_DB * ((power + 1e-12) / (scans + 1e-12)).log(), rate_per_s


def _rate_per_s(above_db: Tensor, heard: Tensor, age_s: Tensor) -> Tensor:  # [B, W, M] twice, [B, W] to [B, 1]
    before = torch.arange(WINDOW) < torch.arange(WINDOW - JUDGED_SCANS, WINDOW)[:, None]  # [J, W]
    earlier_s = (age_s[:, None] - age_s[:, -JUDGED_SCANS:, None]).clamp(min=0)
    judged = heard[:, -JUDGED_SCANS:] * (before.float() @ heard > 0)
    count, log_odds = judged.sum((1, 2)), []
    for rate in RATES_PER_S:
        counts = (-(rate * earlier_s).clamp(max=20)).exp() * before
        foretold_db = counts @ above_db / (counts @ heard + 1e-12)
        missed_db2 = ((above_db[:, -JUDGED_SCANS:] - foretold_db) * judged).square().sum((1, 2))
        log_odds.append(-JUDGING_WEIGHT * count * (missed_db2 / (count + 1) + 1).log())
    return HASTE * (torch.stack(log_odds, 1).softmax(1) @ torch.tensor(RATES_PER_S).log()[:, None]).exp()


def _median(probability: Tensor, likeliest: Tensor, centre_m: Tensor) -> tuple[Tensor, Tensor]:
    """The point of the likeliest storey with the least expected error, by Weiszfeld's method, and that error."""
    weight = share = probability * likeliest
    for _ in range(MEDIAN_ROUNDS):
        xyz_m = (weight[:, None] @ centre_m)[:, 0] / weight.sum(1, keepdim=True)
        x2, y2, z2 = ((centre_m[..., axis] - xyz_m[:, axis, None]).square() for axis in range(3))
        distance_m = (x2 + y2 + z2 + 0.3).sqrt()  # a cell is not a point
        weight = share / distance_m
    return xyz_m, (probability * distance_m).sum(1)
