"""Ages, displacement and buildings from file to dataset, and a mall as it is published. The samples are made up."""

import json
import math
import shutil

import numpy as np
import pytest
from PIL import Image

from radiofix.errors import InputError
from radiofix.flows.datasets.export import dataset_tables, write_tables
from radiofix.flows.datasets.manifests import add_tracks, current_dataset, load_readings
from radiofix.flows.datasets.rows import keep_rows
from radiofix.flows.ingest.ingesting import check_and_store
from radiofix.flows.readers import open_survey, read_survey
from radiofix.store.plans import site_plans
from radiofix.store.sites import Site, load_site

START_MS = 1_700_000_000_000
MOVES = """time,anchor,rssi,age_s,moved_east_m,moved_north (cm),x,y,building
0,a,-50,0.5,,,0,0,north
0,b,-60,12,,,0,0,north
2,a,-51,,1,50,1,0,north
4,a,-52,0,2,0,3,0,north
6,a,-53,0,1.5,-100,4,0,north
8,a,-54,0,,,4,0,south
"""


def trace():
    """Ten seconds due east."""
    lines = [(0, "WAYPOINT", 10, 20), (8000, "WAYPOINT", 18, 20), (5, "DIST1", 1, 2, 3)]
    for ms in range(0, 10_000, 20):
        lines.append((ms, "ACCELEROMETER", 0, 0, 9.8 + 3 * math.sin(math.pi * ms / 250), 3))
        lines.append((ms, "ROTATION_VECTOR", 0, 0, -math.sqrt(0.5), 3))
    for ms, rssi, age_ms in [(2000, -50, 500), (2000, -70, 9000), (6000, -55, 4500), (9000, -60, 0)]:
        lines.append((ms, "WIFI", "a\tname", "02:00:00:00:00:01", rssi, 2412, START_MS + ms - age_ms))
    for ms, rssi, address in [(2500, -80, 1), (3000, -70, 1), (5000, -72, 1), (4000, -90, 2)]:
        lines.append((ms, "BEACON", "ONE-UUID", 0, 0, -56, rssi, 3.5, f"C2:00:00:00:00:0{address}", START_MS + ms))
    rows = ("\t".join(map(str, [START_MS + ms, f"TYPE_{kind}", *rest])) for ms, kind, *rest in lines)
    return "#\tSiteName:商场\tFloorName:F3\n" + "\n".join(rows) + "\n"


def box(name, west, south, east, north):
    corners = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    ring = [[10 + x / 111_319.5, y / 110_574.3] for x, y in corners]  # metres from a point on the equator
    return {"geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": {"name": name}}


@pytest.fixture
def mall(tmp_path):
    for floor, west in (("B1", -30), ("F1", 0)):
        (folder := tmp_path / "mall" / floor / "path_data_files").mkdir(parents=True)
        (folder / "walk.txt").write_text(trace(), "utf-8")
        Image.new("RGB", (200, 100)).save(folder.parent / "floor_image.png")
        (folder.parent / "floor_info.json").write_text('{"map_info": {"width": 100, "height": 50}}')
        features = [box(floor, west, 0, west + 100, 50), box("Toilet", 5, 5, 9, 8), box("Toilet", 20, 5, 24, 8)]
        (folder.parent / "geojson_map.json").write_text(json.dumps({"features": features}))
    return tmp_path / "mall"


def written(tmp_path, text, name="walk.csv"):
    (tmp_path / name).write_text(text, "utf-8")
    return read_survey([tmp_path / name])


def test_a_trace_gives_wifi_with_ages_beacons_by_address_and_steps(tmp_path):
    readings = written(tmp_path, trace(), "walk.txt")
    assert readings[["scan", "anchor", "rssi_dbm", "age_s"]].to_numpy().tolist() == [
        [0, "02:00:00:00:00:01", -50, 0.5],
        [1, "02:00:00:00:00:01", -55, 4.5],
        [1, "c2:00:00:00:00:01", -72, 1],
        [1, "c2:00:00:00:00:02", -90, 2],
        [2, "02:00:00:00:00:01", -60, 0],
    ]
    scans = readings.drop_duplicates("scan")
    np.testing.assert_array_equal(scans[["x", "y", "floor"]], [[12, 20, 2], [16, 20, 2], [np.nan] * 3])
    np.testing.assert_allclose(scans[["moved_east_m", "moved_north_m"]], [[np.nan] * 2, [5, 0], [3.8, 0]], atol=0.2)


def test_a_cut_line_or_a_floor_without_a_number_is_named(tmp_path):
    with pytest.raises(InputError, match=r"line 1013: .* not a whole TYPE_WIFI line"):
        written(tmp_path, trace() + f"{START_MS}\tTYPE_WIFI\t\t02:00:00:00:00:01\t-50\t24", "walk.txt")
    with pytest.raises(InputError, match="floor 'Roof'"):
        written(tmp_path, trace().replace("F3", "Roof"), "walk.txt")


@pytest.mark.parametrize("zipped", [False, True])
def test_a_folder_of_floors_gives_placed_plans_shops_and_a_tie_for_each_floor(settings, mall, zipped):
    survey = open_survey([mall.with_name(shutil.make_archive(mall, "zip", mall)[-8:]) if zipped else mall])
    assert check_and_store(settings, "s", survey.readings, survey.tie, survey.maps).plans == [-1, 0]
    assert set(load_readings(settings, "s", current_dataset(settings, "s").tracks)["floor"]) == {-1, 0}
    assert [(plan.floor, plan.placement.metres_per_px) for plan in site_plans(settings, "s")] == [(-1, 0.5), (0, 0.5)]
    site = load_site(settings, "s")
    assert {(zone.floor, zone.name): zone.outline[0] for zone in site.zones} == {
        (-1, "Toilet"): (35, 5),
        (-1, "Toilet (2)"): (50, 5),
        (0, "Toilet"): (5, 5),
        (0, "Toilet (2)"): (20, 5),
    }
    assert site.tie.on_floor(-1).to_degrees(30, 0) == pytest.approx((10, 0), abs=1e-7)
    assert site.tie.on_floor(0).to_degrees(0, 0) == pytest.approx((10, 0), abs=1e-7)
    assert check_and_store(settings, "s", survey.readings, survey.tie, survey.maps).plans == []


def test_the_public_mall_has_822_scans_with_truth_and_its_steps_follow_them(survey):
    readings = read_survey([survey("mall") / "val"])
    scans = readings.drop_duplicates(["track", "scan"]).dropna(subset="x")
    assert (len(scans), scans["track"].nunique(), set(scans["floor"])) == (822, 60, {-1, 0, 1, 2, 3})
    true_m = scans.groupby("track")[["x", "y"]].diff().to_numpy()
    error_m = np.hypot(*(scans[["moved_east_m", "moved_north_m"]].to_numpy() - true_m).T)
    assert np.nanmean(error_m) < 0.5 * np.nanmean(np.hypot(*true_m.T))


def test_buildings_whose_coordinates_overlap_are_separate_tracks(tmp_path):
    readings = written(tmp_path, MOVES)
    assert readings[["track", "building"]].drop_duplicates().to_numpy().tolist() == [[0, "north"], [1, "south"]]


def test_a_dropped_scan_hands_its_displacement_to_the_next(tmp_path):
    readings = written(tmp_path, MOVES)
    moved = ["moved_east_m", "moved_north_m"]
    rest = keep_rows(readings, (readings["time_s"] != 4).to_numpy())
    np.testing.assert_array_equal(rest[moved][2:4], [[1, 0.5], [3.5, -1]])
    rest = keep_rows(readings, (readings["time_s"] > 0).to_numpy())
    np.testing.assert_array_equal(rest[moved][:2], [[np.nan, np.nan], [2, 0]])


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_ages_displacement_and_buildings_outlast_storing_and_export(settings, tmp_path, suffix):
    (report := tmp_path / "report").mkdir()
    add_tracks(settings, Site(name="s"), written(tmp_path, MOVES), report)
    write_tables(dataset_tables(settings, "s"), tmp_path / f"out{suffix}", Site(name="s"))
    readings = read_survey([tmp_path / f"out{suffix}"]).sort_values(["time_s", "anchor"])
    np.testing.assert_array_equal(readings["age_s"], [0.5, 12, np.nan, 0, 0, 0])
    np.testing.assert_array_equal(readings["moved_north_m"], [np.nan, np.nan, 0.5, 0, -1, np.nan])
    assert readings["building"].tolist() == ["north"] * 5 + ["south"]
