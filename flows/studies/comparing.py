"""Several methods on one split."""

from functools import partial
from pathlib import Path

import msgspec

from radiofix.errors import InputError, RefusedError
from radiofix.flows.orchestration.parallel import side_by_side
from radiofix.flows.orchestration.prefect_setup import flow
from radiofix.flows.training.flow import Trainer
from radiofix.flows.training.locate import locate_files
from radiofix.flows.training.register import Trained
from radiofix.models.evaluation.metrics import Metrics, latency_ms
from radiofix.models.methods import load_method, method_options
from radiofix.models.training.options import MethodOptions
from radiofix.progress import note


class Compared(msgspec.Struct, frozen=True):
    model: str
    version: int
    validation: Metrics
    metrics: Metrics  # on the test files if there are any, else on the gate tracks
    training_s: float
    latency_ms: float
    size_mb: float


def options_of_each(methods: list[str], changes: dict[str, str]) -> dict[str, MethodOptions]:
    """Each change goes to the methods that have its key."""
    keys = {method: load_method(method).Options.__struct_fields__ for method in methods}
    known = sorted({key for fields in keys.values() for key in fields})
    if unknown := [key for key in changes if key not in known]:
        raise InputError(f"Unknown key {unknown[0]!r}. The known keys are: {', '.join(known)}.")
    return {m: method_options(m, {key: value for key, value in changes.items() if key in keys[m]}) for m in methods}


@flow(name="compare", flow_run_name="compare-{site}", persist_result=False)
def compare_flow(
    site: str, paths: list[Path], methods: list[str], changes: dict[str, str], test: list[Path]
) -> list[Compared]:
    """Every model is registered and none promoted. The best on the validation tracks comes first."""
    trainer, rows = Trainer.for_site(site, paths), []
    validation = trainer.splits.validation
    options = options_of_each(methods, changes)
    with trainer.registry.run("compare") as parent:
        with side_by_side(trainer.registry.settings, len(options)) as runner:
            jobs = [partial(_train, trainer, method, options[method], parent.id) for method in options]
            outcomes = runner.run("train", jobs)
        for method, trained in zip(options, outcomes, strict=True):  # here, where the test files are
            if isinstance(trained, RefusedError):
                note(f"{method} is left out. {trained}")
                continue
            locator = trainer.registry.locator(trained.version)
            judged = locate_files(locator, test, trainer.registry.config).metrics() if test else trained.metrics
            costs = trained.training_s, latency_ms(locator, validation), trained.size_mb
            rows.append(Compared(method, trained.version, trained.validation, judged, *costs))
    if not rows:
        raise RefusedError("None of these methods can train on this survey.")
    return sorted(rows, key=lambda row: row.validation.error)


def _train(trainer: Trainer, method: str, options: MethodOptions, parent: str) -> Trained | RefusedError:
    try:
        return trainer.train(method, options, parent)
    except RefusedError as error:
        return error
