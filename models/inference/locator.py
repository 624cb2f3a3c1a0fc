"""Runs a stored model with ONNX Runtime. The API, `evaluate`, `locate` and the pyfunc model all go through here."""

from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

import numpy as np

from radiofix.models.inference import smoothing
from radiofix.models.inference.card import ENCODER_FILE, ENCODER_INPUTS, GRAPH_FILE, graph_inputs, read_card
from radiofix.models.inference.encoding import ScanEncoder
from radiofix.models.inference.estimates import Estimates
from radiofix.models.inference.graph import Feed, Graph
from radiofix.models.readings import Readings
from radiofix.models.tracks import Tracks, rows_behind, windows

__all__ = ["ALL_CORES", "BATCH", "Estimates", "Locator"]

BATCH = 128  # windows a run: enough to fill the matrix kernels, few enough to stay in cache
ALL_CORES = 0  # as a number of threads
FOLLOWED = 2_048  # scans of a file that are encoded at a time


class Locator:
    """Each scan is encoded by itself, and a window of codes gives a fix. Steps and later scans then improve that."""

    def __init__(self, folder: Path, threads: int = 1) -> None:
        self.card = card = read_card(folder)
        self._graph = Graph(folder / GRAPH_FILE, graph_inputs(card.has_encoder), threads)
        self._encoder = Graph(folder / ENCODER_FILE, ENCODER_INPUTS, threads) if card.has_encoder else None
        self.encode = ScanEncoder(card, self.codes)
        self._origin_m = np.array([*card.origin_m[: card.axes], *[np.nan] * (3 - card.axes)])
        self._buildings = len({place.building for place in card.places})
        storeys = [(place.building, place.floor) for place in card.places]
        self._storey = np.array([storeys.index(storey) for storey in storeys])

    def share_with(self, helper: Executor | None) -> None:
        """A thread that takes half of each long run."""
        for graph in filter(None, (self._graph, self._encoder)):
            graph.helper = helper

    def codes(self, readings: Readings) -> np.ndarray:
        """[N, D] for readings whose anchors are numbered as on the card."""
        if self._encoder is None:
            return readings.fresh().dense(len(self.card.anchors))
        if len(readings) > BATCH:
            parts = np.array_split(np.arange(len(readings)), -(-len(readings) // BATCH))
            return np.concatenate([self.codes(readings.take(part)) for part in parts])
        if not len(readings):
            return self.codes(replace(readings, counts=np.zeros(1, int)))[:0]
        return self._encoder.run_shared(self._encoder.feed(readings.padded()))[0]

    def estimate(
        self,
        codes: np.ndarray,
        time_s: np.ndarray,
        first: np.ndarray,
        last: np.ndarray,
        moved_m: np.ndarray | None = None,
        until: np.ndarray | None = None,
    ) -> Estimates:
        """One estimate for each row in `last`, from the scans since the matching row in `first`.

        With `until`, it is made in hindsight, and also from the later scans up to that row.
        """
        if until is None and (moved_m is None or not self.card.axes or np.isnan(moved_m[last]).all()):
            return self._fixes(codes, time_s, first, last)
        around = smoothing.Around(time_s, first, last, moved_m, until)
        fixes = self._fixes(codes, time_s, around.first, around.rows)
        return around.smoothed(fixes, self._storey, self.card.smoothing)

    def follow(self, tracks: Tracks, rows: np.ndarray | None = None, hindsight: bool = False) -> Estimates:
        """An estimate for every scan, or just for `rows`, from that scan and the earlier ones of its track."""
        rows = np.arange(len(tracks)) if rows is None else rows
        readings = tracks.renamed(self.card.successors).with_anchors(self.card.anchors).readings
        first, end = tracks.first, np.searchsorted(tracks.track, tracks.track, side="right") - 1
        ahead = smoothing.SCANS if hindsight else 0
        size = ahead + self.card.reach(hindsight or tracks.moved_m is not None)[0]
        parts = []
        for last in np.array_split(rows, len(rows) // FOLLOWED + 1):
            needed = rows_behind(first[last], np.minimum(last + ahead, end[last]), size)
            parts.append(
                self.estimate(
                    self.codes(readings.take(needed)),
                    tracks.time_s[needed],
                    needed.searchsorted(first[last]),
                    np.asarray(needed.searchsorted(last)),
                    None if tracks.moved_m is None else tracks.moved_m[needed],
                    needed.searchsorted(end[last], side="right") - 1 if hindsight else None,
                )
            )
        return Estimates.join(parts)

    def feed(self, codes: np.ndarray, time_s: np.ndarray, first: np.ndarray, last: np.ndarray) -> Feed:
        return self._graph.feed(windows(codes, time_s, first, last, self.card.window, self.card.history_s))

    def run(self, feed: Feed) -> list[np.ndarray]:
        """The one step that does not hold the interpreter's lock, and so gains from a thread."""
        return self._graph.run(feed)

    def read(self, outputs: list[list[np.ndarray]], heard: np.ndarray) -> Estimates:
        card = self.card
        if len(outputs) != 1:
            nothing = [np.empty(shape, np.float32) for shape in ((0, 3), 0, (0, len(card.places)))]
            outputs = [[*map(np.concatenate, zip(nothing, *outputs, strict=True))]]
        [(xyz_m, spread, probability)] = outputs
        radius_m = spread.astype(float) * (card.radius_per_spread if card.axes else np.nan)
        return Estimates(card.places, self.site_m(xyz_m), radius_m, probability, heard)

    def site_m(self, graph_m: np.ndarray) -> np.ndarray:
        """From the graph's coordinates to the site's."""
        xyz_m = graph_m + self._origin_m
        if pitch_m := self.card.building_pitch_m:
            xyz_m[:, 0] -= pitch_m * (graph_m[:, 0] / pitch_m).round().clip(0, self._buildings - 1)
        return xyz_m

    def _fixes(self, codes: np.ndarray, time_s: np.ndarray, first: np.ndarray, last: np.ndarray) -> Estimates:
        outputs = []
        for start in range(0, len(last), BATCH):
            part = slice(start, start + BATCH)
            outputs.append(self._graph.run_shared(self.feed(codes, time_s, first[part], last[part])))
        return self.read(outputs, codes[last].any(axis=1))
