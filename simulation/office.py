"""A two-storey office: a corridor with rooms on both sides, a lift at one end, WiFi and BLE."""

import numpy as np

from radiofix.simulation.radio import STOREY_M, Anchor, SimulatedRadio
from radiofix.simulation.recording import Recording, along
from radiofix.types.scans import Truth

FLOORS, ROOMS = 2, 4  # rooms on each side of the corridor
ROOM_M, CORRIDOR_M = 6.0, 2.0
MIDDLE_M = ROOM_M + CORRIDOR_M / 2  # the corridor's centre line
HAND_M = 1.2
WIFI_AT_1M_DBM, BLE_AT_1M_DBM = -38.0, -59.0


def office_radio(seed: int = 0) -> SimulatedRadio:
    random = np.random.default_rng(seed)
    anchors: list[Anchor] = []

    def add(prefix: str, x: float, y: float, floor: int, at_1m_dbm: float) -> None:
        xyz_m = x + random.uniform(-1, 1), y + random.uniform(-0.8, 0.8), floor * STOREY_M + 2.6
        anchors.append(Anchor(f"{prefix}:00:00:00:00:{len(anchors):02x}", xyz_m, at_1m_dbm))

    for floor in range(FLOORS):
        for room in range(ROOMS):
            x = (room + 0.5) * ROOM_M
            add("02", x, MIDDLE_M, floor, WIFI_AT_1M_DBM)
            for y in (ROOM_M / 3, 2 * MIDDLE_M - ROOM_M / 3):
                add("c2", x, y, floor, BLE_AT_1M_DBM)
    sides_m = (0.0, ROOM_M), (ROOM_M + CORRIDOR_M, 2 * MIDDLE_M)
    walls = [[(0.0, y), (ROOMS * ROOM_M, y)] for y in (ROOM_M, ROOM_M + CORRIDOR_M)]
    walls += [[(room * ROOM_M, near), (room * ROOM_M, far)] for room in range(1, ROOMS) for near, far in sides_m]
    return SimulatedRadio(tuple(anchors), np.array(walls), seed)


def office_walk(
    radio: SimulatedRadio, random: np.random.Generator, duration_s: float, period_s: float = 1.0
) -> Recording:
    """Someone goes from room to room through the doors, and now and then takes the lift."""
    floor, waypoints = int(random.integers(FLOORS)), []
    for _ in range(int(duration_s / 5) + 1):  # no visit takes less than 5 s
        z = floor * STOREY_M + HAND_M
        door_x, side = (random.integers(ROOMS) + 0.5) * ROOM_M, random.choice([-1, 1])
        doorway = [(door_x, MIDDLE_M, z), (door_x, MIDDLE_M + side * (CORRIDOR_M / 2 + 0.5), z)]
        inside = [(door_x + random.uniform(-2.6, 2.6), MIDDLE_M + side * random.uniform(1.5, 6.6), z) for _ in range(2)]
        waypoints += [*doorway, *inside, *reversed(doorway)]
        if random.random() < 0.15:
            floor = (floor + 1) % FLOORS
            waypoints += [(0.5, MIDDLE_M, z), (0.5, MIDDLE_M, floor * STOREY_M + HAND_M)]
    time_s = np.arange(0, duration_s, period_s)
    xyz_m = along(np.array(waypoints), random.uniform(0.8, 1.3), time_s)
    return Recording(radio, time_s, [_truth(*at) for at in xyz_m.tolist()], radio.hear(xyz_m, random))


def _truth(x: float, y: float, z: float) -> Truth:
    floor = int(z // STOREY_M)
    room = int(x // ROOM_M) + 1 + ROOMS * (y > MIDDLE_M)
    return Truth(x, y, z, floor, f"corridor {floor}" if abs(y - MIDDLE_M) <= CORRIDOR_M / 2 else f"room {floor}.{room}")
