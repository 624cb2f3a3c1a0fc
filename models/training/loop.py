"""The training loop that the networks share."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from radiofix.errors import RefusedError
from radiofix.models.tracks import Tracks, rows_behind, windows
from radiofix.models.training.curve import Epoch
from radiofix.models.training.network import Network, Output
from radiofix.models.training.options import NetworkOptions
from radiofix.progress import progress

WINDOW_BUDGET = 400_000  # windows seen by default: the error on held-out walks has flattened by then
MAX_DEFAULT_EPOCHS = 100
VALIDATION_WINDOWS = 1_000  # enough to rank epochs

Loss = Callable[[Tensor, Tensor, np.ndarray], Tensor]  # of a batch's RSSI, its ages and the rows its windows end at


@dataclass(frozen=True)
class TrainingData:
    """What a method learns from. It appends to `curve` as it goes."""

    train: Tracks
    validation: Tracks
    curve: list[Epoch] = field(default_factory=list)


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Batches:
    """Cuts windows as they are needed, so memory does not grow with the window's length."""

    def __init__(self, tracks: Tracks, network: Network) -> None:
        self.tracks, self.first, self.network = tracks, tracks.first, network

    def __getitem__(self, last: np.ndarray) -> tuple[Tensor, Tensor]:
        tracks, network, first = self.tracks, self.network, self.first[last]
        rows = rows_behind(first, last, network.window)
        readings = tracks.readings.take(rows)
        if network.encoder:
            with torch.no_grad():
                codes = network.encoder(*map(torch.from_numpy, readings.padded())).numpy()
        else:
            codes = readings.fresh().dense(len(tracks.anchors))
        first, last = rows.searchsorted(first), rows.searchsorted(last)
        arrays = windows(codes, tracks.time_s[rows], first, last, network.window, network.history_s)
        where = next(network.buffers()).device
        return torch.from_numpy(arrays[0]).to(where), torch.from_numpy(arrays[1]).to(where)


def augment(rssi_dbm: Tensor, options: NetworkOptions) -> Tensor:
    if not (options.offset_db or options.anchor_dropout):
        return rssi_dbm
    per_anchor = rssi_dbm[:, :1]
    shifted_dbm = rssi_dbm + options.offset_db * torch.randn_like(per_anchor)
    return shifted_dbm.clamp(max=-1) * ((rssi_dbm < 0) & (torch.rand_like(per_anchor) >= options.anchor_dropout))


@torch.no_grad()
def validation_error(network: Network, validation: Tracks) -> float:
    network.eval()
    batches = Batches(validation, network)
    rows = np.arange(0, len(validation), math.ceil(len(validation) / VALIDATION_WINDOWS))
    outputs = [network(*batches[part]) for part in np.array_split(rows, math.ceil(len(rows) / 256))]
    return mean_error(outputs, validation, rows)


def mean_error(outputs: list[Output], validation: Tracks, rows: np.ndarray) -> float:
    """In metres; without coordinates, the share of wrong places."""
    if validation.has_xy:
        xyz_m = torch.cat([output.xyz_m for output in outputs]).cpu().numpy()
        return float(np.linalg.norm(xyz_m - validation.xyz_m[rows], axis=1).mean())
    place = torch.cat([output.place_probability.argmax(1) for output in outputs]).cpu().numpy()
    return float((place != validation.place[rows]).mean())


def run_epochs(
    network: Network, epochs: int, steps: int, loss: Callable[[int], Tensor], update: Callable[[float], None]
) -> Iterator[float]:
    """The loop that every network trains in. It yields each epoch's mean loss.

    `loss` is given the step's number within its epoch, and `update`, which moves the weights, the share done.
    """
    for epoch in progress(range(epochs), "Training"):
        network.train()
        total = 0.0
        for step in range(steps):
            value = loss(step)
            network.zero_grad()
            value.backward()
            update((epoch + (step + 0.5) / steps) / epochs)
            total += value.item()
        yield total / steps


def train(network: Network, data: TrainingData, options: NetworkOptions, loss: Loss, rows: np.ndarray) -> Network:
    """Fit on the windows that end at `rows`, and keep the epoch that does best on the validation split."""
    epochs = options.epochs or int(np.clip(WINDOW_BUDGET // len(rows), 1, MAX_DEFAULT_EPOCHS))
    steps = math.ceil(len(rows) / options.batch)
    network.to(device())
    optimiser = torch.optim.AdamW(
        network.parameters(), options.learning_rate, weight_decay=options.weight_decay, fused=True
    )
    schedule = None
    if options.schedule == "one-cycle" and epochs * steps >= 10:  # a shorter run has no room for a cycle
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, options.learning_rate, total_steps=epochs * steps, pct_start=0.15
        )
    batches, random = Batches(data.train, network), np.random.default_rng(options.seed)
    best_error, best_state = math.inf, None
    order: list[np.ndarray] = []

    def batch_loss(step: int) -> Tensor:
        if step == 0:
            order[:] = np.array_split(random.permutation(rows), steps)
        rssi_dbm, age_s = batches[order[step]]
        return loss(augment(rssi_dbm, options), age_s, order[step])

    def update(_: float) -> None:
        optimiser.step()
        if schedule:
            schedule.step()

    for mean_loss in run_epochs(network, epochs, steps, batch_loss, update):
        error = validation_error(network, data.validation)
        data.curve.append(Epoch(mean_loss, error))
        if error <= best_error:
            best_error, best_state = error, copy.deepcopy(network.state_dict())
    if best_state is None:
        raise RefusedError("Training diverged in its first epoch. Lower learning_rate.")
    network.load_state_dict(best_state)
    return network.cpu().eval()


def regress(network: Network, data: TrainingData, options: NetworkOptions) -> Network:
    """Train on the mean distance to the truth: equation 14 of the WiFi paper."""
    truth_m = torch.from_numpy(data.train.xyz_m).to(device())

    def loss(rssi_dbm: Tensor, age_s: Tensor, last: np.ndarray) -> Tensor:
        return (network(rssi_dbm, age_s).xyz_m - truth_m[last]).norm(dim=1).mean()

    return train(network, data, options, loss, np.arange(len(data.train)))
