"""Promotion, datasets, alerts and retention, on real MLflow. tests/servers has the schedules."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from radiofix.db.connections import connect
from radiofix.errors import NotFoundError, RadiofixError, RefusedError
from radiofix.flows.datasets.manifests import current_dataset, exclude_tracks, load_splits
from radiofix.flows.ingest.ingesting import check_and_store
from radiofix.flows.readers import read_survey
from radiofix.flows.training import register as training
from radiofix.flows.training.recipes import Recipe
from radiofix.flows.training.registry import Registry, Run
from radiofix.flows.upkeep.retention import prune_models, prune_site
from radiofix.flows.versions import promotion
from radiofix.models.evaluation.metrics import Metrics
from radiofix.models.inference.card import with_successors
from radiofix.models.inference.locator import Locator
from radiofix.models.training.fitting import Fitted
from radiofix.runtime.alerts import Alert, send_alerts
from radiofix.settings import Settings
from radiofix.store.live.packing import pack_position, pack_scan
from radiofix.store.sites import Site, create_site
from radiofix.types.scans import Position, Scan


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return Settings(tmp_path_factory.mktemp("upkeep"))


@pytest.fixture(scope="module")
def readings(office_files):
    return read_survey([office_files])


@pytest.fixture
def site(home, readings, office_model, tmp_path_factory, request):
    """site(**settings) is a surveyed site's registry. Its `add` registers a good or a poor model."""

    def site(**settings):
        name = request.node.name[-40:].strip("_")
        create_site(home, Site(name=name, **settings))
        check_and_store(home, name, readings)
        registry = Registry(home, name)

        def add(seed, good=True):
            folder = tmp_path_factory.mktemp("version") / "files"
            shutil.copytree(office_model() if good else office_model(seed=1, epochs=2), folder)
            with registry.run("tcn") as run:
                return training.register(
                    registry,
                    run,
                    Fitted(folder, [], 0, Metrics(n=0, no_signal=0)),
                    Recipe("d", {}, "tcn", {"seed": seed}),
                )

        registry.add = add
        return registry

    return site


def test_a_rolled_back_recipe_is_not_promoted_again_by_itself(site):
    registry = site()
    assert [
        promotion.offer(registry, registry.add(0, good=False)).action,
        promotion.offer(registry, registry.add(1)).action,
    ] == ["promoted"] * 2
    assert promotion.rollback(registry, "It jumps in the lobby.").version == 1
    assert promotion.offer(registry, registry.add(1)).action == "held"
    assert registry.aliases() == {"champion": 1, "challenger": 3}
    assert promotion.promote(registry, 3).promoted
    assert promotion.offer(registry, registry.add(2, good=False)).action == "refused"
    decisions = promotion.journal_of(registry).decisions
    assert [d.action for d in decisions] == ["promoted", "promoted", "rolled back", "held", "promoted", "refused"]
    assert decisions[2].reason.startswith("It jumps in the lobby.")


def test_with_approval_a_passing_version_waits_as_the_challenger(site):
    registry = site(promotion="approval")
    assert "waits for `radiofix promote" in promotion.offer(registry, registry.add(0)).reason
    assert registry.aliases() == {"challenger": 1}
    promotion.promote(registry, 1)
    assert registry.aliases() == {"champion": 1}


def test_a_broken_package_is_refused_and_a_broken_graph_cannot_be_forced(site):
    registry = site()
    model = Run(registry, registry.version(registry.add(0)).run_id).artifact("model")
    (model / "MLmodel").write_text((model / "MLmodel").read_text().replace("radiofix.flows.pyfunc", "radiofix.nothing"))
    assert "packaged model does not run" in promotion.offer(registry, 1).reason
    (model / "data" / "files" / "model.onnx").write_bytes(b"junk")
    with pytest.raises(RadiofixError, match="does not load"):
        promotion.promote(registry, 1, force=True)
    assert registry.champion() is None


def test_promotions_at_once_leave_the_alias_and_the_journal_agreeing(site, home):
    registry = site()
    versions = [registry.add(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda version: promotion.promote(Registry(home, registry.site), version, force=True), versions))
    decisions = promotion.journal_of(registry).decisions
    assert sorted(decision.version for decision in decisions) == versions
    assert registry.champion() == decisions[-1].version


def test_retention_spares_aliases_the_rollback_and_waiting_truth(site, home):
    registry = site(keep_versions=2)
    for seed in range(7):
        registry.add(seed)
    for version in (1, 2, 3):
        promotion.promote(registry, version, force=True)
    registry.set_alias("challenger", 4)
    doomed = Run(registry, registry.version(5).run_id).artifact("model")
    old_s, name = time.time() - 31 * 86_400, registry.site
    rows = [
        (name, "gone", old_s, None),
        (name, "surveyor", old_s, b"{}"),
        ("other", "a", old_s, None),
        (name, "here", time.time(), None),
    ]
    with closing(connect(home)) as database:
        database.executemany(
            "INSERT INTO scans (site, device, time_s, received_s, truth, rssi, position) VALUES (?, ?, 0, ?, ?, ?, ?)",
            [(*row, pack_scan(Scan(rssi={"a": -50})), pack_position(Position(status="no_model"))) for row in rows],
        )
        database.execute("INSERT INTO devices (site, device, seq, seen_s) SELECT site, device, seq, 0 FROM scans")
        pruned = prune_site(registry)
        assert {device for (device,) in database.execute("SELECT device FROM devices")} == {"surveyor", "a", "here"}
    assert (pruned.records.scans, pruned.versions, doomed.exists()) == (1, [1, 5], False)
    assert promotion.rollback(registry).version == 2
    assert registry.add(9) == 8


def test_an_old_run_without_a_version_is_removed_and_until_then_mlflow_is_not_loaded(site, home):
    registry = site()
    registry.add(0)
    unopened = Registry(home, registry.site)
    assert prune_models(unopened) == ([], 0) and "client" not in vars(unopened)
    registry.client.create_run(registry.experiment_id(), start_time=1000)
    assert (prune_models(registry), prune_models(registry)) == (([], 1), ([], 0))


def test_an_excluded_track_stays_out_and_comes_back_to_its_split(site, home, readings):
    name = site().site
    before = current_dataset(home, name)
    assert len(exclude_tracks(home, name, ["walk-03.csv"], undo=False)[0].used) == 11
    assert check_and_store(home, name, readings).tracks == 11
    with pytest.raises(NotFoundError, match="walk-99"):
        exclude_tracks(home, name, ["walk-99.csv"], undo=False)
    assert exclude_tracks(home, name, ["walk-03.csv"], undo=True)[0].hash == before.hash


def test_newer_tracks_count_for_more_in_training(home, readings):
    year_s = 365 * 86_400
    check_and_store(
        home, "years", readings.assign(time_s=readings["time_s"] + 1.6e9 + year_s * (readings["track"] < 4))
    )
    dataset = current_dataset(home, "years")
    weighed_s, plain_s = (
        load_splits(home, "years", dataset, weigh=weigh).train.time_s - 1.6e9 for weigh in (True, False)
    )
    assert (weighed_s >= year_s).sum() == 4 * (plain_s >= year_s).sum() > 0
    assert (weighed_s < year_s).sum() == (plain_s < year_s).sum() > 0


def test_a_successor_counts_as_the_anchor_it_replaced(office, office_model, tmp_path):
    old, expected_m = office.gate.anchors[1], Locator(office_model()).follow(office.gate).xyz_m
    replaced = replace(office.gate, anchors=tuple("new" if anchor == old else anchor for anchor in office.gate.anchors))
    taught = Locator(with_successors(shutil.copytree(office_model(), tmp_path / "files"), {"new": old}))
    assert not np.allclose(Locator(office_model()).follow(replaced).xyz_m, expected_m)
    assert np.array_equal(taught.follow(replaced).xyz_m, expected_m)
    assert np.array_equal(taught.encode([{"NEW": -50}]), taught.encode([{old: -50}]))


def test_an_alert_that_cannot_be_delivered_is_sent_later_in_order(home, webhook):
    site, webhook.failures = Site(name="hooked", webhook=webhook.url), 1
    create_site(home, site)
    for alerts in ([Alert("hooked", "drift", "first")], [Alert("hooked", "drift", "second")], []):
        send_alerts(home, site, *alerts)
    assert [message["text"] for message in webhook.messages] == ["first", "first", "second"]


def test_a_split_that_exclusion_empties_is_named_and_the_next_survey_fills_it(settings, office_files):
    walks = sorted(office_files.iterdir())
    check_and_store(settings, "lab", read_survey(walks[:6]))
    dataset, _ = exclude_tracks(settings, "lab", [current_dataset(settings, "lab").split("gate")[0].id], undo=False)
    with pytest.raises(RefusedError, match="Every gate track"):
        load_splits(settings, "lab", dataset)
    check_and_store(settings, "lab", read_survey(walks[6:7]))
    assert len(load_splits(settings, "lab", current_dataset(settings, "lab")).gate) == 200
