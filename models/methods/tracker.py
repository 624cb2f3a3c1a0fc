"""The default method: one recurrent network for every kind of survey. Its parts are in `radiofix.models.tracking`."""

import copy
import math
from collections.abc import Iterator
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from radiofix.errors import RefusedError
from radiofix.models.nearest import search_tree
from radiofix.models.tracking.area import Area, pool
from radiofix.models.tracking.distortion import distort
from radiofix.models.tracking.matcher import Matcher, forgetting
from radiofix.models.tracking.muon import Muon
from radiofix.models.tracking.network import LABEL_WIDTH, Tracker
from radiofix.models.tracking.options import Options
from radiofix.models.tracking.sequences import Sequences
from radiofix.models.tracking.strangeness import Strangeness
from radiofix.models.tracking.syllabus import Syllabus
from radiofix.models.tracks import Tracks
from radiofix.models.training.curve import Epoch
from radiofix.models.training.loop import TrainingData, validation_error
from radiofix.progress import progress

PAPER: dict[str, object] = {}
MAX_CELLS = 3_000  # the cell head's share of the work; a larger site gets larger cells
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
        summary = network.summary(network.follow(rssi_dbm, torch.from_numpy(batch.gap_s).float())).flatten(0, 1)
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


def fit(data: TrainingData, options: Options) -> Tracker:
    """The first epochs, on the training tracks alone. The cells already cover the ground that `refit` adds."""
    survey = data.train.followed_by(data.validation)
    _, centre_m, cell_m = pool(Area(survey).nodes_m if survey.has_xy else np.zeros((1, 3)), options.cell_m, MAX_CELLS)
    network = Tracker(data.train, centre_m, cell_m, options)
    for result, loss in _epochs(network, data.train, options.epochs - options.refit_epochs, options):
        data.curve.append(Epoch(loss, validation_error(result, data.validation)))
    if survey.has_xy:
        result.strangeness = Strangeness(data.train, centre_m, data.validation)
    return result.eval()


def refit(network: Tracker, data: TrainingData, options: Options) -> Tracker:
    """The remaining epochs, with the validation tracks too."""
    if not options.refit_epochs:
        return network
    survey = data.train.followed_by(data.validation)
    epochs = list(_epochs(copy.deepcopy(network), survey, options.refit_epochs, options))
    data.curve.extend(Epoch(loss) for _, loss in epochs)
    result = epochs[-1][0]
    if result.strangeness:
        result.strangeness.expect(survey)
    return result.eval()


def _epochs(network: Tracker, tracks: Tracks, epochs: int, options: Options) -> Iterator[tuple[Tracker, float]]:
    """After each epoch, the model so far and its mean loss."""
    syllabus = Syllabus(tracks, options)
    if options.matching and (generator := syllabus.generator):
        network.matcher = Matcher(generator.map, generator.area.node_at(network.centre_m.numpy()), options)
    else:
        network.matcher = None
    loss = Loss(network, float(np.quantile(tracks.rssi_dbm[tracks.rssi_dbm < 0], 0.01)), options)
    count = math.ceil(np.clip(syllabus.epoch_scans / MIN_STEPS, *BATCH_SCANS) / network.window)
    steps = math.ceil(syllabus.epoch_scans / (count * network.window))

    hidden = nn.ModuleList([network.reader, network.gru, network.summary] if options.muon else [])
    muon = Muon([weight for weight in hidden.parameters() if weight.ndim == 2], options.weight_decay)
    others = [weight for weight in network.parameters() if not any(weight is matrix for matrix in muon.matrices)]
    adam = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=options.weight_decay, fused=True)
    average = AveragedModel(network)
    for epoch in progress(range(epochs), "Training"):
        network.train()
        total = 0.0
        for step in range(steps):
            done = (epoch + (step + 0.5) / steps) / epochs
            rate = options.learning_rate * min(done / WARM_UP, 1, max(LAST_RATE, (1 - done) / COOL_DOWN))
            value = loss(syllabus.draw(count, network.window))
            network.zero_grad()
            value.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            adam.param_groups[0]["lr"] = rate / 2
            adam.step()
            muon.step(rate)
            if done > 1 - options.averaged:
                average.update_parameters(network)
            total += value.item()
        if not math.isfinite(total):
            raise RefusedError(f"Training diverged in epoch {epoch + 1}. Lower learning_rate.")
        yield cast(Tracker, average.module) if average.n_averaged else network, total / steps
