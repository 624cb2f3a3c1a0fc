"""A visit is one track of a survey: a stay at one place, or a walk through waypoints."""

from bisect import bisect_right
from itertools import pairwise
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from radiofix.types.scans import LATEST_TIME_S, MAX_SCANS, Name, Scan, Truth

MAX_VISIT_S = 3600.0
UPLOAD_PREFIX = "upload-"  # of the files in which visits are ingested, and so of their tracks' names


class Waypoint(Struct):
    time: Annotated[float, Meta(ge=0, le=LATEST_TIME_S)]
    truth: Truth


class Visit(Struct, kw_only=True):
    id: Name
    device: Name
    waypoints: Annotated[list[Waypoint], Meta(min_length=2, max_length=1000)]  # a stay has its place twice
    # What a carried Pi heard. For a tag there are none: the fixed receivers' readings of that time take their place.
    scans: Annotated[list[Scan], Meta(max_length=MAX_SCANS)] | None = None

    def __post_init__(self) -> None:
        if any(a.time >= b.time for a, b in pairwise(self.waypoints)) or self.end_s - self.start_s > MAX_VISIT_S:
            raise ValueError(f"The times of `waypoints` must rise, and span at most {MAX_VISIT_S:.0f} s")
        if any(scan.time is None for scan in self.scans or ()):
            raise ValueError("Each of `scans` needs a `time`")

    @property
    def start_s(self) -> float:
        return self.waypoints[0].time

    @property
    def end_s(self) -> float:
        return self.waypoints[-1].time

    def truth_at(self, time_s: float) -> Truth:
        """At a steady pace between waypoints, with the floor and zone of the nearer one."""
        leg = bisect_right(self.waypoints, time_s, 1, len(self.waypoints) - 1, key=lambda waypoint: waypoint.time)
        a, b = self.waypoints[leg - 1 : leg + 1]
        share = min(max((time_s - a.time) / (b.time - a.time), 0), 1)
        ends = {axis: (getattr(a.truth, axis), getattr(b.truth, axis)) for axis in "xyz"}
        between = {axis: round(p + share * (q - p), 3) for axis, (p, q) in ends.items() if None not in (p, q)}
        return structs.replace(a.truth if share < 0.5 else b.truth, **between)


class VisitReply(Struct):
    state: Literal["waiting", "taken", "withdrawn"]  # `taken` once it has been through ingest
