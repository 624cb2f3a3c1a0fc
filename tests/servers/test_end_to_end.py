"""Real files through real Prefect, Great Expectations, MLflow and BentoML, to an HTTP answer."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest

from radiofix import ApiError, Client, DeviceScan, Scan
from radiofix.runtime.frameworks import open_mlflow
from radiofix.runtime.ports import claim_port
from radiofix.settings import Settings


@pytest.fixture(scope="module")
def office(platform, survey):
    return platform.run("train", "office", survey("wifi220") / "train", "--set", "epochs=5")


@pytest.fixture(scope="module")
def client(platform, office, eventually):
    with Client(platform.urls["api"], platform.token) as client:
        eventually(lambda: client.locate("office", []).model)
        yield client


@pytest.fixture(scope="module")
def walk(survey):
    """A file, its scans and its truth, read here without the product's reader."""
    path = survey("wifi220") / "val" / "1.csv"
    rows = np.loadtxt(path, delimiter=",")
    heard = [{str(anchor): rssi for anchor, rssi in enumerate(row[:220].tolist()) if rssi > -100} for row in rows]
    return path, [Scan(rssi=rssi, time=5.0 * n) for n, rssi in enumerate(heard)], rows[:, 220:]


def xyz(positions):
    return np.array([[at.x, at.y, at.z] for at in positions])


def test_the_api_the_commands_and_pyfunc_agree_to_a_millimetre(platform, office, client, walk, tmp_path):
    path, scans, truth_m = walk
    assert (office["version"], office["model"], office["promoted"]) == (1, "tracker", True)
    stateless_m = xyz(client.locate("office", [scans[: n + 1] for n in range(len(scans))]).positions)
    sent = [DeviceScan(device="cart", rssi=scan.rssi, time=scan.time) for scan in scans]
    stateful_m = xyz(client.send("office", sent).positions)
    platform.run("locate", "office", path, "--out", tmp_path / "out.csv")
    file_m = pd.read_csv(tmp_path / "out.csv")[["x", "y", "z"]].to_numpy()
    import mlflow

    mlflow.set_tracking_uri(f"sqlite:///{platform.path}/mlflow/mlflow.db")
    table = pd.DataFrame({"rssi": [scan.rssi for scan in scans], "time": [scan.time for scan in scans]})
    pyfunc_m = mlflow.pyfunc.load_model("models:/office@champion").predict(table)[["x", "y", "z"]].to_numpy()
    assert np.ptp([stateless_m, stateful_m, file_m, pyfunc_m], axis=0).max() < 1e-3

    judged = platform.run("evaluate", "office", path, "--out", tmp_path / "report.html")
    assert judged["n"] == len(scans)
    assert judged["mean_m"] == pytest.approx(np.linalg.norm(stateless_m - truth_m, axis=1).mean(), abs=1e-3)
    assert judged["mean_m"] < 4
    assert "Learning curves" in (tmp_path / "report.html").read_text()


def test_the_run_is_in_mlflow_and_prefect_behind_the_password(platform, office):
    mlflow = open_mlflow(Settings(platform.path))
    version = mlflow.get_model_version("office", "1")
    run = mlflow.get_run(version.run_id)
    assert run.data.params["epochs"] == "5"
    assert len(mlflow.get_metric_history(version.run_id, "train_loss")) == 5
    assert run.inputs.dataset_inputs[0].dataset.digest == version.tags["dataset"]
    artifacts = Path(office["report"]).parent
    assert list(artifacts.glob("checks/*/data-docs/index.html"))
    assert {path.name for path in artifacts.glob("model/data/*/*")} == {"model.onnx", "encoder.onnx", "model.json"}

    flow_runs = f"{platform.urls['prefect']}/api/flow_runs/filter"
    ours = {"flow_runs": {"name": {"any_": ["train-office", "ingest-office"]}}}
    runs = httpx.post(flow_runs, json=ours, auth=platform.sign_in, timeout=60).json()
    states = {run["name"]: run["state_type"] for run in runs}
    assert states["train-office"] == states["ingest-office"] == "COMPLETED"
    assert httpx.post(flow_runs, timeout=60).status_code == 401
    assert httpx.get(platform.urls["mlflow"], timeout=120).status_code == 401


def test_prefect_queues_each_run_once_however_many_people_ask_at_once(platform):
    url = f"{platform.urls['prefect']}/api"
    with httpx.Client(base_url=url, auth=platform.sign_in, timeout=60) as prefect, ThreadPoolExecutor(4) as people:
        flow = prefect.post("flows/", json={"name": "popular"}).json()["id"]
        deployment = prefect.post("deployments/", json={"flow_id": flow, "name": "popular"}).json()["id"]
        names = [f"run-{number:02}" for number in range(30)]
        replies = people.map(
            lambda name: prefect.post(f"deployments/{deployment}/create_flow_run", json={"name": name}), names
        )
        assert {reply.status_code for reply in replies} == {201}
        runs = prefect.post("flow_runs/filter", json={"flows": {"id": {"any_": [flow]}}}).json()
        assert sorted(run["name"] for run in runs) == names
        prefect.delete(f"flows/{flow}").raise_for_status()


def test_the_gate_promotion_and_rollback_reach_the_running_api(platform, client, eventually):
    def serves(version):
        return eventually(lambda: client.locate("office", []).model.version == version)

    worse = platform.run("train", "office", "--model", "fnn", "--set", "epochs=1")
    assert (worse["version"], worse["promoted"]) == (2, False)
    assert "against" in platform.run("promote", "office", 2, status=1)["reason"]
    platform.run("promote", "office", 2, "--force")
    assert serves(2)
    assert platform.run("rollback", "office")["version"] == 1
    assert serves(1)
    move = {"name": "office", "alias": "champion", "version": "2"}  # what MLflow's UI sends
    httpx.post(
        f"{platform.urls['mlflow']}/ajax-api/2.0/mlflow/registered-models/alias",
        json=move,
        auth=platform.sign_in,
        timeout=120,
    )
    assert serves(2)
    platform.run("rollback", "office")
    assert [version["aliases"] for version in platform.run("models", "office")] == [["champion"], []]
    assert serves(1)


def test_the_stream_follows_a_device(platform, client, walk):
    headers = {"authorization": f"Bearer {platform.token}"}
    with httpx.stream("GET", f"{platform.urls['api']}/v1/sites/office/stream", headers=headers, timeout=60) as stream:
        [sent] = client.send("office", [DeviceScan(device="..", rssi=walk[1][0].rssi)]).positions
        events = (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))
        assert next(event for event in events if event["device"] == "..")["x"] == sent.x
    assert [at.x for at in client.history("office", "..")] == [sent.x]
    with pytest.raises(ApiError, match="no site") as refusal:
        client.devices("nowhere")
    assert refusal.value.status == 404


def test_the_bento_serves_on_its_own(platform, client, walk, tmp_path, eventually):
    platform.run("zone", "add", "office", "everywhere", "-99,-99", "99,-99", "99,99", "-99,99")
    eventually(lambda: client.locate("office", [walk[1]]).positions[0].zone == "everywhere")
    bento = Path(platform.run("package", "office")["path"])
    pins = dict(line.split("==") for line in (bento / "env" / "python" / "requirements.txt").read_text().split())
    assert (pins["onnxruntime"], "anyio" in pins, "torch" in pins) == (version("onnxruntime"), True, False)
    port, token = claim_port("127.0.0.1", 0), "a-token-from-the-environment"
    alone = {"RADIOFIX_HOME": str(tmp_path), "BENTOML_HOME": str(tmp_path), "RADIOFIX_ADMIN_TOKEN": token}
    command = [sys.executable, "-m", "bentoml", "serve", bento, f"--port={port}"]
    with (
        subprocess.Popen(command, env={**os.environ, **alone}) as server,
        Client(f"http://127.0.0.1:{port}", token) as own,
    ):
        try:
            eventually(own.ready, 120)
            assert own.locate("office", [walk[1]]) == client.locate("office", [walk[1]])
            pages = ("", "console/main.js", "console/leaflet.js")
            assert {httpx.get(f"http://127.0.0.1:{port}/{page}", timeout=60).status_code for page in pages} == {200}
            assert listening_on(psutil.Process(server.pid)) == {"127.0.0.1"}
        finally:
            server.terminate()


def test_a_ble_survey_trains_without_up_whose_parts_restart_and_end_with_it(home, survey, eventually, is_alive):
    points = sorted(survey("tetam").glob("set_2/*_1.85.mbd"), key=lambda path: path.name.partition("_")[2])[: 12 * 8]
    assert home.run("train", "hall", *points, "--model", "cnn1d", "--set", "epochs=1")["promoted"]
    token = home.run("token", "create", "--role", "collector", "--site", "hall")["token"]
    with home.start("up") as up, Client(up.urls["api"], token) as client:
        [at] = client.send("hall", [DeviceScan(device="tag", rssi={"B8:27:EB:45:21:B4": -70})]).positions
        assert (at.status, 0 <= at.x <= 21, 0 <= at.y <= 18) == ("ok", True, True)
        sign_in = "radiofix", (home.path / "password").read_text()
        assert httpx.post(f"{up.urls['prefect']}/api/flow_runs/count", auth=sign_in, timeout=60).json() == 2
        assert httpx.post(f"{up.urls['prefect']}/api/block_types/filter", auth=sign_in, timeout=60).json()
        [prefect] = [part for part in psutil.Process(up.pid).children() if "prefect_app" in " ".join(part.cmdline())]
        assert not any("numpy" in mapped.path for mapped in prefect.memory_maps())
        assert not any("mlflow_ui" in " ".join(part.cmdline()) for part in psutil.Process(up.pid).children())
        assert httpx.get(f"{up.urls['mlflow']}/health", timeout=60).is_success  # the first caller starts it
        restart(up, "radiofix.serving.launch.mlflow_ui:app", f"{up.urls['mlflow']}/health", eventually, is_alive)
        restart(up, "bentoml", f"{up.urls['api']}/readyz", eventually, is_alive)
        assert client.locate("hall", []).model.version == 1
        children = psutil.Process(up.pid).children(recursive=True)
        assert listening_on(psutil.Process(up.pid)) == {"127.0.0.1"}
        assert not any("libtorch" in mapped.path for child in children for mapped in child.memory_maps())
        up.send_signal(signal.SIGINT)
        assert up.wait(60) == 0
    assert psutil.wait_procs(children, timeout=10)[1] == []


def listening_on(process):
    family = [process, *process.children(recursive=True)]
    return {link.laddr.ip for member in family for link in member.net_connections() if link.status == "LISTEN"}


def restart(up, module, address, eventually, is_alive):
    """Kill one part. Whatever it had started must go too, and every other part must stay."""
    parts = psutil.Process(up.pid).children()
    [part] = [one for one in parts if module in one.cmdline()]
    family = [part, *part.children(recursive=True)]
    part.kill()
    eventually(lambda: not any(map(is_alive, family)))

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(address).is_success

    eventually(answers, 180)
    assert [one for one in parts if not one.is_running()] == [part]
