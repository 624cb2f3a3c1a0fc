"""Each anchor's drift since a survey, from unlabelled use. It needs no anchor's place: the survey is the map.

Samples are matched to surveyed points, and each point that is visited has one vote on each anchor's gain.
"""

import numpy as np
import pandas as pd

from radiofix.models.anchored.layout import STOREY_M
from radiofix.models.anchored.maps import DEVICE_DB, log_silence, match
from radiofix.models.anchored.samples import PASSING_DB2, USUAL_DBM, Samples, labelled_samples, unlabelled_samples
from radiofix.models.tracks import Tracks

MAX_ANCHORS, MAX_POINTS, MAX_SAMPLES, ROUNDS = 1_000, 3_000, 1_000, 4
LASTING_DB2 = 18.0  # both the survey and the sample have their own fade
CLEAR_DB, UNHEARD_DB = -88.0 - USUAL_DBM, -98.0 - USUAL_DBM  # weaker readings are often lost, which biases their mean
MIN_VOTES = 12
LEAST_DB, STANDARD_ERRORS = 3.0, 4.0  # training copes with less drift than this as it is


def drifted_gains_db(survey: Tracks, traffic: Tracks) -> dict[str, float]:
    """In whole dB, for the anchors that have surely drifted."""
    heard, live = np.bincount(survey.readings.anchor, minlength=len(survey.anchors)), set(traffic.anchors)
    commonest = (survey.anchors[anchor] for anchor in np.argsort(-heard, stable=True))
    if not (anchors := [anchor for anchor in commonest if anchor in live][:MAX_ANCHORS]):
        return {}
    at_m = np.column_stack([survey.xyz_m[:, :2] / 2, STOREY_M * survey.place])  # points two metres wide
    points = labelled_samples(survey.with_anchors(anchors), at_m, earlier=True).take(slice(MAX_POINTS))
    samples = unlabelled_samples(traffic.with_anchors(anchors)).take(slice(MAX_SAMPLES))
    if min(len(points), len(samples)) < MIN_VOTES:
        return {}
    drift_db = np.zeros(len(anchors), np.float32)
    for _ in range(ROUNDS):
        votes_db = _votes_db(points, samples, drift_db)
        votes = votes_db.count().to_numpy()
        drift_db = np.where(votes >= MIN_VOTES, votes_db.median(), np.nan)
        # What all anchors share is the devices' own gain.
        drift_db = np.nan_to_num(drift_db - pd.Series(drift_db).median()).astype(np.float32)
    scatter_db = votes_db.std().fillna(np.inf).to_numpy()
    sure = np.abs(drift_db) >= np.maximum(LEAST_DB, STANDARD_ERRORS * scatter_db / np.sqrt(votes.clip(1)))
    return {anchors[anchor]: float(round(drift_db[anchor])) for anchor in np.flatnonzero(sure)}


def _votes_db(points: Samples, samples: Samples, drift_db: np.ndarray) -> pd.DataFrame:
    """For each point that was visited, how much louder each anchor is there now."""
    map_db = np.where(points.count > 0, points.level_db + drift_db, UNHEARD_DB).T
    weight = samples.count / (LASTING_DB2 * samples.count + PASSING_DB2)
    log_odds, gain_db = match(samples.level_db, weight, map_db, np.float32(2 * DEVICE_DB))
    point = (log_odds + (samples.count == 0) @ log_silence(map_db, UNHEARD_DB + 3)).argmax(axis=1)
    louder_db = samples.level_db - gain_db[np.arange(len(point)), point, None] - points.level_db[point]
    clear = (samples.count > 0) & (points.count[point] > 0) & (map_db.T[point] > CLEAR_DB)
    return pd.DataFrame(np.where(clear, louder_db, np.nan)).groupby(point).mean()
