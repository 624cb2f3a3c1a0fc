"""A version's answers on the gate tracks, and what the console and `models` show of them."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from radiofix.flows.datasets.scans import to_tracks
from radiofix.flows.ingest.survey_map import as_cells, gridded
from radiofix.flows.training.registry import Registry
from radiofix.models.evaluation.comparison import Finding, Side
from radiofix.models.evaluation.metrics import errors_m, measure
from radiofix.models.inference.locator import Estimates, Locator
from radiofix.models.tracks import Tracks
from radiofix.store.evidence import Comparison, GateFigures, Reason, save_evidence

CELL_M = 2.0  # gate tracks are few, and a narrower cell would rest on a scan or two


@dataclass(frozen=True)
class Answers:
    version: int
    locator: Locator
    tracks: Tracks
    estimates: Estimates

    @classmethod
    def of(cls, registry: Registry, version: int, readings: pd.DataFrame) -> "Answers":
        locator = registry.locator(version)
        tracks = to_tracks(readings, locator.card.bin_s)[0].without_anchors(registry.ignored_anchors)
        return cls(version, locator, tracks, locator.follow(tracks))

    def side(self) -> Side:
        return Side(self.estimates, self.tracks)

    def figures(self) -> GateFigures:
        tracks = self.tracks
        floor = np.array([place.floor for place in tracks.places], float)[tracks.place]
        x_m, y_m, _ = tracks.xyz_m.T
        error_m = errors_m(self.estimates.xyz_m, tracks.xyz_m)
        errors = pd.DataFrame({"floor": floor, "x": x_m, "y": y_m, "error_m": error_m}).dropna(subset="error_m")
        percentiles_m = np.percentile(errors["error_m"], range(101)).round(3).tolist() if len(errors) else []
        cells = as_cells(gridded(errors, CELL_M)["error_m"].mean())
        return GateFigures(
            self.version, measure(self.estimates, tracks).known(), percentiles_m, list(cells), self._zones()
        )

    def _zones(self) -> dict[str, dict[str, int]]:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for true, given in zip(self.tracks.place.tolist(), self.estimates.place.tolist(), strict=True):
            if zone := self.tracks.places[true].zone:
                counts[zone][self.estimates.places[given].zone or ""] += 1
        return {zone: dict(given) for zone, given in counts.items()}


def save_comparison(
    registry: Registry, dataset: str, version: Answers, champion: Answers | None, findings: Sequence[Finding]
) -> None:
    reasons = [Reason(bool(finding.passed), finding.text) for finding in findings]
    beside = champion.figures() if champion else None
    compared = Comparison(dataset, time.time(), CELL_M, version.figures(), beside, reasons)
    save_evidence(registry.settings, registry.site, compared, version.version)
