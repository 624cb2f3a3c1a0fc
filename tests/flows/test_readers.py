import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radiofix.errors import InputError
from radiofix.flows.datasets.scans import choose_bin_s, to_tracks
from radiofix.flows.datasets.splits import new_tracks
from radiofix.flows.readers import open_survey, read_survey

WIDE = """time,x,y,floor,AA:BB:CC:00:11:22,ap-2
1767225600,1.5,2,0,-61,-100
1767225605,2.5,2,0,-100,-100
1767225610,3.5,2,0,-63.5,-80
"""
SAME_SURVEY = {
    "semicolons and decimal commas": WIDE.replace(",", ";").replace(".", ","),
    "tabs": WIDE.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + WIDE.replace("\n", "\r\n"),
    "letter case and spaces": WIDE.upper().replace(",", ", "),
    "a title": "Survey of 1 January, ground floor\n\n" + WIDE,
    "a title padded by a spreadsheet": "Survey,,,,,\n,,,,,\n" + WIDE + ",,,,,\n",
    "empty rows": WIDE.replace("\n", "\n\n  \n"),
    "a row of units": WIDE.replace("ap-2\n", "ap-2\ns,[cm],m,-,dBm,dBm\n").replace(".5,2,", "50,2,"),
    "full-width digits": WIDE.replace("-61", "\uff0d\uff16\uff11"),
    "a trailing separator": WIDE.replace("\n", ",\n"),
    "empty cells for not heard": WIDE.replace("-100", ""),
    "100 for not heard": WIDE.replace("-100", "100"),
    "another spelling of the MAC": WIDE.replace("AA:BB:CC:00:11:22", "aabb.cc00.1122"),
    "milliseconds": WIDE.replace("00,1.5", "00000,1.5").replace("05,", "05000,").replace("10,", "10000,"),
    "ISO dates": WIDE.replace("17672256", "2026-01-01T00:00:"),
    "written dates": WIDE.replace("17672256", "1 Jan 2026 00:00:"),
    "a spreadsheet's day numbers": re.sub(r"17672256(..)", lambda at: str(46023 + int(at[1]) / 86400), WIDE),
    "rows out of order": "".join(WIDE.splitlines(keepends=True)[line] for line in (0, 3, 1, 2)),
    "long": "timestamp,BSSID,RSSI (dBm),x,y,floor\n1767225600,aa-bb-cc-00-11-22,-61,1.5,2,0\n1767225605,,,2.5,2,0\n"
    "1767225610,AP-2,-80,3.5,2,0\n1767225610,aa-bb-cc-00-11-22,-63.5,3.5,2,0\n",
}


@pytest.fixture
def read(tmp_path):
    def read(text, name="walk.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_survey([tmp_path / name])

    return read


def test_a_wide_file_gives_its_scans_and_one_that_hears_nothing_counts(read):
    tracks, _ = to_tracks(read(WIDE), 1.0)
    assert tracks.anchors == ("aa:bb:cc:00:11:22", "ap-2")
    assert tracks.rssi_dbm.tolist() == [[-61, 0], [0, 0], [-63.5, -80]]
    assert tracks.time_s.tolist() == [1767225600, 1767225605, 1767225610]
    assert tracks.xyz_m[:, :2].tolist() == [[1.5, 2], [2.5, 2], [3.5, 2]]


@pytest.mark.parametrize("form", SAME_SURVEY)
def test_a_file_saved_another_way_is_the_same_track(read, form):
    [(clean, _)], [(other, _)] = (new_tracks(read(text), []) for text in (WIDE, SAME_SURVEY[form]))
    assert other.id == clean.id


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WIDE.replace("-63.5", "loud"), r"walk.csv, line 4: 'loud' in column 'AA:BB:CC:00:11:22' is not a signal"),
        (
            "title\n\n" + WIDE.replace("\n17672256", "\n \n17672256").replace("2.5", "2.5m"),
            r"line 7: '2.5m' in column 'x'",
        ),
        (WIDE.replace(",-80", ""), r"walk.csv, line 4: 5 fields, where the table has 6"),
        (WIDE.replace("1767225605", "soon"), r"line 3: 'soon' in column 'time' is not a time"),
        (WIDE.replace("17672256", "01/02/2026 00:00:"), r"line 2: .* day or the month first"),
        (WIDE.replace("2.5", '"2,500"'), r"line 3: '2,500' .* thousands"),
        (WIDE.replace("-6", "6").replace("-80", "80").replace("-100", ""), r"no column holds signal strengths"),
        (WIDE.replace("ap-2", "aabbcc001122"), r"two columns name the anchor"),
        (WIDE.replace(",y,", ",depth,"), r"only one of the columns x and y"),
        ("anchor,rssi,x,y\na,-50,1,2\n", r"no column named time or scan"),
        (WIDE.splitlines()[0] + "\n", r"no rows"),
        ("", r"is empty"),
        (WIDE.encode("utf-16"), r"UTF-8"),
    ],
)
def test_a_bad_file_names_the_line_and_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@given(
    st.lists(st.tuples(st.integers(0, len(WIDE)), st.sampled_from([*',;\n"-.e0x\t', "", "inf", "1e99"])), max_size=4)
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path_factory, edits):
    text, path = WIDE, tmp_path_factory.getbasetemp() / "damaged.csv"
    for at, put in edits:
        text = text[:at] + put + text[at + 1 :]
    path.write_text(text)
    try:
        assert np.isfinite(to_tracks(read_survey([path]), 1.0)[0].time_s).all()
    except InputError as error:
        assert "damaged.csv" in str(error)


def test_inertial_columns_are_not_anchors(read):
    header = "Unnamed: 0,AP001,AP002,ax,ay,az,gx,gy,gz,mx,my,mz,num_visible_APs,timestamp,x,y,z,battery\n"
    rows = [f"{n},-50,{'' if n else -70},0.1,0,9.8,0,0,0,-21,-35,-44,2,{n}.5,-3{n},-40,1,97\n" for n in range(3)]
    tracks, _ = to_tracks(read(header + "".join(rows)), 1.0)
    assert tracks.anchors == ("ap001", "ap002")
    assert tracks.rssi_dbm.tolist() == [[-50, -70], [-50, 0], [-50, 0]]


@pytest.mark.parametrize(("tail", "axes"), [("", 0), (",1.5,2.5", 2), (",-31.5,-40.5,0", 3), (",1.5,2.5,3,", 3)])
def test_without_a_header_the_last_columns_are_coordinates(read, tail, axes):
    tracks, _ = to_tracks(read(f"-50,-60,-70,-100{tail}\n" * 2), 1.0)
    assert tracks.anchors == ("0", "1", "2", "3")
    assert np.isfinite(tracks.xyz_m[0]).sum() == axes
    assert tracks.time_s.tolist() == [0, 5]


def test_spacing_makes_no_new_zone_and_a_numbered_anchor_keeps_its_name(read):
    tracks, _ = to_tracks(read("time,7.0,zone\n0,-50,big\u00a0lab\n1,-51, big  lab\n"), 1.0)
    assert (tracks.anchors, [place.zone for place in tracks.places]) == (("7",), ["big lab"])


@pytest.mark.parametrize("form", ["empty rows", "long"])
def test_a_file_read_in_blocks_gives_the_same_rows_and_lines(read, monkeypatch, form):
    whole = read(SAME_SURVEY[form])
    monkeypatch.setattr("radiofix.flows.readers.formats.delimited.BLOCK_BYTES", 64)
    assert read(SAME_SURVEY[form]).astype(str).equals(whole.astype(str))


def test_devices_in_one_file_are_separate_tracks(read):
    assert read("time,device,a,x,y\n0,p,-50,0,0\n0,q,-60,5,5\n1,p,-51,1,0\n")["track"].tolist() == [0, 0, 1]


def test_points_one_after_another_are_separate_stays(read):
    rows = [f"{10 * point + n * 2},-5{n},{point},0\n" for point in range(3) for n in range(5)]
    assert read("time,a,x,y\n" + "".join(rows))["track"].tolist() == [0] * 5 + [1] * 5 + [2] * 5


def test_scans_in_no_order_are_each_their_own_track(read):
    xy_m = np.random.default_rng(0).uniform(0, 30, (40, 2))
    assert read("a,x,y\n" + "".join(f"-50,{x},{y}\n" for x, y in xy_m))["track"].nunique() == 40


def test_the_files_of_one_point_join_into_scans_by_the_median(tmp_path):
    (tmp_path / "r1_1.5_-2_1.85.mbd").write_text("10.01,01,t,-50\n10.2,01,t,-52\n10.4,01,t,-90\n10.6,01,t,43\n")
    (tmp_path / "r2_1.5_-2_1.85.mbd").write_text("10.02,02,t,-70\n10.61,02,t,-71\n")
    tracks, _ = to_tracks(read_survey([tmp_path]), 0.5)
    assert (tracks.anchors, tracks.time_s.tolist()) == (("01", "02"), [10, 10.5])
    assert tracks.rssi_dbm.tolist() == [[-52, -70], [0, -71]]
    assert tracks.xyz_m.tolist() == [[1.5, -2, 1.85]] * 2


@pytest.mark.parametrize(
    ("name", "folder", "tracks", "scans"),
    [("wifi220", "val", 12, 1976), ("wifine", "val", 85, 3108), ("tetam", "tracks", 4, 577)],
)
def test_public_surveys_are_read_as_they_are(survey, name, folder, tracks, scans):
    readings = read_survey([survey(name) / folder])
    read, _ = to_tracks(readings, choose_bin_s(readings))
    assert (len(np.unique(read.track)), len(read)) == (tracks, scans)
    assert np.isfinite(read.xyz_m).all()


def test_an_anchor_that_one_walk_never_hears_is_not_called_left_out(tmp_path):
    (tmp_path / "a.csv").write_text("time,x,y,ap1,ap2,remark\n0,0,0,-50,,wet\n1,1,0,-51,,dry\n")
    (tmp_path / "b.csv").write_text("time,x,y,ap1,ap2\n0,0,0,-50,-60\n1,1,0,-51,-61\n")
    assert [note.partition(".")[0] for note in open_survey([tmp_path]).notes()] == ["Columns left out: remark"]
