import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from radiofix.flows.datasets.spreadsheet import write_csv
from radiofix.flows.reports.evaluation import evaluation_page
from radiofix.flows.studies.anchors import anchors_page, study_anchors
from radiofix.flows.studies.protocols import set_exam
from radiofix.models.inference.locator import Locator
from radiofix.models.methods import method_options
from radiofix.models.tracks import Place


def test_a_report_is_one_file_in_which_names_stay_text(office, office_model):
    tracks = replace(office.gate, places=tuple(Place(at.floor, f"<b>{at.zone}$^$") for at in office.gate.places))
    page = evaluation_page("<script>", "walks", Locator(office_model()).follow(tracks), tracks, [])
    assert [source[:22] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:image/png;base64,"] * 5
    assert "<script>" not in page
    assert "&lt;b&gt;corridor" in page
    assert "floor accuracy" in page


def test_text_in_a_csv_cannot_be_a_formula(tmp_path):
    write_csv(pd.DataFrame({"zone": ["=1+1", "lab", None], "x": [-1.5, 2, 3]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "zone,x\n'=1+1,-1.5\nlab,2.0\n,3.0\n"


def test_the_anchor_study_ranks_a_useless_anchor_last_and_finds_where_one_is(office):
    rssi_dbm, xyz_m = office.train.rssi_dbm.copy(), office.train.xyz_m
    rssi_dbm[:, 0] = -60
    rssi_dbm[:, 1] = -40 - 25 * np.log10(np.linalg.norm(xyz_m - [10, 5, 2.2], axis=1))
    splits = replace(office, train=office.train.with_rssi(rssi_dbm))
    study = study_anchors(splits, "wknn", method_options("wknn", {}))
    assert study.anchors[-1].anchor == office.train.anchors[0]
    [fit] = [row for row in study.anchors if row.anchor == office.train.anchors[1]]
    assert (fit.x, fit.y, fit.exponent, fit.coverage) == pytest.approx((10, 5, 2.5, 1), abs=0.2)
    fewest, middle = study.by_count[0], study.by_count[-2]
    assert fewest.error > middle.error
    assert fewest.size_mb < middle.size_mb
    assert anchors_page("office", study, splits.train).count("<img") == 2


def test_the_split_by_time_tests_on_each_tracks_last_frames(office):
    doubled = replace(office.train, track=office.train.track // 3, time_s=np.arange(len(office.train)) % 600.0)
    nothing = doubled.take(np.arange(0))
    exam = set_exam("time", replace(office, train=doubled, validation=nothing, gate=nothing), None, 0)
    assert (
        exam.train.time_s.max() < exam.validation.time_s.min() <= exam.validation.time_s.max() < exam.test.time_s.min()
    )
    assert np.bincount(exam.test.track).tolist() == [3 * 32] * 3
