"""The layouts that the field publishes. The samples are made up, in the form of the real files."""

import csv
import gzip
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radiofix.errors import InputError
from radiofix.flows.datasets.scans import to_tracks
from radiofix.flows.datasets.splits import new_tracks
from radiofix.flows.ingest.preview import preview
from radiofix.flows.readers import open_survey, read_survey
from radiofix.flows.readers.hints import parse_hints
from radiofix.store.sites import Site
from radiofix.types.geography import Tie

SAMPLES = Path(__file__).with_name("samples")
TABLES = ["uji.csv", "sod.csv", "uts.csv", "grid.csv", "long.csv"]
EVERY = [*TABLES, "tampere", "library", "logfile.txt", "home.learn.jsons"]


def scans(path, column=None, missing=None, unit=None):
    return to_tracks(open_survey([path], parse_hints(column, missing, unit)).readings, 1.0)[0]


def identity(path):
    return [(track.id, track.split) for track, _ in new_tracks(open_survey([path]).readings, [])]


def places(tracks):
    return [(tracks.places[index].floor, tracks.places[index].zone) for index in tracks.place]


@pytest.fixture
def write(tmp_path):
    def write(content, name="survey.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def test_uji_keeps_its_millions_of_metres_and_each_point_is_a_track():
    tracks = scans(SAMPLES / "uji.csv")
    assert tracks.anchors == ("wap001", "wap002", "wap003", "wap004")
    assert tracks.rssi_dbm.tolist() == [[0, -47, 0, 0], [-61, 0, -88, 0], [-63, 0, 0, 0], [0, 0, -70, 0]]
    assert tracks.xyz_m[1, :2].tolist() == [-7512.3456, 4864901.2345]
    assert np.isnan(tracks.xyz_m[:, 2]).all()
    assert (tracks.track.tolist(), [floor for floor, _ in places(tracks)]) == ([0, 1, 1, 2], [0, 2, 2, 3])


def test_the_relatives_of_uji_need_no_options(write):
    sod = scans(SAMPLES / "sod.csv")
    assert (sod.anchors, sod.track.tolist()) == (("mac1", "mac2", "mac3"), [0, 1, 2, 2])
    assert sod.xyz_m[:, 0].tolist() == [12, 12.5, 13, 13]
    survey = open_survey([write((SAMPLES / "uts.csv").read_text().replace("15/04", "8/04"))])
    uts = to_tracks(survey.readings, 1.0)[0]
    assert (uts.anchors, uts.track.tolist()) == (("wap001", "wap002", "wap003"), [0, 1, 2])
    assert (uts.xyz_m[0, :2].tolist(), places(uts)[0]) == ([20.25, -14.5], (-1, None))
    assert "day first" in survey.files[0].notes[0]


def test_separate_files_are_joined_row_by_row():
    tracks = scans(SAMPLES / "tampere")
    assert tracks.rssi_dbm.tolist() == [[-52, 0, -84], [0, -99, 0], [0, -60, -61]]
    assert tracks.xyz_m.tolist() == [[130.25, 19.5, 0], [65.5, -15.25, 3.7], [201.5, 74.25, 7.4]]
    assert (tracks.track.tolist(), tracks.time_s[0]) == ([0, 1, 2], 1767261600)
    assert identity(SAMPLES / "tampere" / "Training_rss_1Jan26.csv") == identity(SAMPLES / "tampere")
    library = scans(SAMPLES / "library")
    assert (places(library), library.time_s[1]) == ([(3, None), (3, None), (5, None)], 1464963902.456)


def test_separate_files_of_unequal_length_are_refused(write):
    write("1.5,2\n3.5,2\n", "coordinates.csv")
    with pytest.raises(InputError, match=r"rss.csv has 1 rows and .*coordinates.csv has 2"):
        scans(write("-50,-60,-70\n", "rss.csv"))


def test_the_positions_of_anchors_beside_a_survey_are_passed_over(write):
    write("mac,x,y\na,1,2\n", "positions.csv")
    write("Read me first.\n", "README.txt")
    survey = open_survey([write((SAMPLES / "long.csv").read_text(), "rssi.csv").parent])
    assert (len(survey.readings), [Path(name).name for name in survey.passed_over]) == (
        4,
        ["README.txt", "positions.csv"],
    )


def test_grid_labels_are_zones_and_with_a_cell_size_positions_too():
    tracks = scans(SAMPLES / "grid.csv")
    assert tracks.rssi_dbm.tolist() == [[0, -71, 0], [0, -74, -83], [-62, 0, 0]]
    assert ([zone for _, zone in places(tracks)], tracks.has_xy) == (["C02", "C02", "K11"], False)
    assert scans(SAMPLES / "grid.csv", unit=["2"]).xyz_m[:, :2].tolist() == [[6, 4], [6, 4], [22, 22]]


def test_a_sensor_log_is_a_walk_between_its_landmarks():
    tracks = scans(SAMPLES / "logfile.txt")
    assert tracks.anchors == ("02:00:00:00:00:01", "02:00:00:00:00:02", "c2:00:00:00:00:09")
    assert tracks.rssi_dbm.tolist() == [[-48, 0, 0], [-50, -80, -72], [0, -62, 0]]
    assert np.isnan(tracks.xyz_m[0]).all()
    assert tracks.xyz_m[2, 1] - tracks.xyz_m[1, 1] == pytest.approx(6, abs=0.01)  # 0.00009 degrees are 10 m
    assert [floor for floor, _ in places(tracks)] == [None, 1, 2]


def test_degrees_are_read_in_the_frame_of_the_site_or_not_at_all():
    with pytest.raises(InputError, match="site tie"):
        read_survey([SAMPLES / "logfile.txt"])
    with pytest.raises(InputError, match="site tie"):
        open_survey([SAMPLES / "logfile.txt", SAMPLES / "sod.csv"])
    readings = read_survey([SAMPLES / "logfile.txt"], tie=Tie(40, -3, 100, 200, bearing_deg=90))
    assert readings[["x", "y"]].iloc[-1].tolist() == pytest.approx([92, 200], abs=0.01)
    with pytest.raises(InputError, match="km from the site"):
        read_survey([SAMPLES / "logfile.txt"], tie=Tie(50, 8))


def test_a_find3_dump_gives_rooms_and_only_its_radios():
    tracks = scans(SAMPLES / "home.learn.jsons")
    assert tracks.rssi_dbm.tolist() == [[-50, -70], [-77, 0]]
    assert (places(tracks), tracks.time_s.tolist()) == ([(None, "kitchen"), (None, "study")], [1767225600, 1767225630])


def test_json_lines_may_be_scans_as_the_api_takes_them(write):
    lines = [{"time": 5, "rssi": {"a": -50}, "truth": {"x": 1, "y": 2}}, {"time": 6, "rssi": {}}]
    tracks = scans(write("\n".join(map(json.dumps, lines)), "scans.jsonl"))
    assert (tracks.rssi_dbm.tolist(), tracks.xyz_m[0, :2].tolist()) == ([[-50], [0]], [1, 2])


def as_text(table, separator=",", decimal="."):
    return table.to_csv(index=False, sep=separator, decimal=decimal).encode()


def as_workbook(table):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in (["Our survey"], [], list(table.columns), *table.to_numpy(object).tolist()):
        book.active.append(row)
    book.create_sheet("Notes").append(["Walked by", "Ann"])
    book["Notes"].append(["Weather", "rain"])
    book.save(content)
    return content.getvalue()


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


FORMS = {
    "tabs.tsv": lambda table: as_text(table, "\t"),
    "decimal-commas.csv": lambda table: as_text(table, ";", ","),
    "marked.CSV": lambda table: b"\xef\xbb\xbf" + as_text(table.rename(columns=str.swapcase)).replace(b"\n", b"\r\n"),
    "titled.csv": lambda table: b"Survey, first floor\n\n" + as_text(table).replace(b"\n", b"\n\n"),
    "quoted.csv": lambda table: table.to_csv(quoting=csv.QUOTE_ALL).encode(),
    "book.xlsx": as_workbook,
    "table.parquet": lambda table: table.to_parquet(),
    "lines.jsonl": lambda table: "\n".join(map(json.dumps, table.to_dict("records"))).encode(),
    "packed.csv.gz": lambda table: gzip.compress(as_text(table)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("sample", TABLES)
def test_a_table_saved_another_way_is_the_same_dataset(write, sample, form):
    assert identity(write(FORMS[form](pd.read_csv(SAMPLES / sample)), form)) == identity(SAMPLES / sample)


@pytest.mark.parametrize("sample", EVERY)
def test_a_zip_of_files_saved_on_windows_is_the_same_dataset(write, sample):
    files = {
        f"../data/{file.name}": b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n")
        for file in list((SAMPLES / sample).glob("*")) or [SAMPLES / sample]
    }
    archive = write(zipped({**files, "__MACOSX/._x.csv": b"\0", "plan.png": b"\0"}), "survey.zip")
    assert identity(archive) == identity(SAMPLES / sample)
    assert not (archive.parents[1] / "data").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("bomb.zip", lambda: zipped({"a.csv": bytes(80 << 20)}), "times its size"),
        ("bomb.xlsx", lambda: zipped({"a.xml": bytes(80 << 20)}), "times its size"),
        ("bomb.csv.gz", lambda: gzip.compress(bytes(1 << 24)) * 300, "times its size"),
        ("deep.zip", lambda: zipped({"b.zip": zipped({"c.zip": zipped({"d.csv": b""})})}), "nested"),
        ("cut.csv.gz", lambda: gzip.compress(b"a,b\n" * 99)[:-9], "cannot be unpacked"),
        ("deep.jsonl", lambda: b'{"a":' + b"[" * 100_000, "line 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_past_a_limit_is_refused(write, name, content, message):
    with pytest.raises(InputError, match=message):
        scans(write(content(), name))


def test_a_column_that_is_no_signal_never_becomes_an_anchor(write):
    header = "time,WAP1,WAP2,WAP3,WAP4,WAP5,TxPower,mag_x,Temp (C),charge,full,slope,x,y\n"
    rows = [f"{n},-50,100,-6{n},-70,100,-59,-31.5,-15,{100 - n // 3},100,-2{n},-3{n},-40\n" for n in range(4)]
    assert scans(write(header + "".join(rows))).anchors == ("wap1", "wap2", "wap3", "wap4", "wap5")
    assert "slope" in scans(write(header + "".join(rows)), column=["signal=slope"]).anchors


def test_an_anchor_may_have_a_name_that_looks_like_something_else(write):
    tracks = scans(write("0acc12345678,gateway,door_mean,label,x,y\n-50,-60,-70,P1,1,2\n"))
    assert (tracks.anchors, places(tracks)) == (("0a:cc:12:34:56:78", "door_mean", "gateway"), [(None, None)])


@pytest.mark.parametrize("marker", [-110, -999, 1, 255])
def test_a_value_that_no_radio_gives_may_mean_not_heard(write, marker):
    text = (SAMPLES / "uji.csv").read_text().replace("\n100,", f"\n{marker},")
    text = text.replace(",100,", f",{marker},").replace(",100,", f",{marker},")
    assert identity(write(text)) == identity(SAMPLES / "uji.csv")


FLOORED = "a,b,x,y\n" + "".join(f"{-95 if n % 2 else -40 - n},{-40 - n if n % 2 else -95},{n},0\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "option", "field", "first"),
    [
        (FLOORED, "--missing -95", "rssi_dbm", [-40, 0]),
        ("a,x,north\n-50,1,2\n", "--column y=north", "xyz_m", [1, 2]),
        ("time,mac,receiver,rssi\n1,tag,door,-50\n", "--column anchor=receiver", "anchors", "door"),
        ("-50,-60,-70,1.5,2.5,1,7\n", "--column x=4 --column y=5", "xyz_m", [1.5, 2.5]),
        ("time,a,x,y\n01/02/2026 00:00,-50,1,2\n", "--unit month-first", "time_s", 1767312000),
        ("time,a,x,y\n500,-50,1,2\n1500,-50,1,2\n2500,-50,1,2\n", "--unit ms", "time_s", 0.5),
        ("a,x,y\n-50,8.00001,50\n-50,8.00009,50\n", "--unit deg", "xyz_m", [0, 0]),
        ("a,lon,lat\n-50,8.1,50\n-50,8.6,50\n", "--unit m", "xyz_m", [8.1, 50]),
        ("a,b,x,y\n50,61,1,2\n", "--unit positive-dbm", "rssi_dbm", [-50, -61]),
    ],
    ids=lambda value: value if str(value).startswith("--") else "",
)
def test_what_is_ambiguous_names_the_option_that_settles_it(write, text, option, field, first):
    name, *values = option.split()
    with pytest.raises(InputError, match=f"{name} {values[0].partition('=')[0]}"):
        scans(write(text))
    found = getattr(scans(write(text), **{name[2:]: values[::2]}), field)[0]
    assert (found[:2].tolist() if isinstance(found, np.ndarray) else found) == first


def test_a_header_may_give_units_and_split_the_date_from_the_time(write):
    tracks = scans(write("Date,Time,a,x (cm),y_mm,Level\n2026-01-01,0:00:05,-50,150,2000,3\n"))
    assert (tracks.time_s[0], tracks.xyz_m[0, :2].tolist(), places(tracks)) == (1767225605, [1.5, 2], [(3, None)])


def test_a_dry_run_says_how_a_file_was_understood(write):
    shown = str(preview(Site(name="new"), [SAMPLES / "uji.csv"], parse_hints(None, None, None)))
    for fact in ("x: LONGITUDE", "unit: m", "anchors: WAP001", "left out: SPACEID", "3 tracks, 4 scans, 5 readings"):
        assert fact in shown
    assert "no known position" in preview(Site(name="new"), [write("a,b\n-50,-60\n")], None).refusals[0]


DAMAGE = [b"", b",", b";", b"\n", b'"', b"-", b".", b"0", b"e9", b"inf", b"{", b"}", b"[", b"\xff", b"\0", b":", b" "]


@pytest.mark.parametrize("sample", [*EVERY, "book.xlsx", "table.parquet", "lines.jsonl", "packed.csv.gz"])
@settings(max_examples=30)
@given(edits=st.lists(st.tuples(st.integers(0, 9999), st.sampled_from(DAMAGE)), min_size=1, max_size=3))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path_factory, sample, edits):
    folder = tmp_path_factory.getbasetemp() / f"damaged-{sample}"
    folder.mkdir(exist_ok=True)
    if sample in FORMS:
        files = {sample: FORMS[sample](pd.read_csv(SAMPLES / "uts.csv"))}
    else:
        files = {file.name: file.read_bytes() for file in sorted((SAMPLES / sample).glob("*")) or [SAMPLES / sample]}
    for at, put in edits:
        name = list(files)[at % len(files)]
        at %= len(files[name])
        files[name] = files[name][:at] + put + files[name][at + 1 :]
    for name, content in files.items():
        (folder / name).write_bytes(content)
    try:
        assert np.isfinite(scans(folder).time_s).all()
    except InputError as error:
        assert folder.name in str(error)
