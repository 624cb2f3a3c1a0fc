"""A model run over files, with no server. No scan is dropped and no check applies."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from radiofix.errors import InputError
from radiofix.flows.datasets.scans import to_tracks
from radiofix.flows.pyfunc import position_table
from radiofix.flows.readers import read_survey
from radiofix.flows.readers.hints import Hints
from radiofix.models.evaluation.metrics import Metrics, measure
from radiofix.models.inference.locator import Estimates, Locator
from radiofix.models.inference.stillness import steadied_tracks
from radiofix.models.inference.zoning import in_zones
from radiofix.models.tracks import Tracks
from radiofix.store.sites import Site
from radiofix.types.zones import ZoneMap


@dataclass(frozen=True)
class Located:
    tracks: Tracks
    estimates: Estimates
    origin: pd.DataFrame  # the file, line and device of each scan

    def metrics(self) -> Metrics:
        if not self.estimates.heard.any():
            raise InputError("No scan hears an anchor that the model knows. Are these files from this site?")
        metrics = measure(self.estimates, self.tracks)
        if metrics.mean_m is None and metrics.zone_accuracy is None:
            raise InputError("The files have no truth to compare with. `radiofix locate` needs none.")
        return metrics

    def table(self) -> pd.DataFrame:
        scans = self.origin.assign(track=self.tracks.track, time=self.tracks.time_s)
        floors = dict.fromkeys(["floor", "runner_up_floor"], "Int64")
        return pd.concat([scans, position_table(self.estimates).astype(floors)], axis=1)


def locate_files(
    locator: Locator,
    paths: Sequence[Path],
    site: Site | None = None,
    hints: Hints | None = None,
    hindsight: bool = False,
) -> Located:
    readings = read_survey(paths, hints, site.tie if site else None)
    tracks, first = to_tracks(readings, locator.card.bin_s)
    origin = readings[["file", "line", "device"]].take(first).reset_index(drop=True)
    estimates = locator.follow(tracks, hindsight=hindsight)
    if not hindsight:
        estimates = steadied_tracks(estimates, tracks)
    return Located(tracks, in_zones(estimates, ZoneMap(site.zones)) if site and site.zones else estimates, origin)
