"""Unattended retraining on real drift, how well the gate refuses bad models, and whether labels can be done without.

python benchmarks/retraining.py [unattended] [gate]
"""

import os
import sys
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from commands import run, started
from scipy.spatial import KDTree
from surveys import readings, report, splits, survey, train

from radiofix import Client, RadiofixError, Scan
from radiofix.flows.datasets.scans import to_tracks
from radiofix.flows.readers import read_survey
from radiofix.flows.training.registry import Registry
from radiofix.models.evaluation.comparison import Side, compare_models
from radiofix.models.evaluation.drift import Means
from radiofix.models.evaluation.metrics import measure
from radiofix.models.inference.locator import Locator
from radiofix.models.tracks import Tracks
from radiofix.settings import Settings

TRIES, REFERENCE_TAGS = 20, 4


class Caller(threading.Thread):
    """Calls the API twenty times a second, and notes when each version first answers."""

    def __init__(self, client: Client) -> None:
        super().__init__(daemon=True)
        self.client, self.version, self.since_s, self.failed = client, 0, 0.0, 0
        self.took_ms: list[float] = []
        self.stopping = threading.Event()

    def run(self) -> None:
        while not self.stopping.wait(0.05):
            started_s = time.time()
            try:
                version = self.client.locate("hall", [[Scan(rssi={"b827eb4521b4": -70})]]).model.version
            except (RadiofixError, AttributeError):
                self.failed += 1
                continue
            self.took_ms.append(1000 * (time.time() - started_s))
            if version != self.version:
                self.version, self.since_s = version, time.time()

    def delay_s(self) -> float:
        """From the journal's last decision to the first answer by that version."""
        decision = run("journal", "hall")[-1]
        while self.version != decision["version"]:
            time.sleep(0.05)
        return self.since_s - decision["time_s"]


def unattended() -> None:
    """Every other point of set_2 arrives as a new survey. The other points judge."""
    files = sorted(survey("tetam/set_2").iterdir())
    points = sorted({file.name.partition("_")[2] for file in files})
    arriving, rest = ([file for file in files if file.name.partition("_")[2] in points[half::2]] for half in (0, 1))
    run("train", "hall", survey("tetam/set_1"))
    run("schedule", "hall", "--on-data")
    with started("up") as (url, _), Client(url, run("token", "create", "--role", "reader")["token"]) as client:
        caller = Caller(client)
        caller.start()
        run("ingest", "hall", *arriving)
        registry = Registry(Settings.load(), "hall")
        while not (Path(registry.settings.home / "sites/hall/journal.json").read_text().count('"schedule"')):
            time.sleep(1)
        decision = run("journal", "hall")[-1]
        report("the gate", action=decision["action"], reason=decision["reason"])
        if decision["action"] == "promoted":
            promotion_s = caller.delay_s()
            run("rollback", "hall")
            report("reaching the API", promotion_s=promotion_s, rollback_s=caller.delay_s())
        caller.stopping.set()
        caller.join()
    median_ms, p99_ms = np.percentile(caller.took_ms, [50, 99]).tolist()
    report("meanwhile", requests=len(caller.took_ms), failed=caller.failed, median_ms=median_ms, p99_ms=p99_ms)
    new, judged = (to_tracks(read_survey(part), 0.5)[0] for part in (arriving, rest))
    judged = judged.take(judged.time_s - judged.time_s[judged.first] < 60)
    before, after = (measure(registry.locator(version).follow(judged), judged).mean_m for version in (1, 2))
    report("the rest of set_2, first minute", model=registry.version(2).model, before_m=before, after_m=after)
    adapt(registry.locator(1), new.take(new.time_s - new.time_s[new.first] < 30), judged)


def adapt(locator: Locator, live: Tracks, judged: Tracks) -> None:
    """Take from each anchor its mean offset against the survey: at estimated positions, or at a few known ones."""
    surveyed = to_tracks(readings("tetam/set_1"), 0.5)[0]
    cell, centre_m, _ = surveyed.cells()
    mapped_dbm, nearest = Means.by(cell, surveyed.rssi_dbm).rssi_dbm, KDTree(centre_m)
    tags = live.take(np.isin(live.track, np.random.default_rng(0).permutation(np.unique(live.track))[:REFERENCE_TAGS]))
    for name, heard, xyz_m in (("no labels", live, locator.follow(live).xyz_m), ("reference tags", tags, tags.xyz_m)):
        residual_db = np.where(heard.rssi_dbm < 0, heard.rssi_dbm - mapped_dbm[nearest.query(xyz_m)[1]], np.nan)
        offset_db = np.nanmean(residual_db, axis=0).astype(np.float32)
        corrected = judged.with_rssi(judged.rssi_dbm - offset_db * (judged.rssi_dbm < 0))
        report(f"adapted with {name}", mean_m=measure(locator.follow(corrected), corrected).mean_m)


def gate() -> None:
    """The champion is a TCN of only 15 epochs, which makes refusing harder than a fully trained one would."""
    data = splits("wifi220/train")
    judged = replace(data.gate, track=np.unique(data.gate.track, return_inverse=True)[1])
    weights = np.ones(judged.track.max() + 1)
    champion = Side(train(data, "tcn", epochs=15).locator.follow(judged), judged)

    def refused(model: Locator) -> bool:
        return not all(
            finding.passed for finding in compare_models(Side(model.follow(judged), judged), champion, weights)
        )

    def shuffled(seed: int) -> Locator:
        nonsense = replace(data.train, xyz_m=np.random.default_rng(seed).permutation(data.train.xyz_m))
        return train(replace(data, train=nonsense), "tcn", epochs=2, seed=seed).locator

    one_epoch = sum(refused(train(data, "tcn", epochs=1, seed=seed).locator) for seed in range(TRIES))
    report(
        f"refused, of {TRIES}",
        one_epoch=one_epoch,
        shuffled_truth=sum(refused(shuffled(seed)) for seed in range(TRIES)),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["RADIOFIX_HOME"] = home
        for part in (unattended, gate):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part()
