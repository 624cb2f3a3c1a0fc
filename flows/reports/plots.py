"""The figures of a model's report."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from radiofix.flows.reports.page import panels
from radiofix.models.tracks import Tracks
from radiofix.models.training.curve import Epoch

TRUE, ESTIMATED = "#1c2430", "#e8590c"
MAX_POINTS = 1500  # more only hide each other
MAX_MAPS = 12
LEVEL_GAP_M = 1.5  # more than a hand moves up and down, less than a storey
PERCENTILES = np.arange(101)


def error_cdf(axes: Axes, percentiles_m: Mapping[str, Sequence[float]]) -> None:
    for label, error_m in percentiles_m.items():
        axes.plot(error_m, PERCENTILES, label=label)
    axes.set(xlabel="error (m)", ylabel="scans within it (%)", ylim=(0, 100))
    axes.set_xlim(0, 1.1 * max(error_m[98] for error_m in percentiles_m.values()) + 0.01)
    axes.grid(alpha=0.3)
    if len(percentiles_m) > 1:
        axes.legend()


def learning_curves(loss: Axes, error: Axes, curves: Mapping[str, Sequence[Epoch]]) -> None:
    for label, curve in curves.items():
        epochs, marker = range(1, len(curve) + 1), "." if len(curve) < 30 else None
        loss.plot(epochs, [epoch.train_loss for epoch in curve], label=label if curve else None, marker=marker)
        error.plot(epochs, np.array([epoch.validation_error for epoch in curve], float), marker=marker)
    for axes, name in ((loss, "training loss"), (error, "validation error")):
        axes.set(xlabel="epoch", ylabel=name, yscale="log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(LogFormatter(labelOnlyBase=False, minor_thresholds=(1.5, 0.6)))
        axes.locator_params(axis="x", integer=True)
        axes.grid(alpha=0.3)
    if sum(map(bool, curves.values())) > 1:
        loss.legend()


def scatter_3d(estimated_m: np.ndarray, true_m: np.ndarray) -> Figure:
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    axes = figure.add_subplot(projection="3d", computed_zorder=False)
    some = slice(None, None, -(-len(true_m) // MAX_POINTS))
    axes.scatter(*np.nan_to_num(estimated_m[some]).T, s=6, color=ESTIMATED, alpha=0.5, label="estimated")
    axes.scatter(*np.nan_to_num(true_m[some]).T, s=8, color=TRUE, marker="+", linewidths=0.6, label="true")
    axes.set(xlabel="x (m)", ylabel="y (m)", zlabel="z (m)")
    axes.legend()
    return figure


def tracks_compared(estimated_m: np.ndarray, tracks: Tracks, error_m: np.ndarray) -> Figure:
    """The best, the middle and the worst track."""
    numbers, of_scan, counts = np.unique(tracks.track, return_inverse=True, return_counts=True)
    mean_m = np.bincount(of_scan, error_m) / counts
    ranked = np.argsort(mean_m)
    chosen = {ranked[len(ranked) // 2]: "middle", ranked[0]: "best", ranked[-1]: "worst"}
    figure, each = panels(len(chosen), across=3)
    for axes, index in zip(each, sorted(chosen, key=mean_m.__getitem__), strict=True):
        rows = tracks.track == numbers[index]
        axes.plot(*estimated_m[rows, :2].T, ".-", color=ESTIMATED, linewidth=0.6, markersize=3, label="estimated")
        axes.plot(*tracks.xyz_m[rows, :2].T, "o-", color=TRUE, markevery=[0], linewidth=1.2, label="true")
        name = chosen[index] if len(chosen) > 1 else "only"
        _as_map(axes, f"{name} track: {mean_m[index]:.2f} m")
    each[0].legend()
    return figure


def floor_maps(tracks: Tracks, values: np.ndarray, label: str, colours: str, top: float | None = None) -> Figure:
    """The mean of `values` in each occupied cell, one map a floor."""
    cell, centre_m, place = tracks.cells()
    means = np.bincount(cell, values) / np.bincount(cell)
    floor = np.array([np.nan if at.floor is None else at.floor for at in tracks.places])[place]
    name = "floor {:.0f}"
    if np.isnan(floor).all() and (level_m := _levels(centre_m[:, 2])).max() > level_m.min():
        floor, name = level_m, "z from {:.1f} m"
    floors = np.unique(floor)[:MAX_MAPS]
    x_m, y_m, _ = centre_m.T
    width_m, depth_m = np.ptp(x_m) + 2, np.ptp(y_m) + 2
    wide = width_m > 1.5 * depth_m
    figure, each = panels(
        len(floors), across=1 if wide else 2, height=float(np.clip(6 * depth_m / width_m + 1, 2.5, 4.5))
    )
    size = float(np.clip((300 / max(width_m, depth_m)) ** 2, 8, 160))
    low, top = means.min() if means.min() < 0 else 0, float(np.percentile(means, 98)) if top is None else top
    for axes, number in zip(each, floors, strict=True):
        here = np.flatnonzero(np.isnan(floor) if np.isnan(number) else floor == number)
        here = here[np.argsort(means[here])]
        axes.scatter(x_m, y_m, s=size, color="#e6e9ef", marker="s", linewidths=0)
        dots = axes.scatter(x_m[here], y_m[here], size, means[here], marker="s", cmap=colours, vmin=low, vmax=top)
        _as_map(axes, "" if np.isnan(number) else name.format(number))
    figure.colorbar(dots, ax=each, label=label, shrink=0.8, aspect=20 * len(each) if wide else 20)
    return figure


def _levels(z_m: np.ndarray) -> np.ndarray:
    """Floors of a survey that does not number them: for each height, the lowest of those with no wide gap to it."""
    ordered_m = np.sort(z_m)
    starts_m = ordered_m[np.diff(ordered_m, prepend=-np.inf) > LEVEL_GAP_M]
    return starts_m[np.searchsorted(starts_m, z_m, side="right") - 1]


def _as_map(axes: Axes, title: str) -> None:
    axes.set(title=title, xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", adjustable="datalim")
