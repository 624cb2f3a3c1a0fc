"""A warehouse: aisles between metal racks, BLE receivers under the roof, forklifts, and tags on pallets."""

import numpy as np

from radiofix.simulation.radio import Anchor, SimulatedRadio
from radiofix.simulation.recording import Recording, along, parked_tag
from radiofix.types.scans import Truth

AISLES, PITCH_M, AISLE_M = 8, 5.5, 3.2  # a reach truck's aisle, and a double pallet rack between two of them
RACK_M, CROSSING_M = 40.0, 4.0  # a cross aisle runs along each end of the racks
RECEIVERS_APART_M, RECEIVER_M, TAG_M = 20.0, 3.4, 1.2
TAG_AT_1M_DBM = -59.0
WALKER_M_S, FORKLIFT_M_S = 1.1, 3.0


def warehouse_radio(seed: int = 0) -> SimulatedRadio:
    """Metal guides the signal along an aisle, stops much of it across one, and deepens the fading."""
    anchors: list[Anchor] = []
    for aisle in range(AISLES):
        for y in np.arange(aisle % 2 * RECEIVERS_APART_M / 2, RACK_M + 1, RECEIVERS_APART_M).tolist():
            anchors.append(
                Anchor(f"b8:00:00:00:00:{len(anchors):02x}", (aisle * PITCH_M, y, RECEIVER_M), TAG_AT_1M_DBM)
            )
    racks = [[((rack + 0.5) * PITCH_M, y) for y in (0.0, RACK_M)] for rack in range(AISLES - 1)]
    return SimulatedRadio(
        tuple(anchors), np.array(racks), seed, loss_exponent=1.8, wall_db=6.0, fading_db=5.0, missed=0.15
    )


def warehouse_trip(
    radio: SimulatedRadio,
    random: np.random.Generator,
    duration_s: float,
    speed_m_s: float = WALKER_M_S,
    period_s: float = 1.0,
) -> Recording:
    """Up one aisle and down another, in no order."""
    ends_m = [-CROSSING_M / 2, RACK_M + CROSSING_M / 2][:: random.choice([-1, 1])]
    waypoints = []
    for _ in range(int(duration_s * speed_m_s / RACK_M) + 1):
        x = random.integers(AISLES) * PITCH_M + random.uniform(-0.4, 0.4) * AISLE_M
        waypoints += [(x, y, TAG_M) for y in ends_m]
        ends_m.reverse()
    time_s = np.arange(0, duration_s, period_s)
    xyz_m = along(np.array(waypoints), speed_m_s, time_s)
    return Recording(radio, time_s, [_truth(*at) for at in xyz_m.tolist()], radio.hear(xyz_m, random))


def pallet_tag(
    radio: SimulatedRadio, random: np.random.Generator, duration_s: float, period_s: float = 10.0
) -> Recording:
    """A tag at the face of a rack."""
    x = random.integers(AISLES) * PITCH_M + random.choice([-0.45, 0.45]) * AISLE_M
    at_m = round(float(x), 3), round(random.uniform(0, RACK_M), 3), TAG_M
    return parked_tag(radio, random, _truth(*at_m), duration_s, period_s)


def _truth(x: float, y: float, z: float) -> Truth:
    return Truth(x, y, z, 0, "front" if y < 0 else "back" if y > RACK_M else f"aisle {round(x / PITCH_M) + 1}")
