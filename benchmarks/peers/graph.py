"""radiofix's own ONNX graph, fed as a good engineer would: flat lists, and one assignment into the batch."""

import json
import os
from pathlib import Path

import numpy as np
import onnxruntime


class Graph:
    def __init__(self) -> None:
        folder = Path(os.environ["PEER_MODEL"])
        card = json.loads((folder / "model.json").read_text())
        self.column = {anchor: number for number, anchor in enumerate(card["anchors"])}
        self.window, self.origin_m = card["window"], np.array(card["origin_m"])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(folder / "model.onnx", options)

    def encode(self, tracks: list[dict]) -> np.ndarray:  # [B, W, A]
        window, column = self.window, self.column
        scans = [heard for track in tracks for heard in ([{}] * window + [s["rssi"] for s in track["scans"]])[-window:]]
        rssi_dbm = np.zeros((len(scans), len(column) + 1), np.float32)  # the last column takes unknown anchors
        rows = np.arange(len(scans)).repeat([len(heard) for heard in scans])
        columns = [column.get(anchor, -1) for heard in scans for anchor in heard]
        rssi_dbm[rows, columns] = [dbm for heard in scans for dbm in heard.values()]
        return np.ascontiguousarray(rssi_dbm[:, :-1]).reshape(len(tracks), window, -1)

    def run(self, rssi_dbm: np.ndarray) -> np.ndarray:  # [B, 3]
        return self.session.run(["xyz_m"], {"rssi_dbm": rssi_dbm})[0] + self.origin_m


def positions(xyz_m: np.ndarray) -> list[dict[str, float]]:
    return [{"x": x, "y": y, "z": z} for x, y, z in xyz_m.tolist()]
