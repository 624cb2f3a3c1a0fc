"""The MLflow flavour of a stored model. It loads by this module's name, so nothing is pickled."""

import warnings
from operator import attrgetter
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types.schema import Array, ColSpec, DataType, Map, Schema

from radiofix import __version__
from radiofix.models.inference.encoding import displacements
from radiofix.models.inference.locator import ALL_CORES, Estimates, Locator
from radiofix.types.scans import POSITION_COLUMNS

_KINDS = {**dict.fromkeys(["status", "zone", "runner_up_zone", "building"], "string"), "moving": "boolean"}
SIGNATURE = ModelSignature(
    inputs=Schema(
        [
            ColSpec(Map(DataType.double), "rssi"),
            ColSpec("double", "time", required=False),
            ColSpec("string", "track", required=False),
            ColSpec(Map(DataType.double), "age_s", required=False),
            ColSpec(Array(DataType.double), "moved_m", required=False),
        ]
    ),
    outputs=Schema([ColSpec(_KINDS.get(name, "double"), name, required=name == "status") for name in POSITION_COLUMNS]),
)


def position_table(estimates: Estimates) -> pd.DataFrame:
    rows = map(attrgetter(*POSITION_COLUMNS), estimates.positions())
    return pd.DataFrame(rows, columns=POSITION_COLUMNS).astype(dict.fromkeys(["x", "y", "z"], float))


class PyfuncModel:
    def __init__(self, folder: Path) -> None:
        self.locator = Locator(folder, threads=ALL_CORES)

    def predict(self, scans: pd.DataFrame) -> pd.DataFrame:
        """A position for each row, from that scan and the earlier ones of its track."""
        track = pd.factorize(scans["track"])[0] if "track" in scans else np.zeros(len(scans), int)
        if "time" in scans:
            time_s = scans["time"].to_numpy()
        else:
            time_s = scans.groupby(track).cumcount().to_numpy() * self.locator.card.period_s
        order = np.lexsort((time_s, track))
        ordered = scans.take(order).reindex(columns=["rssi", "age_s", "moved_m"])
        ages = [age if isinstance(age, dict) else None for age in ordered["age_s"]]
        moved_m = displacements([tuple(step) if np.shape(step) == (2,) else None for step in ordered["moved_m"]])
        codes = self.locator.encode(ordered["rssi"].tolist(), ages)
        first, row = np.searchsorted(track[order], track), np.argsort(order)
        estimates = self.locator.estimate(codes, time_s[order], first, row, moved_m)
        return position_table(estimates).set_index(scans.index)


def save_pyfunc(folder: Path, path: Path) -> None:
    requirements = [f"radiofix[platform]=={__version__}"]
    with warnings.catch_warnings(action="ignore"):  # it asks for an input example, to infer what SIGNATURE states
        mlflow.pyfunc.save_model(
            path, loader_module=__name__, data_path=folder, signature=SIGNATURE, pip_requirements=requirements
        )


def _load_pyfunc(data_path: str) -> PyfuncModel:  # the name that MLflow calls
    return PyfuncModel(Path(data_path))
