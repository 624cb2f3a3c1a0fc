"""The networks and their preprocessing are the papers'."""

import math

import numpy as np
import pytest
import torch
from torch.nn.functional import pad

from radiofix.errors import InputError
from radiofix.models.methods import method_options
from radiofix.models.methods.cnn1d import Cnn1d
from radiofix.models.methods.tcn import TcnDnnLoc
from radiofix.models.training.features import Frames, represent
from radiofix.models.training.frames import frame_ends


@pytest.mark.parametrize(("window", "kernel_size"), [(1, 4), (3, 4), (8, 4), (20, 4), (60, 2), (8, 1)])
def test_the_tcn_equals_padded_causal_convolutions(office, window, kernel_size):
    options = method_options("tcn", {"window": window, "kernel_size": kernel_size, "kernels": 16})
    network = TcnDnnLoc(office.train, options).eval()
    rssi_dbm = torch.tensor(office.train.rssi_dbm[: 5 * window]).view(5, window, -1)
    x = represent(rssi_dbm, "powed").mT
    for level, block in enumerate(network.extractor):
        y = x
        for layer in (block.first, block.second):
            y = layer.convolution(pad(y, ((kernel_size - 1) * 2**level, 0))).relu()
        x = (y + block.shortcut(x.mT).mT).relu()
    expected_m = network.coordinates(network.regressor(x[:, :, -1])).xyz_m
    assert torch.allclose(network(rssi_dbm, torch.zeros(5, window)).xyz_m, expected_m, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "heard", "unheard"),
    [
        ("none", -60, -100),
        ("zero-one", 0.4, 0),
        ("exponential", math.exp(40 / 24) / math.exp(100 / 24), 1 / math.exp(100 / 24)),
        ("powed", 0.4**math.e, 0),
    ],
)
def test_representations_follow_the_equations(kind, heard, unheard):
    assert represent(torch.tensor([-60.0, 0.0]), kind).tolist() == pytest.approx([heard, unheard], abs=1e-6)


def test_outliers_and_missed_readings_take_the_frames_median():
    frame = torch.tensor([-60.0, -61, 0, -62, -90, -60, -61]).view(1, -1, 1)
    train_dbm = np.array([[-90], [-40], [0]], np.float32)
    cleaned, kept = (Frames(train_dbm, remove)(frame).flatten() * 50 - 90 for remove in (True, False))
    assert cleaned.tolist() == pytest.approx([-60, -61, -61, -62, -61, -60, -61])
    assert kept[4] == pytest.approx(-90)


def test_the_cnn_preset_flattens_to_448(office):
    network = Cnn1d(office.train, method_options("cnn1d", {}, paper=True))
    assert network.layers[:7](torch.zeros(1, len(office.train.anchors), 32)).shape == (1, 448)


def test_the_tcn_preset_is_table_6():
    o = method_options("tcn", {}, paper=True)
    assert (o.epochs, o.dropout, o.blocks, o.kernel_size, o.kernels, o.window, o.head) == (
        1000,
        0.1,
        3,
        4,
        128,
        8,
        "128-128",
    )
    assert (o.schedule, o.weight_decay, o.offset_db, o.anchor_dropout) == ("constant", 0, 0, 0)


def test_paper_frames_do_not_overlap_and_each_cell_gets_as_many(office):
    tracks = office.train.take(np.r_[0:200, 200:270])  # a track of 200 scans, and one of 70
    assert frame_ends(tracks, tracks.track, 32, False, False).tolist() == [31, 63, 95, 127, 159, 191, 231, 263]
    assert frame_ends(tracks, tracks.track, 32, False, True).tolist() == [31, 63, 231, 263]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"window": "0"}, "window=0.*>= 1"), ({"representation": "log"}, "choose from.*powed"), ({"head": "a"}, "head=a")],
)
def test_a_bad_value_is_named(change, message):
    with pytest.raises(InputError, match=message):
        method_options("tcn", change)
