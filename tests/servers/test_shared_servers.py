"""Two installations on a team's own MLflow and Prefect servers, which already hold other work."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import httpx
import numpy as np
import psutil
import pytest
from mlflow import MlflowClient

from radiofix import Client, DeviceScan
from radiofix.runtime.ports import claim_port
from radiofix.scheduler.client import PrefectApi
from radiofix.settings import Settings
from radiofix.simulation.office import office_radio, office_walk

SIGN_IN = "team:their-own-password"
THEIR_FLOW = """
import json, os, sys
import mlflow, prefect

before = dict(os.environ), mlflow.get_tracking_uri()
from radiofix.flows.api import ingest, retrain, train

@prefect.flow(name="their-nightly")
def nightly():
    ingest("office", sys.argv[1:])
    return train("office", model="wknn"), retrain("office")

trained, again = nightly()
assert (dict(os.environ), mlflow.get_tracking_uri()) == before
print(json.dumps([trained.version, trained.promoted, again.trained]))
"""
NOTEBOOK = """
import json, sys, mlflow, pandas
model = mlflow.pyfunc.load_model(sys.argv[1])
print(json.dumps(model.predict(pandas.DataFrame({"rssi": [json.loads(sys.argv[2])]}))["x"][0]))
"""


def answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, timeout=30).is_success


@contextmanager
def server(folder, arguments, environment):
    """Started by its own command, with nothing of radiofix's."""
    port = claim_port("127.0.0.1", 0)
    command = [sys.executable, "-m", *arguments, "--host=127.0.0.1", f"--port={port}"]
    with (folder / f"{arguments[0]}.log").open("w") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | environment, stdout=log, stderr=log, start_new_session=True
        )
    process.url = f"http://127.0.0.1:{port}"
    try:
        yield process
    finally:
        stop(process)


def stop(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Team:
    """Their servers, with a model, an experiment and a deployment that have our site's name."""

    def __init__(self, folder, mlflow, prefect):
        self.folder, self.mlflow_server, self.prefect_url = folder, mlflow, prefect.url
        self.mlflow = MlflowClient(mlflow.url, mlflow.url)
        self.prefect = httpx.Client(base_url=f"{prefect.url}/api", auth=tuple(SIGN_IN.split(":")), timeout=60)
        self.settings = {
            "RADIOFIX_MLFLOW_URL": mlflow.url,
            "RADIOFIX_PREFECT_URL": prefect.url,
            "PREFECT_API_AUTH_STRING": SIGN_IN,
        }
        self.run = self.mlflow.create_run(self.mlflow.create_experiment("office"), start_time=1).info
        self.mlflow.log_text(self.run.run_id, "flavors: {sklearn: {}}", "model/MLmodel")
        self.mlflow.create_registered_model("office")
        self.mlflow.create_model_version("office", f"{self.run.artifact_uri}/model", self.run.run_id)
        self.mlflow.set_registered_model_alias("office", "champion", 1)
        flow = self.post("flows/", {"name": "retrain"})["id"]
        self.post("deployments/", {"flow_id": flow, "name": "office", "parameters": {"theirs": True}})

    def post(self, path, body=None):
        """As any client of a plain Prefect must, ours tries again after a 503."""
        with PrefectApi(Settings(self.folder, prefect_url=self.prefect_url), f"{self.prefect_url}/api") as prefect:
            return prefect.post(path, body)

    def schedules(self):
        """The cron lines of each site's deployment, by its name."""
        found = self.post("deployments/filter", {"flows": {"name": {"any_": ["retrain"]}}})
        return {one["name"]: [entry["schedule"]["cron"] for entry in one["schedules"]] for one in found}

    def own_work(self):
        return (
            self.mlflow.get_registered_model("office"),
            self.mlflow.get_run(self.run.run_id).info,
            self.mlflow.list_artifacts(self.run.run_id, "model"),
            self.prefect.get("deployments/name/retrain/office").json(),
        )

    def python(self, program, *arguments, environment=()):
        """A program of theirs, with their usual variables."""
        theirs = {
            "MLFLOW_TRACKING_URI": self.mlflow_server.url,
            "PREFECT_API_URL": str(self.prefect.base_url).rstrip("/"),
            "PREFECT_HOME": str(self.folder / "laptop"),
        }
        command = [sys.executable, "-c", program, *map(str, arguments)]
        done = subprocess.run(command, env=os.environ | dict(environment) | theirs, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture
def team(tmp_path, eventually, monkeypatch):
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", SIGN_IN)
    mlflow = ["mlflow", "server", "--workers=1", "--backend-store-uri=sqlite:///team.db"]
    prefect = {"PREFECT_HOME": str(tmp_path), "PREFECT_SERVER_API_AUTH_STRING": SIGN_IN, "PREFECT_UI_ENABLED": "false"}
    with (
        server(tmp_path, mlflow, {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}) as tracking,
        server(tmp_path, ["prefect", "server", "start"], prefect) as orchestration,
    ):
        eventually(lambda: answers(f"{tracking.url}/health") and answers(f"{orchestration.url}/api/health"), 400)
        yield Team(tmp_path, tracking, orchestration)


def test_staging_and_production_share_a_teams_servers(team, new_home, office_files, webhook, tmp_path, eventually):
    before, walks = team.own_work(), sorted(office_files.iterdir())[:8]
    staging = new_home(team.settings | {"RADIOFIX_ENVIRONMENT": "staging"})
    production = new_home(team.settings | {"RADIOFIX_WATCH_S": "5"})
    walk = office_walk(office_radio(), np.random.default_rng(5), 120)

    # Their own flow trains in staging, and the version moves to production.
    assert team.python(THEIR_FLOW, *walks, environment=staging.environment) == [1, True, False]
    subflows = team.post("flow_runs/filter", {"flow_runs": {"parent_task_run_id": {"is_null_": False}}})
    assert {run["name"] for run in subflows} == {"ingest-office", "train-office", "retrain-office"}
    staging.run("export-model", "office", "--out", tmp_path / "model.zip")
    production.run("site", "create", "office", "--set", f"webhook={webhook.url}")
    assert production.run("import-model", "office", tmp_path / "model.zip")["promoted"]
    assert not production.run("train", "office", *walks, "--model", "fnn", "--set", "epochs=1")["promoted"]
    name = production.run("models", "office")[0]["name"]
    assert not list(production.path.glob("mlflow/**/*.*"))

    schedules_stay_apart(team, staging, production, name)
    their_busy_server_is_waited_for(team)
    token = production.run("token", "create", "--role", "admin")["token"]
    with production.start("up") as up, Client(up.urls["api"], token) as client:
        headers = {"authorization": f"Bearer {token}"}
        api = httpx.Client(base_url=f"{up.urls['api']}/v1/sites/office", headers=headers, timeout=60)
        scan = walk.scans("cart")[0]
        body = {"tracks": [{"scans": [{"rssi": scan.rssi}]}]}
        in_notebook = team.python(NOTEBOOK, f"models:/{name}@champion", json.dumps(scan.rssi))
        assert api.post("locate", json=body).json()["positions"][0]["x"] == pytest.approx(in_notebook, abs=1e-3)
        assert api.post("locate?alias=challenger", json=body).json()["model"]["version"] == 2

        a_poor_canary_is_ended(production, client, walk, webhook, eventually)
        a_failed_night_is_shown(team, production, api, name, eventually)
        changes_in_mlflow_are_recorded(team, production, client, name, webhook, eventually)
        job = orphan_a_job(api, up, eventually)
    with production.start("worker"):
        assert team.prefect.get(f"flow_runs/{job}").json()["state_type"] == "CRASHED"

    # A new name for an installation or a site takes its things along, and removal takes only its own.
    production.environment["RADIOFIX_ENVIRONMENT"] = "production"
    production.run("site", "rename", "office", "depot")
    assert [version["name"] for version in production.run("models", "depot")] == ["radiofix.production.depot"] * 2
    staging.run("site", "remove", "office", "--yes")
    assert team.schedules() == {"office": [], "radiofix.production.depot": ["0 4 1 1 *"]}
    assert {model.name for model in team.mlflow.search_registered_models()} == {"office", "radiofix.production.depot"}
    assert team.own_work() == before

    production.run("promote", "depot", 1, "--force", "--expect", 0)
    with production.start("serve") as serving, Client(serving.urls["api"], token) as client:
        stop(team.mlflow_server)
        assert "MLflow (RADIOFIX_MLFLOW_URL) does not answer" in production.run("models", "depot", status=1)["error"]
        assert client.send("depot", [scan]).positions[0].status == "ok"


def schedules_stay_apart(team, staging, production, name):
    production.run("schedule", "office", "--cron", "0 4 1 1 *", "--on-data", "--model", "wknn")
    [saved] = staging.run("schedule", "office", "--cron", "30 2 * * *", "--timezone", "Europe/Berlin")
    assert "never comes" in staging.run("schedule", "office", "--cron", "0 3 31 2 *", status=1)["error"]
    assert team.schedules() == {"office": [], "radiofix.staging.office": ["30 2 * * *"], name: ["0 4 1 1 *"]}
    deployment = team.prefect.get("deployments/name/retrain/radiofix.staging.office").json()
    assert list(deployment["parameter_openapi_schema"]["properties"]) == ["site", "method", "changes"]
    assert deployment["work_pool_name"] == "radiofix.staging"

    # In Berlin, 02:30 does not exist on 28 March 2100, and comes twice on 31 October.
    berlin = ZoneInfo("Europe/Berlin")
    assert datetime.fromtimestamp(saved["next_run"], berlin).minute == 30
    for eve, hours in ((datetime(2100, 3, 27), [2, 3, 2]), (datetime(2100, 10, 30), [2, 2, 2])):
        start, end = (day.replace(tzinfo=berlin).isoformat() for day in (eve, eve + timedelta(days=3)))
        team.post(f"deployments/{deployment['id']}/schedule", {"start_time": start, "end_time": end, "min_runs": 9})
        span = {"flow_runs": {"expected_start_time": {"after_": start, "before_": end}}}
        runs = team.post("flow_runs/filter", span | {"sort": "EXPECTED_START_TIME_ASC"})
        assert [datetime.fromisoformat(run["expected_start_time"]).astimezone(berlin).hour for run in runs] == hours


def their_busy_server_is_waited_for(team):
    deployment = team.post("deployments/", {"flow_id": team.post("flows/", {"name": "busy"})["id"], "name": "busy"})
    with ThreadPoolExecutor(4) as callers:
        runs = list(callers.map(team.post, [f"deployments/{deployment['id']}/create_flow_run"] * 20, [{}] * 20))
    stored = team.post("flow_runs/filter", {"flows": {"name": {"any_": ["busy"]}}})
    assert sorted(run["id"] for run in runs) == sorted(run["id"] for run in stored)


def a_poor_canary_is_ended(production, client, walk, webhook, eventually):
    production.run("canary", "office", 2, "--devices", "cart")
    both = [DeviceScan(device=device, rssi=walk.scans(device)[0].rssi) for device in ("cart", "other")]
    eventually(lambda: [at.model and at.model.version for at in client.send("office", both).positions] == [2, 1])
    client.send("office", walk.scans("walker"))
    [alert] = eventually(lambda: [one for one in webhook.messages if one["event"] == "canary ended"], 400)
    assert "clearly worse" in alert["text"]
    eventually(lambda: client.send("office", both[:1]).model.version == 1)


def a_failed_night_is_shown(team, production, api, name, eventually):
    assert production.run("exclude", "office", "--area", "-99,-99", "99,99")["tracks"] == 0
    [job] = eventually(lambda: [job for job in api.get("jobs").json()["jobs"] if job["state"] == "failed"], 400)
    assert (job["who"], job["order"]) == ("schedule", {"kind": "retrain"})
    deployment = team.prefect.get(f"deployments/name/retrain/{name}").json()
    team.post(f"deployments/{deployment['id']}/pause_deployment")
    schedule = production.run("status", "office")["schedule"]
    assert (schedule["paused"], schedule["next_run"], schedule["last_run"]["text"]) == (True, None, job["text"])
    last = production.run("journal", "office")[-1]
    assert (last["action"], last["reason"], "excluded" in job["text"]) == ("failed", job["text"], True)
    production.run("exclude", "office", "--area", "-99,-99", "99,99", "--undo")


def changes_in_mlflow_are_recorded(team, production, client, name, webhook, eventually):
    for version in (2, 1):
        team.mlflow.set_registered_model_alias(name, "champion", version)
        eventually(lambda: client.locate("office", []).model.version == version)  # noqa: B023
    team.mlflow.delete_registered_model_alias(name, "champion")
    eventually(lambda: any(one["event"] == "champion deleted" for one in webhook.messages))
    assert client.locate("office", []).model.version == 1
    assert [(one["action"], one["version"]) for one in production.run("journal", "office")[-3:]] == [
        ("moved in MLflow", 2),
        ("moved in MLflow", 1),
        ("deleted in MLflow", 1),
    ]


def orphan_a_job(api, up, eventually):
    """As a power cut would."""
    job = (
        api.post("jobs", json={"kind": "train", "model": "tcn", "settings": {"epochs": "1000"}})
        .raise_for_status()
        .json()["id"]
    )
    eventually(
        lambda: (
            api.get(f"jobs/{job}").json()["text"] != "Starting." and api.get(f"jobs/{job}").json()["state"] == "running"
        ),
        400,
    )
    for process in [psutil.Process(up.pid), *psutil.Process(up.pid).children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return job
