import math

import pytest

from radiofix.client.steps import StepCounter, moved_between

TIMES_S = [n / 50 for n in range(1001)]


def bouncing(swing):
    """Two steps a second."""
    return [(t, 0, 0, 9.81 + swing * math.sin(4 * math.pi * t)) for t in TIMES_S]


def facing(bearing_deg, pitch_deg=0):
    turn, tilt = math.radians(-bearing_deg / 2), math.radians(pitch_deg / 2)
    x, y = math.cos(turn) * math.sin(tilt), math.sin(turn) * math.sin(tilt)
    return [(t, x, y, math.sin(turn) * math.cos(tilt), math.cos(turn) * math.cos(tilt)) for t in TIMES_S]


@pytest.mark.parametrize(("bearing_deg", "pitch_deg"), [(0, 0), (90, 0), (-135, 30), (60, 90)])
def test_steps_go_the_way_that_the_phone_points_flat_or_upright(bearing_deg, pitch_deg):
    first, (east_m, north_m) = moved_between([10, 20], bouncing(3), facing(bearing_deg, pitch_deg))
    assert first is None
    assert math.degrees(math.atan2(east_m, north_m)) == pytest.approx(bearing_deg, abs=0.1)
    assert math.hypot(east_m, north_m) / 20 == pytest.approx(0.63, abs=0.05)


def test_a_shaking_hand_stays_where_it_is():
    assert moved_between([0, 20], bouncing(0.5), facing(0))[1] == (0, 0)


def test_silent_sensors_are_no_standstill():
    assert moved_between([0, 20], bouncing(3), []) == [None, None]
    assert moved_between([0, 20, 30], bouncing(3), facing(0))[2] is None
    assert StepCounter().take() is None
