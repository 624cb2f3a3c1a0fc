"""What every method must do. The project's tests call this for each method, and so can a plug-in's."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from radiofix.flows.datasets.scans import to_tracks
from radiofix.flows.readers import read_survey
from radiofix.models.evaluation.metrics import measure
from radiofix.models.inference.locator import Locator
from radiofix.models.methods import method_options
from radiofix.models.readings import Readings
from radiofix.models.tracks import Tracks
from radiofix.models.training import fitting
from radiofix.models.training.loop import Batches
from radiofix.models.training.network import Network
from radiofix.simulation.office import office_radio, office_walk

SAME_M = 1e-3


def check_method(name: str, changes: Mapping[str, object] | None = None) -> None:
    """Trains the method on a simulated office, with these `--set` keys. Raises AssertionError if it falls short."""
    train, validation, judged = _office()
    locator, network = _fit(name, changes or {}, train, validation)
    metrics = measure(estimates := locator.follow(judged), judged)
    guessing_m = np.linalg.norm(judged.xyz_m - train.xyz_m.mean(axis=0), axis=1).mean()
    _require(metrics.error < 0.6 * guessing_m and (metrics.floor_accuracy or 0) > 0.85, "learn the building", metrics)
    _require(0.75 < (metrics.radius_coverage or 0) < 0.99, "give a radius that holds", metrics)

    with torch.no_grad():
        windows = Batches(judged.with_anchors(locator.card.anchors), network)[np.arange(len(judged))]
        _require_same(estimates.xyz_m, locator.site_m(network(*windows).xyz_m.numpy()), "answer the same once stored")
    for length in 1, 2, 5, 40:
        rows = judged.first[-1] + np.arange(length)
        _require_same(locator.follow(judged.take(rows)).xyz_m, estimates.xyz_m[rows], "ignore later scans")

    silent = locator.follow(judged.with_rssi(0 * judged.rssi_dbm).take(np.arange(3)))
    _require(np.isfinite(silent.xyz_m).all() and not silent.heard.any(), "cope with silence", silent)
    _require(locator.follow(judged.take(np.arange(0))).positions() == [], "cope with no scans", "")

    stale = _with_old_readings(judged)
    undated = replace(stale, readings=replace(stale.readings, age_s=None))
    dated_m, undated_m = (measure(locator.follow(tracks), judged).error for tracks in (stale, undated))
    _require(dated_m < undated_m, "discount old readings", f"{dated_m:.2f} m against {undated_m:.2f} m")

    few, briefly = train.take(train.track < 2), {key: 1 for key in changes or {} if key == "epochs"}
    twice = [_fit(name, {**(changes or {}), **briefly}, few, validation)[0].follow(validation).xyz_m for _ in range(2)]
    _require(np.array_equal(twice[0], twice[1]), "give one model for one seed", "")


@cache
def _office() -> tuple[Tracks, Tracks, Tracks]:
    radio, random = office_radio(), np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as folder:
        for walk in range(12):
            office_walk(radio, random, 200).write(Path(folder) / f"walk-{walk:02}.csv")
        tracks = to_tracks(read_survey([Path(folder)]), 1.0)[0]
    return tracks.take(tracks.track < 9), tracks.take(tracks.track == 9), tracks.take(tracks.track > 9)


def _fit(name: str, changes: Mapping[str, object], train: Tracks, validation: Tracks) -> tuple[Locator, Network]:
    """The stored model, and the network that it was exported from."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(fitting, "export", wraps=fitting.export) as export:
        fitting.fit_model(name, method_options(name, changes), train, validation, 1.0, Path(folder))
        return Locator(Path(folder)), export.call_args.args[0]


def _with_old_readings(tracks: Tracks) -> Tracks:
    """Where an anchor is not heard, the scan repeats a loud reading of it from half a minute before."""
    unheard = tracks.rssi_dbm == 0
    readings = Readings.of_dense(np.where(unheard, -50.0, tracks.rssi_dbm))
    return replace(tracks, readings=replace(readings, age_s=np.float32(30) * unheard.ravel()))


def _require(holds: object, rule: str, evidence: object) -> None:
    if not holds:
        raise AssertionError(f"A method must {rule}.\n{evidence}")


def _require_same(found_m: np.ndarray, expected_m: np.ndarray, rule: str) -> None:
    apart_m = np.abs(found_m - expected_m).max()
    _require(apart_m < SAME_M, rule, f"Positions differ by {apart_m:.4f} m.")
