"""What a version must pass to become the champion."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from radiofix.errors import RefusedError
from radiofix.flows.anchored.drift import drift_of, drifted_readings
from radiofix.flows.anchored.judging import judge_without_survey, too_little_truth
from radiofix.flows.datasets.manifests import Dataset, current_dataset, load_readings
from radiofix.flows.datasets.splits import TrackRecord
from radiofix.flows.training.registry import Registry, Version
from radiofix.flows.versions.comparisons import Answers, save_comparison
from radiofix.flows.versions.lineage import learned_excluded, learned_tracks
from radiofix.models.catalogue import FROM_ANCHORS
from radiofix.models.evaluation.comparison import Finding, compare_models
from radiofix.models.evaluation.metrics import latency_ms
from radiofix.models.inference.locator import Locator
from radiofix.models.readings import Readings
from radiofix.models.tracks import Place, Tracks
from radiofix.runtime.outages import raise_outage
from radiofix.store.evidence import Comparison, load_evidence

MAX_LATENCY_MS = 100.0  # a beacon's interval: a slower model cannot keep up with even one device
PROBE_SCANS = 20
OUTDATED_ALLOWANCE = 1.5  # times the error of a champion that has to go; beyond it, the challenger is simply poor


def run_gate(registry: Registry, challenger: int, champion: int | None) -> list[Finding]:
    """Both are judged on today's gate tracks. What was found is kept for the console and `models`."""
    dataset = current_dataset(registry.settings, registry.site)
    new, old = registry.version(challenger), registry.version(champion) if champion else None
    if new.model == FROM_ANCHORS and too_little_truth(dataset):
        locator = registry.locator(challenger)
        packaged = _packaged(registry, challenger, locator, _made_up(locator))
        return judge_without_survey(registry, dataset, new, old, packaged)
    if not dataset.tracks and old is None:  # an imported version, at a site with no survey
        locator = registry.locator(challenger)
        return [Finding(True, "The site had no champion."), _packaged(registry, challenger, locator, _made_up(locator))]
    records = unseen_gate_tracks(registry, dataset, *filter(None, (new, old)))
    readings = load_readings(registry.settings, registry.site, records)
    if drift_db := drift_of(registry, new):  # both are judged on the tracks as they would be heard today
        readings = drifted_readings(readings, drift_db)
    ours, theirs = Answers.of(registry, challenger, readings), None
    if old is None:
        findings = [Finding(True, "The site had no champion.")]
    else:
        theirs = Answers.of(registry, old.version, readings)
        findings = _beside_champion(registry, new, old, ours, theirs, dataset.weights(records))
    findings.append(_packaged(registry, challenger, ours.locator, ours.tracks))
    save_comparison(registry, dataset.hash, ours, theirs, findings)
    return findings


def unseen_gate_tracks(registry: Registry, dataset: Dataset, *versions: Version) -> list[TrackRecord]:
    """A track never changes split here, but another installation may have trained an imported version on it."""
    seen = {track for version in versions if version.imported for track in learned_tracks(registry, version)}
    if records := [track for track in dataset.split("gate") if track.id not in seen]:
        return records
    if dataset.split("gate"):
        cause = "The imported version was trained on every gate track"
    else:
        cause = "Every gate track is excluded" if dataset.tracks else "The site has no survey"
    raise RefusedError(f"{cause}, so nothing can be judged. Add a survey, or use --force.")


def compare_version(registry: Registry, version: int) -> None:
    """Bring a version's comparison up to date with the dataset and the champion."""
    settings, site, champion = registry.settings, registry.site, registry.champion()
    dataset, stored = current_dataset(settings, site), load_evidence(settings, site, Comparison, version)
    if stored and stored.holds_for(dataset.hash, champion):
        return
    if version != champion:
        run_gate(registry, version, champion)
    elif dataset.split("gate"):
        readings = load_readings(settings, site, unseen_gate_tracks(registry, dataset, registry.version(version)))
        save_comparison(registry, dataset.hash, Answers.of(registry, version, readings), None, [])


def compare_aliases(registry: Registry) -> None:
    """So that readers, who can start no job, find the champion and the challenger judged."""
    for version in set(registry.aliases().values()):
        with suppress(RefusedError):  # there is no track to judge it on
            compare_version(registry, version)


def _beside_champion(
    registry: Registry, new: Version, old: Version, ours: Answers, theirs: Answers, weights: np.ndarray
) -> list[Finding]:
    """Gate tracks seldom show the harm of a walk that someone has excluded, so that decides before the figures do."""
    new_count, old_count = learned_excluded(registry, new), learned_excluded(registry, old)
    if new_count >= old_count:
        findings = list(compare_models(ours.side(), theirs.side(), weights))
        if new_count > old_count:
            findings.append(Finding(False, f"It learned from {new_count} of the tracks that are now excluded."))
        return findings
    outdated = f"Version {old.version} learned from {old_count} of the tracks that are now excluded"
    if new.model == old.model and old.settings.items() <= new.settings.items():  # a method may have gained a setting
        return [Finding(True, f"{outdated}, and this is the same method and settings without them.")]
    findings = list(compare_models(ours.side(), theirs.side(), weights, OUTDATED_ALLOWANCE))
    return [Finding(True, f"{outdated}, so it need not be beaten."), *findings]


def _packaged(registry: Registry, version: int, locator: Locator, tracks: Tracks) -> Finding:
    import mlflow.pyfunc

    probe = tracks.take(np.arange(min(len(tracks), PROBE_SCANS)))
    # The packaged model is sent dBm alone.
    probe = replace(probe, readings=replace(probe.readings, age_s=None), moved_m=None).renamed(locator.card.successors)
    with registry.downloaded(version) as model:
        try:
            scans = pd.DataFrame({"rssi": probe.heard(), "time": probe.time_s, "track": probe.track.astype(str)})
            answered_m = mlflow.pyfunc.load_model(str(model)).predict(scans)[["x", "y"]].to_numpy()
        except Exception as error:  # whatever goes wrong there would go wrong for a user
            raise_outage(error)
            return Finding(False, f"The packaged model does not run: {error}")
    expected_m = np.array([[at.x, at.y] for at in locator.follow(probe).positions()], float)
    if not np.allclose(answered_m, expected_m, rtol=0, atol=1e-3, equal_nan=True):
        return Finding(False, "The packaged model answers differently from the one that was judged.")
    took_ms = latency_ms(locator, probe)
    text = f"The packaged model answers the same, in {took_ms:.1f} ms a scan (it may take {MAX_LATENCY_MS:.0f} ms)."
    return Finding(took_ms <= MAX_LATENCY_MS, text)


def _made_up(locator: Locator) -> Tracks:
    """Scans of its anchors at random strengths, which are enough to show that it runs."""
    anchors, count = locator.card.anchors, PROBE_SCANS
    readings = Readings.of_dense(np.random.default_rng(0).integers(-90, -40, (count, len(anchors))).astype(np.float32))
    zeros = np.zeros(count, int)
    return Tracks(
        anchors, (Place(),), readings, np.arange(count, dtype=float), zeros, np.full((count, 3), np.nan), zeros
    )
