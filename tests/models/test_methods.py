"""One contract for every method."""

import pytest

from radiofix.errors import InputError
from radiofix.flows.studies.contract import check_method
from radiofix.models.methods import METHODS, load_method, method_options

PLUG_IN = """
from radiofix.models.methods import wknn

Options, PAPER = wknn.Options, {}


class Lost(wknn.Wknn):
    def forward(self, codes, age_s):
        found = super().forward(codes, age_s)
        return found._replace(xyz_m=-found.xyz_m)


def fit(data, options):
    return Lost(data.train, Options(k=3, representation="powed"))
"""


@pytest.mark.parametrize("method", METHODS)
def test_a_method_keeps_the_contract(method):
    check_method(method, {"epochs": 8} if "epochs" in load_method(method).Options.__struct_fields__ else {})


@pytest.mark.parametrize("method", METHODS)
def test_an_unknown_key_lists_the_known_ones(method):
    with pytest.raises(InputError, match=r"Unknown key 'epoch'.*seed"):
        method_options(method, {"epoch": "3"})


def test_another_package_adds_a_method_and_the_contract_finds_its_fault(tmp_path, monkeypatch):
    (tmp_path / "lost_method.py").write_text(PLUG_IN)
    (installed := tmp_path / "lost-1.0.dist-info").mkdir()
    (installed / "METADATA").write_text("Metadata-Version: 2.1\nName: lost\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text("[radiofix.methods]\nlost = lost_method\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"Choose from tracker, .*, lost\."):
        load_method("last")
    with pytest.raises(AssertionError, match="must learn the building"):
        check_method("lost")
