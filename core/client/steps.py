"""Turns a phone's accelerometer and rotation samples into `moved_m`, with nothing but the standard library."""

import math
from collections.abc import Iterable, Iterator, Sequence
from heapq import merge

GRAVITY_M_S2 = 9.81
GRAVITY_LAG_S = 2.0  # the slow mean of the acceleration, which takes up a sensor's own offset
SMOOTHING_S = 0.05  # of each of two low-pass stages; together they keep the 2 Hz of a walk
MIN_SWING_M_S2 = 0.7  # each way from the mean; a hand that is held still shakes less
STEP_S = (0.25, 1.2)  # the shortest and the longest step
STRIDE = 0.45  # Weinberg's rule: a step is this times the fourth root of its range of acceleration, in metres

Sample = Sequence[float]  # the time in seconds, then the sensor's values
Moved = tuple[float, float]  # metres east and north


class StepCounter:
    """Feed it samples in time order, at 20 Hz or more, and call `take` at each scan.

    The phone points the way that its bearer walks. Models learn how long the strides really are, and how the site's
    axes lie against north.
    """

    def __init__(self) -> None:
        self._time_s: float | None = None
        self._gravity = GRAVITY_M_S2
        self._smoothed_once = self._smoothed = 0.0
        self._low = self._high = 0.0
        self._last_step_s = -math.inf
        self._facing: tuple[float, float] | None = None
        self._heading = [0.0, 0.0]  # the sum of `_facing` over this step, which cancels the sway
        self._moved = [0.0, 0.0]
        self._sampled = False

    def rotation(self, x: float, y: float, z: float, w: float | None = None) -> None:
        """Android's rotation vector: a unit quaternion from the phone's axes to east, north and up."""
        if w is None:
            w = math.sqrt(max(0.0, 1 - x * x - y * y - z * z))
        # Forward is square to the phone's right edge, whether it lies flat or stands upright.
        self._facing = -2 * (x * y + z * w), 1 - 2 * (y * y + z * z)

    def acceleration(self, time_s: float, x: float, y: float, z: float) -> None:
        """In m/s², with gravity."""
        elapsed_s = 0.0 if self._time_s is None else max(time_s - self._time_s, 0.0)
        self._time_s, self._sampled = time_s, True
        size = math.hypot(x, y, z)
        self._gravity += (size - self._gravity) * elapsed_s / (GRAVITY_LAG_S + elapsed_s)
        share = elapsed_s / (SMOOTHING_S + elapsed_s)
        self._smoothed_once += (size - self._gravity - self._smoothed_once) * share
        self._smoothed += (self._smoothed_once - self._smoothed) * share
        if self._facing:
            keep = STEP_S[1] / (STEP_S[1] + elapsed_s)  # so that a turn on the spot is soon forgotten
            self._heading = [self._heading[0] * keep + self._facing[0], self._heading[1] * keep + self._facing[1]]
        self._low, self._high = min(self._low, self._smoothed), max(self._high, self._smoothed)
        fallen_after_peak = self._high > MIN_SWING_M_S2 and self._smoothed < -MIN_SWING_M_S2
        if fallen_after_peak and time_s - self._last_step_s >= STEP_S[0]:
            self._step(time_s)

    def take(self) -> Moved | None:
        """The displacement since the last call. None if either sensor has been silent, since that is no standstill."""
        east_m, north_m = self._moved
        known = self._sampled and self._facing is not None
        self._moved, self._sampled = [0.0, 0.0], False
        return (round(east_m, 3), round(north_m, 3)) if known else None

    def _step(self, time_s: float) -> None:
        length_m = STRIDE * (self._high - self._low) ** 0.25
        if size := math.hypot(*self._heading):
            self._moved = [
                moved + length_m * part / size for moved, part in zip(self._moved, self._heading, strict=True)
            ]
        self._last_step_s, self._heading = time_s, [0.0, 0.0]
        self._low, self._high = self._smoothed, 0.0


def moved_between(
    scan_times_s: Iterable[float], accelerations: Iterable[Sample], rotations: Iterable[Sample]
) -> list[Moved | None]:
    """`moved_m` for each scan of a recording; None for the first. All three are in time order."""
    moved = list(_follow(scan_times_s, accelerations, rotations))
    return [None, *moved[1:]] if moved else []


def _follow(
    scan_times_s: Iterable[float], accelerations: Iterable[Sample], rotations: Iterable[Sample]
) -> Iterator[Moved | None]:
    counter = StepCounter()
    events = merge(
        ((sample[0], "rotation", sample) for sample in rotations),
        ((sample[0], "acceleration", sample) for sample in accelerations),
        ((time_s, "scan", ()) for time_s in scan_times_s),
        key=lambda event: event[0],
    )
    for _, kind, sample in events:
        if kind == "rotation":
            counter.rotation(*sample[1:5])
        elif kind == "acceleration":
            counter.acceleration(*sample[:4])
        else:
            yield counter.take()
