import json
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from radiofix.db.connections import connect
from radiofix.errors import InputError, RefusedError
from radiofix.flows.datasets.export import dataset_tables, history_tables, latest_tables, write_tables
from radiofix.flows.datasets.manifests import add_tracks, current_dataset
from radiofix.flows.ingest.ingesting import check_and_store
from radiofix.flows.readers import open_survey, read_survey
from radiofix.store.sites import Site, load_site
from radiofix.types.geography import Tie

SAMPLES = Path(__file__).with_name("samples")
TIED = Site(name="tied", tie=Tie(0, 10))


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_an_exported_dataset_is_read_back_as_the_same_tracks(settings, office_files, tmp_path, suffix):
    loose = tmp_path / "r_1_2_3.mbd"
    loose.write_text("".join(f"{n * 0.3 + 0.01 * (n % 2):.2f},r{n % 3},tag,-5{n % 7}\n" for n in range(30)))
    readings = read_survey([*sorted(office_files.iterdir())[:6], SAMPLES / "uji.csv", loose])
    (report := tmp_path / "report").mkdir()
    dataset, _ = add_tracks(settings, TIED, readings, report)
    assert write_tables(dataset_tables(settings, "tied"), tmp_path / f"out{suffix}", TIED) == len(readings)
    assert (
        add_tracks(settings, Site(name="copy"), read_survey([tmp_path / f"out{suffix}"]), report)[0].hash
        == dataset.hash
    )


def test_positions_and_history_leave_as_csv_parquet_and_geojson(settings, tmp_path):
    with closing(connect(settings)) as database:
        for seq, position in enumerate(
            [{"status": "no_signal"}, {"status": "ok", "x": 111.3195, "y": 0, "floor": 2}], 1
        ):
            row = seq, seq, json.dumps(position).encode()
            database.execute(
                "INSERT INTO scans (seq, site, device, time_s, received_s, rssi, position)"
                " VALUES (?, 'tied', '=1+1', ?, 0, '{}', ?)",
                row,
            )
        database.execute("INSERT INTO devices (site, device, seq, seen_s) VALUES ('tied', '=1+1', 2, 2)")
        for name in ("all.csv", "all.parquet", "all.geojson"):
            assert write_tables(history_tables(database, TIED, None, 0, 9), tmp_path / name, TIED) == 2
        assert write_tables(latest_tables(database, TIED, None), tmp_path / "now.csv", TIED) == 1
        with pytest.raises(InputError, match="site tie"):
            write_tables(latest_tables(database, TIED, None), tmp_path / "no.geojson", Site(name="tied"))
    assert pd.read_csv(tmp_path / "all.csv")["device"].tolist() == ["'=1+1"] * 2
    assert pd.read_csv(tmp_path / "now.csv").loc[0, ["status", "floor"]].tolist() == ["stale", 2]
    assert pd.read_parquet(tmp_path / "all.parquet").loc[1, ["device", "x"]].tolist() == ["=1+1", 111.3195]
    nowhere, there = json.loads((tmp_path / "all.geojson").read_text())["features"]
    assert nowhere["geometry"] is None
    assert there["geometry"]["coordinates"] == pytest.approx([10.001, 0], abs=1e-8)  # a degree of the equator is known
    assert there["properties"]["floor"] == 2


def test_a_first_survey_in_degrees_ties_the_site_and_a_later_one_cannot(settings):
    survey = open_survey([SAMPLES / "logfile.txt"])
    check_and_store(settings, "new", survey.readings, survey.tie)
    assert (load_site(settings, "new").tie, len(current_dataset(settings, "new").tracks)) == (survey.tie, 1)
    check_and_store(settings, "metres", read_survey([SAMPLES / "uji.csv"]))
    with pytest.raises(RefusedError, match="site tie"):
        check_and_store(settings, "metres", survey.readings, survey.tie)
