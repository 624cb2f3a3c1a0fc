"""What the accuracy benchmarks share: the public surveys, split and trained on exactly as `radiofix train` does."""

import os
import re
import tarfile
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec
import pandas as pd

from radiofix.flows.datasets.manifests import Splits, current_dataset, load_splits
from radiofix.flows.datasets.scans import to_tracks
from radiofix.flows.readers import read_survey
from radiofix.models.evaluation.metrics import Metrics, measure
from radiofix.models.inference.locator import Locator
from radiofix.models.methods import method_options
from radiofix.models.tracks import Tracks
from radiofix.models.training.fitting import fit_model
from radiofix.settings import Settings

ARCHIVES = Path(os.environ.get("RADIOFIX_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
SCRATCH = Path(tempfile.gettempdir()) / f"radiofix-benchmarks-{os.getuid()}"  # kept between runs; safe to delete


def survey(path: str) -> Path:
    """The folder for a path such as "tetam/set_1"."""
    name = path.partition("/")[0]
    if not (SCRATCH / name).exists():
        with tarfile.open(ARCHIVES / f"{name}.tar.xz") as tar:
            tar.extractall(SCRATCH, filter="data")
    return SCRATCH / path


@cache
def readings(path: str) -> pd.DataFrame:
    return read_survey([survey(path)])


@cache
def splits(path: str) -> Splits:
    settings, site = Settings.load(home=str(SCRATCH / "home")), re.sub(r"\W", "-", path)
    if not current_dataset(settings, site).tracks:
        from radiofix.flows.ingest.ingesting import check_and_store

        check_and_store(settings, site, readings(path))
    return load_splits(settings, site, current_dataset(settings, site))


@dataclass(frozen=True)
class Model:
    locator: Locator
    cpu_s: float
    wall_s: float
    validation: Metrics

    def tracks(self, path: str) -> Tracks:
        return to_tracks(readings(path), self.locator.card.bin_s)[0]

    def judge(self, on: str | Tracks, hindsight: bool = False) -> Metrics:
        tracks = self.tracks(on) if isinstance(on, str) else on
        return measure(self.locator.follow(tracks, hindsight=hindsight), tracks)


def train(on: str | Splits, method: str, paper: bool = False, **changes: object) -> Model:
    data = splits(on) if isinstance(on, str) else on
    options = method_options(method, changes, paper)
    with tempfile.TemporaryDirectory() as folder:
        cpu_s, wall_s = time.process_time(), time.perf_counter()
        fitted = fit_model(method, options, data.train, data.validation, data.bin_s, Path(folder))
        return Model(
            Locator(Path(folder)), time.process_time() - cpu_s, time.perf_counter() - wall_s, fitted.validation
        )


def report(name: str, **figures: object) -> None:
    """One JSON line for each measurement."""
    rounded = {key: round(float(value), 3) if isinstance(value, float) else value for key, value in figures.items()}
    print(msgspec.json.encode({"name": name, **rounded}).decode(), flush=True)
