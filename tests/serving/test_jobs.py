"""Uploads and jobs, against a stand-in for Prefect's API. tests/servers/test_shared_servers.py has the real one."""

import asyncio
import json
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from uuid import uuid4

import msgspec
import pytest

from radiofix.db.locks import lock
from radiofix.runtime.ports import claim_port
from radiofix.scheduler.runs import DOING, SHARE, WORKER, training_lock, worker_lock
from radiofix.store.files import files_under
from radiofix.store.surveys.survey_files import uploads_folder

TRAIN = {"kind": "train", "model": "wknn"}


def ago(seconds):
    return datetime.fromtimestamp(time.time() - seconds, UTC).isoformat()


@pytest.fixture
def prefect():
    """Its `runs` stay as they are made, until a test changes them."""

    class Prefect(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.rpartition("/")[2]
            self.answer({"id": name} if "/job/" in self.path else next((r for r in runs if r["id"] == name), None))

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if self.path.endswith("/artifacts/filter"):
                return self.answer([])
            if self.path.endswith("/filter"):
                found = [run for run in runs if run["tags"] == body["flow_runs"]["tags"]["all_"]]
                if states := body["flow_runs"].get("state"):
                    found = [run for run in found if run["state"]["type"] in states["type"]["any_"]]
                return self.answer(found)
            made = {"id": str(uuid4()), "deployment_id": self.path.split("/")[-2].rpartition(".")[2]}
            made |= {"expected_start_time": ago(0), "updated": ago(0)}
            runs.insert(0, body | made | {"state": {"type": "SCHEDULED"}, "labels": {}})
            self.answer(runs[0])

        def answer(self, value):
            self.send_response(404 if value is None else 200)
            self.end_headers()
            self.wfile.write(json.dumps(value).encode())

    with HTTPServer(("127.0.0.1", 0), Prefect) as server:
        server.runs = runs = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def api(new_api, start_api, settings, prefect):
    return start_api(msgspec.structs.replace(settings, prefect_url=prefect.url))


def upload(api, name, upload="one"):
    return api(f"uploads/{upload}/{name}", method="PUT", content=b"x,y")


def test_an_order_under_way_is_not_doubled_and_a_site_trains_one_model_at_a_time(api, prefect):
    first = api("jobs", TRAIN).json()
    assert api("jobs", TRAIN).json()["id"] == first["id"]
    assert api("jobs", {"kind": "retrain"}).status_code == 409
    assert api("jobs", {"kind": "rollback"}).status_code == 200
    assert [run["deployment_id"] for run in prefect.runs] == ["quick", "slow"]
    api("/v1/sites", {"name": "hall"})
    assert api(f"jobs/{first['id']}", site="hall").status_code == 404
    assert api("jobs", site="hall").json()["jobs"] == []


@pytest.mark.parametrize(
    ("state", "worker", "shown", "text", "share"),
    [
        ({"type": "SCHEDULED"}, None, "queued", "radiofix worker", None),
        ({"type": "PENDING"}, "alive", "running", "Training", 0.5),
        ({"type": "RUNNING"}, "alive", "running", "Training", 0.5),
        ({"type": "RUNNING"}, "gone", "failed", "Start it again", None),
        ({"type": "FAILED", "message": "The gate refused it."}, "alive", "failed", "The gate refused it.", None),
        ({"type": "CRASHED", "message": "It exited with -9."}, "alive", "failed", "See its log", None),
        ({"type": "COMPLETED", "message": "Version 2"}, "gone", "done", "Version 2", None),
    ],
)
def test_a_job_says_how_it_stands_and_one_that_has_ended_blocks_no_other(
    api, prefect, settings, state, worker, shown, text, share
):
    first = api("jobs", TRAIN).json()
    labels = {DOING: "Training", SHARE: 0.5, WORKER: worker}
    prefect.runs[0] |= {"state": state, "expected_start_time": ago(60), "labels": labels}
    with lock(settings, worker_lock("alive")):
        job = api(f"jobs/{first['id']}").json()
        assert (job["state"], text in job["text"], job["share"]) == (shown, True, share)
        assert (api("jobs", TRAIN).json()["id"] != first["id"]) == (shown in ("done", "failed"))


def test_requests_at_once_start_one_training(api, prefect):
    orders = [{"kind": "train", "model": "wknn", "settings": {"k": str(k)}} for k in range(1, 7)]

    async def at_once():
        return await asyncio.gather(*(api.send("jobs", order) for order in orders))

    statuses = sorted(reply.status_code for reply in asyncio.run(at_once()))
    assert (statuses, len(prefect.runs)) == ([200, 409, 409, 409, 409, 409], 1)


def test_a_training_by_a_command_or_a_schedule_counts_too(api, prefect, settings):
    with lock(settings, training_lock("office")):
        assert api("jobs", TRAIN).status_code == 409
    api("jobs", {"kind": "check"})
    prefect.runs[0]["parameters"] = {"site": "office", "method": None, "changes": {}}  # as a schedule's run has them
    [job] = api("jobs").json()["jobs"]
    assert (job["order"], job["who"], api("jobs", TRAIN).status_code) == ({"kind": "retrain"}, "schedule", 409)


def test_a_bad_order_starts_nothing(api, prefect):
    bad = ({}, {"kind": "erase"}, {"kind": "promote", "version": 0}, {"kind": "ingest", "upload": "../.."})
    bad += ({"kind": "reschedule", "cron": " "}, {"kind": "canary", "version": 1, "share": 10})
    assert {api("jobs", order).status_code for order in bad} == {api("jobs/latest").status_code} == {422}
    assert "Send them first" in api("jobs", {"kind": "ingest", "upload": "absent"}).json()["detail"]
    assert prefect.runs == []


def test_an_upload_stays_in_its_own_folder(api, settings):
    assert {upload(api, name).status_code for name in ("..%2Fa.csv", "a%5Cb", ".hidden", "a%00", "é" * 101)} == {422}
    assert upload(api, "a.csv", "%2E%2E").status_code == 422
    assert upload(api, "walk 1.csv").json() == {"size_bytes": 3}
    assert files_under(uploads_folder(settings, "office")) == ["one/walk 1.csv"]
    assert api("jobs", {"kind": "ingest", "upload": "one"}).json()["state"] == "queued"


def test_without_prefect_each_refusal_says_what_to_do(new_api, start_api, settings):
    session = new_api("/v1/session").json()
    assert (session["runs_jobs"], session["tools"]) == (False, {})
    for reply in (new_api("jobs", TRAIN), new_api("schedule"), upload(new_api, "a.csv")):
        assert (reply.status_code, "radiofix up" in reply.json()["detail"]) == (409, True)
    down = start_api(msgspec.structs.replace(settings, prefect_url=f"http://127.0.0.1:{claim_port('127.0.0.1', 0)}"))
    assert down("jobs").json()["detail"] == "Prefect is silent. Try again, or see its log."


def test_links_to_the_tools_are_the_settings_where_there_are_any(api, prefect, start_api, settings):
    assert api("/v1/session").json()["tools"] == {"prefect": prefect.url}
    links = {"mlflow_link": "https://mlflow.example/", "prefect_link": "https://maps.example:4200"}
    session = start_api(msgspec.structs.replace(settings, prefect_url=prefect.url, **links))("/v1/session").json()
    assert session["tools"] == {"mlflow": "https://mlflow.example", "prefect": "https://maps.example:4200"}
    assert session["runs_jobs"]
