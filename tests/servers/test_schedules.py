"""A site looks after itself, under a real Prefect server and worker."""

import httpx
import msgspec
import numpy as np

from radiofix import Client
from radiofix.scheduler.dispatcher import doorbell
from radiofix.settings import Settings
from radiofix.simulation.office import office_radio, office_walk


def test_a_site_retrains_promotes_and_reports_drift_with_nobody_involved(home, office_files, webhook, eventually):
    walks = sorted(office_files.iterdir())
    home.run("site", "create", "lab", "--set", f"webhook={webhook.url}")
    home.run("train", "lab", *walks[:6], "--model", "wknn", "--set", "k=1")
    home.run("schedule", "lab", "--cron", "0 3 1 1 *", "--timezone", "Asia/Tokyo", "--on-data", "--model", "wknn")
    token = home.run("token", "create", "--role", "admin")["token"]
    with home.start("up") as up, Client(up.urls["api"], token) as client:  # the schedule was made before this start
        prefect = httpx.Client(
            base_url=f"{up.urls['prefect']}/api", auth=("radiofix", (home.path / "password").read_text()), timeout=60
        )
        [schedule] = prefect.get("deployments/name/retrain/lab").json()["schedules"]
        assert (schedule["schedule"]["cron"], schedule["schedule"]["timezone"]) == ("0 3 1 1 *", "Asia/Tokyo")

        (bell := doorbell(Settings(home.path))).unlink(missing_ok=True)
        prefect.post(f"deployments/{schedule['deployment_id']}/schedule", json={}).raise_for_status()
        eventually(bell.exists)  # or every job would wait for the dispatcher's next heartbeat

        home.run("ingest", "lab", *walks[6:])
        eventually(lambda: client.locate("lab", []).model.version == 2, 240)
        assert eventually(lambda: webhook.messages)[0]["event"] == "retrained"
        assert home.run("schedule", "lab", "--now")["reason"] == "Nothing has changed since version 2 was trained."
        assert [(d["who"], d["action"]) for d in home.run("journal", "lab")][1:] == [("schedule", "promoted")]

        radio = office_radio()
        walk, dead = office_walk(radio, np.random.default_rng(5), 400), radio.anchors[3].id
        client.send(
            "lab", [msgspec.structs.replace(scan, rssi=scan.rssi | {dead: None}) for scan in walk.scans("cart")]
        )
        client.send("lab", walk.scans("post")[:1])
        home.run("site", "reference", "lab", "post", f"--at={walk.truth[0].x},{walk.truth[0].y}")
        home.run("shadow", "lab", 1)
        watch = prefect.get("deployments/name/watch/sites").json()["id"]
        prefect.post(f"deployments/{watch}/create_flow_run", json={}).raise_for_status()
        assert f"{dead} is gone" in eventually(lambda: webhook.messages[1:], 120)[0]["text"]
        status = home.run("status", "lab")
        assert [(change["anchor"], change["kind"]) for change in status["anchors"]] == [(dead, "gone")]
        assert (status["shadow"]["version"], status["shadow"]["mean_m"] > 0.1) == (1, True)
        assert status["references"][0]["mean_m"] < 4

        assert home.run("rebuild", "lab", 1)["same"]
        assert home.run("schedule", "lab", "--remove") == []
        assert prefect.get("deployments/name/retrain/lab").status_code == 404
