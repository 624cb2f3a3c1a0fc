"""Drawn zones as the outline of a building and its walls."""

from collections.abc import Sequence

import numpy as np

from radiofix.types.zones import Zone


def inside(zones: Sequence[Zone], xy_m: np.ndarray) -> np.ndarray:
    """Whether any of the zones holds each point."""
    held = np.zeros(len(xy_m), bool)
    for zone in zones:
        corners_m = np.array(zone.outline)
        boxed = np.flatnonzero(((xy_m >= corners_m.min(axis=0)) & (xy_m <= corners_m.max(axis=0))).all(axis=1) & ~held)
        held[boxed] = [zone.holds(x, y) for x, y in xy_m[boxed].tolist()]
    return held


def walls_between(zones: Sequence[Zone], from_m: np.ndarray, to_m: np.ndarray) -> np.ndarray:  # [M, 2], [K, 2]
    """[M, K]. A wall between two rooms is an edge of both, so two edges count as one wall."""
    rings = [np.array(ring) for zone in zones for ring in (zone.outline, *zone.holes)]
    edges_m = np.concatenate([np.empty((0, 2, 2)), *(np.stack([ring, np.roll(ring, 1, 0)], 1) for ring in rings)])
    ends_m = np.vstack([from_m, to_m])
    near = ((edges_m.max(axis=1) >= ends_m.min(axis=0)) & (edges_m.min(axis=1) <= ends_m.max(axis=0))).all(axis=1)
    start_m, end_m = edges_m[near, 0], edges_m[near, 1]
    far_side, crossings = _is_left(start_m, end_m, to_m[:, None]), []
    for at_m in from_m:
        splits_link = far_side != _is_left(start_m, end_m, at_m)
        splits_edge = _is_left(at_m, to_m[:, None], start_m) != _is_left(at_m, to_m[:, None], end_m)
        crossings.append((splits_link & splits_edge).sum(axis=1))
    return (np.array(crossings) + 1) // 2


def _is_left(start_m: np.ndarray, end_m: np.ndarray, point_m: np.ndarray) -> np.ndarray:
    along_m, to_m = end_m - start_m, point_m - start_m
    return along_m[..., 0] * to_m[..., 1] > along_m[..., 1] * to_m[..., 0]
