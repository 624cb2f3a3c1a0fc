"""Matches one scan against the map. The work depends on the readings and a fixed number of cells, not on the site."""

import numpy as np
import torch
from torch import Tensor, nn

from radiofix.models.grid.tables import CHANNELS, HALF_LIFE_S, LEVEL_DB, STRENGTH_POWER, AnchorWeights, Tables
from radiofix.models.grid.tiles import APART_M, SHORTLIST, TILE, Tiling
from radiofix.models.training.network import Encoder, geometric_median
from radiofix.types.scans import RSSI_FLOOR_DBM

READINGS = 128  # the strongest and newest of a scan; the rest of a mall's 250 add nothing on held-out walks
VOTING_READINGS, VOTES = 48, 64  # so many of those each vote for so many tiles of the shortlist
PAGE = 32  # tiles; the index from an anchor and a tile to their block has only the pages that the anchor reaches
FRESH_HALF_LIFE_S = 1.5
LEAST_MISFIT = 0.005  # a squared level: (3.5 dB)², the fading that even the right cell is left with
# Each cell's score is a weighted sum of these terms. The weights start here, and training adjusts them to the site.
TERMS = {
    "cosine of strengths": 14.0,
    "the same for the newest readings": 3.0,
    "the same for the loudest": 1.0,
    "cosine of what is heard": 3.0,
    "share of the readings that are expected nearby": 0.0,
    "fit of the levels of those": 3.0,
    "the same, whatever the device's gain": 4.0,
    "share that are expected in the wider area": 5.0,
    "fit of their levels": 6.0,
    "the same, whatever the gain": 10.0,
    "fit of their levels by the law alone": 0.0,
    "the same again, whatever the gain": 4.0,
    "distance from the survey": -7.0,
    "density of the survey": 0.0,
    "how much is heard in the cell": -4.0,
}
TYPICAL_TERM = 0.4  # terms less this are near zero, which makes the spread quick to fit
CODE = 5  # x, y, z, spread and storey; the places' probabilities follow


class Scorer(nn.Module):
    """From the shortlisted cells' terms to a position. These are all the weights that are trained."""

    def __init__(self, cell_m: float) -> None:
        super().__init__()
        self.cell_m = cell_m
        self.weight = nn.Parameter(torch.tensor(list(TERMS.values())))
        self.sharpening = nn.Parameter(torch.tensor(0.2))  # how much surer more readings make it
        self.spread = nn.Parameter(torch.zeros(len(TERMS) + 3))

    def forward(self, terms: Tensor, cells: Tensor, amount: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Terms [N, T, C], cells [N, 6, C] (x, y, z, storey, -1000 for padding, and place), and the log of how much
        was heard [N, 1]. Gives the cells' log-probabilities, the position, its spread and its storey."""
        score = (self.weight @ terms) * (self.sharpening * amount).clamp(-2, 2).exp() + cells[:, 4]
        log_probability = score.log_softmax(1).clamp(min=-25)
        probability = log_probability.exp()
        # A tile lies on one storey. Storeys may have different frames, so only the likeliest is averaged.
        of_tile = cells[:, 3, ::TILE]
        mass = (of_tile[:, :, None] == of_tile[:, None]).float() @ probability.unflatten(1, (-1, TILE)).sum(2, True)
        storey = of_tile.gather(1, mass[:, :, 0].argmax(1, keepdim=True))
        share = probability * (cells[:, 3] == storey)
        xyz_m, spread_m = geometric_median(share / share.sum(1, keepdim=True), cells[:, :3], self.cell_m)
        # Off the surveyed ground, the best cell stands out as much as anywhere, but fits worse.
        spread_m, fit = spread_m.detach(), (terms @ probability.detach()[:, :, None])[:, :, 0] - TYPICAL_TERM
        signs = torch.cat([fit, amount, torch.ones_like(amount), (spread_m[:, None] / self.cell_m).log()], 1)
        return log_probability, xyz_m, spread_m * (signs @ self.spread).clamp(-2, 2).exp(), storey


class GridEncoder(Encoder):
    anchors: Tensor  # [A, 2] rarity and novelty
    voted_tile: Tensor  # [A, VOTES]
    vote: Tensor  # [A, VOTES]
    pages: Tensor  # [A × pages of the site] which of `page_blocks`; the first is empty
    page_blocks: Tensor  # [pages × PAGE] a row of the buffers `channel_N`; the first is empty
    cells: Tensor  # [tiles, 10, TILE] the six rows that `Scorer` takes, then the four of `Tables.cells`

    def __init__(self, tiling: Tiling, tables: Tables, weights: AnchorWeights, scorer: Scorer, places: int) -> None:
        super().__init__()
        self.scorer, self.places, self.tiles = scorer, places, len(tiling)
        self.site_pages, anchors = -(-len(tiling) // PAGE), len(weights.rarity)
        used, page = np.unique(tables.anchor * self.site_pages + tables.tile // PAGE, return_inverse=True)
        pages, page_blocks = np.zeros(anchors * self.site_pages, np.int32), np.zeros((len(used) + 1, PAGE), np.int32)
        pages[used], page_blocks[page + 1, tables.tile % PAGE] = np.arange(len(used)) + 1, np.arange(len(page)) + 1
        position = [*tiling.plan_m.T[:2], tiling.z_m.T, tiling.plan_m.T[2] / APART_M, -1000.0 * ~tiling.real.T]
        buffers = {
            "anchors": np.column_stack([weights.rarity, weights.novelty]).astype(np.float32),
            "pages": pages,
            "page_blocks": page_blocks.ravel(),
            "cells": np.stack([*position, tiling.place.T, *tables.cells.T]).transpose(2, 0, 1).astype(np.float32),
        }
        for number in range(len(CHANNELS)):
            buffers[f"channel_{number}"] = np.vstack([np.zeros((1, TILE), np.uint8), tables.blocks[:, number]])
        for name, values in (buffers | _votes(tables, anchors, len(tiling))).items():
            self.register_buffer(name, torch.from_numpy(np.ascontiguousarray(values)))

    def code(self, anchor: Tensor, rssi_dbm: Tensor, age_s: Tensor) -> Tensor:
        terms, cells, amount = self.terms(anchor, rssi_dbm, age_s)
        log_probability, xyz_m, spread_m, storey = self.scorer(terms, cells, amount)
        nowhere = torch.zeros_like(storey).expand(-1, self.places)
        in_place = nowhere.scatter_add(1, cells[:, 5].long(), log_probability.exp())
        return torch.cat([xyz_m, spread_m[:, None], storey, in_place], 1)

    def terms(self, anchor: Tensor, rssi_dbm: Tensor, age_s: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The arguments of `Scorer`."""
        anchor, level, age_s = _strongest(anchor, rssi_dbm, age_s)
        rarity, novelty = self.anchors[anchor].unbind(2)
        fade = _faded(age_s, HALF_LIFE_S) * (level > 0)
        strength = _power(level, STRENGTH_POWER) * rarity
        fresh = strength * _faded(age_s, FRESH_HALF_LIFE_S)
        strengths = _unit(torch.stack([strength * fade, fresh, level**3 * rarity * fade], 1))  # [N, 3, R]

        tile = self._shortlist(anchor[:, :VOTING_READINGS], strengths[:, 0, :VOTING_READINGS])
        page = self.pages[(anchor * self.site_pages)[:, :, None] + (tile // PAGE)[:, None]]
        block = self.page_blocks[page * PAGE + (tile % PAGE).int()[:, None]]  # [N, R, SHORTLIST]
        root, narrow, wide, mapped, law = (
            getattr(self, f"channel_{number}")[block].flatten(2).float() for number in range(len(CHANNELS))
        )
        cells = self.cells[tile].transpose(1, 2).flatten(2)

        total = (fade * novelty).sum(1, keepdim=True)
        weight = (fade * novelty / (total + 2))[:, None] / 255
        terms = [
            strengths / 255**2 @ (root * root),
            _unit(level.sqrt() * fade)[:, None] / 255 @ wide / (cells[:, 9:] + 1e-3),
            *_level_terms(weight, level, narrow, mapped),
            *_level_terms(weight, level, wide, mapped),
            *_level_terms(weight, level, wide, law)[1:],
            cells[:, 6:9] / 10,
        ]
        return torch.cat(terms, 1), cells[:, :6], ((total + 1) / 20).log()

    def _shortlist(self, anchor: Tensor, strength: Tensor) -> Tensor:
        votes = (self.vote[anchor] * strength[:, :, None]).flatten(1)
        # The ramp settles ties, in the same way in every runtime.
        ramp = torch.zeros_like(votes[:, :1]) - 1e-9 * torch.arange(self.tiles)
        return ramp.scatter_add(1, self.voted_tile[anchor].flatten(1).long(), votes).topk(SHORTLIST)[1]


def _strongest(anchor: Tensor, rssi_dbm: Tensor, age_s: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The anchor, level and age of the scan's `READINGS` most telling readings. Padding has a level of 0."""
    anchor, rssi_dbm, age_s = (torch.cat([x, x.new_zeros(x.shape[0], READINGS)], 1) for x in (anchor, rssi_dbm, age_s))
    level = (rssi_dbm - RSSI_FLOOR_DBM) / LEVEL_DB * (rssi_dbm < 0)
    # Whole dBm tie often. The anchor's number decides then, so that the order of a scan's readings cannot.
    rank = (
        level.double() * _faded(age_s, STRENGTH_POWER * HALF_LIFE_S).double() * 1e4
    ).round() + anchor.double() * 1e-8
    kept = rank.topk(READINGS)[1]
    return anchor.gather(1, kept), level.gather(1, kept), age_s.gather(1, kept)


def _level_terms(weight: Tensor, level: Tensor, share: Tensor, mapped: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """How much of the scan each cell expects, and how well the levels fit: as they are, and less their mean excess."""
    byte = 2 / 255
    # The squares are multiplied out, so that matrix products do nearly all the work.
    by_level = torch.cat([weight, weight * level[:, None], weight * level[:, None].square()], 1)
    expected, heard, heard_squared = (by_level @ share).split(1, 1)
    weighted = share * mapped
    mean, product = (by_level[:, :2] * byte @ weighted).split(1, 1)
    total = expected + 0.02
    misfit = (heard_squared - 2 * product + weight * byte**2 @ (weighted * mapped) + 0.02 * 0.05) / total
    gain_free = (misfit - ((heard - mean) / total).square()).clamp(min=0)
    return expected, (misfit + LEAST_MISFIT).log() / -10, (gain_free + LEAST_MISFIT).log() / -10


def _votes(tables: Tables, anchors: int, tiles: int) -> dict[str, np.ndarray]:
    """For each anchor, the tiles where it is the largest part of the fingerprint, and how large."""
    strength = np.square(tables.blocks[:, 0] / np.float32(255)).mean(axis=1)
    strength /= np.sqrt(np.bincount(tables.tile, strength**2, tiles)).clip(1e-9)[tables.tile]
    order = np.lexsort((-strength, tables.anchor))
    rank = np.arange(len(order)) - np.searchsorted(tables.anchor[order], tables.anchor[order])
    kept, width = order[rank < VOTES], min(VOTES, tiles)
    voted_tile, vote = np.zeros((anchors, width), np.int32), np.zeros((anchors, width), np.float32)
    slot = tables.anchor[kept], rank[rank < VOTES]
    voted_tile[slot], vote[slot] = tables.tile[kept], strength[kept]
    return {"voted_tile": voted_tile, "vote": vote}


def _faded(age_s: Tensor, half_life_s: float) -> Tensor:
    return (age_s.clamp(max=20 * half_life_s) * (-np.log(2) / half_life_s)).exp()


def _power(values: Tensor, power: float) -> Tensor:
    return (values.clamp(min=1e-6).log() * power).exp() * (values > 0)


def _unit(vectors: Tensor) -> Tensor:
    return vectors / (vectors.square().sum(-1, keepdim=True) + 1e-12).sqrt()
