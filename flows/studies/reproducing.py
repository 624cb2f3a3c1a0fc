"""Runs a paper's tables as a Prefect flow, one nested MLflow run a trial. Finished trials are never run again."""

import hashlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from radiofix.errors import RefusedError
from radiofix.flows.datasets.manifests import Splits, current_dataset, load_splits
from radiofix.flows.datasets.scans import to_tracks
from radiofix.flows.ingest.ingesting import check_and_store
from radiofix.flows.orchestration.prefect_setup import flow, step
from radiofix.flows.readers import find_files, read_survey
from radiofix.flows.reports.evaluation import REPORT_FILE, evaluation_page
from radiofix.flows.reports.plots import PERCENTILES
from radiofix.flows.studies.outcomes import Outcome, TrialRow, as_page
from radiofix.flows.studies.papers import Trial, ble_tables, wifi_tables
from radiofix.flows.studies.protocols import set_exam
from radiofix.flows.training import register as training
from radiofix.flows.training.registry import Registry
from radiofix.models.evaluation.metrics import errors_m, in_right_cell, measure
from radiofix.models.inference.locator import ALL_CORES, Locator
from radiofix.models.methods import load_method, method_options
from radiofix.models.tracks import Tracks
from radiofix.models.training.fitting import fit_model
from radiofix.models.training.options import MethodOptions
from radiofix.progress import note
from radiofix.settings import Settings
from radiofix.store.files import Stored

OUTCOME_FILE = "outcome.json"


@dataclass(frozen=True)
class Reproduction:
    paper: str
    title: str
    survey: list[Path]
    test: list[Path]
    seeds: int
    epochs: int | None  # of every network, in place of its own
    published: bool
    reports: bool  # one for each headline trial


@dataclass(frozen=True)
class Reproduced:
    tables: dict[str, list[TrialRow]]
    ran: int
    resumed: int
    report: "Stored | str"  # a URL where another team runs MLflow


@dataclass(frozen=True)
class Bench:
    registry: Registry
    parent: str
    splits: Splits
    test: Tracks | None

    def run(self, key: str, name: str, trial: Trial, options: MethodOptions, report: bool) -> Outcome:
        exam = set_exam(trial.protocol, self.splits, self.test, options.seed)
        with self.registry.run(name, {"trial": key}, self.parent) as run, tempfile.TemporaryDirectory() as folder:
            run.log_parameters({"method": trial.method, "protocol": trial.protocol, **msgspec.structs.asdict(options)})
            fitted = fit_model(trial.method, options, exam.train, exam.validation, self.splits.bin_s, Path(folder))
            locator = Locator(fitted.folder, ALL_CORES)
            estimates, test = exam.judge(locator, exam.test)
            outcome = Outcome(
                metrics=measure(estimates, test),
                validation_m=measure(*exam.judge(locator, exam.validation)).error,
                cells_right=float(in_right_cell(estimates.xyz_m, test).mean()),
                percentiles_m=np.percentile(errors_m(estimates.xyz_m, test.xyz_m), PERCENTILES).tolist(),
                curve=fitted.curve,
            )
            run.log_metrics([epoch.known() for epoch in fitted.curve])
            run.log_metrics([{**outcome.metrics.known(), "cells_right": outcome.cells_right}])
            if report:
                run.log_text(evaluation_page(name, trial.protocol, estimates, test, fitted.curve), REPORT_FILE)
            run.log_text(msgspec.json.encode(outcome).decode(), OUTCOME_FILE)
        return outcome


@flow(name="reproduce", flow_run_name="reproduce-{plan.paper}", persist_result=False, validate_parameters=False)
def reproduce_flow(plan: Reproduction) -> Reproduced:
    settings = Settings.load()
    site = f"reproduce-{plan.paper}-{_files_digest(plan.survey)}"
    if not current_dataset(settings, site).tracks:
        step("ingest", check_and_store)(settings, site, read_survey(plan.survey))
    registry, splits = (
        Registry(settings, site),
        load_splits(settings, site, current_dataset(settings, site), weigh=False),
    )
    test = to_tracks(read_survey(plan.test), splits.bin_s)[0] if plan.test else None
    if not splits.train.has_xy or (test is not None and not np.isfinite(test.xyz_m[:, :2]).all()):
        raise RefusedError("The papers' experiments need x and y for every scan.")
    study = _digest(_files_digest(plan.test), training.code_version())
    wanted = wifi_tables(bool(test), plan.published) if plan.paper == "wifi" else ble_tables(bool(test))
    earlier = registry.find_run("study", study)
    with registry.resumed(earlier) if earlier else registry.run(plan.title, {"study": study}) as parent:
        bench = Bench(registry, parent.id, splits, test)
        outcomes: dict[str, Outcome] = {}
        ran = 0

        def outcome_of(name: str, trial: Trial, seed: int, report: bool) -> Outcome:
            nonlocal ran
            options = _options(trial, seed, plan.epochs)
            key = _digest(study, trial.method, trial.protocol, options)
            if key in outcomes:
                return outcomes[key]
            if finished := registry.find_run("trial", key, finished=True):
                outcomes[key] = msgspec.json.decode(registry.read_text(finished, OUTCOME_FILE), type=Outcome)
            else:
                outcomes[key], ran = step("trial", bench.run)(key, name, trial, options, report), ran + 1
                note(f"{name}: {outcomes[key].metrics.mean_m:.2f} m")
            return outcomes[key]

        tables: dict[str, list[TrialRow]] = {}
        for table in wanted:
            for trial in table.trials:
                seeds = range(plan.seeds if table.headline else 1)
                name, report = f"{table.title}: {trial.label}", plan.reports and table.headline
                row = TrialRow(
                    trial.label, [outcome_of(f"{name}, seed {n}", trial, n, report and n == 0) for n in seeds]
                )
                tables.setdefault(table.title, []).append(row)
        parent.log_text(as_page(plan.title, tables), REPORT_FILE)
    return Reproduced(tables, ran, len(outcomes) - ran, parent.artifact(REPORT_FILE))


def _options(trial: Trial, seed: int, epochs: int | None) -> MethodOptions:
    changes = {**trial.changes, "seed": seed}
    if epochs and "epochs" in load_method(trial.method).Options.__struct_fields__:
        changes["epochs"] = epochs
    return method_options(trial.method, changes, trial.paper)


def _files_digest(paths: list[Path]) -> str:
    return _digest(*((file.name, hashlib.sha256(file.read_bytes()).hexdigest()) for file in find_files(paths)))[:8]


def _digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]
