import json
import tarfile
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest
from typer.testing import CliRunner

from radiofix.cli import app
from radiofix.errors import NotFoundError, RefusedError
from radiofix.flows.datasets import manifests
from radiofix.flows.datasets.areas import ScanFilter, exclude_scans
from radiofix.flows.datasets.manifests import (
    accept_tracks,
    add_tracks,
    all_datasets,
    checks_folder,
    current_dataset,
    exclude_tracks,
    load_dataset,
    load_splits,
)
from radiofix.flows.datasets.parts import load_readings
from radiofix.flows.ingest import ingesting
from radiofix.flows.ingest.preview import preview
from radiofix.flows.ingest.survey_map import map_survey
from radiofix.flows.readers import open_survey, read_survey
from radiofix.flows.readers.hints import parse_hints
from radiofix.store.evidence import SurveyMap, load_evidence
from radiofix.store.sites import Site, change_site, create_site, load_site
from radiofix.types.geography import Tie
from radiofix.types.zones import Zone

SAMPLES = Path(__file__).with_name("samples")
JANUARY_S, JUNE_S = 1767225600, 1780272000


@pytest.fixture
def add(settings, tmp_path):
    (tmp_path / "report" / "data-docs").mkdir(parents=True)
    (tmp_path / "report" / "data-docs" / "index.html").write_text("checks")
    (tmp_path / "report" / "set-aside.csv").write_text("file,line")
    return lambda readings, site="s": add_tracks(settings, Site(name=site), readings, tmp_path / "report")


@pytest.fixture
def corridor(tmp_path):
    def walk(start_s, floor=0):
        rows = [f"{start_s + n},{n},0,{floor},1,0,-{40 + n}\n" for n in range(10)]
        (tmp_path / f"{start_s}.csv").write_text("time,x,y,floor,moved_east_m,moved_north_m,a\n" + "".join(rows))
        return read_survey([tmp_path / f"{start_s}.csv"])

    return walk


@pytest.fixture(scope="module")
def walks(office_files):
    return read_survey([office_files])


FAULTS = {
    "m away": lambda walk: walk.assign(x=walk["x"] + 8),
    "on floor 0": lambda walk: walk.assign(floor=walk["floor"] + 1),
    "its unit": lambda walk: walk.assign(x=walk["x"] / 0.3048, y=walk["y"] / 0.3048),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_walk_with_wrong_truth_is_held_until_it_is_accepted(settings, add, walks, reason):
    walks = walks.assign(floor=0.0)
    honest, _ = add(walks[walks["track"] > 0].reset_index(drop=True))
    assert len(honest.used) == 11
    dataset, [track] = add(FAULTS[reason](walks[walks["track"] == 0]))
    assert (dataset.hash, reason in track.held) == (honest.hash, True)
    map_survey(settings, "s")
    assert [held.track for held in load_evidence(settings, "s", SurveyMap).held] == [track.id]
    assert len(accept_tracks(settings, "s", [track.name])[0].used) == 12
    map_survey(settings, "s")
    assert load_evidence(settings, "s", SurveyMap).held == ()


@pytest.mark.parametrize("sharing", [4_000, 200], ids=["all moments", "thinned out"])
def test_a_bad_walk_in_a_first_survey_is_held_and_leaves_no_split_empty(settings, add, walks, sharing, monkeypatch):
    monkeypatch.setattr("radiofix.flows.datasets.suspects.MAX_SHARING", sharing)
    dataset, _ = add(walks.assign(y=walks["y"] + 15 * (walks["track"] == 3)))
    assert [track.name for track in dataset.tracks if track.held] == [
        Path(walks.query("track == 3")["file"].iloc[0]).name
    ]
    assert len(load_splits(settings, "s", dataset).gate) == 200


def test_a_new_wing_is_not_held(add, walks):
    east = walks["x"] > walks["x"].median()
    add(walks[~east].reset_index(drop=True))
    assert [track.held for track in add(walks[east].reset_index(drop=True))[1]] == [""] * 12


def test_a_survey_in_centimetres_is_refused_until_its_unit_is_given(tmp_path):
    (tmp_path / "cm.csv").write_text("x,y,a\n" + "".join(f"{n * 700 % 1900},{n * 300 % 1100},-60\n" for n in range(19)))
    [refusal] = preview(Site(name="s"), [tmp_path / "cm.csv"], None).refusals[-1:]
    assert "--unit cm" in refusal
    for unit in ("cm", "m"):
        refusals = preview(Site(name="s"), [tmp_path / "cm.csv"], parse_hints(None, None, [unit])).refusals
        assert not any("--unit cm" in refusal for refusal in refusals)


def test_a_preview_has_the_cells_to_draw_on_a_plan():
    assert {cell.x for cell in preview(Site(name="s"), [SAMPLES / "sod.csv"], None).cells} == {12.5, 13.5}


@pytest.mark.parametrize("change", [{"dwell_s": 7.0}, {"tie": Tie(1, 1)}])
def test_a_first_ingest_in_degrees_undoes_no_change_made_meanwhile(settings, monkeypatch, change):
    create_site(settings, Site(name="s"))
    survey, check = open_survey([SAMPLES / "logfile.txt"]), ingesting.check_survey

    def check_slowly(*arguments):
        change_site(settings, "s", lambda site: msgspec.structs.replace(site, **change))
        return check(*arguments)

    monkeypatch.setattr(ingesting, "check_survey", check_slowly)
    if "tie" in change:
        with pytest.raises(RefusedError, match="tied to another place"):
            ingesting.check_and_store(settings, "s", survey.readings, survey.tie)
    else:
        ingesting.check_and_store(settings, "s", survey.readings, survey.tie)
    assert load_site(settings, "s") == Site(name="s", **{"tie": survey.tie, **change})


def test_an_area_loses_just_its_scans_of_that_floor_and_time(settings, add, corridor):
    for walk in (corridor(JANUARY_S), corridor(JANUARY_S + 60, floor=1), corridor(JUNE_S)):
        before, _ = add(walk)
    selection = ScanFilter(Zone("wing", ((2.5, -1), (5.5, -1), (5.5, 1), (2.5, 1))), floor=0, before_s=JUNE_S)
    after, scans, tracks = exclude_scans(settings, "s", selection, undo=False)
    assert (scans, tracks) == (3, 1) and after.hash != before.hash
    assert [(t.id, t.split) for t in after.used] == [(t.id, t.split) for t in before.used]
    readings = load_readings(settings, "s", after.used)
    cut = readings[readings["time_s"] < JANUARY_S + 60]
    assert (len(readings), cut["x"].tolist(), cut["moved_east_m"].iloc[3]) == (27, [0, 1, 2, 6, 7, 8, 9], 4)
    assert len(load_readings(settings, "s", load_dataset(settings, "s", before.hash).used)) == 30
    assert add(corridor(JANUARY_S))[1] == []
    assert len(exclude_scans(settings, "s", ScanFilter(floor=1), undo=False)[0].used) == 2
    assert exclude_scans(settings, "s", ScanFilter(before_s=JUNE_S), undo=True)[0].hash == before.hash
    with pytest.raises(NotFoundError, match="No surveyed scan"):
        exclude_scans(settings, "s", replace(selection, floor=7), undo=False)


@pytest.mark.parametrize(
    "area", ["-1,-1 2.5,-1 2.5,1 -1,1", "-1,-1 2.5,1", "-1,-1 --area 2.5,-1 --area 2.5,1 --area -1,1"]
)
def test_the_command_takes_an_area_by_its_corners(settings, add, corridor, area):
    add(corridor(JANUARY_S))
    done = CliRunner().invoke(app, f"exclude s --area {area} --floor 0 --before 2026-02-01".split())
    assert done.exit_code == 0, done.output
    assert load_readings(settings, "s", current_dataset(settings, "s").used)["x"].tolist() == list(range(3, 10))


def test_manifests_grow_with_what_changed_and_old_data_docs_expire(settings, add, corridor, monkeypatch):
    monkeypatch.setattr(manifests, "KEPT_DATA_DOCS", 3)
    made, parts = [], []
    for number in range(8):
        dataset, [track] = add(corridor(JANUARY_S + 60 * number))
        made.append(dataset)
        parts.append(track.part)
        if number in (3, 5):
            made.append(exclude_tracks(settings, "s", [parts[1]], undo=number == 5)[0])
    assert [load_dataset(settings, "s", dataset.hash).used for dataset in made] == [dataset.used for dataset in made]
    assert [dataset.used for dataset in all_datasets(settings, "s")] == [dataset.used for dataset in made]
    assert max(len(json.loads(path.read_text())["tracks"]) for path in settings.home.glob("sites/s/datasets/*")) == 1
    folders = [checks_folder(settings, "s", part) for part in parts]
    assert [(folder / "data-docs").exists() for folder in folders] == [False] * 5 + [True] * 3
    assert all((folder / "set-aside.csv").exists() for folder in folders)


def test_a_dataset_of_the_first_format_keeps_its_hash_and_splits_as_it_grows(settings, add, corridor):
    with tarfile.open(Path(__file__).parents[1] / "servers" / "format_1" / "home.tar.xz") as archive:
        members = [member for member in archive if "sites/" in member.name and "site.json" not in member.name]
        archive.extractall(settings.home.parent / "old", members, filter="data")
    [stored] = (settings.home.parent / "old").rglob("dataset.json")
    (settings.folder() / "sites").mkdir(exist_ok=True)
    written = json.loads(stored.read_text())
    stored.parent.rename(settings.home / "sites" / "s")
    old = current_dataset(settings, "s")
    assert (old.format_version, manifests._hash(old.used)) == (1, written["hash"])
    old_readings = load_readings(settings, "s", old.used)
    assert len(old_readings) == sum(track["readings"] for track in written["tracks"])
    assert add(old_readings.assign(source="again.csv", label=old_readings["zone"]))[1] == []
    grown, _ = add(corridor(JUNE_S))
    assert load_dataset(settings, "s", old.hash).tracks == old.tracks
    assert set(old.tracks) < set(grown.tracks) and grown.format_version == 2
    assert load_readings(settings, "s", grown.used)["moved_east_m"].count() == 10
