"""The figures in docs/anchors.md and docs/stillness.md. Run `python benchmarks/anchors.py PART...`.

tetam      the ladder on tetam's walks: anchors alone, use, taps, a survey; lopsided use; a mistyped anchor
simulated  the same in the simulated office and warehouse
parked     tetam's standing tags and walks, raw and steadied, with the tracker trained on its survey
leaving    the same in the simulations, and how soon a tag that leaves is followed
scale      the cost of training and of a scan on simulated halls of 25 and 144 anchors
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import msgspec
import numpy as np
from surveys import readings, report, survey, train
from tracker import recorded

from radiofix.flows.anchored.files import read_anchor_file
from radiofix.flows.datasets.manifests import Splits
from radiofix.flows.datasets.scans import to_tracks
from radiofix.models.anchored.fitting import Known, fit_anchored
from radiofix.models.evaluation.metrics import errors_m, measure
from radiofix.models.inference.locator import Locator
from radiofix.models.inference.stillness import steadied_tracks
from radiofix.models.methods.anchors import Options
from radiofix.models.tracks import Tracks
from radiofix.simulation.office import office_radio, office_walk
from radiofix.simulation.radio import STOREY_M, Anchor, SimulatedRadio
from radiofix.simulation.recording import Recording, along, parked_tag
from radiofix.simulation.warehouse import warehouse_radio, warehouse_trip
from radiofix.types.anchors import AnchorPosition
from radiofix.types.scans import Truth
from radiofix.types.signals.binning import DEFAULT_BIN_S

TAPS, TAP_SEEDS = 8, 3
ROOM_M, ZONE_HOLD_S = np.array([5.2, 6.0]), 2.0  # zone changes are counted over rooms of this size, as events are
SIMULATED = {"office": (office_radio, office_walk), "warehouse": (warehouse_radio, warehouse_trip)}
Walk = Callable[[SimulatedRadio, np.random.Generator, float], Recording]


@dataclass(frozen=True)
class Building:
    name: str
    positions: list[AnchorPosition]
    stays: Tracks  # with truth, which a step that has no labels does not look at
    walks: Callable[[float], Tracks]  # by the width of a bin
    bin_s: float


def steps(site: Building) -> Iterator[tuple[str, Known]]:
    stays, use = site.stays, Known(site.positions, traffic=site.stays, bin_s=site.bin_s)
    yield "anchors alone", Known(site.positions)
    yield "and use", use
    for seed in range(TAP_SEEDS):
        tapped = np.random.default_rng(seed).choice(stays.track.max() + 1, TAPS, replace=False)
        yield f"and {TAPS} points, draw {seed}", replace(use, survey=stays.take(np.isin(stays.track, tapped)))
    yield "anchors and a survey", Known(site.positions, survey=stays, bin_s=site.bin_s)
    for axis, third in product(range(2), range(3)):
        at_m = stays.xyz_m[:, axis]
        part = (3 * (at_m - at_m.min()) / np.ptp(at_m)).astype(int).clip(max=2) == third
        yield f"use in third {third + 1} along {'xy'[axis]}", replace(use, traffic=stays.take(part))
    mistyped = msgspec.structs.replace(site.positions[1], x=site.positions[1].x + 12)
    yield "use, with an anchor 12 m off", replace(use, positions=[site.positions[0], mistyped, *site.positions[2:]])


def ladder(site: Building) -> None:
    for step, known in steps(site):
        with tempfile.TemporaryDirectory() as folder:
            started_s = time.process_time()
            learnt = fit_anchored(known, Options(), Path(folder))[1]
            cpu_s, locator = time.process_time() - started_s, Locator(Path(folder))
        walks = site.walks(known.bin_s)
        found = measure(steadied_tracks(locator.follow(walks), walks), walks)
        named = [one.stated.anchor for one in learnt.contradicted]
        figures = {"mean_m": found.mean_m, "radius_coverage": found.radius_coverage, "floors": found.floor_accuracy}
        report(f"{site.name}: {step}", **figures, contradicted=named, cpu_s=cpu_s)


def tetam() -> None:
    positions, stays = read_anchor_file(survey("tetam/tetam.dev")), to_tracks(readings("tetam/set_1"), 0.5)[0]
    ladder(Building("tetam", positions, stays, lambda bin_s: to_tracks(readings("tetam/tracks"), bin_s)[0], 0.5))


def simulated() -> None:
    for name, (make_radio, walk) in SIMULATED.items():
        radio, random = make_radio(), np.random.default_rng(0)
        walks, stays = recorded([walk(radio, random, 200) for _ in range(20)]), _stays(radio, walk, random, 150, 60)
        ladder(Building(f"simulated {name}", _positions(radio), stays, lambda _, walks=walks: walks, DEFAULT_BIN_S))


def parked() -> None:
    model = train("tetam/set_1", "tracker")
    _standing("tetam set_2", model.locator, model.tracks("tetam/set_2"))
    _walking("tetam tracks", model.locator, model.tracks("tetam/tracks"))


def leaving() -> None:
    for name, (make_radio, walk) in SIMULATED.items():
        radio, random = make_radio(), np.random.default_rng(0)
        walks = [recorded([walk(radio, random, 400) for _ in range(count)]) for count in (16, 2, 4)]
        locator = train(Splits(*walks, 1.0), "tracker", epochs=8).locator
        _standing(f"simulated {name}", locator, _stays(radio, walk, random, 45, 240))
        _walking(f"simulated {name}", locator, walks[2])
        tracks = recorded([_leaving(walk(radio, random, 60), random, 120) for _ in range(40)])
        moving = steadied_tracks(locator.follow(tracks), tracks).moving.reshape(40, -1)
        delays_s = 1 + (moving[moving[:, 119] == 0, 120:] == 1).argmax(axis=1)
        report(f"simulated {name}: leaving", median_s=float(np.median(delays_s)), worst_s=float(delays_s.max()))


def scale() -> None:
    for side in 5, 12:
        spots = product(range(side), repeat=2)
        anchors = tuple(Anchor(f"anchor-{x}-{y}", (10.0 * x, 10.0 * y, 2.6), -59.0) for x, y in spots)
        radio, random = SimulatedRadio(anchors, np.empty((0, 2, 2))), np.random.default_rng(0)

        def wander(duration_s: float, radio: SimulatedRadio = radio, side: int = side, random=random) -> Recording:
            time_s = np.arange(duration_s)
            xyz_m = along(np.column_stack([random.uniform(0, 10 * (side - 1), (30, 2)), [1.2] * 30]), 1.1, time_s)
            return Recording(radio, time_s, [Truth(*at) for at in xyz_m.tolist()], radio.hear(xyz_m, random))

        traffic, walks = (recorded([wander(300.0) for _ in range(count)]) for count in (side, 3))
        with tempfile.TemporaryDirectory() as folder:
            started_s = time.process_time()
            fitted = fit_anchored(Known(_positions(radio), traffic=traffic), Options(), Path(folder))[0]
            cpu_s, size_mb, locator = time.process_time() - started_s, fitted.size_mb, Locator(Path(folder))
        started_s = time.process_time()
        estimates = locator.follow(walks)
        scan_us = 1e6 * (time.process_time() - started_s) / len(walks)
        mean_m = measure(estimates, walks).mean_m
        report(f"simulated hall of {side**2} anchors", mean_m=mean_m, cpu_s=cpu_s, size_mb=size_mb, scan_us=scan_us)


def _standing(name: str, locator: Locator, stays: Tracks) -> None:
    raw, follows = locator.follow(stays), np.diff(stays.track) == 0
    hours = np.diff(stays.time_s)[follows].sum() / 3600
    for kind, estimates in ("raw", raw), ("steadied", steadied_tracks(raw, stays)):
        travel_m = np.linalg.norm(np.diff(estimates.xyz_m[:, :2], axis=0), axis=1)[follows].sum()
        changes_s = np.array(list(_zone_changes_s(estimates.xyz_m, stays)))
        report(
            f"{name}: standing, {kind}",
            mean_m=float(errors_m(estimates.xyz_m, stays.xyz_m).mean()),
            travel_m_an_hour=float(travel_m / hours),
            zone_changes_an_hour=float(len(changes_s) / hours),
            of_those_after_30_s=float((changes_s > 30).sum() / hours),
        )


def _walking(name: str, locator: Locator, walks: Tracks) -> None:
    steady = steadied_tracks(raw := locator.follow(walks), walks)
    errors = {"raw_m": measure(raw, walks).mean_m, "steadied_m": measure(steady, walks).mean_m}
    report(f"{name}: walking", **errors, taken_for_parked=float((steady.moving == 0).mean()))


def _zone_changes_s(xyz_m: np.ndarray, stays: Tracks) -> Iterator[float]:
    """How far into its stay each comes."""
    rooms, first = np.floor(xyz_m[:, :2] / ROOM_M) @ [1_000, 1], stays.first
    for row, (room, time_s) in enumerate(zip(rooms.tolist(), stays.time_s.tolist(), strict=True)):
        if first[row] == row:
            held, seen, since_s = room, room, time_s
        if room != seen:
            seen, since_s = room, time_s
        elif room != held and time_s - since_s >= ZONE_HOLD_S:
            held = room
            yield time_s - stays.time_s[first[row]]


def _positions(radio: SimulatedRadio) -> list[AnchorPosition]:
    return [AnchorPosition(one.id, *one.xyz_m, int(one.xyz_m[2] // STOREY_M)) for one in radio.anchors]


def _stays(radio: SimulatedRadio, walk: Walk, random: np.random.Generator, count: int, duration_s: float) -> Tracks:
    """Tags that lie wherever people go."""
    spots = [walk(radio, random, 120).truth[-1] for _ in range(count)]
    return recorded([parked_tag(radio, random, at, duration_s) for at in spots])


def _leaving(walk: Recording, random: np.random.Generator, parked_s: int) -> Recording:
    truth = [walk.truth[30]] * parked_s + walk.truth[31:]
    xyz_m = np.array([(at.x, at.y, at.z) for at in truth])
    return Recording(walk.radio, np.arange(len(truth), dtype=float), truth, walk.radio.hear(xyz_m, random))


if __name__ == "__main__":
    parts = {"tetam": tetam, "simulated": simulated, "parked": parked, "leaving": leaving, "scale": scale}
    if not sys.argv[1:] or not set(sys.argv[1:]) <= parts.keys():
        sys.exit(__doc__)
    for part in sys.argv[1:]:
        parts[part]()
