"""A day of a thing in the simulated office: it stands somewhere for a while, and is then wheeled somewhere else."""

import numpy as np

from radiofix.simulation.office import CORRIDOR_M, FLOORS, HAND_M, MIDDLE_M, ROOM_M, ROOMS, _truth
from radiofix.simulation.radio import STOREY_M, SimulatedRadio
from radiofix.simulation.recording import Recording
from radiofix.types.zones import Ring, Zone

PARKED_S = 600, 5400
SPEED_M_S = 1.0
WARDS = "west", "east"  # each floor has these two, of four rooms and half the corridor


def office_day(
    radio: SimulatedRadio, random: np.random.Generator, duration_s: float, period_s: float, margin_m: float = 0.4
) -> Recording:
    """It is parked anywhere in a room but within `margin_m` of a wall, or one time in five in the corridor."""
    floor = int(random.integers(FLOORS))
    way_out = _way_in(random, floor, margin_m)[::-1]
    points, reached_s = [way_out[0]], [0.0]
    while reached_s[-1] < duration_s:
        points.append(points[-1])
        reached_s.append(reached_s[-1] + random.uniform(*PARKED_S))
        route = way_out[1:]
        if random.random() < 0.25:
            route += [(0.5, MIDDLE_M, _height_m(floor)), (0.5, MIDDLE_M, _height_m(floor := (floor + 1) % FLOORS))]
        way_out = _way_in(random, floor, margin_m)[::-1]
        for point in [*route, *reversed(way_out)]:
            reached_s.append(reached_s[-1] + float(np.linalg.norm(np.subtract(point, points[-1]))) / SPEED_M_S)
            points.append(point)
    time_s = np.arange(0, duration_s, period_s)
    xyz_m = np.column_stack([np.interp(time_s, reached_s, axis) for axis in np.transpose(points)]).round(3)
    return Recording(radio, time_s, [_truth(*at) for at in xyz_m.tolist()], radio.hear(xyz_m, random))


def office_zones() -> list[Zone]:
    """The rooms and corridors as the walks name them, and the wards around them."""
    width_m, depth_m = ROOMS * ROOM_M, 2 * MIDDLE_M
    zones = []
    for floor in range(FLOORS):
        zones.append(Zone(f"corridor {floor}", _box(0, width_m, ROOM_M, ROOM_M + CORRIDOR_M), floor))
        for room in range(2 * ROOMS):
            left_m, bottom_m = room % ROOMS * ROOM_M, room // ROOMS * (ROOM_M + CORRIDOR_M)
            outline = _box(left_m, left_m + ROOM_M, bottom_m, bottom_m + ROOM_M)
            zones.append(Zone(f"room {floor}.{room + 1}", outline, floor))
        for half, name in enumerate(WARDS):
            zones.append(
                Zone(f"{name} ward {floor}", _box(half * width_m / 2, (half + 1) * width_m / 2, 0, depth_m), floor)
            )
    return zones


def _way_in(random: np.random.Generator, floor: int, margin_m: float) -> list[tuple[float, float, float]]:
    """From the middle of the corridor to a place to park."""
    z, door_x, side = _height_m(floor), (random.integers(ROOMS) + 0.5) * ROOM_M, random.choice([-1, 1])
    x = door_x + random.uniform(-1, 1) * (ROOM_M / 2 - margin_m)
    if random.random() < 0.2:
        return [(x, MIDDLE_M, z), (x, MIDDLE_M + side * random.uniform(0, max(CORRIDOR_M / 2 - margin_m, 0)), z)]
    doorway = [(door_x, MIDDLE_M, z), (door_x, MIDDLE_M + side * (CORRIDOR_M / 2 + 0.5), z)]
    return [*doorway, (x, MIDDLE_M + side * (CORRIDOR_M / 2 + random.uniform(margin_m, ROOM_M - margin_m)), z)]


def _height_m(floor: int) -> float:
    return floor * STOREY_M + HAND_M


def _box(left: float, right: float, bottom: float, top: float) -> Ring:
    return (left, bottom), (right, bottom), (right, top), (left, top)
