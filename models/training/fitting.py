"""From training and validation tracks to a stored model with a calibrated radius."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from radiofix.errors import RefusedError
from radiofix.models.evaluation.metrics import Metrics, measure
from radiofix.models.inference.card import GRAPH_FILE, Card, write_card
from radiofix.models.inference.locator import Estimates, Locator
from radiofix.models.methods import Refitting, load_method
from radiofix.models.nearest import search_tree
from radiofix.models.tracks import MIN_SIGHTINGS, Tracks
from radiofix.models.training.calibration import calibrated
from radiofix.models.training.curve import Epoch
from radiofix.models.training.export import export
from radiofix.models.training.loop import TrainingData
from radiofix.models.training.options import MethodOptions

STOREY_M = 4.0  # keeps floors apart where a survey has no z; it is never reported
OVERLAP_M = 2.0  # buildings whose surveys come this near on the plan have coordinates that overlap,
BUILDING_GAP_M = 40.0  # and the graph has them side by side with this between them


@dataclass(frozen=True)
class Fitted:
    folder: Path
    curve: list[Epoch]
    training_s: float
    validation: Metrics  # from before any refit; the stored model may have learnt the validation tracks
    estimates: Estimates | None = None  # those that `validation` measures

    @property
    def size_mb(self) -> float:
        return sum(graph.stat().st_size for graph in self.folder.glob("*.onnx")) / 1e6


def fit_model(
    method: str, options: MethodOptions, train: Tracks, validation: Tracks, bin_s: float, folder: Path
) -> Fitted:
    started_s = time.perf_counter()
    anchors = _steady_anchors(train)
    axes = _axes(train)
    solid_m = np.nan_to_num(with_heights(train, axes).xyz_m)
    origin_m, pitch_m = solid_m.mean(axis=0).round(), _building_pitch_m(train.followed_by(validation))

    def prepared(tracks: Tracks) -> Tracks:
        xyz_m = with_heights(tracks, axes).xyz_m - origin_m
        xyz_m[:, 0] += pitch_m * _buildings(tracks)
        return replace(tracks.with_anchors(anchors), xyz_m=xyz_m.astype(np.float32))

    data, learner = TrainingData(prepared(train), prepared(validation)), load_method(method)
    with one_thread(), seeded_torch(options.seed):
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
            building_pitch_m=pitch_m,
        )
        write_card(folder, card)
        locator = Locator(folder, torch.get_num_threads())
        locator.card = calibrated(locator, data.train, data.validation, options.seed)
        write_card(folder, locator.card)
        estimates = locator.follow(validation)
        del locator  # a campus's map is large
        if isinstance(learner, Refitting) and (refitted := learner.refit(network, data, options)) is not network:
            export(refitted, len(anchors), folder / GRAPH_FILE)
    return Fitted(folder, data.curve, time.perf_counter() - started_s, measure(estimates, validation), estimates)


@contextmanager
def one_thread() -> Iterator[None]:
    """For torch and for NumPy's linear algebra, unless OMP_NUM_THREADS says otherwise.

    These models are too small to gain much from more, and threads spin while they wait for each other, which on a busy
    machine makes training many times slower.
    """
    threads, limit = torch.get_num_threads(), None if "OMP_NUM_THREADS" in os.environ else 1
    torch.set_num_threads(limit or threads)
    try:
        with threadpool_limits(limit, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def seeded_torch(seed: int) -> Iterator[None]:
    """Sets torch up for training, and leaves it as it was found."""
    torch.set_flush_denormal(True)  # weights of anchors that are seldom heard decay into these slow numbers
    try:
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_flush_denormal(False)


def _buildings(tracks: Tracks) -> np.ndarray:
    names = [*dict.fromkeys(place.building for place in tracks.places)]
    return np.array([names.index(place.building) for place in tracks.places])[tracks.place]


def _building_pitch_m(survey: Tracks) -> float:
    building, xy_m = _buildings(survey), survey.xyz_m[:, :2]
    for number in np.unique(building)[1:] if survey.has_xy else ():
        if search_tree(xy_m[building < number]).query(xy_m[building == number])[0].min() < OVERLAP_M:
            return float(np.ceil(2 * np.abs(xy_m[:, 0] - xy_m[:, 0].mean()).max()) + BUILDING_GAP_M)
    return 0.0


def _steady_anchors(train: Tracks) -> tuple[str, ...]:
    steady = np.flatnonzero(np.bincount(train.readings.anchor) >= MIN_SIGHTINGS)
    if not len(steady):
        raise RefusedError(f"No anchor is heard in {MIN_SIGHTINGS} training scans or more. Survey for longer.")
    return tuple(train.anchors[column] for column in steady)


def _axes(tracks: Tracks) -> int:
    return int(np.isfinite(tracks.xyz_m).all(axis=0).sum())


def with_heights(tracks: Tracks, axes: int | None = None) -> Tracks:
    """With a z for every scan. `axes` is the number that the whole survey has."""
    if (_axes(tracks) if axes is None else axes) != 2:
        return tracks
    floors = np.array([place.floor or 0 for place in tracks.places])[tracks.place]
    return replace(tracks, xyz_m=np.column_stack([tracks.xyz_m[:, :2], floors * STOREY_M]))
