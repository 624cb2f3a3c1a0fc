"""Training, as plain functions: fit, judge, register."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

import radiofix
from radiofix.flows.datasets.manifests import Dataset, Splits, checks_folder, manifest_path
from radiofix.flows.pyfunc import save_pyfunc
from radiofix.flows.reports.evaluation import REPORT_FILE, evaluation_page
from radiofix.flows.training.recipes import RECIPE_FILE, Recipe
from radiofix.flows.training.registry import GATE, Registry, Run
from radiofix.models.evaluation.metrics import Metrics, measure
from radiofix.models.inference.locator import ALL_CORES, Locator
from radiofix.models.training import fitting
from radiofix.models.training.fitting import Fitted
from radiofix.store.files import FORMAT_VERSION, Stored
from radiofix.types.anchors import Learnt

MAX_TAGGED_SURVEYS = 250  # some MLflow servers hold a tag to 5,000 characters


class Trained(msgspec.Struct, frozen=True, kw_only=True):
    version: int
    model: str
    promoted: bool
    metrics: Metrics  # on the gate tracks
    validation: Metrics
    reason: str
    report: "Stored | str"
    training_s: float
    size_mb: float
    notes: tuple[str, ...] = ()  # of uploads that were refused or have to wait, and of anchors that need a look
    learnt: Learnt | None = None  # by a model that starts from the anchors' places

    @classmethod
    def registered(cls, version: int, method: str, run: Run, fitted: Fitted, metrics: Metrics) -> "Trained":
        """A version that the gate has yet to see."""
        return cls(
            version=version,
            model=method,
            promoted=False,
            metrics=metrics,
            validation=fitted.validation,
            reason=f"Version {version} is registered.",
            report=run.artifact(REPORT_FILE),
            training_s=fitted.training_s,
            size_mb=fitted.size_mb,
        )

    def __str__(self) -> str:
        lines = [self.learnt.summary(), *self.learnt.warnings()] if self.learnt else []
        if self.metrics.n:
            lines.append(f"{self.model} on the gate tracks:\n{self.metrics}")
        return "\n".join([*lines, f"The report is in {self.report}.", self.reason])


def code_version() -> str:
    """The release, and a hash of the source that fits models, which also tells unreleased changes apart."""
    source = b"".join(path.read_bytes() for path in sorted(Path(fitting.__file__).parents[1].rglob("*.py")))
    return f"{radiofix.__version__}+{hashlib.sha256(source).hexdigest()[:8]}"


def log_inputs(registry: Registry, run: Run, dataset: Dataset, recipe: Recipe) -> None:
    settings, site = registry.settings, registry.site
    run.log_parameters({"method": recipe.method, **recipe.settings})
    if not dataset.tracks:
        return
    run.log_dataset(site, dataset.hash, manifest_path(settings, site, dataset.hash))
    run.log_text(msgspec.json.encode(dataset).decode(), f"dataset/{dataset.hash}.json")
    for part in dataset.parts:
        run.log_files(checks_folder(settings, site, part), f"checks/{part}")


def evaluate(run: Run, title: str, fitted: Fitted, splits: Splits) -> Metrics:
    """Log the curves, the figures of both held-out splits and the report. Gives the gate's figures."""
    locator = Locator(fitted.folder, threads=ALL_CORES)
    estimates = locator.follow(splits.gate)
    gate = measure(estimates, splits.gate)
    run.log_metrics([epoch.known() for epoch in fitted.curve])
    run.log_metrics([fitted.validation.known()], "validation_")
    run.log_metrics([gate.known()], GATE)
    run.log_text(evaluation_page(title, "the gate tracks", estimates, splits.gate, fitted.curve), REPORT_FILE)
    return gate


def register(registry: Registry, run: Run, fitted: Fitted, recipe: Recipe, surveys: Sequence[str] = ()) -> int:
    run.log_text(msgspec.json.encode(recipe).decode(), RECIPE_FILE)
    model = fitted.folder.with_name("model")
    save_pyfunc(fitted.folder, model)
    tags = {
        "method": recipe.method,
        "dataset": recipe.dataset,
        "surveys": " ".join(surveys[:MAX_TAGGED_SURVEYS]),
        "seed": str(recipe.settings["seed"]),
        "recipe": recipe.digest,
        "code_version": code_version(),
        "format_version": str(FORMAT_VERSION),
    }
    return registry.register(run, model, tags)
