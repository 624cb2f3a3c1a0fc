"""The platform's headline figures, through the command line with default settings. Run it with nothing else running.

python benchmarks/spine.py [wifi220] [wifine] [tetam] [agreement] [start]
"""

import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from commands import run, started, timed
from surveys import readings, report, splits, survey, train

from radiofix import Client, Scan
from radiofix.db.framework_databases import mlflow_uri
from radiofix.flows.datasets.manifests import Splits
from radiofix.flows.datasets.scans import to_tracks
from radiofix.flows.studies.protocols import set_exam
from radiofix.models.evaluation.metrics import in_right_cell
from radiofix.settings import Settings


def train_and_judge(site: str, method: str, on: str, against: str) -> None:
    _, train_s = timed("train", site, survey(on), "--model", method)
    output, evaluate_s = timed("evaluate", site, survey(against), "--json")
    figures = {
        key: value for key, value in json.loads(output).items() if key in ("n", "mean_m", "p95_m", "radius_coverage")
    }
    report(f"{method}: {on} to {against}", **figures, train_s=train_s, evaluate_s=evaluate_s)


def wifi220() -> None:
    train_and_judge("office", "tcn", "wifi220/train", "wifi220/val")


def wifine() -> None:
    train_and_judge("campus", "tcn", "wifine/train", "wifine/val")


def tetam() -> None:
    train_and_judge("hall", "cnn1d", "tetam/set_1", "tetam/tracks")
    data = splits("tetam/set_1")
    exam = set_exam("time", data, None, seed=0)
    by_time = Splits(exam.train, exam.validation, exam.test, data.bin_s)
    for name, model in (
        ("frame=32 offset_db=1", train(by_time, "cnn1d", frame=32, offset_db=1)),
        ("paper preset", train(by_time, "cnn1d", paper=True)),
    ):
        estimates, frames = exam.judge(model.locator, exam.test)
        right = float(in_right_cell(estimates.xyz_m, frames).mean())
        report(f"cnn1d, {name}: tetam/set_1 split by time", frames=len(frames), points_right=right)


def agreement() -> None:
    """The largest difference between the API, the command line and pyfunc, over every scan of wifi220's val."""
    settings, out = Settings.load(), Path(os.environ["RADIOFIX_HOME"]) / "val.csv"
    tracks, _ = to_tracks(readings("wifi220/val"), 5.0)
    heard = tracks.heard()
    scans = [Scan(rssi=rssi, time=time_s) for rssi, time_s in zip(heard, tracks.time_s.tolist(), strict=True)]
    timed("locate", "office", survey("wifi220/val"), "--out", out)
    with started("serve") as (url, _), Client(url, run("token", "create", "--role", "reader")["token"]) as client:
        recent = [scans[max(first, row - 11) : row + 1] for row, first in enumerate(tracks.first)]
        api_m = [[at.x, at.y, at.z] for at in client.locate("office", recent).positions]
    import mlflow

    mlflow.set_tracking_uri(mlflow_uri(settings))

    table = pd.DataFrame({"rssi": heard, "time": tracks.time_s, "track": tracks.track.astype(str)})
    answers = [mlflow.pyfunc.load_model("models:/office@champion").predict(table), pd.read_csv(out)]
    spread_m = np.ptp([api_m, *(answer[["x", "y", "z"]].to_numpy() for answer in answers)], axis=0)
    report("API, locate and pyfunc", n=len(scans), largest_difference_mm=1000 * float(spread_m.max()))


def start() -> None:
    report("--help", seconds=statistics.median(timed("--help")[1] for _ in range(11)))
    report("demo (simulated)", **run("demo"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["RADIOFIX_HOME"] = home
        for part in (wifi220, agreement, wifine, tetam, start):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part()
