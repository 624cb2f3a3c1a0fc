"""`format_1` is a small model of the simulated office, stored by the first release, with the answers it gave."""

import json
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest

from radiofix.errors import RadiofixError
from radiofix.models.inference.card import CARD_FORMAT, read_card, write_card
from radiofix.models.inference.locator import Locator
from radiofix.models.methods import method_options
from radiofix.models.training.fitting import fit_model

FORMAT_1 = Path(__file__).with_name("format_1")
MANUAL = Path(__file__).parents[2] / "docs" / "models.md"


def test_a_model_of_the_first_format_answers_as_it_did():
    recorded, locator = json.loads((FORMAT_1 / "answers.json").read_text()), Locator(FORMAT_1)
    rows = np.arange(len(recorded["scans"]))
    estimates = locator.estimate(locator.encode(recorded["scans"]), rows.astype(float), 0 * rows, rows)
    for position, expected in zip(estimates.positions(), recorded["positions"], strict=True):
        assert {name: getattr(position, name) for name in expected} == pytest.approx(expected, abs=1e-3)


def test_a_model_of_a_later_format_asks_for_an_upgrade(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "model")
    write_card(folder, msgspec.structs.replace(read_card(folder), format_version=CARD_FORMAT + 1))
    with pytest.raises(RadiofixError, match="Upgrade radiofix"):
        Locator(folder)


@pytest.mark.parametrize("method", ["wknn", "csp"], ids=["with an encoder", "without"])
def test_the_manuals_example_locates_a_scan_as_the_locator_does(method, office, tmp_path):
    section = MANUAL.read_text().partition("## Running a model without radiofix")[2]
    example = {}
    exec(section.split("```python")[1].split("```")[0], example)
    fit_model(method, method_options(method, {}), office.validation, office.validation, 1.0, tmp_path)
    scan = office.gate.take(np.array([0]))
    position_m, radius_m, place = example["locate"](tmp_path, scan.heard()[0])
    [expected] = Locator(tmp_path).follow(scan).positions()
    assert [*position_m, radius_m] == pytest.approx([expected.x, expected.y, expected.z, expected.radius_m], abs=1e-3)
    assert place["zone"] == expected.zone
