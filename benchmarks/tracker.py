"""The tracker's figures in docs/tracker.md. Run `python benchmarks/tracker.py PART [SURVEY...]`.

accuracy   three seeds: error, radius coverage, anchors gone, another device's gain, time and memory
rivals     the other methods, likewise for one seed; `validation_m` and `gate_m` show how the splits rank them
ablation   one change at a time, judged on the held-out parts of the training survey alone
singles    a survey of walks with its order thrown away
warehouse  the simulated warehouse, scored by aisle
"""

import resource
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from surveys import Model, report, splits, train

from radiofix.flows.datasets.manifests import Splits
from radiofix.flows.datasets.scans import to_tracks
from radiofix.flows.readers import read_survey
from radiofix.models.tracks import Tracks
from radiofix.simulation.recording import Recording
from radiofix.simulation.warehouse import FORKLIFT_M_S, pallet_tag, warehouse_radio, warehouse_trip

JUDGED_ON = {
    "wifi220/train": ["wifi220/val"],
    "wifine/train": ["wifine/val"],
    "tetam/set_1": ["tetam/tracks", "tetam/set_2"],
}
ABLATIONS: dict[str, dict[str, object]] = {
    "none": {},
    "AdamW alone": {"muon": False},
    "no averaging": {"averaged": 0},
    "no hops": {"hops": 0},
    "no mixing": {"mixing": 0},
    "no refit": {"refit": 0},
    "no augmentation": dict.fromkeys(["gain_db", "offset_db", "noise_db", "anchor_dropout", "reading_dropout"], 0),
    "one scan": {"window": 1},
}
STANDING_ABLATIONS: dict[str, dict[str, object]] = {"none": {}, "the network alone": {"matching": 0}}
ABLATION_EPOCHS, GONE_DRAWS, SERVED_BATCH = 14, 5, 24


def without_anchors(tracks: Tracks, share: float, seed: int) -> Tracks:
    count = len(tracks.anchors)
    kept = np.random.default_rng(seed).permutation(count) >= round(share * count)
    return tracks.with_rssi(tracks.rssi_dbm * kept)


def shifted(tracks: Tracks, by_db: float) -> Tracks:
    """A reading that falls to -100 dBm is no longer heard."""
    moved_dbm = tracks.rssi_dbm + by_db
    return tracks.with_rssi(moved_dbm * ((tracks.rssi_dbm < 0) & (moved_dbm > -100)))


def figures(model: Model, path: str, stressed: bool) -> dict[str, object]:
    tracks = model.tracks(path).with_anchors(model.locator.card.anchors)
    metrics = model.judge(tracks)
    found = {name: getattr(metrics, name) for name in ("mean_m", "p95_m", "radius_coverage", "floor_accuracy")}
    if stressed:
        gone_m = [model.judge(without_anchors(tracks, 0.2, seed)).error for seed in range(GONE_DRAWS)]
        found |= {"gone_m": float(np.mean(gone_m))}
        found |= {f"{by_db:+}_db_m": model.judge(shifted(tracks, by_db)).error for by_db in (-8, 8)}
    return found


def held_out(model: Model, data: Splits) -> dict[str, float]:
    return {"validation_m": model.validation.error, "gate_m": model.judge(data.gate).error}


def window_us(model: Model, tracks: Tracks) -> float:
    """The graph's CPU time for one window, in a batch like a busy server's."""
    locator, rows, times_s = model.locator, np.arange(len(tracks))[-SERVED_BATCH:], []
    feed = locator.feed(tracks.with_anchors(locator.card.anchors).rssi_dbm, tracks.time_s, tracks.first[rows], rows)
    for _ in range(50):
        started_s = time.process_time()
        locator.run(feed)
        times_s.append(time.process_time() - started_s)
    return 1e6 * float(np.median(times_s)) / len(rows)


def assess(survey: str, method: str, seed: int) -> None:
    model = train(survey, method, seed=seed)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    costs = {"cpu_s": model.cpu_s, "wall_s": model.wall_s, "peak_gb": peak_gb}
    costs |= {"window_us": window_us(model, splits(survey).gate)}
    report(survey, method=method, seed=seed, **costs, **held_out(model, splits(survey)))
    for path in JUDGED_ON[survey]:
        stressed = method in ("tracker", "tcn")
        report(path, method=method, seed=seed, **figures(model, path, stressed))


def accuracy(survey: str) -> None:
    for seed in range(3):
        assess(survey, "tracker", seed)


def rivals(survey: str) -> None:
    for method in "wknn", "srl-knn", "tcn", *(["cnn1d"] if splits(survey).train.standing.all() else []):
        assess(survey, method, 0)


def ablation(survey: str) -> None:
    data = splits(survey)
    for name, changes in (STANDING_ABLATIONS if data.train.standing.all() else ABLATIONS).items():
        model = train(data, "tracker", False, epochs=ABLATION_EPOCHS, **changes)
        quiet_m = model.judge(shifted(without_anchors(data.gate, 0.2, 0), -8)).error
        report(survey, change=name, cpu_s=model.cpu_s, **held_out(model, data), gone_and_quiet_m=quiet_m)


def singles(survey: str) -> None:
    data = splits(survey)
    loose = [replace(tracks, track=np.arange(len(tracks))) for tracks in (data.train, data.validation)]
    for method in "tracker", "wknn":
        model = train(Splits(*loose, data.gate, data.bin_s), method)
        report(survey, method=method, cpu_s=model.cpu_s, **figures(model, JUDGED_ON[survey][0], stressed=False))


def recorded(recordings: list[Recording]) -> Tracks:
    with tempfile.TemporaryDirectory() as folder:
        for number, recording in enumerate(recordings):
            recording.write(Path(folder) / f"{number:03}.csv")
        return to_tracks(read_survey([Path(folder)]), 1.0)[0]


def warehouse() -> None:
    radio, random = warehouse_radio(), np.random.default_rng(0)
    walks = [recorded([warehouse_trip(radio, random, 400) for _ in range(count)]) for count in (16, 2, 2)]
    trials = {
        "walkers": walks[2],
        "forklifts": recorded([warehouse_trip(radio, random, 200, FORKLIFT_M_S) for _ in range(20)]),
        "pallet tags": recorded([pallet_tag(radio, random, 300) for _ in range(300)]),
    }
    for method in "tracker", "wknn":
        model = train(Splits(*walks, 1.0), method)
        for name, tracks in trials.items():
            metrics, place = model.judge(tracks), model.locator.follow(tracks).place
            same_track = np.diff(tracks.track) == 0
            changes, true = (100 * float((np.diff(at) != 0)[same_track].mean()) for at in (place, tracks.place))
            found = {"aisle_accuracy": metrics.zone_accuracy, "mean_m": metrics.mean_m}
            found |= {"radius_coverage": metrics.radius_coverage, "changes_per_100": changes, "true_changes": true}
            report(f"simulated {name}", method=method, **found)


if __name__ == "__main__":
    part, *surveys = sys.argv[1:] or ["--help"]
    parts = {"accuracy": accuracy, "rivals": rivals, "ablation": ablation, "singles": singles}
    if part == "warehouse":
        warehouse()
    elif part in parts:
        for name in surveys or JUDGED_ON:
            parts[part](name)
    else:
        sys.exit(__doc__)
