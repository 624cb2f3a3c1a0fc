import pytest

from radiofix.errors import NotFoundError
from radiofix.flows.datasets.manifests import current_dataset, load_splits
from radiofix.flows.datasets.zones import rename_zone
from radiofix.flows.ingest.ingesting import check_and_store
from radiofix.flows.readers import read_survey


def zones(settings, site):
    train = load_splits(settings, site, current_dataset(settings, site)).train
    return {train.places[place].zone for place in train.place}


def test_a_room_is_renamed_within_its_splits_or_forgotten_and_can_be_learned_again(settings, hear, tmp_path):
    def learn(label, room):
        rows = (f"{5 * step},{label},{','.join(map(str, hear(room).values()))}" for step in range(40))
        (tmp_path / "stay.csv").write_text("\n".join(["time,zone,a,b,c", *rows]))
        check_and_store(settings, "home", read_survey([tmp_path / "stay.csv"]))

    for label, room in (("kitchen", "kitchen"), ("Stdy", "study"), ("hall", "kitchen")):
        learn(label, room)
    before = current_dataset(settings, "home")
    assert rename_zone(settings, "home", "stdy", "office") == rename_zone(settings, "home", "office", "study") == 5
    after = current_dataset(settings, "home")
    assert [(one.id, one.split) for one in after.tracks] == [(one.id, one.split) for one in before.tracks]
    assert zones(settings, "home") == {"kitchen", "study", "hall"} and after.hash != before.hash

    rename_zone(settings, "home", "hall", None)
    assert zones(settings, "home") == {"kitchen", "study"}
    with pytest.raises(NotFoundError, match="It has: kitchen, study"):
        rename_zone(settings, "home", "hall", None)
    learn("hall", "hall")
    assert zones(settings, "home") == {"kitchen", "study", "hall"}


def test_a_walk_keeps_its_coordinates_when_one_of_its_zones_is_forgotten(settings, office_files):
    check_and_store(settings, "office", read_survey(sorted(office_files.iterdir())[:6]))
    before = zones(settings, "office")
    rename_zone(settings, "office", "corridor 0", None)
    assert zones(settings, "office") == before - {"corridor 0"} | {None}
    assert len(current_dataset(settings, "office").used) == 6
