import re
from collections import Counter

import pandas as pd
import pytest

from radiofix.errors import RadiofixError, RefusedError
from radiofix.flows.datasets import parts
from radiofix.flows.datasets.manifests import current_dataset, load_splits
from radiofix.flows.ingest.ingesting import check_and_store
from radiofix.flows.readers import read_survey
from radiofix.store.sites import Site, create_site, site_names


@pytest.fixture
def ingest(settings, tmp_path):
    def ingest(*sources):
        if isinstance(sources[0], str):
            (tmp_path / "walk.csv").write_text(sources[0])
            sources = [tmp_path / "walk.csv"]
        return check_and_store(settings, "s", read_survey(sources))

    return ingest


def walk(speed_m_s=1, scans=30):
    return ["time,x,y,a,b\n", *(f"{n},{n * speed_m_s},0,-{50 + n % 9},-70\n" for n in range(scans))]


def files(settings):
    return {path: path.read_bytes() for path in settings.home.glob("sites/**/*") if path.is_file()}


def test_ingesting_again_changes_nothing_and_new_tracks_leave_old_splits_alone(ingest, settings, office_files):
    walks = sorted(office_files.iterdir())
    ingest(*walks[:7])
    stored, before = files(settings), current_dataset(settings, "s")
    assert ingest(*reversed(walks[:7])).new_tracks == 0
    assert files(settings) == stored
    assert ingest(office_files).new_tracks == 5
    after = current_dataset(settings, "s")
    assert set(before.tracks) < set(after.tracks)
    assert Counter(track.split for track in after.tracks) == {"train": 10, "validation": 1, "gate": 1}
    splits = load_splits(settings, "s", after)
    assert (len(splits.train), len(splits.validation), len(splits.gate)) == (2000, 200, 200)


@pytest.mark.parametrize(("others", "speed_m_s"), [(0, 1), (7, 1), (7, 0)])
def test_a_file_that_has_grown_adds_only_its_new_end(ingest, settings, tmp_path, office_files, others, speed_m_s):
    log = tmp_path / "log.csv"
    for scans in (30, 50, 60, 60):
        log.write_text("".join(walk(speed_m_s, scans)))
        ingested = ingest(log, *sorted(office_files.iterdir())[:others])
    logged = [track for track in current_dataset(settings, "s").tracks if track.name == "log.csv"]
    assert (ingested.new_tracks, sum(track.readings for track in logged)) == (0, 2 * 60)
    assert not others or len({track.split for track in logged}) == len({track.group for track in logged}) == 1


def test_bad_readings_are_set_aside_with_their_line_and_reason(ingest):
    lines = walk()
    lines[3], lines[6], lines[10] = "2,2,0,43,-70\n", "5,500,0,-55,-70\n", "9,,,-50,-70\n"
    ingested = ingest("".join([*lines, lines[1]]))
    assert ingested.set_aside == {"rssi_out_of_range": 1, "impossible_speed": 2, "no_truth": 2, "duplicate": 2}
    assert (ingested.readings, ingested.out_of_order) == (55, 1)
    listed = pd.read_csv(ingested.report / "set-aside.csv")
    assert dict(zip(listed["reason"], listed["line"], strict=True)) == {
        "rssi_out_of_range": 4,
        "impossible_speed": 7,
        "no_truth": 11,
        "duplicate": 32,
    }
    docs = ingested.report / "data-docs"
    pages = [page.read_text("utf-8") for page in (docs / "index.html", *docs.glob("validations/**/*.html"))]
    assert len(pages) == 3 and "speed_m_s" in pages[0] and pages[0].count("<h2>The checks of the") == 2
    assert not any(re.search(r"<script|<link|\bsrc=|url\(|@import", page) for page in pages)


def test_the_speed_limit_is_the_sites(ingest, settings):
    with pytest.raises(RefusedError, match=r"faster than the site's limit of 4 m/s, the first in .*walk.csv, line 3"):
        ingest("".join(walk(speed_m_s=7)))
    create_site(settings, Site(name="s", max_speed_m_s=8))
    assert ingest("".join(walk(speed_m_s=7))).set_aside == {}


@pytest.mark.parametrize(
    ("text", "cause"),
    [("time,a,b\n0,-50,-60\n", "no known position"), ("time,anchor,rssi,x,y\n0,a,40,0,0\n", "not a possible RSSI")],
)
def test_a_survey_that_cannot_train_is_refused_and_leaves_no_site(ingest, settings, text, cause):
    with pytest.raises(RefusedError, match=cause):
        ingest(text)
    assert site_names(settings) == []


def test_a_failure_while_storing_leaves_the_dataset_as_it_was(ingest, settings, office_files, monkeypatch):
    ingest("".join(walk()))
    before = current_dataset(settings, "s")

    def full_disk(_, draft, **options):
        draft.write_bytes(b"PAR1")
        raise OSError("No space left on device")

    monkeypatch.setattr(parts.pq, "write_table", full_disk)
    stored = files(settings)
    with pytest.raises(OSError, match="No space"):
        ingest(office_files)
    assert (current_dataset(settings, "s"), files(settings)) == (before, stored)


def test_visits_to_one_point_share_a_split(ingest, settings):
    rows = [f"{visit}-{x},{n},{3 * x},0,-{50 + n + visit}\n" for x in range(10) for visit in range(2) for n in range(4)]
    ingest("track,time,x,y,a\n" + "".join(rows))
    splits = load_splits(settings, "s", current_dataset(settings, "s"))
    points = [set(tracks.xyz_m[:, 0]) for tracks in (splits.train, splits.validation, splits.gate)]
    assert [len(split) for split in points] == [8, 1, 1]
    assert len(set.union(*points)) == 10


def test_a_single_long_walk_fills_all_three_splits(ingest, settings):
    ingest("".join(walk(scans=200)))
    splits = load_splits(settings, "s", current_dataset(settings, "s"))
    assert (len(splits.train), len(splits.validation), len(splits.gate)) == (160, 20, 20)


def test_data_of_a_later_format_is_refused(ingest, settings):
    ingest("".join(walk()))
    manifest = settings.home / "sites" / "s" / "dataset.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 2', '"format_version": 99'))
    with pytest.raises(RadiofixError, match="Upgrade radiofix"):
        current_dataset(settings, "s")
