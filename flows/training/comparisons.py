"""Works out what the console shows of a version and of a site, and keeps it."""

import time
from contextlib import suppress

import numpy as np
import pandas as pd

from radiofix.errors import RefusedError
from radiofix.flows.datasets.manifests import current_dataset, load_readings
from radiofix.flows.datasets.scans import to_tracks
from radiofix.flows.ingest.survey_map import as_cells, gridded, map_survey
from radiofix.flows.training.gate import run_gate
from radiofix.flows.training.registry import Registry
from radiofix.flows.upkeep.health import check_health
from radiofix.models.evaluation.metrics import errors_m, measure
from radiofix.store.evidence import Checkup, Comparison, Reason, Showing, load_evidence, save_evidence
from radiofix.types.health import Health

CELL_M = 2.0  # gate tracks are few, and a narrower cell would rest on a scan or two


def compare_version(registry: Registry, version: int) -> None:
    """Bring a version's comparison up to date with the dataset and the champion."""
    settings, site, champion = registry.settings, registry.site, registry.champion()
    dataset, stored = current_dataset(settings, site), load_evidence(settings, site, Comparison, version)
    if stored and stored.holds_for(dataset.hash, champion):
        return
    findings = [] if version == champion else run_gate(registry, version, champion)
    if not (records := dataset.split("gate")):
        return
    readings = load_readings(settings, site, records)
    beside = _showing(registry, champion, readings) if champion and champion != version else None
    reasons = [Reason(bool(finding.passed), finding.text) for finding in findings]
    compared = Comparison(dataset.hash, time.time(), CELL_M, _showing(registry, version, readings), beside, reasons)
    save_evidence(settings, site, compared, version)


def check_site(registry: Registry) -> Health:
    """Renew the site's checkup and its survey's map."""
    health = check_health(registry)
    save_evidence(registry.settings, registry.site, Checkup(time.time(), health))
    map_survey(registry.settings, registry.site)
    return health


def compare_aliases(registry: Registry) -> None:
    """So that readers, who can start no job, find the champion and the challenger judged."""
    for version in set(registry.aliases().values()):
        with suppress(RefusedError):  # every gate track is excluded
            compare_version(registry, version)


def _showing(registry: Registry, version: int, readings: pd.DataFrame) -> Showing:
    locator = registry.locator(version)
    tracks = to_tracks(readings, locator.card.bin_s)[0]
    estimates = locator.follow(tracks)
    floor = np.array([place.floor for place in tracks.places], float)[tracks.place]
    x_m, y_m, _ = tracks.xyz_m.T
    errors = pd.DataFrame({"floor": floor, "x": x_m, "y": y_m, "error_m": errors_m(estimates.xyz_m, tracks.xyz_m)})
    errors = errors.dropna(subset="error_m")
    percentiles_m = np.percentile(errors["error_m"], range(101)).round(3).tolist() if len(errors) else []
    cells = as_cells(gridded(errors, CELL_M)["error_m"].mean())
    return Showing(version, measure(estimates, tracks).known(), percentiles_m, list(cells))
