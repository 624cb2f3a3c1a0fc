"""Versions from training to removal, through the flows that other programs call and on real MLflow."""

import os
import shutil
import tempfile
import threading
import zipfile
from pathlib import Path

import mlflow.pyfunc
import msgspec
import numpy as np
import pandas as pd
import pytest

from radiofix.errors import InputError, NotFoundError, RefusedError
from radiofix.flows import api
from radiofix.flows.datasets.manifests import current_dataset, exclude_tracks
from radiofix.flows.training.flow import Trainer
from radiofix.flows.training.recipes import Recipe
from radiofix.flows.training.registry import Registry
from radiofix.flows.upkeep import site_commands
from radiofix.flows.upkeep.canary import clearly_worse
from radiofix.flows.versions import promotion
from radiofix.flows.versions.gate import compare_version
from radiofix.flows.versions.lineage import exclusion_advice
from radiofix.flows.versions.transfer import export_version, import_version
from radiofix.models.methods import method_options
from radiofix.registry.versions import on_todays_tracks
from radiofix.serving.champions import Champions
from radiofix.serving.registries import MlflowRegistry
from radiofix.store.sites import change_site, site_names
from radiofix.types.upkeep.canary import LiveFigures


@pytest.fixture
def site(home, walks, request):
    """The registry of a site whose version 1, trained on eight walks, is the champion."""
    name = request.node.name[5:45].strip("_")
    assert api.train(name, walks[:8], model="wknn").promoted
    return Registry(home, name)


@pytest.fixture
def champions(home):
    champions = Champions(home, MlflowRegistry(home))
    yield champions
    champions.stop()


def change(registry, **settings):
    change_site(registry.settings, registry.site, lambda site: msgspec.structs.replace(site, **settings))


def test_a_champion_that_learned_an_excluded_walk_is_replaced(site, home, walks):
    api.ingest(site.site, walks[8])
    promotion.promote(site, api.retrain(site.site).version, force=True)
    exclude_tracks(home, site.site, [walks[8].name], undo=False)
    assert "version 2, learned from 1 of the tracks" in exclusion_advice(home, site.site)
    assert (api.retrain(site.site).promoted, site.champion()) == (True, 1)
    assert (api.retrain(site.site).trained, exclusion_advice(home, site.site)) == (False, "")
    assert "learned from 1 of the tracks that are now excluded" in promotion.promote(site, 2).reason

    trained_on = current_dataset(home, site.site).split("train")
    exclude_tracks(home, site.site, [track.id for track in trained_on[:4]], undo=False)
    fewer = api.retrain(site.site)
    assert (fewer.version, site.champion()) == (3, 3)
    assert site.version(3).metrics["mean_m"] > site.version(1).metrics["mean_m"]


def test_a_recipes_digest_is_the_released_one_whatever_its_format():
    recipe = Recipe("a6abda3c191d5ae1", {}, "wknn", {"seed": 0, "k": 10, "representation": "zero-one", "average": None})
    assert recipe.digest == msgspec.structs.replace(recipe, format_version=7).digest == "a4ddcedc52dd0730"


def test_approval_that_is_asked_for_during_a_training_is_obeyed(site):
    trainer = Trainer.for_site(site.site)
    trained = trainer.train("wknn", method_options("wknn", {}))
    change(site, promotion="approval")
    assert "It passed the gate, and waits" in trainer.offer(trained).reason
    assert site.aliases() == {"champion": 1, "challenger": 2}

    for refused in (lambda: promotion.promote(site, 2, expected=0), lambda: promotion.rollback(site, expected=2)):
        with pytest.raises(RefusedError, match="The champion has changed: it is version 1"):
            refused()
    assert promotion.promote(site, 2, expected=1).promoted
    with pytest.raises(RefusedError, match="would now serve version 1, and not 3"):
        promotion.rollback(site, expected=2, to=3)
    assert promotion.rollback(site, expected=2, to=1).version == 1


def test_a_replaced_anchor_must_be_known_and_pyfunc_follows_it(site):
    def x_m(scan):
        with site.downloaded(1) as model:
            return mlflow.pyfunc.load_model(str(model)).predict(pd.DataFrame({"rssi": [scan]}))["x"][0]

    old = site.locator(1).card.anchors[0]
    with pytest.raises(InputError, match="knows the anchor nowhere"):
        site_commands.replace_anchor(site.site, "nowhere", "new")
    site_commands.replace_anchor(site.site, old, "new")
    assert x_m({"new": -40.0}) == x_m({old: -40.0})
    site_commands.replace_anchor(site.site, "new", "new")
    assert np.isnan(x_m({"new": -40.0}))


def test_figures_from_other_gate_tracks_are_marked_until_they_are_renewed(site, home, walks, tmp_path):
    api.train(site.site, model="wknn", settings={"k": 1}, promote=False)
    api.train(site.site, walks[8:], model="wknn")
    versions = on_todays_tracks(home, site.site, site.versions())
    assert [version.comparable for version in versions] == [True, False, True]
    assert versions[0].metrics["n"] == versions[2].metrics["n"]
    reason = promotion.journal_of(site).decisions[-1].reason
    assert f"is {versions[2].metrics['mean_m']:.2f} m, against {versions[0].metrics['mean_m']:.2f} m" in reason
    compare_version(site, 2)
    assert all(version.comparable for version in on_todays_tracks(home, site.site, site.versions()))


def test_what_is_done_in_mlflow_is_recorded_and_positions_go_on(site, home, champions, webhook, eventually):
    change(site, webhook=webhook.url)
    api.train(site.site, model="wknn", settings={"k": 1}, promote=False)
    for version in (1, 2, 1):
        site.client.set_registered_model_alias(site.name, "champion", version)
        champions.refresh()
        assert champions.get(site.site).model.version == version
    site.client.delete_model_version(site.name, 1)
    restarted = Champions(home, MlflowRegistry(home))
    for api_process in (champions, restarted):
        api_process.refresh()
        assert api_process.get(site.site).model.version == 1
    restarted.stop()
    assert [(one.action, one.version) for one in promotion.journal_of(site).decisions[2:]] == [
        ("moved in MLflow", 2),
        ("moved in MLflow", 1),
        ("deleted in MLflow", 1),
    ]
    assert [message["event"] for message in eventually(lambda: webhook.messages)] == ["champion deleted"]
    assert promotion.rollback(site).version == 2


def test_a_canary_keeps_its_devices_and_any_version_can_be_named(site, champions):
    api.train(site.site, model="wknn", settings={"k": 1}, promote=False)

    def takers(share):
        promotion.start_canary(site, 2, share, ["cart"])
        champions.refresh()
        names = ["cart", *map(str, range(1000))]
        return {name for name in names if champions.for_device(site.site, name).model.version == 2}

    tenth, half = takers(0.1), takers(0.5)
    assert {"cart"} < tenth < half
    assert (len(tenth), len(half)) == (pytest.approx(100, abs=30), pytest.approx(500, abs=50))
    promotion.promote(site, 2, force=True)
    champions.refresh()
    assert site.config.canary is None
    assert champions.version(site.site, 1).model.version == 1
    assert champions.version(site.site, alias="champion") is champions.get(site.site)
    for wanted in ({"version": 9}, {"alias": "challenger"}):
        with pytest.raises(NotFoundError):
            champions.version(site.site, **wanted)


def test_only_a_clear_difference_ends_a_canary():
    old = LiveFigures(1, no_signal=0.0, radius_m=2.0, jumps=0.01, reference_m=3.0, latency_ms=1.0)
    a_little = LiveFigures(2, no_signal=0.05, radius_m=2.9, jumps=0.05, reference_m=4.4, latency_ms=9.0)
    assert clearly_worse(a_little, old) == []
    for fault in ({"no_signal": 0.2}, {"radius_m": 3.5}, {"jumps": 0.1}, {"reference_m": 5.0}, {"latency_ms": 200.0}):
        assert len(clearly_worse(msgspec.structs.replace(a_little, **fault), old)) == 1
    assert clearly_worse(msgspec.structs.replace(old, radius_m=6.0, reference_m=1.0), old) == []


def test_an_exported_version_goes_through_the_other_sites_gate(site, home, walks, tmp_path):
    export_version(site, None, file := tmp_path / "model.zip")
    assert import_version(home, "unsurveyed", file, promote=True).promoted
    scan = site.locator(1).encode([{site.locator(1).card.anchors[0]: -50}]), np.zeros(1), *[np.zeros(1, int)] * 2
    here, there = (registry.locator(1).estimate(*scan).xyz_m for registry in (site, Registry(home, "unsurveyed")))
    assert np.array_equal(here, there)

    poor = api.train(site.site, model="fnn", settings={"epochs": 1}, promote=False).version
    export_version(site, poor, file)
    assert import_version(home, site.site, file, promote=True).action == "refused"
    api.ingest("overlap", [walk for walk in walks[:8] if walk.name not in gate_names(site)])
    with pytest.raises(RefusedError, match="trained on every gate track"):
        import_version(home, "overlap", file, promote=True)


def gate_names(registry):
    return {track.name.split()[0] for track in current_dataset(registry.settings, registry.site).split("gate")}


@pytest.mark.parametrize(
    "names", [(), ("origin.json", "model.json", "../up.json"), ("origin.json", "model.json", "a.py")]
)
def test_a_file_that_is_no_version_makes_nothing(home, tmp_path, names):
    with zipfile.ZipFile(file := tmp_path / "model.zip", "w") as archive:
        for name in names:
            archive.writestr(name, "{}")
    with pytest.raises(InputError, match="not a version"):
        import_version(home, "never", file, promote=True)
    assert "never" not in site_names(home)


def test_a_foreign_version_is_refused_by_name(site, tmp_path):
    (tmp_path / "MLmodel").write_text("flavors: {sklearn: {}}")
    site.client.create_model_version(site.name, tmp_path.as_uri())
    with pytest.raises(RefusedError, match=r"Version 2 of .* is not a radiofix model"):
        promotion.promote(site, 2, force=True)
    assert [version.model for version in site.versions()] == ["wknn", ""]


def test_a_site_is_renamed_and_removed_with_its_versions(site, home, walks, champions, capsys):
    champions.refresh()
    site_commands.rename(site.site, "warehouse")
    champions.refresh()
    renamed = Registry(home, "warehouse")
    assert (champions.get(site.site), champions.get("warehouse").model.version) == (None, 1)
    assert [one.action for one in promotion.journal_of(renamed).decisions] == ["promoted"]
    assert not api.retrain("warehouse").trained
    site_commands.note_near_match(home, "wharehouse")
    assert "Did you mean 'warehouse'?" in capsys.readouterr().err

    with pytest.raises(RefusedError, match="--yes"):
        site_commands.remove("warehouse")
    site_commands.remove("warehouse", yes=True)
    champions.refresh()
    assert champions.get("warehouse") is None
    assert not [path for path in (home.home / "mlflow" / "artifacts" / site.site).rglob("*") if path.is_file()]
    assert api.train("warehouse", walks[:6], model="wknn").version == 1


def test_the_flows_leave_the_callers_settings_alone(site, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", "http://127.0.0.1:1/api")
    monkeypatch.delenv("MLFLOW_LOGGING_LEVEL", raising=False)
    before = dict(os.environ), mlflow.get_tracking_uri(), mlflow.get_registry_uri()
    assert api.retrain(site.site, settings={"k": 2}).trained
    assert (dict(os.environ), mlflow.get_tracking_uri(), mlflow.get_registry_uri()) == before


def test_a_version_from_before_a_setting_existed_still_counts_as_the_same(site):
    trainer, options = Trainer.for_site(site.site), method_options("wknn", {"k": 2})
    recipe = trainer.recipe("wknn", options)
    older = msgspec.structs.replace(
        recipe, settings={key: value for key, value in recipe.settings.items() if key != "average"}
    )
    with site.run("wknn") as run, tempfile.TemporaryDirectory() as scratch:
        trainer.register(run, trainer.fit("wknn", options, Path(scratch)), older)
    promotion.promote(site, 2, force=True)
    assert api.retrain(site.site).reason == "Nothing has changed since version 2 was trained."
    promotion.rollback(site)
    assert "version 2, which was rolled back" in api.train(site.site, model="wknn", settings={"k": 2}).reason


def test_the_api_is_not_ready_until_its_champions_have_loaded(site, home, monkeypatch, eventually):
    registry, answering = MlflowRegistry(home), threading.Event()
    monkeypatch.setattr(registry, "champions", lambda ask=registry.champions: answering.wait() and ask())
    monkeypatch.setattr("radiofix.serving.champions.PATIENCE_S", 0)
    shutil.rmtree(home.home / "served", ignore_errors=True)
    champions = Champions(home, registry)
    champions.start()
    assert (champions.ready, champions.get(site.site)) == (False, None)
    answering.set()
    eventually(lambda: champions.ready)
    assert champions.get(site.site).model.version == 1
    champions.stop()
