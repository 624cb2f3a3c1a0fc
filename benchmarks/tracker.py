"""The tracker's figures in docs/tracker.md. Run `python benchmarks/tracker.py PART [SURVEY...]`.

accuracy   three seeds: error and radius, with steps, wrong steps, hindsight, anchors gone and another device's gain
rivals     the other methods, likewise for one seed; `validation_m` and `gate_m` show how the splits rank them
ablation   one change at a time, judged on the held-out parts of the training survey alone
singles    a survey of walks with its order thrown away
warehouse  the simulated warehouse, scored by aisle
campus     simulated campuses of 1 and 10 buildings: memory, error, and the cost of a scan beside the mall's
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
from radiofix.flows.training.choice import better_method
from radiofix.models.readings import Readings
from radiofix.models.tracks import Place, Tracks
from radiofix.simulation.campus import Campus
from radiofix.simulation.recording import Recording
from radiofix.simulation.warehouse import FORKLIFT_M_S, pallet_tag, warehouse_radio, warehouse_trip
from radiofix.types.signals.binning import is_heard

JUDGED_ON = {
    "wifi220/train": ["wifi220/val"],
    "wifine/train": ["wifine/val"],
    "tetam/set_1": ["tetam/tracks", "tetam/set_2"],
    "mall/train": ["mall/val"],
    "uji/trainingData.csv": ["uji/validationData.csv"],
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
ABLATION_EPOCHS, GONE_DRAWS, SERVED_BATCH = 14, 3, 24


def without_anchors(tracks: Tracks, share: float, seed: int) -> Tracks:
    count = len(tracks.anchors)
    kept = np.random.default_rng(seed).permutation(count) >= round(share * count)
    return replace(tracks, readings=tracks.readings.where(kept[tracks.readings.anchor]))


def shifted(tracks: Tracks, by_db: float) -> Tracks:
    """A reading that falls to -100 dBm is no longer heard."""
    readings = replace(tracks.readings, rssi_dbm=tracks.readings.rssi_dbm + by_db)
    return replace(tracks, readings=readings.where(is_heard(readings.rssi_dbm)))


def with_wrong_steps(tracks: Tracks, moved_m: np.ndarray) -> dict[str, Tracks]:
    random, step_m = np.random.default_rng(0), moved_m @ [1, 1j]
    factors = {
        "compass_30_degrees_off": np.exp(1j * np.radians(30)),
        "turned_at_random_for_each_walk": np.exp(2j * np.pi * random.random(len(tracks)))[tracks.first],
        "turned_at_random_for_each_scan": np.exp(2j * np.pi * random.random(len(tracks))),
        "all_zero": 0,
    }
    return {name: replace(tracks, moved_m=(step_m * by)[:, None].view(float)) for name, by in factors.items()}


def figures(model: Model, path: str, stressed: bool) -> dict[str, object]:
    given = model.tracks(path).with_anchors(model.locator.card.anchors)
    tracks = replace(given, moved_m=None)
    metrics = model.judge(tracks)
    found = {name: getattr(metrics, name) for name in ("mean_m", "p95_m", "radius_coverage", "floor_accuracy")}
    hindsight = model.judge(given, hindsight=True)
    found |= {"hindsight_m": hindsight.error, "hindsight_coverage": hindsight.radius_coverage}
    if given.moved_m is not None:
        stepped = model.judge(given)
        found |= {"steps_m": stepped.error, "steps_coverage": stepped.radius_coverage}
        found |= {
            f"{name}_m": model.judge(wrong).error for name, wrong in with_wrong_steps(given, given.moved_m).items()
        }
    if tracks.readings.age_s is not None:
        ages = {"no_ages_m": None, "shuffled_ages_m": np.random.default_rng(0).permutation(tracks.readings.age_s)}
        for name, age_s in ages.items():
            found[name] = model.judge(replace(tracks, readings=replace(tracks.readings, age_s=age_s))).error
    if stressed:
        gone_m = [model.judge(without_anchors(tracks, 0.2, seed)).error for seed in range(GONE_DRAWS)]
        found |= {"gone_m": float(np.mean(gone_m))}
        found |= {f"{by_db:+}_db_m": model.judge(shifted(tracks, by_db)).error for by_db in (-8, 8)}
    return found


def held_out(model: Model, data: Splits) -> dict[str, float]:
    return {"validation_m": model.validation.error, "gate_m": model.judge(data.gate).error}


def scan_us(model: Model, tracks: Tracks) -> float:
    """The CPU time to encode and locate a new scan by radio, in a batch like a busy server's."""
    tracks = tracks.take(np.arange(len(tracks))[-10 * SERVED_BATCH :]).with_anchors(model.locator.card.anchors)
    locator, rows, times_s = model.locator, np.arange(len(tracks))[::10], []
    codes, new, first = locator.codes(tracks.readings), tracks.readings.take(rows), tracks.first[rows]
    for _ in range(50):
        started_s = time.process_time()
        codes[rows] = locator.codes(new)
        locator.estimate(codes, tracks.time_s, first, rows)
        times_s.append(time.process_time() - started_s)
    return 1e6 * float(np.median(times_s)) / len(rows)


def peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def assess(survey: str, method: str, seed: int) -> None:
    model = train(survey, method, seed=seed)
    costs = {"cpu_s": model.cpu_s, "wall_s": model.wall_s, "peak_gb": peak_gb()}
    costs |= {"scan_us": scan_us(model, splits(survey).gate)}
    report(survey, method=method, seed=seed, **costs, **held_out(model, splits(survey)))
    if method == "tracker" and seed == 0:
        report(survey, chosen=better_method(model.validation, splits(survey)) or method)
    for path in JUDGED_ON[survey]:
        stressed = method in ("tracker", "tcn") and seed == 0
        report(path, method=method, seed=seed, **figures(model, path, stressed))


def accuracy(survey: str) -> None:
    for seed in range(3):
        assess(survey, "tracker", seed)


def rivals(survey: str) -> None:
    for method in "wknn", "srl-knn", "grid", "tcn":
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


def surveyed(campus: Campus) -> Splits:
    """Ten walks on each floor. They skip the files, whose reading other benchmarks measure."""
    anchors: dict[str, int] = {}
    places: dict[Place, int] = {}
    readings, time_s, truth = [], [], []
    for walk in campus.walks(10, np.random.default_rng(0)):
        numbers = np.array([anchors.setdefault(anchor.id, len(anchors)) for anchor in walk.radio.anchors], np.int32)
        readings.append(Readings.of_dense(walk.rssi_dbm).renumbered(numbers))
        time_s.append(walk.time_s)
        truth += walk.truth
    place = np.array([places.setdefault(Place(at.floor, None, at.building), len(places)) for at in truth])
    track, xyz_m = np.arange(len(time_s)).repeat(len(time_s[0])), np.array([[at.x, at.y, at.z] for at in truth])
    tracks = Tracks(tuple(anchors), tuple(places), Readings.join(readings), np.hstack(time_s), track, xyz_m, place)
    return Splits(tracks.take(track % 10 > 1), tracks.take(track % 10 == 1), tracks.take(track % 10 == 0), 1.0)


def campus() -> None:
    mall = train("mall/train", "tracker")
    for buildings in 1, 10:
        data = surveyed(Campus(buildings))
        model = train(data, "tracker")
        costs = {"cpu_s": model.cpu_s, "peak_gb": peak_gb(), "scan_us": scan_us(model, data.gate)}
        costs |= {"mall_scan_us": scan_us(mall, splits("mall/train").gate)}
        sizes = {"anchors": len(model.locator.card.anchors), "readings_a_scan": float(data.gate.readings.counts.mean())}
        report(f"simulated campus of {buildings}", **sizes, **costs, **model.judge(data.gate).known())


if __name__ == "__main__":
    part, *surveys = sys.argv[1:] or ["--help"]
    parts = {"accuracy": accuracy, "rivals": rivals, "ablation": ablation, "singles": singles}
    if part in ("warehouse", "campus"):
        {"warehouse": warehouse, "campus": campus}[part]()
    elif part in parts:
        for name in surveys or JUDGED_ON:
            parts[part](name)
    else:
        sys.exit(__doc__)
