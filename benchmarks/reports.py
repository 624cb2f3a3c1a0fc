"""How right and how quick reports are. All of it is simulated.

python benchmarks/reports.py day MODEL_FOLDER [THINGS] [PERIOD_S]     time per zone against the truth, for a day
python benchmarks/reports.py quarter [DEVICES]                        the time that a report of 91 days takes

MODEL_FOLDER is a model of the simulated office. If there is none there, the default method is trained into it.
"""

import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from shutil import copytree
from zoneinfo import ZoneInfo

import numpy as np
from surveys import report

from radiofix.db.connections import connect, transaction
from radiofix.serving.champions import Champions
from radiofix.serving.live.presence import follow_devices
from radiofix.serving.positioning.ahead import ScansJob
from radiofix.serving.positioning.record import Recorder
from radiofix.serving.registries import FolderRegistry
from radiofix.serving.reports.page import report_html
from radiofix.serving.reports.report import make_report
from radiofix.settings import Settings
from radiofix.simulation.office import office_radio, office_walk
from radiofix.simulation.office_day import office_day, office_zones
from radiofix.store.sites import Site, create_site
from radiofix.store.whereabouts.details import change_details
from radiofix.store.whereabouts.stays import StayFilter, find_stays
from radiofix.store.whereabouts.timelines import DAY_S, add_ended
from radiofix.types.scans import Position
from radiofix.types.whereabouts.devices import DetailsChange
from radiofix.types.whereabouts.presence import Event, PresenceChanges, Span
from radiofix.types.zones import ZoneMap

UTC = ZoneInfo("UTC")
MOVES_A_DAY = 10  # each makes three stays (a room, its ward and the corridor) and three spans


def train(folder: Path) -> None:
    from radiofix.flows.datasets.scans import to_tracks
    from radiofix.flows.readers import read_survey
    from radiofix.models.methods import DEFAULT_METHOD, method_options
    from radiofix.models.training.fitting import fit_model

    radio, random = office_radio(), np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as walks:
        for walk in range(20):
            office_walk(radio, random, 300).write(Path(walks, f"{walk:02}.csv"))
        tracks, _ = to_tracks(read_survey([Path(walks)]), 1.0)
    parts = tracks.take(tracks.track < 17), tracks.take(tracks.track >= 17)
    fit_model(DEFAULT_METHOD, method_options(DEFAULT_METHOD, {}), *parts, 1.0, folder)


def day(settings: Settings, model: Path, things: int = 24, period_s: float = 10.0) -> None:
    if not model.exists():
        train(model)
    start_s, radio, random = time.time() - DAY_S, office_radio(), np.random.default_rng(8)
    days = [office_day(radio, random, DAY_S, period_s) for _ in range(things)]
    for site in Site(name="learned"), Site(name="drawn", zones=tuple(office_zones())):
        create_site(settings, site)
        copytree(model, settings.home / "models" / site.name / "1")
        champions, zones = Champions(settings, FolderRegistry(settings.home / "models")), ZoneMap(site.zones)
        champions.refresh()
        true_s, cpu_s, moving = Counter(), Counter(), []
        with closing(connect(settings)) as database:
            recorder = Recorder(database, champions)
            for number, one in enumerate(days):
                began_s = time.process_time()
                recorder.record([ScansJob(site.name, one.scans(f"pump-{number}", start_s), time.time(), time.time())])
                recorded_s = time.process_time()
                follow_devices(database, site)
                cpu_s.update(recording=recorded_s - began_s, following=time.process_time() - recorded_s)
                for at, before in zip(one.truth[1:], one.truth, strict=False):
                    zones.label(true := Position(status="ok", x=at.x, y=at.y, floor=at.floor, zones=(at.zone,)))
                    true_s.update(dict.fromkeys(true.zones, period_s))
                    moving.append(at != before)
            made = make_report(database, site, StayFilter(start_s, time.time()), UTC)
        found_s = {one.zone: one.duration_s for one in made.zones}
        errors = {zone: found_s.get(zone, 0.0) / seconds - 1 for zone, seconds in true_s.items()}
        report(
            f"a day in {site.name} zones",
            zones=len(errors),
            within_5_percent=sum(abs(error) <= 0.05 for error in errors.values()),
            median_error=float(np.median(np.abs(list(errors.values())))),
            worst={zone: round(errors[zone], 3) for zone in sorted(errors, key=lambda zone: -abs(errors[zone]))[:4]},
            stays=sum(one.stays for one in made.zones),
            moving_share=made.moving_share,
            true_moving_share=float(np.mean(moving)),
            following_per_recording=cpu_s["following"] / cpu_s["recording"],
        )


def quarter(settings: Settings, devices: int = 1000) -> None:
    create_site(settings, site := Site(name="hospital"))
    random, until_s = np.random.default_rng(0), time.time()
    since_s = until_s - 91 * DAY_S
    with closing(connect(settings)) as database:
        kinds = {f"thing-{n}": DetailsChange(f"Thing {n}", ("pump", "bed")[n % 2]) for n in range(devices)}
        change_details(database, site, kinds, merge=True)
        for start_s in np.arange(since_s, until_s - 1, DAY_S).tolist():
            with transaction(database, site.name):
                for device in kinds:
                    add_ended(database, site.name, device, a_days_changes(random, start_s))
        whole = StayFilter(since_s, until_s)
        for name, selection in {
            "all": whole,
            "one type in one ward": whole._replace(type="pump", zone="ward 3"),
            "the last day": whole._replace(since_s=until_s - DAY_S),
        }.items():
            began_s, began_cpu_s = time.perf_counter(), time.process_time()
            made = make_report(database, site, selection, UTC)
            page = report_html(made, site)
            seconds, cpu_s = time.perf_counter() - began_s, time.process_time() - began_cpu_s
            stays = sum(one.stays for one in made.zones)
            report(f"report of {name}", seconds=seconds, cpu_s=cpu_s, stays=stays, html_mb=len(page) / 1e6)
        for name, selection in {"all": whole, "one device": whole._replace(device="thing-7")}.items():
            began_cpu_s = time.process_time()
            stays = len(find_stays(database, site.name, selection, 10_000)[0])
            report(f"a page of stays of {name}", cpu_s=time.process_time() - began_cpu_s, stays=stays)
    if not settings.database_url:
        report("disk", bytes_a_device_day=(settings.home / "radiofix.db").stat().st_size / devices / 91)


def a_days_changes(random: np.random.Generator, start_s: float) -> PresenceChanges:
    """In a building of five floors of 120 by 30 m, with 200 rooms in 20 wards."""
    changes = PresenceChanges([], [])
    edges_s = (start_s + np.sort(random.uniform(0, DAY_S, MOVES_A_DAY - 1))).tolist()
    for from_s, to_s, (x, y, floor) in zip(
        [start_s, *edges_s],
        [*edges_s, start_s + DAY_S],
        random.uniform(0, (120, 30, 5), (MOVES_A_DAY, 3)).tolist(),
        strict=True,
    ):
        floor, parked_s = int(floor), min(from_s + 60, to_s)
        room = 40 * floor + int(x / 3)
        changes.events.append(Event("leave", f"corridor {floor}", parked_s, parked_s - from_s, "moved"))
        for level, zone in enumerate([f"ward {room // 10}", f"room {room}"]):
            changes.events.append(Event("leave", zone, to_s, to_s - parked_s, "moved", level))
        half_s = (from_s + parked_s) / 2
        changes.spans.append(Span(from_s, half_s, 120 - x, 15, floor, True, 1, 1))
        changes.spans.append(Span(half_s, parked_s, x, 15, floor, True, 1, 1))
        changes.spans.append(Span(parked_s, to_s, x, y, floor, False, 0, 1))
    return changes


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["RADIOFIX_HOME"] = home
        if sys.argv[1] == "day":
            day(Settings.load(), Path(sys.argv[2]), *map(int, sys.argv[3:]))
        else:
            quarter(Settings.load(), *map(int, sys.argv[2:]))
