"""Which anchors matter, and where another would help."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
from scipy import linalg, stats

from radiofix.cli.output import table
from radiofix.errors import RefusedError
from radiofix.flows.datasets.manifests import Splits
from radiofix.flows.reports import plots
from radiofix.flows.reports.page import Section, panels, render, styled
from radiofix.models.evaluation.metrics import latency_ms, measure
from radiofix.models.inference.locator import Locator
from radiofix.models.tracking.propagation import decades, locate_anchors
from radiofix.models.tracks import MIN_SIGHTINGS, Tracks
from radiofix.models.training.fitting import fit_model
from radiofix.models.training.options import MethodOptions
from radiofix.progress import progress
from radiofix.types.scans import RSSI_FLOOR_DBM

FEWEST_ANCHORS = 3  # to fix a point in the plane
MIN_FIT_CELLS = 8  # for a fit of four numbers
SAME_LEVEL_M = 2.0
GAP_APART_M = 6.0  # weak cells nearer than this are one gap; the BLE paper spaces beacons 4 to 6 m apart
GAPS = 5


class AnchorRow(msgspec.Struct, frozen=True):
    anchor: str
    coverage: float  # the share of scans that hear it
    median_dbm: float
    x: float | None = None  # the log-distance fit: where it seems to be,
    y: float | None = None
    at_1m_dbm: float | None = None
    exponent: float | None = None
    residual_db: float | None = None


class CountRow(msgspec.Struct, frozen=True):
    anchors: int
    error: float  # on the validation and gate tracks
    latency_ms: float
    size_mb: float


class Gap(msgspec.Struct, frozen=True):
    x: float
    y: float
    z: float
    floor: int | None
    third_strongest_dbm: float


class AnchorStudy(msgspec.Struct, frozen=True):
    model: str
    anchors: list[AnchorRow]  # the most useful first
    by_count: list[CountRow]
    gaps: list[Gap]

    def sections(self) -> list[Section]:
        ranking = (
            "The most useful first: each adds the most to those above it. x to residual_db are its log-distance fit."
        )
        return [
            Section("Anchors", ranking, rows=_rows(self.anchors)),
            Section(
                "Error by number of anchors",
                f"{self.model} with the first N, on held-out tracks.",
                rows=_rows(self.by_count),
            ),
            Section(
                "Where another would help",
                "Places where even the third strongest anchor is weak.",
                rows=_rows(self.gaps),
            ),
        ]

    def __str__(self) -> str:
        parts = [(s.heading, s.text, table(list(map(str, s.rows[0])), s.rows[1:])) for s in self.sections()]
        return "\n\n".join("\n".join(part) for part in parts)


def study_anchors(splits: Splits, method: str, options: MethodOptions) -> AnchorStudy:
    train = splits.train
    if not train.has_xy:
        raise RefusedError("Placing anchors needs coordinates, and this survey has only zones.")
    cell, centre_m, place = train.cells()
    heard = train.rssi_dbm < 0
    sums, counts = (np.column_stack([np.bincount(cell, c) for c in values.T]) for values in (train.rssi_dbm, heard))
    mean_dbm = np.where(counts > 0, sums / counts.clip(1), RSSI_FLOOR_DBM)  # [C, A]
    # Pivoted QR picks, again and again, the anchor whose map the ones before it explain least.
    above_db = (mean_dbm - RSSI_FLOOR_DBM) * counts / np.bincount(cell)[:, None]
    order = linalg.qr(above_db - above_db.mean(axis=0), mode="r", pivoting=True)[1]
    order = order[heard.sum(axis=0)[order] >= MIN_SIGHTINGS]
    anchors_m = locate_anchors(centre_m, mean_dbm, counts > 0)
    anchors = [
        AnchorRow(
            train.anchors[a],
            float(heard[:, a].mean()),
            float(np.median(train.rssi_dbm[heard[:, a], a])),
            *_log_distance_fit(anchors_m[a], centre_m[counts[:, a] > 0], mean_dbm[counts[:, a] > 0, a]),
        )
        for a in order
    ]
    third_dbm = _third_strongest(mean_dbm)
    gaps: list[Gap] = []
    for weak in np.argsort(third_dbm):
        (x, y, z), floor = centre_m[weak].tolist(), train.places[place[weak]].floor
        if len(gaps) < GAPS and all(g.floor != floor or np.hypot(g.x - x, g.y - y) > GAP_APART_M for g in gaps):
            gaps.append(Gap(x, y, z, floor, float(third_dbm[weak])))
    return AnchorStudy(method, anchors, list(_by_count(splits, [row.anchor for row in anchors], method, options)), gaps)


@styled
def anchors_page(site: str, study: AnchorStudy, train: Tracks) -> str:
    anchors, by_count, gaps = study.sections()
    figure, each = panels(3, across=3, height=3)
    counts, *columns = zip(*by_count.rows[1:], strict=True)
    for axes, column, name in zip(each, columns, ("mean error (m)", "latency (ms)", "model size (MB)"), strict=True):
        axes.plot(counts, column, "o-")
        axes.set(xlabel="anchors", ylabel=name, ylim=(0, None))
    third_dbm = _third_strongest(np.where(train.rssi_dbm < 0, train.rssi_dbm, RSSI_FLOOR_DBM))
    coverage = plots.floor_maps(train, third_dbm, "third strongest anchor (dBm)", "viridis")
    sections = [Section(s.heading, s.text, shown, s.rows) for s, shown in ((by_count, figure), (gaps, coverage))]
    return render(f"{site}: anchors", [*sections, anchors])


def _by_count(splits: Splits, ranked: list[str], method: str, options: MethodOptions) -> Iterator[CountRow]:
    counts = np.unique(np.geomspace(min(FEWEST_ANCHORS, len(ranked)), len(ranked), 7).round().astype(int))
    for count in progress(counts.tolist(), "Training with fewer anchors"):
        with tempfile.TemporaryDirectory() as folder:
            train = splits.train.with_anchors(ranked[:count])
            fitted = fit_model(method, options, train, splits.validation, splits.bin_s, Path(folder))
            locator, held_out = Locator(fitted.folder), (splits.validation, splits.gate)
            errors = fitted.validation.error, measure(locator.follow(splits.gate), splits.gate).error
            error = float(np.average(errors, weights=[len(tracks) for tracks in held_out]))
            yield CountRow(count, error, latency_ms(locator, splits.validation), fitted.size_mb)


def _log_distance_fit(anchor_m: np.ndarray, xyz_m: np.ndarray, rssi_dbm: np.ndarray) -> list[float]:
    """x, y, the strength at 1 m, the exponent and the residual; nothing if the anchor is heard in too few cells."""
    level = np.abs(xyz_m[:, 2] - anchor_m[2]) < SAME_LEVEL_M  # a floor's loss is no part of the law
    if level.sum() < MIN_FIT_CELLS:
        return []
    fit = stats.linregress(decades(xyz_m[level] - anchor_m), rssi_dbm[level])
    residual_db = rssi_dbm[level].std() * (1 - np.nan_to_num(fit.rvalue) ** 2) ** 0.5
    return [*anchor_m[:2].tolist(), float(fit.intercept - fit.slope), float(-fit.slope / 10), float(residual_db)]


def _third_strongest(rssi_dbm: np.ndarray) -> np.ndarray:
    return np.sort(rssi_dbm, axis=1)[:, -min(FEWEST_ANCHORS, rssi_dbm.shape[1])]


def _rows(structs: list[AnchorRow] | list[CountRow] | list[Gap]) -> list[tuple[object, ...]]:
    return [structs[0].__struct_fields__, *map(msgspec.structs.astuple, structs)]
