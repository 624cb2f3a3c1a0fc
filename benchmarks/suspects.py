"""How often ingest holds a track with wrong truth out of training, and how often an honest one.

python benchmarks/suspects.py FOLDER, which holds the unpacked public surveys. Their training parts are the site, and
faults are planted in one track at a time. The rows for `later` bring in one walk of another part, as it is or shifted.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from radiofix.cli.output import table
from radiofix.flows.datasets.splits import new_tracks
from radiofix.flows.datasets.suspects import TrackSamples, find_suspects, fingerprints
from radiofix.flows.readers import read_survey

SURVEYS = {
    "wifi220": ["train"],
    "wifine": ["train"],
    "tetam": ["set_1", "set_2", "tracks"],
    "uji": ["trainingData.csv"],
    "mall": ["train"],
}
LATER = {"wifi220": "val", "wifine": "val"}
PLANTED = 20  # of each fault, in each survey


def load(folder, parts):
    readings = read_survey([folder / part for part in parts])
    readings = readings[readings["x"].notna() & (readings["rssi_dbm"] < 0)].reset_index(drop=True)
    records = {readings["track"].iloc[rows.start]: track for track, rows in new_tracks(readings, [])}
    numbers = range(readings["track"].max() + 1)
    groups = [records[number].group if number in records else "" for number in numbers]
    files = readings.groupby("track")["file"].first().astype(str).rename(index=str)
    walks = [str(number) for number, track in records.items() if track.kind == "walk"]
    return fingerprints(readings, list(map(str, numbers)), groups), files, walks


def only(site, kept):
    number = np.cumsum(kept) - 1
    signals = site.signals[kept[site.signals["moment"]]]
    return TrackSamples(site.moments[kept].reset_index(drop=True), signals.assign(moment=number[signals["moment"]]))


def planted(site, track, fault, random):
    moments = site.moments.copy()
    rows = moments["track"] == track
    if fault == "floor":
        own = moments.loc[rows, "floor"].iloc[0]
        moments.loc[rows, "floor"] += 1 if own < moments["floor"].max() else -1
    elif fault == "feet":
        moments.loc[rows, ["x", "y"]] /= 0.3048
    else:
        angle = random.uniform(0, 2 * np.pi)
        moments.loc[rows, ["x", "y"]] += float(fault.split()[0]) * np.array([np.cos(angle), np.sin(angle)])
    return replace(site, moments=moments)


def held_in_a_new_wing(site, random):
    """The site is the western 60%. The rest comes one track at a time, with nothing to vouch for it."""
    east = (site.moments["x"] > site.moments["x"].quantile(0.6)).to_numpy()
    moments = site.moments.assign(track=np.where(east, "east " + site.moments["track"], site.moments["track"]))
    site, tracks = replace(site, moments=moments), random.permutation(moments["track"][east].unique())[: 2 * PLANTED]
    held = [find_suspects([only(site, ~east | (moments["track"] == one).to_numpy())], {one}) for one in tracks]
    return f"{sum(map(len, held))}/{len(tracks)}"


def later_walks(site, folder, part, random):
    later, _, walks = load(folder, [part])
    later = replace(later, moments=later.moments.assign(track="later " + later.moments["track"]))
    tracks = ["later " + walk for walk in random.permutation(walks)[:PLANTED]]
    alone = {one: only(later, (later.moments["track"] == one).to_numpy()) for one in tracks}
    held = find_suspects([site, later], set(later.moments["track"]))
    caught = sum(len(find_suspects([site, planted(alone[one], one, "8 m", random)], {one})) for one in tracks)
    return {
        "later held": f"{len(held)}/{later.moments['track'].nunique()}",
        "later 8 m caught": f"{caught}/{len(tracks)}",
    }


def measure(folder, parts):
    site, files, walks = load(folder, parts)
    random, everyone = np.random.default_rng(0), site.moments["track"].unique()
    held = find_suspects([site], set(everyone))
    row = {"honest held": f"{len(held)}/{len(everyone)}", "new wing held": held_in_a_new_wing(site, random)}
    if "set_2" in parts:
        later = set(files.index[files.str.contains("set_2")])
        stays = only(site, ~site.moments["track"].isin(walks).to_numpy())
        row["set_2 held"] = f"{len(find_suspects([stays], later))}/{len(later)}"
    faults = ["8 m", "15 m", "feet", "floor"] if site.moments["floor"].nunique() > 1 else ["8 m", "15 m", "feet"]
    for fault in faults:
        tracks = random.choice(walks or everyone, PLANTED)
        caught = sum(len(find_suspects([planted(site, one, fault, random)], {one})) for one in tracks)
        row[f"{fault} caught"] = f"{caught}/{PLANTED}"
    return row | (later_walks(site, folder, LATER[folder.name], random) if folder.name in LATER else {})


if __name__ == "__main__":
    names = sys.argv[2:] or SURVEYS
    rows = pd.DataFrame({name: measure(Path(sys.argv[1]) / name, SURVEYS[name]) for name in names}).fillna("-")
    print(table(["", *rows.columns], rows.itertuples()))
