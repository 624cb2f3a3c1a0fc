"""What a version must pass to become the champion."""

from dataclasses import replace

import mlflow.pyfunc
import numpy as np
import pandas as pd

from radiofix.errors import RefusedError
from radiofix.flows.datasets.manifests import current_dataset, load_readings
from radiofix.flows.datasets.scans import to_tracks
from radiofix.flows.training.registry import Registry
from radiofix.models.evaluation.comparison import Finding, Side, duel
from radiofix.models.evaluation.metrics import latency_ms
from radiofix.models.inference.locator import Locator
from radiofix.models.tracks import Tracks
from radiofix.runtime.outages import raise_outage

MAX_LATENCY_MS = 100.0  # a beacon's interval: a slower model cannot keep up with even one device
PROBE_SCANS = 20


def run_gate(registry: Registry, challenger: int, champion: int | None) -> list[Finding]:
    """Both are judged on today's gate tracks. A track never changes split, so neither has trained on them."""
    dataset = current_dataset(registry.settings, registry.site)
    if not (records := dataset.split("gate")):
        raise RefusedError("Every gate track is excluded, so nothing can be judged. Add a survey, or use --force.")
    readings = load_readings(registry.settings, registry.site, records)

    def scans_for(locator: Locator) -> Tracks:
        return to_tracks(readings, locator.card.bin_s)[0]

    def side(locator: Locator) -> Side:
        tracks = scans_for(locator)
        return Side(locator.follow(tracks), tracks)

    locator = registry.locator(challenger)
    packaged = _packaged(f"models:/{registry.site}/{challenger}", locator, scans_for(locator))
    if champion is None:
        return [Finding(True, "The site had no champion."), packaged]
    return [*duel(side(locator), side(registry.locator(champion)), dataset.weights(records)), packaged]


def _packaged(uri: str, locator: Locator, tracks: Tracks) -> Finding:
    probe = tracks.take(np.arange(min(len(tracks), PROBE_SCANS)))
    # The packaged model is sent dBm alone.
    probe = replace(probe, readings=replace(probe.readings, age_s=None), moved_m=None).renamed(locator.card.successors)
    try:
        scans = pd.DataFrame({"rssi": probe.heard(), "time": probe.time_s, "track": probe.track.astype(str)})
        answered_m = mlflow.pyfunc.load_model(uri).predict(scans)[["x", "y"]].to_numpy()
    except Exception as error:  # whatever goes wrong there would go wrong for a user
        raise_outage(error)
        return Finding(False, f"The packaged model does not run: {error}")
    expected_m = np.array([[at.x, at.y] for at in locator.follow(probe).positions()], float)
    if not np.allclose(answered_m, expected_m, rtol=0, atol=1e-3, equal_nan=True):
        return Finding(False, "The packaged model answers differently from the one that was judged.")
    took_ms = latency_ms(locator, probe)
    return Finding(took_ms <= MAX_LATENCY_MS, f"The packaged model answers the same, in {took_ms:.1f} ms a scan.")
