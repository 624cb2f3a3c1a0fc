"""Files as apps, robots and spreadsheets write them. The samples are made up."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from radiofix.client.dataframes import frame_scans
from radiofix.collectors.radios.recordings import read_recording
from radiofix.errors import InputError
from radiofix.flows.readers import open_survey
from radiofix.flows.readers.formats.lists import read_table
from radiofix.flows.readers.hints import parse_hints

A, B = "02:00:00:00:00:0a", "02:00:00:00:00:0b"


@pytest.fixture
def read(tmp_path):
    def read(content, name="survey.csv", column=None, unit=None):
        (tmp_path / name).write_text(content, "utf-8")
        return open_survey([tmp_path / name], parse_hints(column, None, unit))

    return read


def cells(survey, *columns):
    table = survey.readings[list(columns)].astype(object)
    return table.where(table.notna(), None).to_numpy().tolist()


@pytest.mark.parametrize(
    ("header", "column"),
    [
        ("CurrentLatitude,CurrentLongitude", None),
        ("gps_lat,gps_lng", None),
        ("Latitude (°),Longitude (°)", None),
        ("fix.lat,fix.lon", None),
        ("breite,laenge", ["latitude=breite", "longitude=laenge"]),
    ],
)
def test_a_long_walk_in_degrees_keeps_its_length_and_a_missing_fix_has_no_place(read, header, column):
    survey = read(f"{header},a\n48.1,11.5,-50\n0,0,-55\n48.106,11.5,-60\n", column=column)
    np.testing.assert_allclose(survey.readings["y"], [0, np.nan, 667.15], atol=0.01)


def test_degrees_that_are_called_x_and_y_are_not_taken_for_millimetres(read):
    with pytest.raises(InputError, match="--unit deg"):
        read("x,y,a\n11.50012,48.1,-50\n11.50047,48.106,-60\n")


def test_a_wigle_export_needs_no_options(read):
    head = "WigleWifi-1.6,appRelease=2.7,model=m,release=12\nMAC,SSID,AuthMode,FirstSeen,Channel,RSSI,"
    rows = [
        f"{mac},net,[WPA2][ESS],2026-01-01 00:00:0{n},6,-5{n},50.000{n},8,3,WIFI\n" for n in (1, 5) for mac in (A, B)
    ]
    survey = read(head + "CurrentLatitude,CurrentLongitude,AccuracyMeters,Type\n" + "".join(rows))
    assert cells(survey, "scan", "time_s", "anchor")[2:] == [[1, 1767225605, A], [1, 1767225605, B]]
    assert survey.readings["y"].max() == pytest.approx(44.5, abs=0.1)
    assert "left out: SSID, AuthMode, Channel, AccuracyMeters, Type." in survey.notes()[0]


def workbook(path, titles):
    book = openpyxl.Workbook()
    for number, title in enumerate(titles):
        for row in (["x", "y", "Node A", A], [0, 0, -50 - number, -70]):
            (book[title] if title in book else book.create_sheet(title)).append(row)
    book.save(path)
    return path


def test_sheets_for_different_radios_have_their_own_anchors_and_one_can_be_chosen(tmp_path):
    path = workbook(tmp_path / "book.xlsx", ["Zigbee", "Wi-Fi 2.4 GHz", "WiFi 5GHz"])
    assert list(open_survey([path]).readings["anchor"].cat.categories) == [
        A,
        "wifi 2.4ghz node a",
        "wifi 5ghz node a",
        "zigbee node a",
    ]
    chosen = open_survey([path], parse_hints(None, None, None, ["wifi 5ghz"]))
    assert cells(chosen, "anchor", "rssi_dbm") == [[A, -70], ["node a", -52]]
    with pytest.raises(InputError, match=r"no sheet 'lora', only: .*Zigbee"):
        open_survey([path], parse_hints(None, None, None, ["LoRa"]))


def test_sheets_for_different_days_share_their_anchors_and_folders_for_different_radios_do_not(tmp_path):
    days = open_survey([workbook(tmp_path / "ble.xlsx", ["Monday", "Tuesday"])])
    assert days.readings["anchor"].nunique() == 2 and "--sheet" in days.notes()[0]
    for radio in ("BLE", "LoRaWAN"):
        (tmp_path / "all" / radio).mkdir(parents=True)
        (tmp_path / "all" / radio / "points.csv").write_text("x,y,a,b\n0,0,-50,\n1,0,,\n")
    assert cells(open_survey([tmp_path / "all"]), "anchor") == [["ble a"], [None], ["lora a"], [None]]


@pytest.mark.parametrize(
    ("name", "tags"), [("name", "pq"), ("Asset ID", "pq"), ("id", "12"), ("MAC", (A, B)), ("sender", (A, B))]
)
@pytest.mark.parametrize("rest", [("a", "-50"), ("receiver,rssi", "door,-50")])
def test_rows_of_several_tags_are_a_track_each(read, name, tags, rest):
    text = f"time,{name},room,{rest[0]}\n" + "".join(f"{n},{tags[n % 2]},lab,{rest[1]}\n" for n in range(6))
    survey = read(text, column=["anchor=receiver"] if name == "MAC" and "receiver" in rest[0] else None)
    assert cells(survey, "track", "device") == [[0, tags[0]]] * 3 + [[1, tags[1]]] * 3


def test_the_name_of_an_anchor_or_a_row_is_no_tag_and_is_named_as_left_out(read):
    beacons = read("time,mac,name,rssi\n" + "".join(f"{n},{(A, B)[n % 2]},b{n % 2},-50\n" for n in range(6)))
    rows = read("time,name,a\n" + "".join(f"{n},p{n},-50\n" for n in range(6)))
    for survey in (beacons, rows):
        assert survey.readings["track"].nunique() == 1 and "left out: name." in survey.notes()[0]


def test_letter_case_makes_no_second_device_or_room(read):
    survey = read("time,device,room,a\n0,cart,Lab,-50\n1,Cart,Lab,-51\n2,cart,lab,-52\n")
    assert cells(survey, "track", "device", "zone") == [[0, "cart", "Lab"]] * 3
    assert "The device 'Cart' is taken for 'cart'." in survey.notes()[0]


SCANS = {
    "objects": lambda heard: [{"ssid": "n", "BSSID": anchor, "level": dbm} for anchor, dbm in heard.items()],
    "pairs": lambda heard: [list(pair) for pair in heard.items()],
    "by address": dict,
    "objects by address": lambda heard: {anchor: {"rssi": dbm, "channel": 6} for anchor, dbm in heard.items()},
}
HEARD = [{A: -50, B: -61}, {}, {B: -62}]
EXPECTED = [[0, A, -50, 0], [0, B, -61, 0], [1, None, None, 1], [2, B, -62, 2]]


@pytest.mark.parametrize("form", SCANS)
@pytest.mark.parametrize("saved", ["jsonl", "json", "csv", "python.csv", "parquet"])
def test_a_scan_and_a_position_may_be_nested(tmp_path, form, saved):
    pose = {"orientation": {"x": 0.5, "y": 0.5}}
    records = [
        {"t": n, "pose": pose | {"position": {"x": n, "y": 2}}, "wifi": SCANS[form](heard)}
        for n, heard in enumerate(HEARD)
    ]
    path, table = tmp_path / f"robot.{saved}", pd.DataFrame(records)
    if saved == "parquet" and form in ("objects", "by address"):
        table.to_parquet(path)
    elif saved.startswith("json"):
        path.write_text(
            json.dumps({"scans": records}, indent=1) if saved == "json" else "\n".join(map(json.dumps, records))
        )
    else:
        text = table.map(str if saved == "python.csv" else json.dumps)
        text.to_parquet(path) if saved == "parquet" else text.to_csv(path, index=False)
    survey = open_survey([path])
    assert cells(survey, "scan", "anchor", "rssi_dbm", "x") == EXPECTED
    assert "pose.orientation.x" in survey.notes()[0]


@pytest.mark.parametrize("form", ["{}:{};", "{}={} ", "{} {}|"])
def test_a_scan_may_be_pairs_in_one_cell(read, form):
    rows = [f"{n},2,{''.join(form.format(*pair) for pair in heard.items())}\n" for n, heard in enumerate(HEARD)]
    assert cells(read("x,y,fingerprint\n" + "".join(rows)), "scan", "anchor", "rssi_dbm", "x") == EXPECTED
    with pytest.raises(InputError, match=r"line 5: .* not a whole list"):
        read("x,y,fingerprint\n" + "".join(rows) + f"3,2,{A}\n")


def test_ages_and_displacement_are_read_alike_from_json_a_dataframe_and_a_recording(read, tmp_path):
    records = [
        {"time": 5, "rssi": {"a": -50, "b": -60}, "age_s": {"b": 4}, "moved_m": None},
        {"time": 7, "rssi": {"a": -51}, "age_s": None, "moved_m": [1, -2]},
    ]
    survey = read("\n".join(map(json.dumps, records)), "scans.jsonl")
    assert cells(survey, "age_s", "moved_north_m") == [[None, None], [4, None], [None, -2]]
    long = survey.readings[["scan", "time_s", "anchor", "rssi_dbm", "age_s", "moved_east_m", "moved_north_m"]]
    for table in (pd.DataFrame(records), long):
        scans = [(scan.rssi, scan.age_s, scan.moved_m) for _, scan in frame_scans(table, "phone")]
        assert scans == [({"a": -50, "b": -60}, {"b": 4}, None), ({"a": -51}, None, (1, -2))]
    long.to_csv(tmp_path / "long.csv", index=False)
    assert [sweep.age_s for sweep in read_recording(tmp_path / "long.csv", "pi", False)[0]] == [{"b": 4}, {}]


@pytest.mark.parametrize(
    "dates",
    [
        ("01-13-2026 00:00:05", "01-02-2026 09:30"),
        ("13/01/2026 00:00:05.0", "2/1/2026 9:30"),
        ("1/13/2026 12:00:05 AM", "1/2/2026 9:30 AM"),
        ("2026-01-13 00:00:05", "2026-01-02 09:30"),
    ],
)
def test_some_dates_may_lack_their_seconds(read, dates):
    survey = read("date,a\n" + "".join(f"{date},-50\n" for date in dates))
    assert survey.readings["time_s"].tolist() == [1767346200, 1768262405]


@pytest.mark.parametrize(("start", "per_second"), [(1_767_225_600, 1000), (90_000, 10**9), (1_500, 10**9)])
def test_a_file_of_times_may_have_a_column_for_each_beacon(tmp_path, start, per_second):
    (tmp_path / "a_rss.csv").write_text("-50,100,-70\n100,-60,100\n-52,-62,-72\n")
    (tmp_path / "a_crd.csv").write_text("1.5,2\n" * 3)
    times = [(start, 0, start + 1), (0, start + 2, 0), (start + 4, start + 3, start + 3)]
    (tmp_path / "a_tms.csv").write_text("".join(",".join(str(t * per_second) for t in row) + "\n" for row in times))
    assert open_survey([tmp_path]).readings["time_s"].unique().tolist() == [start + 1, start + 2, start + 4]


@pytest.mark.parametrize("tail", ["Hall", "3,Hall", "3,Hall,ann,none,9/04/2021 7:10"])
def test_text_after_coordinates_without_a_header_names_the_option(read, tail):
    text = f"-60,100,-80,10.5,4.25,{tail}\n" * 3
    with pytest.raises(InputError, match="--column x=4 --column y=5"):
        read(text)
    survey = read(text, column=["x=4", "y=5"])
    assert cells(survey, "anchor", "x")[:2] == [["0", 10.5], ["2", 10.5]] and "column 6" in survey.notes()[0]


def test_a_plain_list_keeps_its_text(tmp_path):
    (tmp_path / "list.csv").write_text("Our carts, by ward\n\nDevice;Full name;2024\n007;Cart one\n\n8;;yes\n")
    sheet = read_table(tmp_path / "list.csv", lambda name: name.lower() == "device")
    assert sheet.cells.to_pydict() == {"Device": ["007", "8"], "Full name": ["Cart one", None], "2024": [None, "yes"]}
    assert sheet.line.tolist() == [4, 6]
