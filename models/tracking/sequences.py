"""A batch of training sequences, and the variety of pace that every source of them shares."""

from dataclasses import dataclass, fields

import numpy as np

from radiofix.models.tracks import Tracks

SLOW_SHARE, SLOWEST = 0.08, 12.0  # a throttled phone scans a twelfth as often as a survey's 5 s
QUICK_SHARE, QUICKEST = 0.03, 5.0
VEHICLE_SHARE, VEHICLE_SPEEDUP = 0.14, 4.0  # a forklift against a surveyor
PARKED_SHARE, PARKED_SHARE_IF_SLOW = 0.03, 0.4  # tags and phones slow down when they lie still


@dataclass(frozen=True)
class Sequences:
    rssi_dbm: np.ndarray  # [B, L, A]
    gap_s: np.ndarray  # [B, L] since the scan before
    xyz_m: np.ndarray  # [B, L, 3]
    place: np.ndarray  # [B, L]

    @staticmethod
    def join(parts: list["Sequences"]) -> "Sequences":
        return Sequences(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Sequences)))


def paces(count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """For each sequence, its time between scans and its speed, as multiples [count, 1] of the usual ones."""
    rate, mover, amount = random.random((3, count, 1))
    slowness = np.select([rate < SLOW_SHARE, rate > 1 - QUICK_SHARE], [SLOWEST**amount, QUICKEST**-amount], 1.0)
    parked = mover > 1 - np.where(slowness > 1, PARKED_SHARE_IF_SLOW, PARKED_SHARE)
    return slowness, np.select(
        [mover < VEHICLE_SHARE, parked], [random.uniform(1.5, VEHICLE_SPEEDUP, (count, 1)), 0], 1
    )


def usual_gaps_s(tracks: Tracks) -> np.ndarray:
    """For each scan, the time since the one before, or the period where that says nothing of the rate."""
    gap_s, period_s = np.diff(tracks.time_s, prepend=0), tracks.period_s
    usual = (tracks.first < np.arange(len(tracks))) & (gap_s > 0) & (gap_s < SLOWEST * period_s)
    return np.where(usual, gap_s, period_s)
