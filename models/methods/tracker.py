"""The default method. On a compact site it is a recurrent network, whose parts are in `radiofix.models.tracking`.

That network's cost grows with anchors and cells, and it needs a dense survey. A larger site gets the `grid` method.
"""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from radiofix.errors import RefusedError
from radiofix.models.methods import grid
from radiofix.models.nearest import search_tree
from radiofix.models.tracking.area import CELL_M, compact_cells
from radiofix.models.tracking.distortion import distort
from radiofix.models.tracking.matcher import Matcher, forgetting
from radiofix.models.tracking.misfit import Misfit
from radiofix.models.tracking.muon import Muon
from radiofix.models.tracking.network import LABEL_WIDTH, Tracker
from radiofix.models.tracking.options import Options
from radiofix.models.tracking.sampler import Sampler
from radiofix.models.tracking.sequences import Sequences
from radiofix.models.tracks import Tracks
from radiofix.models.training.curve import Epoch
from radiofix.models.training.loop import TrainingData, run_epochs, validation_error
from radiofix.models.training.network import Network

PAPER: dict[str, object] = {}
MIN_STEPS, BATCH_SCANS = 50, (512, 1280)  # batches grow from the least size once an epoch has this many steps
LABEL_CELLS = 16  # the truth is spread over this many of its nearest cells
PLACE_WEIGHT, FORGETTING_WEIGHT = 0.3, 2.0
WARM_UP, COOL_DOWN = 0.05, 0.7  # shares of the run over which the learning rate rises and falls
LAST_RATE = 0.4  # of the peak: weights that keep moving average out more of the truth's noise than settled ones


class Loss:
    """Cross-entropy of cell and place at every step, so that the first scan is learnt as well as the last."""

    def __init__(self, network: Tracker, weakest_dbm: float, options: Options) -> None:
        self.network, self.weakest_dbm, self.options = network, weakest_dbm, options
        self.cells = search_tree(network.centre_m.numpy())

    def __call__(self, batch: Sequences) -> Tensor:
        network = self.network
        rssi_dbm = distort(torch.from_numpy(batch.rssi_dbm), self.weakest_dbm, self.options)
        states = network.follow(rssi_dbm, network.encoder.of_scan(rssi_dbm), torch.from_numpy(batch.gap_s).float())
        summary = network.summary(states).flatten(0, 1)
        place = nn.functional.cross_entropy(network.place_head(summary), torch.from_numpy(batch.place).long().flatten())
        nearest = np.arange(min(LABEL_CELLS, self.cells.n)) + 1
        distance_m, cell = map(torch.from_numpy, self.cells.query(np.nan_to_num(batch.xyz_m).reshape(-1, 3), nearest))
        label = (-0.5 * (distance_m.float() / (LABEL_WIDTH * network.cell_m)).square()).softmax(1)
        surprise = -network.cell_head(summary).log_softmax(1).gather(1, cell)
        loss = (label * surprise).sum(1).mean() + PLACE_WEIGHT * place
        if network.matcher:
            rate = torch.from_numpy(forgetting(batch, network.period_s)).reshape(-1, 1)
            missed = nn.functional.smooth_l1_loss(network.forgetting_head(summary), rate, beta=0.2)
            loss = loss + FORGETTING_WEIGHT * missed
        return loss


def fit(data: TrainingData, options: Options) -> Network:
    """The first epochs, on the training tracks alone. The cells already cover the ground that `refit` adds."""
    survey, cell_m = data.train.followed_by(data.validation), options.cell_m or CELL_M
    if (centre_m := compact_cells(survey, cell_m)) is None:
        return grid.fit(data, _grid_options(options))
    network = Tracker(data.train, centre_m, cell_m, options)
    for result, loss in _epochs(network, data.train, options.epochs - options.refit_epochs, options):
        data.curve.append(Epoch(loss, validation_error(result, data.validation)))
    if survey.has_xy:
        result.misfit = Misfit(data.train, centre_m, data.validation)
    return result.eval()


def refit(network: Tracker | grid.Grid, data: TrainingData, options: Options) -> Network:
    """The remaining epochs, with the validation tracks too."""
    if isinstance(network, grid.Grid):
        return grid.refit(network, data, _grid_options(options)) if options.refit else network
    if not options.refit_epochs:
        return network
    survey = data.train.followed_by(data.validation)
    epochs = list(_epochs(copy.deepcopy(network), survey, options.refit_epochs, options))
    data.curve.extend(Epoch(loss) for _, loss in epochs)
    result = epochs[-1][0]
    if result.misfit:
        result.misfit.expect(survey)
    return result.eval()


def _grid_options(options: Options) -> grid.Options:
    return grid.Options(**{name: getattr(options, name) for name in grid.Options.__struct_fields__})


def _epochs(network: Tracker, tracks: Tracks, epochs: int, options: Options) -> Iterator[tuple[Tracker, float]]:
    """After each epoch, the model so far and its mean loss."""
    sampler = Sampler(replace(tracks, readings=tracks.readings.fresh()), options)
    if options.matching and (generator := sampler.generator):
        network.matcher = Matcher(generator.map, generator.area.node_at(network.centre_m.numpy()), options)
    else:
        network.matcher = None
    loss = Loss(network, float(np.quantile(tracks.readings.rssi_dbm, 0.01)), options)
    count = math.ceil(np.clip(sampler.epoch_scans / MIN_STEPS, *BATCH_SCANS) / network.window)
    steps = math.ceil(sampler.epoch_scans / (count * network.window))

    hidden = nn.ModuleList([network.encoder, network.second, network.gru, network.summary] if options.muon else [])
    muon = Muon([weight for weight in hidden.parameters() if weight.ndim == 2], options.weight_decay)
    others = [weight for weight in network.parameters() if not any(weight is matrix for matrix in muon.matrices)]
    adam = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=options.weight_decay, fused=True)
    average = AveragedModel(network)

    def update(done: float) -> None:
        rate = options.learning_rate * min(done / WARM_UP, 1, max(LAST_RATE, (1 - done) / COOL_DOWN))
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        adam.param_groups[0]["lr"] = rate / 2
        adam.step()
        muon.step(rate)
        if done > 1 - options.averaged:
            average.update_parameters(network)

    for mean_loss in run_epochs(network, epochs, steps, lambda _: loss(sampler.draw(count, network.window)), update):
        if not math.isfinite(mean_loss):
            raise RefusedError("Training diverged. Lower learning_rate.")
        yield cast(Tracker, average.module) if average.n_averaged else network, mean_loss
