"""From anchors' places to a served version, through the flows and on real MLflow."""

import json
import subprocess
import sys

import msgspec
import numpy as np
import pytest

from radiofix.db.connections import opened
from radiofix.errors import InputError, RefusedError
from radiofix.flows import api
from radiofix.flows.anchored.files import read_anchor_file
from radiofix.flows.anchored.traffic import load_references, load_traffic
from radiofix.flows.datasets.manifests import current_dataset
from radiofix.flows.training.flow import Trainer
from radiofix.flows.training.recipes import recipe_of
from radiofix.flows.training.registry import Registry
from radiofix.models.evaluation.metrics import measure
from radiofix.models.methods import DEFAULT_METHOD
from radiofix.simulation.office import office_radio, office_walk
from radiofix.simulation.radio import STOREY_M
from radiofix.simulation.recording import parked_tag
from radiofix.store.live.devices import DeviceState, save_devices
from radiofix.store.live.packing import pack_scan
from radiofix.store.live.retention import erase_device
from radiofix.store.live.scans import NewScan, add_scans
from radiofix.store.sites import Site, create_site
from radiofix.store.surveys.anchor_positions import place_anchors
from radiofix.store.surveys.ladder import anchors_overview
from radiofix.types.anchors import AnchorPosition

RADIO = office_radio()
PLACES = [AnchorPosition(one.id, *one.xyz_m, int(one.xyz_m[2] // STOREY_M)) for one in RADIO.anchors]


def placed(home, name, places=PLACES):
    create_site(home, Site(name=name), exist_ok=True)
    with opened(home) as database:
        place_anchors(database, name, places)
    return Registry(home, name)


def store(home, site, device, recording, start_s=1.7e9):
    scans = [
        NewScan(site, device, None, scan.time, scan.time, pack_scan(scan)) for scan in recording.scans(device, start_s)
    ]
    with opened(home) as database:
        save_devices(database, {(site, device): DeviceState(add_scans(database, scans)[-1], scans[-1].time_s)})


def error_m(site, office):
    return measure(site.locator(site.champion()).follow(office.gate), office.gate).mean_m


def test_each_step_of_the_ladder_keeps_the_gain_of_those_before(home, walks, office, tmp_path):
    site, random = placed(home, "ladder"), np.random.default_rng(0)

    def step():
        return anchors_overview(home, "ladder").next_step.step

    assert step() == "train"
    alone = api.train("ladder")
    assert (alone.model, alone.promoted, alone.metrics.n, step()) == ("anchors", True, 0, "use")
    alone_m = error_m(site, office)
    assert not api.retrain("ladder").trained

    used = api.train("ladder", unlabelled=walks[:9])
    assert used.promoted and "held-out samples of use" in used.reason
    assert (current_dataset(home, "ladder").tracks, step()) == ((), "taps")
    used_m = error_m(site, office)
    assert used_m < 0.8 * alone_m

    for number in range(8):
        at = office_walk(RADIO, random, 60).truth[-1]
        parked_tag(RADIO, random, at, 20).write(tmp_path / f"tap-{number}.csv")
    tapped = api.train("ladder", tmp_path)
    assert tapped.promoted and "Judged by the truth of 1 gate track" in tapped.reason
    assert (tapped.model, tapped.learnt.labelled, step()) == ("anchors", 7, "survey")
    assert error_m(site, office) < 1.1 * used_m

    api.ingest("ladder", walks[:10])
    assert Trainer.for_site("ladder").sources.fitting_method() == DEFAULT_METHOD
    assert step() == "none"
    assert "Mean error is" in api.train("ladder", model="wknn").reason


def test_a_schedule_learns_from_stored_scans_and_names_a_mistyped_anchor(home):
    wrong = msgspec.structs.replace(PLACES[1], x=PLACES[1].x + 15)
    site, random = placed(home, "stored", [PLACES[0], wrong, *PLACES[2:]]), np.random.default_rng(0)
    assert api.retrain("stored").promoted
    for number in range(8):
        store(home, "stored", f"tag-{number}", office_walk(RADIO, random, 240))
    learnt = api.retrain("stored")
    assert learnt.promoted and f"contradict the place of {wrong.anchor}" in str(learnt)
    (seems,) = anchors_overview(home, "stored").contradicted
    assert np.hypot(seems.x - PLACES[1].x, seems.y - PLACES[1].y) < 3
    assert not api.retrain("stored").trained

    placed(home, "stored", PLACES[1:2])
    assert anchors_overview(home, "stored").contradicted == []
    placed(
        home,
        "stored",
        [
            msgspec.structs.replace(at, x=other.x, y=other.y)
            for at, other in zip(PLACES, PLACES[::-1], strict=True)
            if at.anchor.endswith(("1", "2", "4", "5", "7"))
        ],
    )
    scrambled = api.retrain("stored")
    assert (scrambled.promoted, site.champion()) == (False, 2)
    assert "foretells a hidden anchor" in scrambled.reason


def test_stored_scans_are_sampled_over_their_whole_past_and_go_with_their_device(home):
    site, random = placed(home, "sampled").config, np.random.default_rng(0)
    tag = parked_tag(RADIO, random, office_walk(RADIO, random, 5).truth[0], 60)
    for hour in range(20):
        store(home, "sampled", "tag", tag, 1.7e9 + 3600 * hour)
    store(home, "sampled", PLACES[3].anchor.upper(), tag)
    with opened(home) as database:
        traffic = load_traffic(database, site)
        assert len(traffic.learning) + len(traffic.held_out) == 21 * 60
        assert 0 < len(traffic.held_out) < len(traffic.learning)
        receiver = load_references(database, site, {PLACES[3].anchor: (1.0, 2.0, 2.6, 0.0)})
        assert (len(receiver), receiver.xyz_m[0].tolist()) == (60, [1.0, 2.0, 2.6])
        erase_device(database, "sampled", "tag")
        assert len(load_traffic(database, site).learning) == 60


def test_use_corrects_a_survey_for_anchors_that_have_drifted(home, walks, office, tmp_path):
    assert api.train("drifting", walks[:10], model="wknn").promoted
    site, random = Registry(home, "drifting"), np.random.default_rng(0)
    drift_db = np.zeros(len(PLACES))
    drift_db[[3, 7, 15]] = -12, 10, -12
    for number in range(6):
        walk = office_walk(RADIO, random, 200)
        walk.rssi_dbm[:] += drift_db * (walk.rssi_dbm < 0)
        walk.write(tmp_path / f"{number}.csv")
    by_column = drift_db[[[at.anchor for at in PLACES].index(anchor) for anchor in office.gate.anchors]]
    today = office.gate.with_rssi(office.gate.rssi_dbm + by_column * (office.gate.rssi_dbm < 0))
    assert api.train("drifting", model="wknn", unlabelled=tmp_path).promoted
    found = recipe_of(site, site.version(2)).drift_db
    assert found == pytest.approx({PLACES[at].anchor: drift_db[at] for at in (3, 7, 15)}, abs=3)
    before_m, after_m = (measure(site.locator(version).follow(today), today).mean_m for version in (1, 2))
    assert after_m < 0.9 * before_m


def test_too_few_places_and_scans_from_elsewhere_are_refused(home, walks):
    placed(home, "few", PLACES[:2])
    with pytest.raises(RefusedError, match="needs the places of 3 or more"):
        api.train("few")
    placed(home, "elsewhere", [AnchorPosition(f"pi-{number}", number, number**2) for number in range(3)])
    with pytest.raises(InputError, match="hear no placed anchor"):
        api.train("elsewhere", unlabelled=walks[0])


@pytest.mark.parametrize(
    "text",
    [
        "anchor,x,y,z,floor\nAA-BB-CC-DD-EE-01,1.5,2,2.6,1\npi,3,4,,1\n",
        "\ufeffReceivers, 2nd floor\n\nFloor;MAC;Name;X (cm);Y (cm);Height\n"
        "1;aabbccddee01;A;150;200;2,6\n;;\n1,0; Pi ;B;300;400\n",
    ],
)
def test_a_file_of_places_is_read_as_people_save_it(text, tmp_path):
    (tmp_path / "anchors.csv").write_text(text)
    expected = [AnchorPosition("aa:bb:cc:dd:ee:01", 1.5, 2, 2.6, 1), AnchorPosition("pi", 3, 4, None, 1)]
    assert read_anchor_file(tmp_path / "anchors.csv") == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("anchor,x\na,1\n", "has no y"),
        ("anchor,x,y\n", "lists no anchors"),
        ("anchor,x,y\na,1,2\nb,one,2\n", "line 3: 'one' in column 'x' is not a number"),
        ("anchor,x,y\na,1,\n", "line 2: Object missing required field `y`"),
        ("anchor,x,y,floor\na,1,2,0.5\n", "line 2: .*floor"),
    ],
)
def test_a_faulty_file_of_places_is_refused_with_its_cause(text, cause, tmp_path):
    (tmp_path / "anchors.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_anchor_file(tmp_path / "anchors.csv")


def test_the_command_imports_published_receivers_and_removes_one(settings, survey):
    def run(*arguments):
        command = [sys.executable, "-m", "radiofix", "site", "anchors", "hall", *map(str, arguments), "--json"]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    imported = run("--import", survey("tetam") / "tetam.dev")
    assert {"anchor": "b8:27:eb:45:21:b4", "x": 7.0, "y": 7.09, "z": 1.22, "floor": None} in imported["anchors"]
    assert (len(imported["anchors"]), len(run("--remove", "B827EB4521B4")["anchors"])) == (12, 11)
