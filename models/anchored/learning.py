"""Learns a region's map from samples whose places are mostly unknown, by Gibbs sampling.

Each round draws a cell for every sample from the map, and then a map from the samples in those cells. The result is
the mean of many such maps. Unlike the likeliest one, it stays near the law wherever the traffic leaves room for doubt.
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import gammaln

from radiofix.models.anchored.law import Law
from radiofix.models.anchored.layout import Region, SiteLayout
from radiofix.models.anchored.maps import RegionMap, log_silence, match, region_votes, softmax
from radiofix.models.anchored.samples import PASSING_DB2, USUAL_DBM, Samples
from radiofix.models.nearest import search_tree
from radiofix.progress import progress

CHAINS, ROUNDS, SETTLING = 10, 22, 8  # lopsided traffic has several explanations, and a chain keeps to one
FADE_DB2, PRIOR_SAMPLES = 9.0, 20  # of a spot's level about the map; the belief counts as this many readings
DEVICE_DB, DRIFT_DB, SURVEY_DEVICE_DB = 1.5, 0.5, 3.0  # deviations of a gain: see `_Chain`
TAILS = 3.0  # degrees of freedom of those, and of anchors' gains: most are alike, and a few are quite different
WEAKEST_DB = -95.0 - USUAL_DBM  # until the site's own weakest readings are known
CROWD_SPACINGS = 1.0  # how crowded the site is, is learnt in blocks this wide
EVENNESS = 0.1, 0.4, 1.5, 6.0, 24.0  # imagined visits to each block
SPOT_SPACINGS, PER_SPOT, MAX_UNLABELLED, MAX_LABELLED = 0.5, 6, 500, 700
COVERED, TRUST = (0.0, 0.6, 0.85), (0.35, 0.7, 1.0)  # a share of the region, and the learnt map's share in the blend
SHARED_VOTE = 0.6  # a region also learns from samples for which it has this share of the best region's vote


def learn_maps(layout: SiteLayout, samples: Samples, seed: int) -> list[RegionMap]:
    regions, heard_db = layout.regions(), samples.level_db[samples.count > 0]
    weakest_db = min(float(np.quantile(heard_db, 0.01)), WEAKEST_DB + 10) if len(heard_db) else WEAKEST_DB
    votes = region_votes(samples, [one.anchors for one in regions], [one.votes for one in regions])
    members = votes > SHARED_VOTE * votes.max(axis=1, keepdims=True)
    return [
        _learn(layout, region, samples.take(members[:, number], region.anchors), weakest_db, seed)
        for number, region in enumerate(progress(regions, "Learning"))
    ]


def _learn(layout: SiteLayout, region: Region, samples: Samples, weakest_db: float, seed: int) -> RegionMap:
    law = Law.of(layout, region)

    def mapped(level_db: np.ndarray, lasting_db2: np.ndarray, used: np.ndarray, trust: float) -> RegionMap:
        tables = region.log_prior, level_db, _silence(region, level_db, weakest_db), lasting_db2, used, np.array(trust)
        return RegionMap(region.anchors, region.votes, region.cells_m, *(table.astype(np.float32) for table in tables))

    unlearnt = mapped(law.usual_db, FADE_DB2 + law.doubt_db2, np.zeros(len(region.cells_m)), 0.0)
    samples = samples.take(_thinned(samples, unlearnt, region.spacing_m))
    if not len(samples):
        return unlearnt
    draws = [
        draw
        for chain in range(CHAINS)
        for draw in _Chain(law, region, samples, weakest_db, np.random.default_rng([seed, chain])).draws()
    ]
    levels_db, fades_db2, cells = (np.array(part) for part in zip(*draws, strict=True))
    doubt_db2 = (levels_db - levels_db.mean(axis=1, keepdims=True)).var(axis=0).mean(axis=1)
    used = np.bincount(cells.ravel(), minlength=len(region.cells_m)) / len(draws)
    level_db, lasting_db2 = levels_db.mean(axis=0), fades_db2.mean(axis=0) + doubt_db2
    # A map that rests on a part of the region errs more elsewhere than its draws show, so it is blended with the law.
    covered = _covered(region, used, samples.at_m[samples.labelled])
    trust = float(np.interp(covered, COVERED, TRUST))
    usual_db = law.usual_db + (level_db - law.usual_db).mean()
    level_db, lasting_db2 = (
        usual_db + trust * (level_db - usual_db),
        trust * lasting_db2 + (1 - trust) * unlearnt.lasting_db2,
    )
    return mapped(level_db, lasting_db2, used, trust)


def _silence(region: Region, level_db: np.ndarray, weakest_db: float) -> np.ndarray:
    """Outlying anchors count for less, or their silence would drive devices to the far side of the region."""
    return region.votes[:, None].astype(np.float32) * log_silence(level_db, weakest_db)


def _covered(region: Region, used: np.ndarray, points_m: np.ndarray) -> float:
    """The share of the region that has a sample near it, or a known point."""
    cells_m, reach_m = region.cells_m * [1, 1, 1e3], SPOT_SPACINGS * region.spacing_m
    nearby = (cdist(cells_m, cells_m) < reach_m) @ used + (cdist(cells_m, points_m * [1, 1, 1e3]) < 2 * reach_m).sum(
        axis=1
    )
    return float(np.average(nearby >= 1, weights=np.exp(region.log_prior)))


def _thinned(samples: Samples, unlearnt: RegionMap, spacing_m: float) -> np.ndarray:
    """The rows to learn from. The unlabelled ones are spread as evenly as they can be, so a store room counts once."""
    near = search_tree(unlearnt.cells_m).query(np.nan_to_num(samples.at_m))[0] < spacing_m / 2
    unlabelled = samples.take(rows := np.flatnonzero(~samples.labelled))
    at_m = unlearnt.locate(unlabelled, unlearnt.weights(unlabelled))[0] @ unlearnt.cells_m
    spot = np.unique(
        np.round(at_m / [SPOT_SPACINGS * spacing_m, SPOT_SPACINGS * spacing_m, 3]), axis=0, return_inverse=True
    )[1]
    order = np.argsort(spot, stable=True)
    rank = np.arange(len(order)) - np.searchsorted(spot[order], spot[order])
    spread = rows[order[np.argsort(rank, stable=True)][: min(MAX_UNLABELLED, (rank < PER_SPOT).sum())]]
    return np.concatenate([spread, np.flatnonzero(samples.labelled & near)[:MAX_LABELLED]])


class _Chain:
    """Besides the map, it draws each sample's device gain, each anchor's fading, and how crowded each block is.

    Samples from earlier get terms of their own, for the survey's device and for each anchor's drift since.
    """

    def __init__(
        self, law: Law, region: Region, samples: Samples, weakest_db: float, random: np.random.Generator
    ) -> None:
        self.law, self.samples, self.weakest_db, self.random = law, samples, weakest_db, random
        self.region = region
        self.unlabelled, self.heard = ~samples.labelled, samples.count > 0
        self.cell = search_tree(region.cells_m).query(np.nan_to_num(samples.at_m))[1]
        self.earlier = (samples.earlier & ~samples.earlier.all()).astype(np.float32)
        block_m = np.array([CROWD_SPACINGS * region.spacing_m] * 2 + [1.0])
        keys = np.floor((region.cells_m - region.cells_m.min(axis=0)) / block_m)
        self.block = np.unique(keys, axis=0, return_inverse=True)[1]
        self.area = np.bincount(self.block, np.exp(region.log_prior))
        self.log_prior = self.log_crowd = region.log_prior.astype(np.float32)
        anchors = len(region.anchors)
        self.level_db = law.usual_db + (samples.level_db - law.usual_db.mean(axis=1))[self.heard].mean()
        self.shift_db = np.zeros((len(samples), anchors), np.float32)  # what being from earlier adds to a level
        self.fade_db2 = np.full(anchors, FADE_DB2)
        self.device_db = np.full((len(samples), 1), DEVICE_DB, np.float32)
        self.precision = np.ones((anchors, law.own.shape[2] + 1))  # of each anchor's weights; the last is its drift

    def draws(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """A map, each anchor's fading, and the unlabelled samples' cells."""
        doubt_db2 = self.law.doubt_db2
        for number in range(ROUNDS):
            weight = self._weights(self.fade_db2 + doubt_db2 * 0.7**number)  # the first maps are not to be trusted
            self._draw_cells(weight)
            rest_db = self.samples.level_db - self._draw_gains(weight)
            self._draw_map(rest_db)
            self._fit_fading(rest_db)
            if number >= SETTLING:
                yield self.level_db, self.fade_db2, self.cell[self.unlabelled]

    def _weights(self, lasting_db2: np.ndarray) -> np.ndarray:
        return (self.samples.count / (lasting_db2 * self.samples.count + PASSING_DB2)).astype(np.float32)

    def _draw_cells(self, weight: np.ndarray) -> None:
        """How crowded each block is, is drawn too. Else the gains would be bent to spread the traffic evenly."""
        rows = self.unlabelled
        log_odds = match(self.samples.level_db[rows], weight[rows], self.level_db, self.device_db[rows])[0]
        log_odds += self.log_crowd + ~self.heard[rows] @ _silence(self.region, self.level_db, self.weakest_db)
        reached = softmax(log_odds).cumsum(axis=1)
        self.cell[rows] = (reached < self.random.random((len(reached), 1), np.float32) * reached[:, -1:]).sum(axis=1)
        visits = np.bincount(self.block[self.cell[rows]], minlength=len(self.area))
        density = self.random.gamma(self._draw_evenness(visits) + visits) / self.area
        self.log_crowd = self.log_prior + np.log(density + 1e-9, dtype=np.float32)[self.block]

    def _draw_evenness(self, visits: np.ndarray) -> np.ndarray:
        """The visits that each block is credited with beforehand: many if the traffic looks even, and else few."""
        credits = np.outer(EVENNESS, self.area / self.area.max())
        totals = credits.sum(axis=1)
        log_odds = (
            gammaln(totals) - gammaln(totals + visits.sum()) + (gammaln(credits + visits) - gammaln(credits)).sum(1)
        )
        return credits[(log_odds + self.random.gumbel(size=len(credits))).argmax()]

    def _draw_gains(self, weight: np.ndarray) -> np.ndarray:
        excess = (weight * (self.samples.level_db - self._expected_db())).sum(axis=1, keepdims=True)
        precision = weight.sum(axis=1, keepdims=True) + self.device_db**-2
        gain_db = excess / precision + self.random.normal(size=excess.shape) / np.sqrt(precision)
        self.device_db = (DEVICE_DB / np.sqrt(self._tail_precision(gain_db / DEVICE_DB))).astype(np.float32)
        return gain_db

    def _draw_map(self, level_db: np.ndarray) -> None:
        """Bayesian linear regression: the building's weights with the anchors' integrated out, and then those."""
        law, random = self.law, self.random
        earlier = np.broadcast_to(self.earlier[:, None], (len(law.own), len(self.cell), 1))
        root = np.sqrt(self._weights(self.fade_db2)).T[..., None]  # [M, S, 1]
        own = np.concatenate([law.own[:, self.cell], DRIFT_DB * earlier], axis=2) * root
        shared = np.concatenate([law.shared[:, self.cell], SURVEY_DEVICE_DB * earlier], axis=2) * root
        both = np.concatenate([shared, (level_db.T - law.usual_db[:, self.cell])[..., None] * root], axis=2)
        covariance = np.linalg.inv(own.mT @ own + self.precision[:, None] * np.eye(own.shape[2]))
        crossed = own.mT.astype(float) @ both
        fitted = covariance @ crossed  # each anchor's weights for every shared term, and for the levels
        left = (both.mT @ both - crossed.mT @ fitted).sum(axis=0)
        shared_covariance = np.linalg.inv(left[:-1, :-1] + np.eye(shared.shape[2]))
        building = shared_covariance @ left[:-1, -1] + _normal(shared_covariance, random)
        anchors = fitted[..., -1] - fitted[..., :-1] @ building + _normal(covariance, random)
        self.precision[:, [0, -1]] = self._tail_precision(anchors[:, [0, -1]])
        own_db = (law.own @ anchors[:, :-1, None].astype(np.float32))[..., 0]
        self.level_db = law.usual_db + law.shared @ building[:-1].astype(np.float32) + own_db
        self.shift_db = np.outer(self.earlier, DRIFT_DB * anchors[:, -1] + SURVEY_DEVICE_DB * building[-1])

    def _fit_fading(self, level_db: np.ndarray) -> None:
        """For each anchor, so that one whose place is wrong soon loses its say."""
        passing_db2 = PASSING_DB2 / np.maximum(self.samples.count, 1)
        total_db2 = ((np.square(level_db - self._expected_db()) - passing_db2) * self.heard).sum(axis=0)
        usual_db2 = (total_db2.sum() + PRIOR_SAMPLES * FADE_DB2) / (self.heard.sum() + PRIOR_SAMPLES)
        self.fade_db2 = ((total_db2 + PRIOR_SAMPLES * usual_db2) / (self.heard.sum(axis=0) + PRIOR_SAMPLES)).clip(2)

    def _expected_db(self) -> np.ndarray:
        return self.level_db[:, self.cell].T + self.shift_db

    def _tail_precision(self, deviations: np.ndarray) -> np.ndarray:
        """Student's t is a normal whose precision is drawn like this."""
        return self.random.gamma((TAILS + 1) / 2, 2 / (TAILS + np.square(deviations)))


def _normal(covariance: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return (np.linalg.cholesky(covariance) @ random.normal(size=(*covariance.shape[:-1], 1)))[..., 0]
