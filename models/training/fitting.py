"""From training and validation tracks to a stored model with a calibrated radius."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import torch

from radiofix.errors import RefusedError
from radiofix.models.evaluation.metrics import Metrics, measure
from radiofix.models.inference.card import GRAPH_FILE, Card, write_card
from radiofix.models.inference.locator import Locator
from radiofix.models.methods import Refitting, load_method
from radiofix.models.tracks import MIN_SIGHTINGS, Tracks
from radiofix.models.training.calibration import radius_per_spread
from radiofix.models.training.curve import Epoch
from radiofix.models.training.export import export
from radiofix.models.training.loop import TrainingData
from radiofix.models.training.options import MethodOptions

STOREY_M = 4.0  # keeps floors apart where a survey has no z; it is never reported


@dataclass(frozen=True)
class Fitted:
    folder: Path
    curve: list[Epoch]
    training_s: float
    validation: Metrics  # from before any refit; the stored model may have learnt the validation tracks

    @property
    def size_mb(self) -> float:
        return sum(graph.stat().st_size for graph in self.folder.glob("*.onnx")) / 1e6


def fit_model(
    method: str, options: MethodOptions, train: Tracks, validation: Tracks, bin_s: float, folder: Path
) -> Fitted:
    started_s = time.perf_counter()
    anchors = _steady_anchors(train)
    axes = int(np.isfinite(train.xyz_m).all(axis=0).sum())
    origin_m = np.nan_to_num(_solid(train, axes)).mean(axis=0).round()

    def prepared(tracks: Tracks) -> Tracks:
        return replace(tracks.with_anchors(anchors), xyz_m=(_solid(tracks, axes) - origin_m).astype(np.float32))

    data, learner = TrainingData(prepared(train), prepared(validation)), load_method(method)
    torch.manual_seed(options.seed)
    with _without_denormals():
        network = learner.fit(data, options)
    folder.mkdir(parents=True, exist_ok=True)
    export(network, len(anchors), folder / GRAPH_FILE)
    card = Card(
        method=method,
        anchors=anchors,
        places=train.places,
        window=network.window,
        history_s=network.history_s,
        period_s=train.period_s,
        bin_s=bin_s,
        origin_m=tuple(origin_m.tolist()),
        axes=axes,
        has_encoder=network.encoder is not None,
    )
    write_card(folder, card)
    locator = Locator(folder, torch.get_num_threads())
    estimates = locator.follow(validation)
    factor = radius_per_spread(locator, data.train, data.validation, estimates, options.seed) if axes else 1.0
    write_card(folder, msgspec.structs.replace(card, radius_per_spread=factor))
    held_out = measure(replace(estimates, radius_m=factor * estimates.radius_m), validation)
    if isinstance(learner, Refitting):
        with _without_denormals():
            refitted = learner.refit(network, data, options)
        if refitted is not network:
            export(refitted, len(anchors), folder / GRAPH_FILE)
    return Fitted(folder, data.curve, time.perf_counter() - started_s, held_out)


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Weights of anchors that are seldom heard decay into denormal numbers, which are slow."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _steady_anchors(train: Tracks) -> tuple[str, ...]:
    steady = np.flatnonzero(np.bincount(train.readings.anchor) >= MIN_SIGHTINGS)
    if not len(steady):
        raise RefusedError(f"No anchor is heard in {MIN_SIGHTINGS} training scans or more. Survey for longer.")
    return tuple(train.anchors[column] for column in steady)


def _solid(tracks: Tracks, axes: int) -> np.ndarray:
    """The truth with a z for every scan."""
    if axes != 2:
        return tracks.xyz_m
    floors = np.array([place.floor or 0 for place in tracks.places])[tracks.place]
    return np.column_stack([tracks.xyz_m[:, :2], floors * STOREY_M])
