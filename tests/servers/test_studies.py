import signal
import subprocess
import sys

from radiofix.runtime.frameworks import open_mlflow
from radiofix.settings import Settings


def test_compare_registers_each_method_and_tune_promotes_its_best(platform, office_files):
    rows = platform.run("compare", "study", office_files, "--model", "fnn,wknn", "--set", "epochs=1")
    assert [(row["model"], row["version"]) for row in rows] == [("wknn", 2), ("fnn", 1)]
    assert rows[0]["metrics"]["mean_m"] < rows[1]["metrics"]["mean_m"]

    tuned = platform.run("tune", "study", "--model", "wknn", "--trials", 6, "--set", "average=1")
    assert (tuned["trials"], tuned["version"], tuned["promoted"]) == (6, 3, True)
    assert tuned["best_error"] < tuned["default_error"]
    assert set(tuned["settings"]) == {"k", "representation"}


def test_reproduce_carries_on_after_an_interruption(platform):
    command = [sys.executable, "-m", "radiofix", "reproduce", "ble", "--quick"]
    with subprocess.Popen(command, env=platform.environment, stderr=subprocess.PIPE, text=True) as first:
        next(line for line in first.stderr if line.startswith("Kernel size"))
        first.send_signal(signal.SIGKILL)
    done = platform.run("reproduce", "ble", "--quick")
    assert "simulated" in done["title"]
    assert done["resumed"] >= 5
    assert [row["label"] for row in done["tables"]["Kernel size (figure 11)"]] == ["3", "6", "12"]
    mlflow = open_mlflow(Settings(platform.path))
    [experiment] = mlflow.search_experiments(filter_string="name LIKE 'reproduce-ble-%'")
    trials = [run for run in mlflow.search_runs([experiment.experiment_id]) if "trial" in run.data.tags]
    assert len({run.data.tags["mlflow.parentRunId"] for run in trials}) == 1
    assert sum(run.info.status == "FINISHED" for run in trials) == done["ran"] + done["resumed"]
