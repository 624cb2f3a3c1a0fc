"""Runs a stored model with ONNX Runtime. The API, `evaluate`, `locate` and the pyfunc model all go through here."""

from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from radiofix.models.inference.card import CARD_FILE, GRAPH_FILE, Card
from radiofix.models.inference.encoding import ScanEncoder
from radiofix.models.inference.places import ranked
from radiofix.models.tracks import Place, Tracks, windows
from radiofix.runtime.telemetry import silence_telemetry
from radiofix.store.files import read_document
from radiofix.types.scans import Position

silence_telemetry()
import onnxruntime  # noqa: E402  (it reads its telemetry switch on import)

BATCH = 128  # windows a run: enough to fill the matrix kernels, few enough to stay in cache
MIN_SHARED = 12  # windows; fewer take less time than handing half of them to a thread
ALL_CORES = 0  # as a number of threads
Feed = dict[str, np.ndarray]


@dataclass(frozen=True)
class Estimates:
    places: tuple[Place, ...]
    xyz_m: np.ndarray  # [B, 3] float64; NaN on an axis that the survey lacks
    radius_m: np.ndarray  # [B]
    place_probability: np.ndarray  # [B, P]
    heard: np.ndarray  # [B] whether the last scan holds a known anchor

    @property
    def place(self) -> np.ndarray:
        return self.place_probability.argmax(axis=1)

    def positions(self) -> list[Position]:
        numbers = np.column_stack([self.xyz_m, self.radius_m]).round(4)
        rows = np.where(np.isnan(numbers), np.array(None), numbers).tolist()
        floors = ranked([place.floor for place in self.places], self.place_probability)
        zones = ranked([place.zone for place in self.places], self.place_probability)
        return [
            Position(
                status="ok",
                x=x,
                y=y,
                z=z,
                floor=floor[0],
                zone=zone[0],
                radius_m=radius_m,
                floor_probability=floor[1],
                runner_up_floor=floor[2],
                runner_up_floor_probability=floor[3],
                zone_probability=zone[1],
                runner_up_zone=zone[2],
                runner_up_zone_probability=zone[3],
            )
            if heard
            else Position(status="no_signal")
            for (x, y, z, radius_m), floor, zone, heard in zip(rows, floors, zones, self.heard.tolist(), strict=True)
        ]


class Locator:
    helper: Executor | None = None  # a thread that takes half of each batch

    def __init__(self, folder: Path, threads: int = 1) -> None:
        self.card = read_document(folder / CARD_FILE, Card)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # idle threads leave the cores free
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(folder / GRAPH_FILE, options, providers=["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]  # export drops an input that goes unused
        self.encode = ScanEncoder(self.card)
        self._origin_m = np.array([*self.card.origin_m[: self.card.axes], *[np.nan] * (3 - self.card.axes)])

    def estimate(self, rssi_dbm: np.ndarray, time_s: np.ndarray, first: np.ndarray, last: np.ndarray) -> Estimates:
        """One estimate for each row in `last`, from the scans since the matching row in `first`."""
        outputs = []
        for start in range(0, len(last), BATCH):
            part = slice(start, start + BATCH)
            outputs += self._run_shared(self.feed(rssi_dbm, time_s, first[part], last[part]), len(last[part]))
        return self.read(outputs, rssi_dbm[last].any(axis=1))

    def feed(self, rssi_dbm: np.ndarray, time_s: np.ndarray, first: np.ndarray, last: np.ndarray) -> Feed:
        batch = windows(rssi_dbm, time_s, first, last, self.card.window, self.card.history_s)
        return {name: array for name, array in zip(("rssi_dbm", "age_s"), batch, strict=True) if name in self._inputs}

    def run(self, feed: Feed) -> list[np.ndarray]:
        """The one step that does not hold the interpreter's lock, and so gains from a thread."""
        return self._session.run(None, feed)

    def _run_shared(self, feed: Feed, count: int) -> list[list[np.ndarray]]:
        """Half here and half on the helper. ONNX Runtime's own threads meet at every layer, which costs more."""
        if self.helper is None or count < MIN_SHARED:
            return [self.run(feed)]
        second = self.helper.submit(self.run, {name: array[count // 2 :] for name, array in feed.items()})
        return [self.run({name: array[: count // 2] for name, array in feed.items()}), second.result()]

    def read(self, outputs: list[list[np.ndarray]], heard: np.ndarray) -> Estimates:
        card = self.card
        nothing = [np.empty((0, 3)), np.empty(0), np.empty((0, len(card.places)), np.float32)]
        xyz_m, spread, probability = map(np.concatenate, zip(nothing, *outputs, strict=True))
        radius_m = spread * (card.radius_per_spread if card.axes else np.nan)
        return Estimates(card.places, xyz_m + self._origin_m, radius_m, probability, heard)

    def follow(self, tracks: Tracks, rows: np.ndarray | None = None) -> Estimates:
        """An estimate for every scan, or just for `rows`, from that scan and the earlier ones of its track."""
        rows = np.arange(len(tracks)) if rows is None else rows
        rssi_dbm = tracks.renamed(self.card.successors).with_anchors(self.card.anchors).rssi_dbm
        return self.estimate(rssi_dbm, tracks.time_s, tracks.first[rows], rows)
