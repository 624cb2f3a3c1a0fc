"""Ways to split a survey for the papers' experiments. The flattering ones exist only to be measured."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from radiofix.errors import RefusedError
from radiofix.flows.datasets.manifests import Splits
from radiofix.flows.readers.sequence import spans
from radiofix.models.inference.locator import Estimates, Locator
from radiofix.models.tracks import Tracks

Protocol = Literal["held-out tracks", "test files", "time", "random", "random, scaled per location"]
FRAME = 32  # the BLE paper's
EDGES = (0.7, 0.8)  # its 70/10/20 split


@dataclass(frozen=True)
class Exam:
    train: Tracks
    validation: Tracks
    test: Tracks
    every: int = 1  # only each scan this far apart is judged

    def judge(self, locator: Locator, tracks: Tracks) -> tuple[Estimates, Tracks]:
        rows = np.arange(self.every - 1, len(tracks), self.every)
        return locator.follow(tracks, rows), tracks.take(rows)


def set_exam(protocol: Protocol, splits: Splits, test: Tracks | None, seed: int) -> Exam:
    if protocol in ("held-out tracks", "test files"):
        test = test if test is not None and protocol == "test files" else splits.gate
        return Exam(splits.train, splits.validation, test)
    survey = splits.train.followed_by(splits.validation, splits.gate)
    if protocol == "random, scaled per location":
        survey = _scaled_per_location(survey)
    # Splits are made of whole frames, each judged once, at its last scan.
    whole = [np.arange(rows.start, rows.stop - (rows.stop - rows.start) % FRAME) for rows in spans(survey.track)]
    random = np.random.default_rng(seed)
    order = [np.arange(len(rows) // FRAME) / max(1, len(rows) // FRAME) for rows in whole]
    share = np.concatenate(order if protocol == "time" else [random.permutation(stay) for stay in order])
    part = np.searchsorted(EDGES, share, side="right").repeat(FRAME)
    if len(np.unique(part)) < 3:
        raise RefusedError(f"The BLE paper's splits need tracks of {10 * FRAME} scans or more.")
    frames = survey.take(np.concatenate(whole))
    if protocol != "time":  # a frame's neighbours are in other splits, so it becomes a track of its own
        frames = replace(frames, track=np.arange(len(part)) // FRAME)
    train, validation, test = (frames.take(part == number) for number in range(3))
    return Exam(train, validation, test, every=FRAME)


def _scaled_per_location(survey: Tracks) -> Tracks:
    """The paper's min-max scaling by beacon and location. It needs the answer, so no server could do it."""
    rssi_dbm = survey.rssi_dbm.copy()
    for rows in spans(survey.track):
        stay, heard = survey.rssi_dbm[rows], survey.rssi_dbm[rows] < 0
        low, high = stay.min(axis=0), stay.max(axis=0, where=heard, initial=-200)
        rssi_dbm[rows] = heard * (-90 + 60 * (stay - low) / np.maximum(high - low, 1))  # any fixed range of dBm will do
    return survey.with_rssi(rssi_dbm)
