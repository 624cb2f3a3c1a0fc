"""Keeps a parked device's position still: it is the mean of the estimates since the device stopped.

This is one step from the state after a device's previous scan to the state after this one. The state is stored with
the scan, so restarts, workers and batching cannot change an answer. A device that moves gets its estimate unchanged.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from heapq import nlargest

import msgspec
import numpy as np

from radiofix.models.inference.estimates import Estimates
from radiofix.models.inference.signal_changes import Links, SignalChanges, compare, watch
from radiofix.models.tracks import Tracks

STATE_FORMAT = b"\x02"  # the first byte of a state; the state is a cache, so one of another format starts afresh

# The settings are chosen on simulations and on training surveys: see docs/stillness.md. Distances are in radii.
REPEATING_NOVELTY = 0.55  # a reading; parked tags have about 0.3, and walkers over 1
REPEATING = 8.0  # the summed shortfall from that which shows that a device stands
QUICK_S, QUICK_DRIFT = 3.0, 0.3  # a device whose readings repeat has stopped after this long, within this drift,
SLOW_S, SLOW_SCANS, SLOW_DRIFT = 20.0, 20, 0.2  # and any other one after this long within this one, and these scans
WALKING_DRIFT, GROSS_DRIFT, JUMP = 0.6, 1.0, 1.5  # the first ends a stay that is not yet sure, the others any stay
SCATTERS = 3.0  # a parked device's radius counts as at least this many times the scatter of its estimates
ALARM = 12.0  # the evidence of movement that ends a stay; each kind counts above its allowance, by its weight
NOVELTY_ALLOWED, NOVELTY_WEIGHT = 0.6, 1.5  # a reading, above the stay's own mean
SHIFT_ALLOWED, SHIFT_WEIGHT = 1.7, 0.7  # an anchor
DISTANCE_ALLOWED, DRIFT_ALLOWED, DISTANCE_WEIGHT = 0.6, 0.4, 7.0
DOUBT_ALLOWED, DOUBT_WEIGHT = 0.85, 90.0  # the share of its probability that the stay's floor and zone have lost
RECENT_SHARE, NOVELTY_MEMORY = 0.25, 0.98  # of the newest estimate in the recent mean; of the past in the novelty
FULL_WINDOW = 40  # scans; earlier estimates of a stay count for less, since their windows reach back before it
DEAD_BAND = 0.25  # the position that is shown stays until the mean is this far from it
PLACES_KEPT = 3
BATCH = 2_048  # scans of a file that are spelled out at a time

Point = tuple[float, float, float]


class Estimate(msgspec.Struct, gc=False):
    xyz_m: Point  # 0 on an axis that the model lacks
    radius_m: float
    places: dict[int, float]  # the likeliest, with their probabilities


class Standstill(msgspec.Struct, array_like=True, gc=False):
    """The scans since the device was last seen to move."""

    since_s: float
    moving: bool | None  # None until a new device has been judged
    links: Links
    mean_m: Point
    recent_m: Point
    shown_m: Point
    scans: int = 0
    weight: int = 0
    radius_m: float = 0.0
    scatter_m2: float = 0.0
    places: dict[int, float] = msgspec.field(default_factory=dict)  # mean probabilities, the highest first
    novelty: float = 0.0
    changed: float = 0.0
    repeating: float = 0.0
    alarm: float = 0.0
    drifted_s: float = 0.0  # how far into the stay its estimates last drifted


_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Standstill).decode


def steadied(
    estimates: Estimates,
    rssi: Sequence[Mapping[str, float | None]],
    time_s: Sequence[float],
    before: Sequence[bytes | int | None],
) -> tuple[Estimates, list[bytes]]:
    """The estimates with parked devices held still, and the state to store with each scan.

    `rssi` holds the scans as they were sent. `before` has for each the state of the device's previous scan, or that
    scan's index if it comes earlier in this call, or None if there is none from this model.
    """
    moving, states, parked = [math.nan] * len(rssi), list[bytes](), dict[int, Standstill]()
    for row, (estimate, heard) in enumerate(zip(_each(estimates), estimates.heard.tolist(), strict=True)):
        previous = before[row]
        state = states[previous] if isinstance(previous, int) else previous or b""
        if heard:
            stay = step(_decode(state[1:]) if state[:1] == STATE_FORMAT else None, time_s[row], rssi[row], estimate)
            state, moving[row] = STATE_FORMAT + _encode(stay), math.nan if stay.moving is None else stay.moving
            if stay.moving is False:
                parked[row] = stay
        states.append(state)
    steady = replace(estimates, moving=np.array(moving, float))
    return _held(steady, parked) if parked else steady, states


def steadied_tracks(estimates: Estimates, tracks: Tracks) -> Estimates:
    """For estimates of every scan of the tracks: what the API would have answered, had it been sent them."""
    parts, states, follows = [], [b""], tracks.first < np.arange(len(tracks))
    for rows in np.array_split(np.arange(len(tracks)), len(tracks) // BATCH + 1):
        previous: list[bytes | int] = [states[-1], *range(len(rows))]
        before = [previous[at] if follows[row] else None for at, row in enumerate(rows)]
        part, states = steadied(estimates.take(rows), tracks.take(rows).heard(), tracks.time_s[rows].tolist(), before)
        parts.append(part)
    return Estimates.join(parts)


def step(stay: Standstill | None, time_s: float, rssi: Mapping[str, float | None], estimate: Estimate) -> Standstill:
    """The stay after one more scan. While its `moving` is False, its `shown_m` is the device's position."""
    at_m, time_s = estimate.xyz_m, round(float(time_s), 3)  # files keep milliseconds
    stay = stay or Standstill(time_s, None, Links(), at_m, at_m, at_m)
    changes, stay.links = compare(stay.links, rssi)
    distance_m = math.dist(at_m, stay.mean_m) if stay.scans else 0.0
    doubt = next((1 - estimate.places.get(place, 0) / share for place, share in stay.places.items()), 0.0)
    _average(stay, estimate, distance_m)
    unit_m = max(stay.radius_m, SCATTERS * math.sqrt(stay.scatter_m2)) if stay.moving is False else stay.radius_m
    distance, drift = distance_m / unit_m, math.dist(stay.recent_m, stay.mean_m) / unit_m
    _weigh(stay, changes, max(distance / DISTANCE_ALLOWED, drift / DRIFT_ALLOWED), doubt)

    walking = stay.moving is not False and drift > WALKING_DRIFT and stay.repeating < REPEATING / 4
    if stay.alarm > ALARM or walking or drift > GROSS_DRIFT or distance > JUMP:
        return Standstill(time_s, True, watch(rssi, stay.links), at_m, at_m, at_m)
    if stay.moving is not False and _has_stopped(stay, time_s - stay.since_s, drift):
        stay.moving, stay.shown_m = False, stay.recent_m
    if math.dist(stay.shown_m, stay.mean_m) > DEAD_BAND * stay.radius_m:
        stay.shown_m = stay.mean_m
    return stay


def _held(estimates: Estimates, parked: Mapping[int, Standstill]) -> Estimates:
    """With these rows where their stays are. An axis that the model lacks stays NaN."""
    xyz_m, radius_m, probability = estimates.xyz_m.copy(), estimates.radius_m.copy(), estimates.place_probability.copy()
    rows, shown = np.array(list(parked)), np.array([(*stay.shown_m, stay.radius_m) for stay in parked.values()])
    xyz_m[rows], radius_m[rows] = shown[:, :3], shown[:, 3]
    xyz_m[np.isnan(estimates.xyz_m)], radius_m[np.isnan(estimates.radius_m)] = np.nan, np.nan
    if len(estimates.places) > 1:
        shares = np.zeros((len(parked), len(estimates.places)))
        for number, stay in enumerate(parked.values()):
            for place, share in stay.places.items():
                shares[number, place] = share
        probability[rows] = probability[rows] * np.maximum(1 - shares.sum(axis=1, keepdims=True), 0) + shares
    return replace(estimates, xyz_m=xyz_m, radius_m=radius_m, place_probability=probability)


def _average(stay: Standstill, estimate: Estimate, distance_m: float) -> None:
    stay.scans += 1
    stay.weight += min(stay.scans, FULL_WINDOW)
    share = min(stay.scans, FULL_WINDOW) / stay.weight
    stay.mean_m = _towards(stay.mean_m, estimate.xyz_m, share)
    stay.recent_m = _towards(stay.recent_m, estimate.xyz_m, max(share, RECENT_SHARE))
    stay.radius_m += share * (estimate.radius_m - stay.radius_m)
    stay.scatter_m2 += (distance_m**2 - stay.scatter_m2) / stay.scans
    if estimate.places:
        places = {place: (1 - share) * probability for place, probability in stay.places.items()}
        for place, probability in estimate.places.items():
            places[place] = places.get(place, 0.0) + share * probability
        stay.places = {place: places[place] for place in nlargest(PLACES_KEPT, places, places.__getitem__)}


def _weigh(stay: Standstill, changes: SignalChanges, farness: float, doubt: float) -> None:
    """Adds this scan's evidence of movement to the alarm, as in a cumulative sum test."""
    evidence = (
        SHIFT_WEIGHT * (changes.shift - SHIFT_ALLOWED * changes.followed)
        + DISTANCE_WEIGHT * max(0, farness - 1)
        + DOUBT_WEIGHT * max(0, doubt - DOUBT_ALLOWED)
    )
    if stay.repeating > REPEATING:  # it is where it was, however the estimates wander
        evidence = min(evidence, 0)
    if stay.moving is False and stay.changed:
        allowed = (stay.novelty / stay.changed + NOVELTY_ALLOWED) * changes.changed
        evidence = max(evidence, NOVELTY_WEIGHT * (changes.novelty - allowed))
    stay.alarm = max(0.0, stay.alarm + evidence)
    stay.novelty = NOVELTY_MEMORY * stay.novelty + changes.novelty
    stay.changed = NOVELTY_MEMORY * stay.changed + changes.changed
    shortfall = REPEATING_NOVELTY * changes.changed - changes.novelty
    stay.repeating = min(2 * REPEATING, max(0.0, stay.repeating + shortfall))


def _has_stopped(stay: Standstill, stood_s: float, drift: float) -> bool:
    if drift >= SLOW_DRIFT:
        stay.drifted_s = stood_s
    quickly = stay.repeating > REPEATING and stood_s >= QUICK_S and drift < QUICK_DRIFT
    return quickly or (stood_s - stay.drifted_s >= SLOW_S and stay.scans >= SLOW_SCANS)


def _towards(start_m: Point, end_m: Point, share: float) -> Point:
    (x, y, z), (to_x, to_y, to_z) = start_m, end_m
    return x + share * (to_x - x), y + share * (to_y - y), z + share * (to_z - z)


def _each(estimates: Estimates) -> list[Estimate]:
    """A model of zones alone has no distances, and gets a radius of 1 so that they all come to nothing."""
    points_m = np.where(np.isnan(estimates.xyz_m), 0.0, estimates.xyz_m).tolist()
    radii_m = [1.0 if math.isnan(radius_m) else max(radius_m, 1e-3) for radius_m in estimates.radius_m.tolist()]
    places: list[dict[int, float]] = [{}] * len(points_m)
    if len(estimates.places) > 1:
        likeliest = np.argsort(-estimates.place_probability, axis=1, stable=True)[:, :PLACES_KEPT]
        shares = np.take_along_axis(estimates.place_probability, likeliest, axis=1)
        places = [dict(zip(*pair, strict=True)) for pair in zip(likeliest.tolist(), shares.tolist(), strict=True)]
    return list(map(Estimate, map(tuple, points_m), radii_m, places))
