"""A survey as it would be heard today, with the drift that use has shown added to each anchor's readings."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from radiofix.flows.datasets.manifests import Splits
from radiofix.flows.training.recipes import recipe_of
from radiofix.flows.training.registry import Registry, Version
from radiofix.models.tracks import Tracks
from radiofix.types.signals.binning import is_heard


def drift_of(registry: Registry, version: Version) -> dict[str, float]:
    return recipe_of(registry, version).drift_db if version.recipe and not version.imported else {}


def drift_note(drift_db: Mapping[str, float]) -> str:
    listed = ", ".join(f"{anchor} by {by_db:+.0f} dB" for anchor, by_db in list(drift_db.items())[:10])
    more = f", and {len(drift_db) - 10:,} more" if len(drift_db) > 10 else ""
    return f"Use shows that anchors have drifted since the survey, which is corrected to match: {listed}{more}."


def drifted(tracks: Tracks, drift_db: Mapping[str, float]) -> Tracks:
    if not drift_db:
        return tracks
    by_db = np.array([drift_db.get(anchor, 0) for anchor in tracks.anchors], np.float32)
    readings = replace(tracks.readings, rssi_dbm=tracks.readings.rssi_dbm + by_db[tracks.readings.anchor])
    return replace(tracks, readings=readings.where(is_heard(readings.rssi_dbm)))


def drifted_splits(splits: Splits, drift_db: Mapping[str, float]) -> Splits:
    train, validation, gate = (drifted(tracks, drift_db) for tracks in (splits.train, splits.validation, splits.gate))
    return Splits(train, validation, gate, splits.bin_s)


def drifted_readings(readings: pd.DataFrame, drift_db: Mapping[str, float]) -> pd.DataFrame:
    by_db = readings["anchor"].map(drift_db).astype(float).fillna(0)
    return readings.assign(rssi_dbm=readings["rssi_dbm"] + by_db * is_heard(readings["rssi_dbm"].to_numpy()))
