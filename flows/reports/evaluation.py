"""The report of how good a model is, and where it fails."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from radiofix.flows.reports import plots
from radiofix.flows.reports.page import Section, panels, render, styled
from radiofix.flows.training.locate import Located
from radiofix.flows.training.registry import Registry, Version
from radiofix.models.evaluation.metrics import errors_m, in_right_cell, measure
from radiofix.models.inference.locator import Estimates
from radiofix.models.tracks import Tracks
from radiofix.models.training.curve import Epoch
from radiofix.store.files import replacing

REPORT_FILE = "report.html"


@styled
def evaluation_page(title: str, judged_on: str, estimates: Estimates, tracks: Tracks, curve: Sequence[Epoch]) -> str:
    figures = measure(estimates, tracks).known()
    count, silent = figures.pop("n"), figures.pop("no_signal")
    names = [name.removesuffix("_m").replace("_", " ") for name in figures]
    values = [f"{value:.2f} m" if name.endswith("_m") else f"{value:.1%}" for name, value in figures.items()]
    summary = f"Judged on {judged_on}: {count:,} scans, of which {silent:,} heard no known anchor."
    sections = [Section("Figures", summary, rows=[names, values])]
    error_m = errors_m(estimates.xyz_m, tracks.xyz_m)
    if (known := np.isfinite(error_m)).any():
        sections += _errors(estimates.xyz_m[known], tracks.take(known), error_m[known])
    if any(place.zone for place in tracks.places):
        sections.append(_zones(estimates, tracks))
    if curve:
        figure, (loss, error) = panels(2)
        plots.learning_curves(loss, error, {"": curve})
        sections.append(Section("Learning curves", "Validation tracks are never trained on.", figure))
    return render(title, sections)


def log_evaluation(registry: Registry, version: Version, located: Located, paths: Sequence[Path], out: Path) -> None:
    """Write the report to `out`, and log it as a run under the version's training run."""
    curve = [Epoch(*step) for step in registry.curves(version.run_id, *Epoch.__dataclass_fields__)]
    title, judged_on = (
        f"{registry.site}: {version.model}, version {version.version}",
        ", ".join(p.name for p in paths[:5]),
    )
    page = evaluation_page(
        title, f"{judged_on}, …" if len(paths) > 5 else judged_on, located.estimates, located.tracks, curve
    )
    with replacing(out) as draft:
        draft.write_text(page, encoding="utf-8")
    with registry.run(f"evaluate version {version.version}", parent=version.run_id) as run:
        run.log_parameters({"version": version.version, "files": judged_on})
        run.log_metrics([located.metrics().known()])
        run.log_text(page, REPORT_FILE)


def _errors(estimated_m: np.ndarray, tracks: Tracks, error_m: np.ndarray) -> Iterator[Section]:
    figure, [axes] = panels(1)
    plots.error_cdf(axes, {"": np.percentile(error_m, plots.PERCENTILES).tolist()})
    yield Section("Error CDF", "The share of scans within each error.", figure)
    figure = plots.floor_maps(tracks, error_m, "mean error (m)", "YlOrRd")
    yield Section("Error map", "Mean error in each metre cell. Dark cells need more survey, or another anchor.", figure)
    figure = plots.tracks_compared(estimated_m, tracks, error_m)
    yield Section("True against estimated track", "Seen from above. A dot marks the start.", figure)
    yield Section("3D scatter", "True and estimated positions.", plots.scatter_3d(estimated_m, tracks.xyz_m))
    right = in_right_cell(estimated_m, tracks)
    text = f"{right.mean():.1%} of scans are estimated nearer to their own metre cell than to any other shown."
    yield Section("Accuracy per cell", text, plots.floor_maps(tracks, 100.0 * right, "right (%)", "viridis", top=100))


def _zones(estimates: Estimates, tracks: Tracks) -> Section:
    true = np.array([place.zone or "" for place in tracks.places])[tracks.place]
    guessed = np.array([place.zone or "" for place in estimates.places])[estimates.place]
    rows: list[list[object]] = []
    for zone in np.unique(true[true != ""]):
        guesses = guessed[true == zone]
        wrong, counts = np.unique(guesses[guesses != zone], return_counts=True)
        rows.append(
            [zone, len(guesses), f"{(guesses == zone).mean():.1%}", wrong[counts.argmax()] if len(wrong) else None]
        )
    return Section("Accuracy per zone", "", rows=[["zone", "scans", "right", "most often taken for"], *rows])
