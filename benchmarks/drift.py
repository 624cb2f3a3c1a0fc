"""What the drift check says of real recordings, with and without a planted fault."""

import sys
import tempfile
from collections import Counter
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from surveys import readings, report

from radiofix.flows.datasets.scans import to_tracks
from radiofix.flows.readers import read_survey
from radiofix.models.evaluation.drift import Drift, find_drift
from radiofix.models.tracks import Tracks
from radiofix.simulation.office import office_radio, office_walk

SURVEYED_S, REPLAYED_S = 360, 30  # of each point's eight minutes


def tracks(path: str) -> Tracks:
    return to_tracks(readings(path), 0.5)[0]


def check(survey: Tracks, live: Tracks) -> Drift:
    return find_drift(survey, np.zeros(len(survey)), live, np.arange(len(live)))


def named(drift: Drift) -> dict[str, str]:
    return {change.anchor: change.kind for change in drift.changes}


def plant_faults(name: str, survey: Tracks, live: Tracks, random: np.random.Generator) -> None:
    """Each receiver removed and shifted both ways, and twelve pairs swapped."""
    columns = range(len(live.anchors))
    pairs = random.permutation(list(combinations(columns, 2)))[:12].tolist()
    faults = [(kind, [a]) for kind in ("gone", "louder", "quieter") for a in columns] + [
        ("moved", pair) for pair in pairs
    ]
    found, blamed = Counter(), 0
    for kind, faulty in faults:
        rssi_dbm = live.rssi_dbm.copy()
        were_dbm = rssi_dbm[:, faulty]
        changed_dbm = {"gone": 0, "louder": were_dbm + 10, "quieter": were_dbm - 10, "moved": were_dbm[:, ::-1]}[kind]
        rssi_dbm[:, faulty] = np.where((changed_dbm > -100) & ((were_dbm < 0) | (kind == "moved")), changed_dbm, 0)
        said, guilty = named(check(survey, live.with_rssi(rssi_dbm))), {live.anchors[a] for a in faulty}
        found[kind] += guilty <= said.keys()
        blamed += bool(said.keys() - guilty)
    report(f"{name}: faults named, of 12 each", **found, trials_that_also_blamed_another=blamed)


def kill_midway(name: str, survey: Tracks, live: Tracks) -> None:
    """Each receiver in turn is silent in the last quarter of the scans."""
    found = 0
    for number, anchor in enumerate(live.anchors):
        dead = (live.readings.anchor == number) & (live.readings.scan >= 0.75 * len(live))
        found += named(check(survey, replace(live, readings=live.readings.where(~dead)))).get(anchor) == "gone"
    report(f"{name}: dead in the last quarter, of 12", named=found)


def tetam() -> None:
    everything, random = tracks("tetam/set_1"), np.random.default_rng(1)
    since_s = everything.time_s - everything.time_s[everything.first]
    survey, held_out = everything.take(since_s < SURVEYED_S), everything.take(since_s >= SURVEYED_S)
    report("set_1, its held-out minutes", alarms=named(check(survey, held_out)))
    alarms = []
    for _ in range(100):
        start_s = random.uniform(SURVEYED_S, 480 - REPLAYED_S)
        points = random.permutation(81)[: random.integers(8, 82)]
        live = everything.take(
            np.isin(everything.track, points) & (since_s >= start_s) & (since_s < start_s + REPLAYED_S)
        )
        alarms.append(bool(check(survey, live).changes))
    report("set_1, 30 s at 8 to 81 random points", replays=len(alarms), false_alarms=sum(alarms))
    alarms = []
    for _ in range(30):
        away = random.permutation(81)[:20]
        alarms.append(
            bool(check(survey.take(~np.isin(survey.track, away)), held_out.take(np.isin(held_out.track, away))).changes)
        )
    report("set_1, 20 points left out of the survey", replays=len(alarms), false_alarms=sum(alarms))
    plant_faults("set_1", survey, everything.take(since_s >= 480 - REPLAYED_S), random)
    for path in ("tetam/set_2", "tetam/tracks"):
        drift = check(everything, tracks(path))
        report(path, places=drift.places, says=[str(change) for change in drift.changes])
    plant_faults("tracks", everything, tracks("tetam/tracks"), random)
    kill_midway("set_1", survey, held_out)


def wifi() -> None:
    for name in ("wifi220", "wifine"):
        survey = tracks(f"{name}/train")
        for label, mapped, live in (
            ("every fifth training walk", survey.take(survey.track % 5 > 0), survey.take(survey.track % 5 == 0)),
            ("val", survey, tracks(f"{name}/val")),
        ):
            report(f"{name}, {label}", anchors=len(survey.anchors), alarms=Counter(named(check(mapped, live)).values()))


def mall() -> None:
    """A thin survey of thousands of access points, a scan every few metres."""
    for floor in ("B1", "F1", "F2", "F3", "F4"):
        survey = tracks(f"mall/train/{floor}")
        survey = survey.take(np.isfinite(survey.xyz_m[:, 0]))
        alarms = Counter(named(check(survey.take(survey.track % 5 > 0), survey.take(survey.track % 5 == 0))).values())
        report(f"mall {floor}, every fifth training walk", anchors=len(survey.anchors), alarms=alarms)


def outage() -> None:
    """Simulated. 200 devices walk the office for five minutes, and each anchor in turn dies before the end."""
    radio, random = office_radio(), np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(212):
            office_walk(radio, random, 300).write(Path(folder) / f"walk-{number:03}.csv")
        everything = to_tracks(read_survey([Path(folder)]), 1.0)[0]
    survey, live = everything.take(everything.track < 12), everything.take(everything.track >= 12)
    since_s = live.time_s - live.time_s[live.first]
    report("office, no fault", alarms=named(find_drift(survey, np.zeros(len(survey)), live, since_s)))
    found, blamed = 0, 0
    for number, anchor in enumerate(live.anchors):
        dead = (live.readings.anchor == number) & (since_s[live.readings.scan] >= 270)
        drift = find_drift(survey, np.zeros(len(survey)), replace(live, readings=live.readings.where(~dead)), since_s)
        found += named(drift).get(anchor) == "gone"
        blamed += bool(named(drift).keys() - {anchor})
    report("office, an anchor dead for 30 s", anchors=len(live.anchors), named=found, also_blamed_another=blamed)


if __name__ == "__main__":
    for part in (tetam, wifi, mall, outage):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
