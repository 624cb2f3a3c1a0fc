"""A report as one HTML file that needs no server, script or network."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import jinja2

from radiofix.types.sites import Site
from radiofix.types.whereabouts.local_times import duration, local_time
from radiofix.types.whereabouts.reports import Report
from radiofix.types.zones import Zone

POLICY = "default-src 'none'; style-src 'unsafe-inline'"
MAX_ROWS = 1_000  # of a table; the page says how many more there are
MAP_PX, CHART_PX = 880, (880, 160)


class HeatMap(NamedTuple):
    """In pixels, with north up."""

    floor: int | None
    width: float
    height: float
    width_m: float
    side: float
    cells: list[tuple[float, float, float, float]]  # left, top, strength from 0 to 1, and seconds
    outlines: list[tuple[str, str]]  # name and corners
    labels: list[tuple[str, float, float]]


def report_html(report: Report, site: Site) -> bytes:
    return (
        _template()
        .render(
            report=report,
            policy=POLICY,
            max_rows=MAX_ROWS,
            silent_after_s=site.silent_after_s,
            chart_px=CHART_PX,
            curve=partial(_curve, report.occupancy.times),
            maps=list(_maps(report, site.zones)),
            local=partial(local_time, zone=ZoneInfo(report.timezone)),
            duration=duration,
        )
        .encode()
    )


@cache
def _template() -> jinja2.Template:
    text = Path(__file__).with_name("page.html").read_text("utf-8")
    return jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True).from_string(text)


def _curve(times_s: Sequence[float], values: Sequence[float]) -> str:
    """The outline of a step chart that fills `CHART_PX`."""
    (width, height), highest = CHART_PX, max(values) or 1.0
    path, before = [f"M0 {height}"], None
    for end_s, value in zip(times_s[1:], values, strict=True):
        y = round(height * (1 - value / highest))
        if y == before:
            path.pop()
        path.append(f"V{y}H{width * (end_s - times_s[0]) / (times_s[-1] - times_s[0]):.0f}")
        before = y
    return "".join(path) + f"V{height}Z"


def _maps(report: Report, zones: Sequence[Zone]) -> Iterator[HeatMap]:
    by_floor = defaultdict(list)
    for x, y, floor, seconds in report.heat.cells:
        by_floor[floor].append((x, y, seconds))
    most_s = max((cell[3] for cell in report.heat.cells), default=0.0)
    for floor in sorted(by_floor, key=lambda floor: floor or 0):
        drawn = [zone for zone in zones if floor is None or zone.floor in (None, floor)]
        yield _map(floor, by_floor[floor], report.heat.cell_m, most_s, drawn)


def _map(
    floor: int | None, cells: list[tuple[float, float, float]], cell_m: float, most_s: float, zones: list[Zone]
) -> HeatMap:
    xs, ys = zip(*(cell[:2] for cell in cells), *(corner for zone in zones for corner in zone.outline), strict=True)
    left, top = min(xs) - cell_m, max(ys) + cell_m
    width_m, height_m = max(xs) + cell_m - left, top - min(ys) + cell_m
    scale = min(MAP_PX / max(width_m, height_m), 40 / cell_m)

    def px(x: float, y: float) -> tuple[float, float]:
        return round((x - left) * scale, 1), round((top - y) * scale, 1)

    def strength(seconds: float) -> float:
        """By the logarithm, or parked devices would outshine every path."""
        return round(0.08 + 0.92 * (math.log1p(seconds) / math.log1p(most_s or 1.0)) ** 2, 2)

    labels = []
    for zone in zones:
        across, down = zip(*(px(*corner) for corner in zone.outline), strict=True)
        if max(across) - min(across) > 7 * len(zone.name) and max(down) - min(down) > 16:
            labels.append((zone.name, (min(across) + max(across)) / 2, min(down) + 13))
    return HeatMap(
        floor,
        round(width_m * scale),
        round(height_m * scale),
        width_m,
        round(cell_m * scale, 1),
        [(*px(x - cell_m / 2, y + cell_m / 2), strength(seconds), seconds) for x, y, seconds in cells],
        [(zone.name, " ".join("{},{}".format(*px(*corner)) for corner in zone.outline)) for zone in zones],
        labels,
    )
