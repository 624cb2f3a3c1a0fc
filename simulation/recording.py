"""A simulated track, as scans to send or as a survey file."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from radiofix.simulation.radio import SimulatedRadio
from radiofix.types.scans import DeviceScan, Truth

TAG_GAIN_DB = 3.0  # tags differ by this standard deviation


@dataclass(frozen=True)
class Recording:
    radio: SimulatedRadio
    time_s: np.ndarray  # [N]
    truth: list[Truth]
    rssi_dbm: np.ndarray  # [N, A]; 0 is "not heard"

    def scans(self, device: str, start_s: float = 0.0) -> list[DeviceScan]:
        ids = [anchor.id for anchor in self.radio.anchors]
        return [
            DeviceScan(device=device, time=start_s + time_s, rssi={a: r for a, r in zip(ids, row, strict=True) if r})
            for time_s, row in zip(self.time_s.tolist(), self.rssi_dbm.tolist(), strict=True)
        ]

    def write(self, path: Path) -> None:
        """As wide CSV."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", newline="") as file:
            writer = csv.writer(file)
            columns = ["x", "y", "z", "floor", "zone", *(["building"] if self.truth[0].building else [])]
            writer.writerow(["time", *columns, *(anchor.id for anchor in self.radio.anchors)])
            for time_s, at, row in zip(self.time_s.tolist(), self.truth, self.rssi_dbm.tolist(), strict=True):
                writer.writerow([time_s, *(getattr(at, name) for name in columns), *(int(r) or "" for r in row)])


def along(waypoints_m: np.ndarray, speed_m_s: float, time_s: np.ndarray) -> np.ndarray:
    """Positions [N, 3] on the way through the waypoints, to the millimetre."""
    reached_s = np.append(0, np.linalg.norm(np.diff(waypoints_m, axis=0), axis=1).cumsum()) / speed_m_s
    return np.column_stack([np.interp(time_s, reached_s, axis) for axis in waypoints_m.T]).round(3)


def parked_tag(
    radio: SimulatedRadio, random: np.random.Generator, at: Truth, duration_s: float, period_s: float = 1.0
) -> Recording:
    """It has a gain of its own, and stays in the same fade from each anchor."""
    time_s = np.arange(0, duration_s, period_s)
    lasting_db = random.normal(0, TAG_GAIN_DB) + random.normal(0, radio.fading_db / 2, len(radio.anchors))
    rssi_dbm = radio.hear(np.tile([at.x, at.y, at.z], (len(time_s), 1)), random, lasting_db)
    return Recording(radio, time_s, [at] * len(time_s), rssi_dbm)
