"""The gate for a model from anchors, while the site has too little truth to rank two models by.

It goes by held-out traffic: each anchor in turn is hidden, and its level is foretold from the others.
"""

import time

import msgspec
import numpy as np

from radiofix.db.connections import opened
from radiofix.flows.anchored.traffic import load_traffic
from radiofix.flows.datasets.manifests import Dataset, load_readings
from radiofix.flows.datasets.splits import WALK
from radiofix.flows.training.registry import Registry, Version
from radiofix.flows.versions.comparisons import CELL_M, Answers, save_comparison
from radiofix.models.anchored.maps import unexplained_db
from radiofix.models.anchored.memory import Memory, load_memory
from radiofix.models.anchored.samples import unlabelled_samples
from radiofix.models.catalogue import FROM_ANCHORS
from radiofix.models.evaluation.comparison import FEW_TRACKS, Finding
from radiofix.models.evaluation.metrics import measure
from radiofix.models.tracks import Tracks
from radiofix.registry.versions import FILES
from radiofix.store.evidence import Comparison, GateFigures, Reason, save_evidence

EXPLAINED_FILE = "explained.json"  # in a version's run, since files of traffic are gone when a later gate runs
MIN_SAMPLES, MAX_SAMPLES = 5, 600
WORSE_DB, STANDARD_ERRORS = 0.1, 2.0
FAR_WORSE, FAR_WORSE_M = 1.5, 1.5  # a point or two show only a gross fault


class Explained(msgspec.Struct, frozen=True):
    """By how much two models miss held-out levels."""

    champion: int
    samples: int
    ours_db: float
    theirs_db: float
    standard_error_db: float  # of the difference

    def finding(self) -> Finding:
        allowed_db = max(WORSE_DB, STANDARD_ERRORS * self.standard_error_db)
        return Finding(
            self.ours_db <= self.theirs_db + allowed_db,
            f"Judged by {self.samples} held-out samples of use: it foretells a hidden anchor to within "
            f"{self.ours_db:.2f} dB, against {self.theirs_db:.2f} dB (it may be {allowed_db:.2f} dB higher).",
        )


def too_little_truth(dataset: Dataset) -> bool:
    gate = dataset.split("gate")
    return len(gate) < FEW_TRACKS and all(track.kind != WALK for track in gate)


def memory_of(registry: Registry, version: int | None) -> Memory | None:
    if version is None or registry.version(version).model != FROM_ANCHORS:
        return None
    with registry.downloaded(version) as model:
        return load_memory(model / FILES)


def explain(ours: Memory | None, theirs: Memory | None, champion: int, held_out: Tracks) -> Explained | None:
    """None if there is too little that both can be judged on."""
    if ours is None or theirs is None:
        return None
    anchors = sorted({*ours.anchors} & {*theirs.anchors})
    samples = unlabelled_samples(held_out.with_anchors(anchors)).take(slice(MAX_SAMPLES))
    missed_db = np.array([unexplained_db(samples, anchors, memory.maps, memory.anchors) for memory in (ours, theirs)])
    judged = np.isfinite(missed_db).all(axis=0)
    counts = judged.sum(axis=1)
    ours_db, theirs_db = np.where(judged, missed_db, 0).sum(axis=2)[:, counts > 0] / counts[counts > 0]
    if (count := len(ours_db)) < MIN_SAMPLES:
        return None
    standard_error_db = float(np.std(ours_db - theirs_db, ddof=1) / count**0.5)
    return Explained(champion, count, float(ours_db.mean()), float(theirs_db.mean()), standard_error_db)


def judge_without_survey(
    registry: Registry, dataset: Dataset, new: Version, old: Version | None, packaged: Finding
) -> list[Finding]:
    """What was found is kept for the console and `models`."""
    records, answers = dataset.split("gate"), []
    if records:
        readings = load_readings(registry.settings, registry.site, records)
        answers = [Answers.of(registry, version.version, readings) for version in (new, old) if version]
    findings = [] if old else [Finding(True, "The site had no champion.")]
    if len(answers) == 2:
        findings.append(_by_truth(answers[0], answers[1], len(records)))
    if old and (explained := _explained(registry, new, old.version)):
        findings.append(explained.finding())
    findings = [*(findings or [Finding(True, "There is neither truth nor held-out use to judge it by.")]), packaged]
    if answers:
        save_comparison(registry, dataset.hash, answers[0], answers[1] if old else None, findings)
    else:
        ours, theirs = GateFigures(new.version, {}, [], []), GateFigures(old.version, {}, [], []) if old else None
        reasons = [Reason(finding.passed, finding.text) for finding in findings]
        compared = Comparison(dataset.hash, time.time(), CELL_M, ours, theirs, reasons)
        save_evidence(registry.settings, registry.site, compared, new.version)
    return findings


def _by_truth(ours: Answers, theirs: Answers, points: int) -> Finding:
    ours_m, theirs_m = (measure(side.estimates, side.tracks).error for side in (ours, theirs))
    allowed_m = max(FAR_WORSE * theirs_m, theirs_m + FAR_WORSE_M)
    return Finding(
        ours_m <= allowed_m,
        f"Judged by the truth of {points} gate track{'s' if points > 1 else ''}: mean error is {ours_m:.2f} m, "
        f"against {theirs_m:.2f} m (with so little truth, it may be up to {allowed_m:.2f} m).",
    )


def _explained(registry: Registry, new: Version, champion: int) -> Explained | None:
    """As its training found, if that was beside this champion; or else by the stored scans."""
    if not new.imported:
        found = msgspec.json.decode(registry.read_text(new.run_id, EXPLAINED_FILE), type=Explained | None)
        if found and found.champion == champion:
            return found
    with opened(registry.settings) as database:
        held_out = load_traffic(database, registry.config).held_out
    return explain(memory_of(registry, new.version), memory_of(registry, champion), champion, held_out)
