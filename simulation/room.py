"""The BLE paper's room: 4 × 2 × 3 m, eight beacons under the ceiling, sixteen cells of one metre."""

from itertools import product
from pathlib import Path

import numpy as np

from radiofix.simulation.radio import Anchor, SimulatedRadio
from radiofix.simulation.recording import Recording, along
from radiofix.types.scans import Truth

FRAME = 32
PERIOD_S = 0.1  # the beacons' interval
CELLS_M = [(x + 0.5, y + 0.5, z + 0.5) for x, y, z in product(range(4), range(2), range(2))]
OUTLIER_SHARE, OUTLIER_DB = 0.03, 15.0  # someone steps into a link


def room_radio(seed: int = 0) -> SimulatedRadio:
    spots = product(np.linspace(0, 4, 4).tolist(), (0.0, 2.0))
    beacons = tuple(Anchor(f"beacon-{number + 1}", (x, y, 3.0), -48.0) for number, (x, y) in enumerate(spots))
    return SimulatedRadio(beacons, np.empty((0, 2, 2)), seed, loss_exponent=2.0, shadowing_m=0.7)


def write_room(folder: Path, frames: int, seed: int = 0) -> tuple[Path, Path]:
    """The paper's survey, with `frames` frames in each cell, and some walks. Gives the folder of each."""
    radio, random = room_radio(seed), np.random.default_rng(seed)
    for number, cell_m in enumerate(CELLS_M):
        _record(radio, random, np.tile(cell_m, (frames * FRAME, 1))).write(folder / "stays" / f"cell-{number:02}.csv")
    for number in range(4):
        _walk(radio, random, frames * FRAME // 4).write(folder / "walks" / f"walk-{number}.csv")
    return folder / "stays", folder / "walks"


def _walk(radio: SimulatedRadio, random: np.random.Generator, scans: int) -> Recording:
    """The Pi is carried slowly between random spots among the cells."""
    waypoints_m = random.uniform(CELLS_M[0], CELLS_M[-1], (scans // 10 + 2, 3))
    return _record(radio, random, along(waypoints_m, 0.2, np.arange(scans) * PERIOD_S))


def _record(radio: SimulatedRadio, random: np.random.Generator, xyz_m: np.ndarray) -> Recording:
    rssi_dbm = radio.hear(xyz_m, random)
    rssi_dbm -= OUTLIER_DB * ((random.random(rssi_dbm.shape) < OUTLIER_SHARE) & (rssi_dbm < 0))
    return Recording(
        radio, (np.arange(len(xyz_m)) * PERIOD_S).round(3), [Truth(*at) for at in xyz_m.tolist()], rssi_dbm
    )
