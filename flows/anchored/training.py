"""From the anchors' places, and whatever else the site has, to a registered version."""

import tempfile
from pathlib import Path

import msgspec

from radiofix.errors import InputError
from radiofix.flows.anchored.drift import drifted
from radiofix.flows.anchored.judging import EXPLAINED_FILE, explain, memory_of
from radiofix.flows.anchored.sources import Sources
from radiofix.flows.datasets.manifests import Splits
from radiofix.flows.orchestration.prefect_setup import step
from radiofix.flows.reports.evaluation import REPORT_FILE
from radiofix.flows.reports.page import Section, render
from radiofix.flows.training import register as training
from radiofix.flows.training.recipes import Recipe
from radiofix.flows.training.register import Trained
from radiofix.models.anchored.fitting import Known, fit_anchored
from radiofix.models.anchored.memory import load_memory
from radiofix.models.inference.card import with_successors
from radiofix.models.methods.anchors import Options
from radiofix.progress import note
from radiofix.runtime.frameworks import MODEL_FILES
from radiofix.types.anchors import Learnt
from radiofix.types.signals.binning import DEFAULT_BIN_S


def train_from_anchors(sources: Sources, recipe: Recipe, options: Options, parent: str | None = None) -> Trained:
    registry, champion = sources.registry, sources.registry.champion()
    known = _known(sources, recipe, champion)
    note(f"Training from {len(known.positions):,} anchors' places and {len(known.traffic):,} unlabelled scans.")
    with registry.run(recipe.method, parent=parent) as run, tempfile.TemporaryDirectory() as scratch:
        fitted, learnt = step("fit", fit_anchored)(known, options, Path(scratch) / MODEL_FILES)
        with_successors(fitted.folder, sources.successors)
        training.log_inputs(registry, run, sources.dataset, recipe)
        run.log_metrics([{"unlabelled_samples": learnt.unlabelled, "labelled_points": learnt.labelled}])
        explained = explain(load_memory(fitted.folder), known.memory, champion or 0, sources.traffic.held_out)
        run.log_text(msgspec.json.encode(explained).decode(), EXPLAINED_FILE)
        title, metrics = f"{registry.site}: {recipe.method}", fitted.validation
        gate = drifted(sources.tracks(sources.dataset.split("gate"), known.bin_s)[0], recipe.drift_db)
        if gate.has_xy:
            metrics = step("evaluate", training.evaluate)(run, title, fitted, Splits(gate, gate, gate, known.bin_s))
        else:
            run.log_text(_page(title, known, learnt), REPORT_FILE)
        version = step("register", training.register)(registry, run, fitted, recipe, sources.dataset.parts)
        sources.remember(learnt)
        trained = Trained.registered(version, recipe.method, run, fitted, metrics)
        return msgspec.structs.replace(trained, notes=tuple(learnt.warnings()), learnt=learnt)


def _known(sources: Sources, recipe: Recipe, champion: int | None) -> Known:
    registry, traffic, (survey, survey_bin_s) = sources.registry, sources.traffic, sources.survey
    placed = {at.anchor for at in sources.positions}
    if placed and sources.unlabelled and placed.isdisjoint(traffic.learning.anchors):
        heard, stated = ", ".join(traffic.learning.anchors[:3]), ", ".join(sorted(placed)[:3])
        raise InputError(f"The unlabelled scans hear no placed anchor: they hear {heard}, and not {stated}.")
    served_bin_s = registry.locator(champion).card.bin_s if champion else DEFAULT_BIN_S
    return Known(
        positions=sources.positions,
        zones=registry.config.zones,
        survey=drifted(survey, recipe.drift_db),
        traffic=traffic.learning,
        references=sources.references,
        memory=memory_of(registry, champion),
        bin_s=traffic.bin_s or survey_bin_s or served_bin_s,
    )


def _page(title: str, known: Known, learnt: Learnt) -> str:
    rows = [["anchor", "x", "y", "z", "floor"], *map(msgspec.structs.astuple, known.positions)]
    text = "The site has no truth to measure its error by. `radiofix evaluate` does that with a walk that has some."
    return render(
        title, [Section("From the anchors", " ".join([learnt.summary(), *learnt.warnings(), text]), rows=rows)]
    )
