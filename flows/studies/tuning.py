"""A search over a method's settings, judged on the validation tracks so that the gate stays untouched."""

import tempfile
import time
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from pathlib import Path

import msgspec
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from radiofix.errors import InputError
from radiofix.flows.orchestration.parallel import side_by_side
from radiofix.flows.orchestration.prefect_setup import flow
from radiofix.flows.training import register as training
from radiofix.flows.training.flow import Trainer
from radiofix.models.methods import DEFAULT_METHOD, method_options
from radiofix.models.training.fitting import Fitted
from radiofix.models.training.options import MethodOptions
from radiofix.options import with_changes
from radiofix.progress import note

# A method is searched over those of these keys that it has and that the user has not fixed.
SPACE: dict[str, BaseDistribution] = {
    "anchor_dropout": FloatDistribution(0, 0.3, step=0.02),
    "average": IntDistribution(1, 8),
    "dropout": FloatDistribution(0, 0.5, step=0.05),
    "frame": CategoricalDistribution([8, 12, 16, 32]),
    "hops": FloatDistribution(0, 0.5, step=0.05),
    "k": IntDistribution(1, 20),
    "kernels": CategoricalDistribution([32, 64, 128, 192]),
    "learning_rate": FloatDistribution(5e-4, 1e-2, log=True),
    "offset_db": FloatDistribution(0, 8, step=0.5),
    "representation": CategoricalDistribution(["zero-one", "exponential", "powed"]),
    "shrinkage": FloatDistribution(1e-3, 1, log=True),
    "speed_m_s": FloatDistribution(0.1, 3, log=True),
    "weight_decay": FloatDistribution(1e-3, 0.3, log=True),
    "window": CategoricalDistribution([4, 8, 12, 16]),
}


class Tuned(training.Trained, frozen=True):
    trials: int
    settings: dict[str, object]  # the winning changes; none if the defaults won
    default_error: float  # on the validation tracks, as is
    best_error: float

    def __str__(self) -> str:
        winner = " ".join(f"--set {key}={value}" for key, value in self.settings.items()) or "the defaults"
        errors = f"validation error {self.best_error:.2f}, against {self.default_error:.2f} with the defaults"
        return f"Best of {self.trials} trials: {winner} ({errors}).\n{super().__str__()}"


@dataclass(frozen=True)
class Attempt:
    number: int
    changes: dict[str, object]
    error: float  # on the validation tracks
    fitted: Fitted
    files: dict[str, bytes]  # the model's, since it may have been fitted on another machine

    def unpacked(self, into: Path) -> Fitted:
        (folder := into / self.fitted.folder.name).mkdir()
        for name, content in self.files.items():
            (folder / name).write_bytes(content)
        return replace(self.fitted, folder=folder)

    def __str__(self) -> str:
        return f"Trial {self.number}: validation error {self.error:.3f} with {self.changes or 'the defaults'}."


@flow(name="tune", flow_run_name="tune-{site}", persist_result=False)
def tune_flow(
    site: str,
    paths: list[Path],
    method: str | None,
    fixed: dict[str, str],
    budget_s: float,
    max_trials: int,
    promote: bool,
) -> Tuned:
    """The first trial is the defaults. No trial starts that the usual trial's length would take past the budget."""
    trainer = Trainer.for_site(site, paths)
    registry = trainer.registry
    method = method or DEFAULT_METHOD
    base = method_options(method, fixed)
    space = {key: values for key, values in SPACE.items() if key in base.__struct_fields__ and key not in fixed}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=base.seed, n_startup_trials=6))
    with registry.run(f"tune {method}") as parent, tempfile.TemporaryDirectory() as scratch:
        attempt = partial(_attempt, trainer, parent.id, method, base)
        started_s, rounds, trials = time.monotonic(), 1, 1
        if isinstance(first := attempt(1, {}), InputError):
            raise first
        best = first
        note(str(first))
        with side_by_side(registry.settings, max_trials - 1 if space else 0) as runner:
            while space and trials < max_trials and (time.monotonic() - started_s) * (1 + 1 / rounds) < budget_s:
                asked = [study.ask(space) for _ in range(min(runner.width, max_trials - trials))]
                jobs = [partial(attempt, number, trial.params) for number, trial in enumerate(asked, trials + 1)]
                rounds, trials = rounds + 1, trials + len(asked)
                for trial, outcome in zip(asked, runner.run("trial", jobs), strict=True):
                    if isinstance(outcome, InputError):  # it does not go with a key that the user fixed
                        study.tell(trial, state=optuna.trial.TrialState.FAIL)
                        continue
                    note(str(outcome))
                    study.tell(trial, outcome.error)
                    best = min(best, outcome, key=attrgetter("error"))
        recipe = trainer.recipe(method, with_changes(base, best.changes))
        trained = trainer.register(parent, best.unpacked(Path(scratch)), recipe)
    trained = trainer.offer(trained, promote)
    return Tuned(
        **msgspec.structs.asdict(trained),
        trials=trials,
        settings=best.changes,
        default_error=first.error,
        best_error=best.error,
    )


def _attempt(
    trainer: Trainer, parent: str, method: str, base: MethodOptions, number: int, changes: dict[str, object]
) -> Attempt | InputError:
    try:
        options = with_changes(base, changes)
        with trainer.registry.run(f"trial {number}", parent=parent) as run, tempfile.TemporaryDirectory() as scratch:
            run.log_parameters(msgspec.structs.asdict(options))
            fitted = trainer.fit(method, options, Path(scratch))
            run.log_metrics([fitted.validation.known()], "validation_")
            files = {path.name: path.read_bytes() for path in fitted.folder.iterdir()}
    except InputError as error:
        return error
    return Attempt(number, changes, fitted.validation.error, fitted, files)
