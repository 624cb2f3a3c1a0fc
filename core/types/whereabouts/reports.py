"""A report: where a site's devices spent their time in a period."""

from msgspec import Struct


class ZoneTime(Struct):
    zone: str
    duration_s: float  # of all its stays, as far as they fall in the period
    stays: int
    devices: int
    mean_devices: float  # in it at a time


class Occupancy(Struct):
    """The mean number of devices in each step of the period."""

    times: list[float]  # the edges of the steps, so one more than there are of them
    total: list[float]
    zones: dict[str, list[float]]


class DeviceTime(Struct):
    device: str
    name: str | None
    type: str | None
    duration_s: float  # for which it had a position
    moving_share: float | None  # of the time for which that is known


class Unseen(Struct):
    device: str
    name: str | None
    type: str | None
    time: float | None  # of its last fix, if it has ever had one
    zone: str | None


class Heat(Struct):
    cell_m: float
    cells: list[tuple[float, float, int | None, float]]  # the x and y of its centre, its floor, and seconds


class Report(Struct):
    site: str
    since: float
    until: float
    timezone: str
    type: str | None
    zone: str | None  # with one, only the time in that zone counts
    device: str | None
    duration_s: float
    moving_share: float | None
    zones: list[ZoneTime]  # the longest first
    occupancy: Occupancy
    devices: list[DeviceTime]
    unseen: list[Unseen]  # as of now; the longest missing first
    heat: Heat
