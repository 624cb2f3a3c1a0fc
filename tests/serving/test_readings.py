import random
import shutil
import time

import msgspec
import numpy as np
import pandas as pd
import pytest

from radiofix.flows.training.locate import locate_files
from radiofix.models.inference.card import read_card, write_card
from radiofix.models.inference.locator import Locator
from radiofix.simulation.office import office_radio, office_walk
from radiofix.store.access.tokens import Role

pytestmark = pytest.mark.usefixtures("either_database")


@pytest.fixture(scope="module")
def readings():
    """A tag that advertises every 0.3 s, and each receiver stamps it a little differently."""
    chance = random.Random(3)
    return [
        {
            "id": f"{scan.time}",
            "receiver": receiver,
            "device": "tag",
            "time": round(scan.time + chance.random() / 5, 4),
            "rssi": rssi,
        }
        for scan in office_walk(office_radio(), np.random.default_rng(7), 30, 0.3).scans("tag", 1.7e9)
        for receiver, rssi in scan.rssi.items()
    ]


def history(api):
    return np.array(
        [[at[key] for key in ("time", "x", "y", "z")] for at in api("devices/tag/history").json()["positions"]]
    )


def from_file(model, readings, path):
    pd.DataFrame(readings).drop(columns="id").to_csv(path, index=False)
    located = locate_files(Locator(model), [path])
    return np.column_stack([located.tracks.time_s, located.estimates.xyz_m])


def test_late_readings_through_two_workers_give_the_positions_of_the_file(
    api, start_api, readings, office_model, tmp_path
):
    workers, shuffled = [api, start_api()], random.Random(1).sample(readings, len(readings))
    token = api.token(Role.COLLECTOR)
    for number, start in enumerate([*range(0, len(shuffled) - 9, 150), *range(len(shuffled) - 9, len(shuffled))]):
        part = shuffled[start : min(start + 150, len(shuffled) - 9)] or [shuffled[start]]
        assert workers[number % 2]("readings", {"readings": part}, token=token).json()["accepted"] == len(part)
    assert api("readings", {"readings": readings}).json() == {"accepted": 0, "duplicates": len(readings)}
    assert np.abs(history(api) - from_file(office_model(), readings, tmp_path / "walk.csv")).max() < 1e-3


def test_a_model_with_other_bins_joins_the_recent_readings_again(api, readings, office_model, tmp_path):
    other = shutil.copytree(office_model(), tmp_path / "other")
    write_card(other, msgspec.structs.replace(read_card(other), bin_s=0.5))
    api("readings", {"readings": readings[:-100]})
    api.promote(other, 2)
    api("readings", {"readings": readings[-100:]})
    assert np.abs(history(api)[-3:] - from_file(other, readings, tmp_path / "walk.csv")[-3:]).max() < 1e-3


def test_the_latest_position_waits_for_most_receivers_and_never_goes_back(api, readings):
    def latest_after(part):
        api("readings", {"readings": part})
        return api("devices").json()["devices"][0]["time"] - 1.7e9

    second = [[one for one in readings if int(one["time"] - 1.7e9) == n] for n in range(30)]
    assert latest_after(second[20]) == 20
    assert latest_after(second[21][:2]) == 20
    assert latest_after(second[21][2:]) == 21
    assert latest_after(second[3]) == 21


def test_receivers_with_wrong_clocks_join_when_they_say_what_time_they_think_it_is(api):
    for receiver, wrong_s in (("a", -9e8), ("b", 4e3)):
        now = time.time() + wrong_s
        reading = {"anchor": receiver, "device": "tag", "time": now - 500, "rssi": -60}
        api("readings", {"readings": [reading], "sent": now}, site="empty")
    found = api("devices/tag/history", site="empty").json()["positions"]
    assert [at["time"] for at in found] == pytest.approx([time.time() - 500] * len(found), abs=30) and found


def test_an_id_is_once_for_each_receiver_and_a_placeholder_fails_nothing(api):
    same = [
        {"id": "1", "receiver": name, "device": "tag", "rssi": 127}
        for name in ("AA-BB-CC-00-11-22", "aabbcc001122", "b")
    ]
    assert api("readings", {"readings": same}).json() == {"accepted": 2, "duplicates": 1}
    assert api("devices").json()["devices"][0]["status"] == "no_signal"


def test_a_reading_without_a_receiver_is_named(api):
    reply = api("readings", {"readings": [{"device": "tag", "rssi": -60}]})
    assert reply.status_code == 422 and "`receiver` - at `$.readings[0]`" in reply.json()["detail"]
