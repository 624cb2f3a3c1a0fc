"""What `ingest --dry-run` shows: how each file is understood, and what the checks would set aside."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from radiofix.flows.datasets.scans import choose_bin_s, scan_starts
from radiofix.flows.ingest.rules import evidence, rules, unit_doubt
from radiofix.flows.ingest.survey_map import map_scans
from radiofix.flows.readers import open_survey
from radiofix.flows.readers.hints import Hints
from radiofix.flows.readers.layouts import Understood
from radiofix.store.evidence import Cell
from radiofix.store.sites import Site
from radiofix.types.geography import Tie


class IngestPreview(msgspec.Struct, frozen=True, kw_only=True):
    files: list[Understood]
    passed_over: list[str]
    tracks: int
    scans: int
    readings: int
    anchors: int
    extent_m: dict[str, tuple[float, float]]
    floors: list[int]
    zones: list[str]
    buildings: list[str]
    plans: list[int]  # the floors that come with one
    cell_m: float
    cells: tuple[Cell, ...]  # with the number of scans in each, to draw on a plan
    tie: Tie | None
    set_aside: dict[str, int]
    refusals: list[str]

    def __str__(self) -> str:
        alike: dict[str, list[Understood]] = defaultdict(list)
        for file in self.files:
            alike[_described(file)].append(file)
        lines = [
            f"{_some([file.file for file in files], 1)}: {sum(file.rows for file in files):,} rows of {text}"
            for text, files in alike.items()
        ]
        if self.passed_over:
            lines.append(f"Passed over: {_some(self.passed_over)}.")
        lines += [f"{self.tracks:,} tracks, {self.scans:,} scans, {self.readings:,} readings, {self.anchors} anchors."]
        lines += [f"  {axis}: {low:.2f} to {high:.2f} m" for axis, (low, high) in self.extent_m.items()]
        listed: dict[str, Sequence[object]] = {
            "buildings": self.buildings,
            "floors": self.floors,
            "zones": self.zones,
            "plans": self.plans,
        }
        lines += [f"  {name}: {_some(found)}" for name, found in listed.items() if found]
        if self.tie:
            lines += [f"  {self.tie.x:g}, {self.tie.y:g} is at latitude {self.tie.latitude}, {self.tie.longitude}"]
        lines += [f"Would set aside {count:,} readings: {reason}." for reason, count in self.set_aside.items()]
        return "\n".join([*lines, *self.refusals, "Nothing is stored."])


def preview(site: Site, paths: Sequence[Path], hints: Hints) -> IngestPreview:
    survey = open_survey(paths, hints, site.tie)
    readings = survey.readings
    facts, sound = evidence(readings, site), np.ones(len(readings), bool)
    set_aside, refusals = {}, []
    for rule in rules(site):
        broken = rule.broken(facts)
        if count := int((broken & sound).sum()):
            set_aside[rule.reason] = count
        if 1 - broken.mean() < rule.mostly:
            refusals.append(f"It would be refused: {broken.sum():,} readings {rule.fault}. {rule.remedy}")
        sound &= ~broken
    if doubt := unit_doubt(survey):
        refusals.append(f"It would be refused. {doubt}")
    cell_m, cells = map_scans(readings)
    known = [axis for axis in "xyz" if readings[axis].notna().any()]
    return IngestPreview(
        files=survey.files,
        passed_over=survey.passed_over,
        tracks=readings["track"].nunique(),
        scans=int(scan_starts(readings, choose_bin_s(readings))[0].sum()),
        readings=int(readings["anchor"].count()),
        anchors=readings["anchor"].nunique(),
        extent_m={axis: (float(readings[axis].min()), float(readings[axis].max())) for axis in known},
        floors=sorted(map(int, readings["floor"].dropna().unique())),
        zones=sorted(readings["zone"].dropna().unique()),
        buildings=sorted(readings["building"].dropna().unique()),
        plans=sorted(one.floor for one in survey.maps),
        cell_m=cell_m,
        cells=cells,
        tie=survey.tie,
        set_aside=set_aside,
        refusals=refusals,
    )


def _described(file: Understood) -> str:
    facts = {
        **file.columns,
        "anchors": _some([name for name, is_anchor in file.signals.items() if is_anchor]),
        "left out": _some(file.left_out, 200),
        "not heard": ", ".join(f"{value:g}" for value in file.not_heard),
        "unit": file.unit if "x" in file.columns else "",
        "order": "none; each point is its own track" if file.points else "",
    }
    lines = [*(f"{name}: {text}" for name, text in facts.items() if text), *file.notes]
    return "\n  ".join([f"{file.format}, {file.layout}", *lines])


def _some(items: Sequence[object], count: int = 6) -> str:
    return ", ".join(map(str, items[:count])) + (f" and {len(items) - count:,} more" if len(items) > count else "")
