"""Reports, and the answers that the API and the commands give for a simulated day of the office."""

import csv
import io
import json
import time
from collections import Counter
from dataclasses import replace
from datetime import datetime
from itertools import pairwise, takewhile
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radiofix.cli import device as commands
from radiofix.cli import output
from radiofix.db.connections import opened, transaction
from radiofix.errors import InputError
from radiofix.flows.datasets.scans import to_tracks
from radiofix.flows.ingest.device_commands import import_devices
from radiofix.flows.readers import read_survey
from radiofix.models.methods import method_options
from radiofix.models.training.fitting import fit_model
from radiofix.serving.live.presence import follow_devices
from radiofix.serving.reports import commands as report_commands
from radiofix.serving.reports.report import step_edges
from radiofix.serving.reports.sums import MAX_CELLS, Sums
from radiofix.simulation.office import office_radio, office_walk
from radiofix.simulation.office_day import office_day, office_zones
from radiofix.store.sites import change_site
from radiofix.store.whereabouts.timelines import SPANS, STAYS, Past, add_ended
from radiofix.types.scans import Position
from radiofix.types.whereabouts.local_times import parse_time
from radiofix.types.whereabouts.presence import Event, Presence, PresenceChanges, Span
from radiofix.types.zones import ZoneMap

OSLO = ZoneInfo("Europe/Oslo")
NOON_S = datetime(2025, 6, 2, 12, tzinfo=OSLO).timestamp()
PERIOD = f"since={NOON_S}&until={NOON_S + 4 * 3600}&timezone=Europe/Oslo"


@pytest.fixture
def printed(monkeypatch):
    lines = []
    monkeypatch.setattr(output, "_write", lambda line: lines.append(line.decode()))
    return lines


@pytest.fixture
def afternoon(new_api):
    """From 11:00 a pump is three hours in a room and one in a lab. From 13:00 a bed is wheeled about the ward."""

    def leave(zone, start_h, end_h, level=0):
        return Event("leave", zone, NOON_S + 3600 * end_h, 3600 * (end_h - start_h), "moved", level)

    def span(start_h, end_h, x, moving):
        return Span(NOON_S + 3600 * start_h, NOON_S + 3600 * end_h, x, -0.2, 1, moving, float(moving), 1.0)

    pump = [leave("<b>room", -1, 2, 1), leave("ward", -1, 2), leave("=lab", 2, 3)]
    with opened(new_api.settings) as database, transaction(database, "office"):
        add_ended(database, "office", "p", PresenceChanges(pump, [span(-1, 2, 3.3, False), span(2, 3, 30, False)]))
        add_ended(database, "office", "b", PresenceChanges([leave("ward", 1, 2)], [span(1, 2, 3.9, True)]))
    new_api("devices/p", {"name": "Pumpe Ærø", "type": "pump"}, method="PUT")
    return new_api


@pytest.mark.usefixtures("either_database")
def test_a_report_counts_what_falls_in_its_period_type_and_zone(afternoon):
    def report(query=""):
        found = afternoon(f"report?{PERIOD}&{query}").raise_for_status().json()
        return found, [(one["zone"], one["duration_s"] / 3600, one["devices"]) for one in found["zones"]]

    whole, zones = report()
    assert zones == [("ward", 3, 2), ("<b>room", 2, 1), ("=lab", 1, 1)]
    assert whole["occupancy"]["times"] == [NOON_S + 300 * n for n in range(49)]
    assert whole["occupancy"]["zones"]["ward"] == [1] * 12 + [2] * 12 + [0] * 24
    assert whole["occupancy"]["total"] == [1] * 12 + [2] * 12 + [1] * 12 + [0] * 12
    assert (whole["moving_share"], [one["moving_share"] for one in whole["devices"]]) == (0.25, [1, 0])
    assert whole["heat"] == {"cell_m": 1, "cells": [[3.5, -0.5, 1, 3 * 3600], [30.5, -0.5, 1, 3600]]}
    assert [(one["name"], one["time"]) for one in whole["unseen"]] == [("Pumpe Ærø", None)]

    ward, zones = report("zone=Ward")
    assert (zones, ward["moving_share"], len(ward["heat"]["cells"])) == ([("ward", 3, 2), ("<b>room", 2, 1)], 0.3333, 1)
    assert report("zone=<b>room")[1] == [("<b>room", 2, 1)]
    assert report("type=pump")[1] == report("device=p")[1] == [("<b>room", 2, 1), ("ward", 2, 1), ("=lab", 1, 1)]
    for empty in ("type=crane", "zone=attic", "device=nobody"):
        assert report(empty)[0]["duration_s"] == 0
        assert "No device was in a zone" in afternoon(f"report?format=html&{empty}").text
    for bad in ("timezone=Mars", "timezone=../etc", "since=9&until=8", "format=pdf"):
        assert afternoon(f"report?{bad}").status_code == 422


def test_csv_has_local_times_and_names_and_neither_it_nor_the_page_runs_anyones_text(afternoon, tmp_path):
    def table(name):
        content = afternoon(f"report?{PERIOD}&format=csv&table={name}").raise_for_status().content
        assert content.startswith(b"\xef\xbb\xbf")
        return list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))

    header, *_, last = table("stays")
    assert header[3] == "start (Europe/Oslo)"
    assert last == ["p", "Pumpe Ærø", "'=lab", "2025-06-02 14:00:00", "2025-06-02 15:00:00", "1.0", "moved"]
    assert table("occupancy")[:2] == [
        ["from (Europe/Oslo)", "all", "ward", "<b>room", "'=lab"],
        ["2025-06-02 12:00:00", "1.0", "1.0", "1.0", "0.0"],
    ]
    assert [table(name)[-1][:4] for name in ("zones", "devices", "unseen", "heat")] == [
        ["'=lab", "1.0", "1", "1"],
        ["p", "Pumpe Ærø", "pump", "3.0"],
        ["p", "Pumpe Ærø", "pump", ""],
        ["30.5", "-0.5", "1", "1.0"],
    ]
    out = tmp_path / "report.html"
    report_commands.report("office", "2025-06-02 12:00", "2025-06-02 16:00", timezone="Europe/Oslo", out=out)
    page = out.read_text("utf-8")
    assert page == afternoon(f"report?{PERIOD}&format=html").text
    assert "&lt;b&gt;room" in page
    assert not any(text in page for text in ("<b>", "<script", "src=", "href=", "url("))


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1), st.integers(0, 100), st.integers(0, 60))))
def test_the_time_in_each_step_is_the_overlap_of_the_stays_with_it(stays):
    edges, names = [10, 15, 40, 41, 90], ["a", "b"]
    packed = [
        STAYS.pack((start, start + length, zone, 0, 0) for owner, zone, start, length in stays if owner == device)
        for device in range(3)
    ]
    sums = Sums(edges, None)
    sums.add("xyz", [Past(one, b"", Presence()) for one in packed], names)
    for number, name in enumerate(names):
        inside = [(start, start + length) for _, zone, start, length in stays if zone == number]
        overlaps = [sum(max(min(e, hi) - max(s, lo), 0) for s, e in inside) for lo, hi in pairwise(edges)]
        assert sums.zones[name].seconds.tolist() == overlaps


def test_a_large_heat_map_gets_larger_cells_and_loses_no_time():
    spans = SPANS.pack((0, 2, x, y, np.nan, np.nan) for x in range(-100, 100) for y in range(150))
    sums = Sums([0, 9], None)
    sums.add(["walker"], [Past(b"", spans, Presence())], [])
    heat = sums.heat()
    assert (heat.cell_m, heat.cells[0], len(heat.cells) <= MAX_CELLS) == (2, (-99, 1, None, 8), True)
    assert sum(cell[3] for cell in heat.cells) == 2 * 200 * 150


def test_days_are_local_ones_also_when_the_clocks_change():
    edges_s = step_edges(parse_time("2025-02-01", OSLO), parse_time("2025-04-30", OSLO, day_end=True), OSLO)
    assert Counter(np.diff(edges_s) / 3600) == {24: 88, 23: 1}
    assert len(step_edges(0, 1e10, OSLO)) <= 201
    assert parse_time("2h", OSLO) == pytest.approx(time.time() - 7200, abs=60)
    with pytest.raises(InputError, match="2026-03-31"):
        parse_time("01/02/2026", OSLO)


def test_a_simulated_day_of_the_office_gets_the_right_answers(new_api, tmp_path, printed):
    """Which pumps are on the ward, where was it last, and how long did it stay?

    The radio is quiet and nothing is parked by a wall, so that a quick model will do. The benchmark has neither help.
    """
    radio = replace(office_radio(), fading_db=1.0, missed=0.0)
    period_s, random, zones = 30.0, np.random.default_rng(0), tuple(office_zones())
    for walk in range(10):
        office_walk(radio, random, 600).write(tmp_path / "survey" / f"{walk}.csv")
    survey, _ = to_tracks(read_survey([tmp_path / "survey"]), 1.0)
    splits = survey.take(survey.track < 9), survey.take(survey.track == 9)
    api, options = new_api, method_options("wknn", {})
    site = change_site(api.settings, "office", lambda site: msgspec.structs.replace(site, zones=zones))
    api.promote(fit_model("wknn", options, *splits, 1.0, tmp_path / "model").folder, 1)
    (tmp_path / "things.csv").write_text("device,name,type\n0,Pump 1,pump\n1,Pump 12,pump\n2,Pump 120,pump\n3,Bed,bed")
    import_devices("office", tmp_path / "things.csv")
    start_s, zone_map, truth = time.time() - 86_400, ZoneMap(zones), {}
    for device, hours in ("0", 24), ("1", 20), ("2", 24), ("3", 24):  # the battery of Pump 12 goes flat
        day = office_day(radio, random, hours * 3600, period_s, margin_m=1.5)
        api("scans", {"scans": msgspec.to_builtins(day.scans(device, start_s)), "sent": time.time()}).raise_for_status()
        truth[device] = [Position(status="ok", x=at.x, y=at.y, floor=at.floor) for at in day.truth]
        for at in truth[device]:
            zone_map.label(at)
    with opened(api.settings) as database:
        follow_devices(database, site)

    def command(function, *arguments, **options):
        function("office", *arguments, **options, as_json=True)
        return json.loads(printed[-1])

    for ward in (zone.name for zone in zones if "ward" in zone.name):
        there = [device for device in "012" if ward in truth[device][-1].zones]
        assert [one["device"] for one in api(f"devices?type=pump&zone={ward}").json()["devices"]] == there
        assert [one["device"] for one in command(commands.list_devices, zone=ward, kind="pump")] == there

    last = truth["1"][-1]
    fix = api("devices/1").json()["last_fix"]
    assert (fix["zones"], fix["time"]) == (list(last.zones), pytest.approx(start_s + 20 * 3600 - period_s, abs=1))
    commands.where("office", ["pump", "12"])
    assert printed[-1].startswith(f"Pump 12 was last in {last.zone}, {last.zones[0]}, floor {last.floor}, at ")
    assert "\n" not in printed[-1]

    stays = api(f"stays?device=1&zone={last.zone}").json()["stays"]
    stayed_s = period_s * len(list(takewhile(lambda at: at.zone == last.zone, reversed(truth["1"]))))
    assert stays[-1]["duration_s"] == pytest.approx(stayed_s, abs=3 * period_s)
    assert command(commands.stays, "Pump 12", zone=last.zone) == stays

    true_scans = Counter(zone for positions in truth.values() for at in positions for zone in at.zones)
    report = command(report_commands.report, since="25h")
    found_s = Counter({one["zone"]: one["duration_s"] for one in report["zones"]})
    for zone in zones:  # for a room that nothing was in, the bound is a few scans
        expected_s = pytest.approx(period_s * true_scans[zone.name], rel=0.05, abs=5 * period_s)
        assert found_s[zone.name] == expected_s, zone.name
    assert [one["name"] for one in report["unseen"]] == ["Pump 12"]
    assert sum(cell[3] for cell in report["heat"]["cells"]) == pytest.approx(92 * 3600, rel=0.001)
