"""Matches scans against a sparse map of the survey. Its cost follows what is heard, so it suits sites of any size.

The parts are in `radiofix.models.grid`. The few weights are fitted on tracks that a trial map was made without.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from radiofix.models.grid.fusion import WINDOW, Blend, Grid
from radiofix.models.grid.scoring import GridEncoder, Scorer
from radiofix.models.grid.tables import AnchorWeights, Tables
from radiofix.models.grid.tiles import APART_M, Tiling, folds, plan_m, suitable_cell_m
from radiofix.models.readings import Readings
from radiofix.models.tracks import Tracks, windows
from radiofix.models.training.loop import TrainingData
from radiofix.models.training.network import MIN_HISTORY_S
from radiofix.models.training.options import Amount, MethodOptions, Positive, Share
from radiofix.progress import progress
from radiofix.types.signals.binning import is_heard

PAPER: dict[str, object] = {}
FOLDS, TRIAL_SCANS = 8, 5_000  # trial maps each leave out one fold, until about this many scans have been left out
TRACK_SCANS = 60  # of each track that is left out, so that a few long ones do not decide
OTHER_DEVICES = 0.4  # the share of those tracks that is heard as another device on another day would hear it
SURPRISE_WEIGHT, PULL = 0.03, 0.4  # beside the error: of the true cell's log-probability, and back to the first weights


class Options(MethodOptions, frozen=True, kw_only=True):
    cell_m: Positive | None = None  # None is 1 to 2.5 m, by the gaps in the survey
    gain_db: Amount = 8.0  # augmentation: another device is shifted by this standard deviation,
    offset_db: Amount = 2.0  # each of its anchors by this one,
    anchor_dropout: Share = 0.15  # and an anchor is gone with this probability


@dataclass(frozen=True)
class Trial:
    """Scans that were left out of a map, and their terms on it."""

    tracks: Tracks
    at_m: Tensor  # [N, 3] as `plan_m`
    terms: tuple[Tensor, ...]


def fit(data: TrainingData, options: Options) -> Grid:
    train = data.train
    cell_m = options.cell_m or suitable_cell_m(train)
    weights, scorer, blend = AnchorWeights.of(train), Scorer(cell_m), Blend()
    if trial := _trial(train, weights, scorer, options):
        _fit_scorer(scorer, trial)
        if train.has_xy:
            _fit_blend(blend, scorer, trial)
    return Grid(train, _encoder(train, weights, scorer), blend).eval()


def refit(network: Grid, data: TrainingData, options: Options) -> Grid:
    """The same weights, on a map that holds the validation tracks too."""
    survey, scorer = data.train.followed_by(data.validation), cast(GridEncoder, network.encoder).scorer
    return Grid(data.train, _encoder(survey, AnchorWeights.of(survey), scorer), network.blend).eval()


def _encoder(survey: Tracks, weights: AnchorWeights, scorer: Scorer) -> GridEncoder:
    tiling = Tiling.of(survey, scorer.cell_m)
    return GridEncoder(tiling, Tables.of(survey, tiling, weights), weights, scorer, len(survey.places))


@torch.no_grad()
def _trial(train: Tracks, weights: AnchorWeights, scorer: Scorer, options: Options) -> Trial | None:
    random, fold = np.random.default_rng(options.seed), folds(train, FOLDS, options.seed)
    early = np.arange(len(train)) - train.first < TRACK_SCANS
    order = random.permutation(int(train.track[-1]) + 1)[train.track]
    rows: list[np.ndarray] = []
    terms = []
    for number in progress(np.unique(fold).tolist() if fold.any() else [], "Training"):
        if sum(map(len, rows)) >= TRIAL_SCANS:
            break
        left_out = np.flatnonzero((fold == number) & early)
        rows.append(np.sort(left_out[np.argsort(order[left_out], stable=True)[:TRIAL_SCANS]]))
        encoder = _encoder(train.take(fold != number), weights, scorer)
        readings = _distorted(train.take(rows[-1]), options, random)
        for part in np.array_split(np.arange(len(readings)), len(readings) // 32 + 1):
            terms.append(encoder.terms(*map(torch.from_numpy, readings.take(part).padded())))
    if not rows:
        return None
    first, *others = (train.take(part) for part in rows)
    at_m = torch.from_numpy(plan_m(train)[np.concatenate(rows)])
    return Trial(first.followed_by(*others), at_m, tuple(map(torch.cat, zip(*terms, strict=True))))


def _distorted(tracks: Tracks, options: Options, random: np.random.Generator) -> Readings:
    readings, track = tracks.readings, tracks.track[tracks.readings.scan]
    other = (random.random(int(tracks.track[-1]) + 1) < OTHER_DEVICES)[track]
    gain_db = random.normal(0, options.gain_db, int(tracks.track[-1]) + 1)[track]
    links, link = np.unique(track.astype(int) * len(tracks.anchors) + readings.anchor, return_inverse=True)
    rssi_dbm = readings.rssi_dbm + other * (gain_db + random.normal(0, options.offset_db, len(links))[link])
    gone = other & (random.random(len(links)) < options.anchor_dropout)[link]
    return replace(readings, rssi_dbm=rssi_dbm.astype(np.float32)).where(is_heard(rssi_dbm) & ~gone)


def _fit_scorer(scorer: Scorer, trial: Trial) -> None:
    cells, at_m = trial.terms[1], trial.at_m
    true_m, true_storey = at_m[:, :2].float(), (at_m[:, 2:] / APART_M).float()
    apart = (cells[:, :2] - true_m[:, :, None]).square().sum(1) / scorer.cell_m**2
    label = (-apart.clamp(max=50)).exp() * (cells[:, 3] == true_storey) * (cells[:, 4] == 0)
    label = label / label.sum(1, keepdim=True).clamp(min=0.1)  # a scan whose cell is not on the shortlist has no label
    starts = [(value, value.detach().clone()) for value in scorer.parameters()]

    def loss() -> Tensor:
        log_probability, xyz_m, spread_m, _ = scorer(*trial.terms)
        error_m = _errors_m(xyz_m, true_m)
        relative = error_m.detach().clamp(min=0.1 * scorer.cell_m) / spread_m
        misjudged = (relative + spread_m.log()).mean()  # least when the spread is the expected error
        surprise = -(label * log_probability).sum(1).mean()
        pull = PULL * sum((value - start).square().sum() for value, start in starts) / len(error_m)
        return error_m.mean().log() + (SURPRISE_WEIGHT if trial.tracks.has_xy else 1) * surprise + pull + misjudged

    _minimise(loss, scorer.parameters())


def _fit_blend(blend: Blend, scorer: Scorer, trial: Trial) -> None:
    """On walks alone: stays would teach it that nothing moves."""
    tracks = trial.tracks
    if not len(last := np.flatnonzero(~tracks.standing)):
        return
    with torch.no_grad():
        _, xyz_m, spread_m, storey = scorer(*trial.terms)
    codes = torch.cat([xyz_m, spread_m[:, None], storey], 1).numpy()
    window = [*map(torch.from_numpy, windows(codes, tracks.time_s, tracks.first[last], last, WINDOW, MIN_HISTORY_S))]
    true_m, start = trial.at_m[last, :2].float(), blend.log_memory_s.detach().clone()

    def loss() -> Tensor:
        pull = ((blend.log_memory_s - start).square().sum() + 10 * blend.ahead.square()) / len(last)
        return _errors_m(blend(*window, window[0][:, :, 3].sign())[0], true_m).mean().log() + pull

    _minimise(loss, blend.parameters())


def _errors_m(xyz_m: Tensor, true_m: Tensor) -> Tensor:
    return ((xyz_m[:, :2] - true_m).square().sum(1) + 1e-2).sqrt()


def _minimise(loss: Callable[[], Tensor], parameters: Iterable[nn.Parameter], steps: int = 100) -> None:
    """Adam on all the scans at once. Each parameter moves at a rate that suits its size."""
    groups = [{"params": [value], "lr": 0.1 * max(0.5, float(value.detach().abs().mean()))} for value in parameters]
    optimiser = torch.optim.Adam(groups)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, steps)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
        schedule.step()
