"""How one anchor's level varies over a building: a log-distance law, and a Gaussian process on what that leaves."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

# Scatters, as variances in dB². They are near those that make tetam's survey likeliest.
FADE_DB2 = 8.0  # of a spot's level about the map
POWER_DB2, DECADE_DB2, STOREY_DB2 = 16.0, 10.0, 100.0  # of an anchor's own law about the building's
BEARING_RAD = 0.9  # an antenna's gain, and the shadow of a nearby wall, are alike over this angle
NEAR_M, STOREY_M = 1.2, 3.5  # the law levels off within the first
LOUD_DB = 3.0  # the search for an anchor starts amid the spots that hear it within about this much of the loudest
USUAL_DECADE_DB = 20.0  # the loss in free space, which stands in where a survey is too small to measure it
SEARCH_SPOTS = 80  # the nearest ones, which say the most about where an anchor is
SEARCH_STEPS = np.array([[x, y, 0] for x in range(-2, 3) for y in range(-2, 3)])


@dataclass(frozen=True)
class Shadowing:
    """What the law misses: a part that goes by the bearing from the anchor, and a part that goes by the place."""

    bearing_db2: float = 12.0
    place_db2: float = 2.0
    place_m: float = 4.0

    def by_place(self, a_m: np.ndarray, b_m: np.ndarray) -> np.ndarray:
        return self.place_db2 * _matern(cdist(a_m, b_m) / self.place_m)

    def by_anchor(self, a_m: np.ndarray, b_m: np.ndarray) -> np.ndarray:
        """Covariances [..., N, M] of points [..., N, 3] and [..., M, 3], both relative to the anchor."""
        a_m, b_m = a_m.astype(np.float32), b_m.astype(np.float32)
        a, b = (xyz_m / (_softened_m(xyz_m)[..., None] * BEARING_RAD) for xyz_m in (a_m, b_m))
        squared = np.square(a).sum(-1)[..., None] + np.square(b).sum(-1)[..., None, :] - 2 * a @ b.mT
        return self.bearing_db2 * _matern(np.sqrt(np.maximum(squared, 0))) + _law_terms(a_m) @ _law_terms(b_m).mT


def decades(offset_m: np.ndarray) -> np.ndarray:
    """The logarithm of the distance from the anchor, which is 0 at 10 m."""
    return np.log10(_softened_m(offset_m)) - 1


def locate_anchors(spots_m: np.ndarray, level_dbm: np.ndarray, heard: np.ndarray) -> np.ndarray:
    """Where each anchor seems to be, from its levels at the spots that heard it. Both of those are [spots, A]."""
    loudness = np.exp(np.where(heard, level_dbm, -200.0) / LOUD_DB, dtype=float)
    anchors_m = (loudness / loudness.sum(axis=0)).T @ spots_m
    anchors_m[:, 2] = spots_m[loudness.argmax(axis=0), 2]  # a survey cannot tell an anchor's height, only its floor
    decade_db = fit_law(spots_m, level_dbm, heard, anchors_m)[1]
    for anchor in np.flatnonzero(heard.any(axis=0)):
        spots = heard[:, anchor]
        anchors_m[anchor] = _search(spots_m[spots], level_dbm[spots, anchor], anchors_m[anchor], decade_db)
    return anchors_m


def fit_law(
    spots_m: np.ndarray, level_dbm: np.ndarray, heard: np.ndarray, anchors_m: np.ndarray
) -> tuple[np.ndarray, float]:
    """Each anchor's level at 10 m, and the building's loss per decade of distance."""
    distance, share = decades(spots_m[:, None] - anchors_m), heard / heard.sum(axis=0).clip(1)
    farther = (distance - (share * distance).sum(axis=0)) * heard
    decade_db = float((USUAL_DECADE_DB - (farther * level_dbm).sum()) / (1 + np.square(farther).sum()))
    return (share * (level_dbm + decade_db * distance)).sum(axis=0), decade_db


def _search(spots_m: np.ndarray, level_dbm: np.ndarray, start_m: np.ndarray, decade_db: float) -> np.ndarray:
    """The mean of the places around `start_m`, each weighted by how likely it makes these levels.

    Least squares would move the anchor to explain its antenna's pattern.
    """
    distance_m = np.linalg.norm(spots_m - start_m, axis=1)
    near = np.argsort(distance_m, stable=True)[:SEARCH_SPOTS]
    spots_m, level_dbm, shadowing = spots_m[near], level_dbm[near], Shadowing()
    fixed = shadowing.by_place(spots_m, spots_m) + FADE_DB2 * np.eye(len(near))
    reach_m, at_m = max(NEAR_M, float(np.median(distance_m[near])) / 6), start_m
    for step_m in reach_m, reach_m / 2:
        candidates_m = at_m + step_m * SEARCH_STEPS
        offset_m = spots_m - candidates_m[:, None]
        rest_db = level_dbm + decade_db * decades(offset_m)
        rest_db -= rest_db.mean(axis=1, keepdims=True)
        # With the levels as its last row and column, one factorisation gives both the misfit and the determinant.
        joint = np.full((len(candidates_m), len(near) + 1, len(near) + 1), 1e6)
        joint[:, :-1, :-1], joint[:, -1, :-1] = shadowing.by_anchor(offset_m, offset_m) + fixed, rest_db
        factor = np.linalg.cholesky(joint)
        surprise = np.square(factor[:, -1, :-1]).sum(1) / 2 + np.log(np.einsum("cii->ci", factor)[:, :-1]).sum(1)
        at_m = np.average(candidates_m, axis=0, weights=np.exp(surprise.min() - surprise))
    return at_m


def _softened_m(offset_m: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(offset_m).sum(-1) + NEAR_M**2)


def _law_terms(offset_m: np.ndarray) -> np.ndarray:
    """An anchor's own power, loss per decade, and loss per storey up and down, each scaled by how much it varies."""
    storeys = np.round(offset_m[..., 2] / STOREY_M)
    terms = np.ones_like(storeys), decades(offset_m), storeys.clip(min=0), storeys.clip(max=0)
    return np.stack(terms, axis=-1) * np.sqrt([POWER_DB2, DECADE_DB2, STOREY_DB2, STOREY_DB2], dtype=np.float32)


def _matern(distance: np.ndarray) -> np.ndarray:
    scaled = 3**0.5 * distance
    return (1 + scaled) * np.exp(-scaled)
