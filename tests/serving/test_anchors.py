"""The anchors' places over the API."""


def at(anchor, x=1.0, **more):
    return {"anchor": anchor, "x": x, "y": 2.0, "z": None, "floor": None} | more


def test_anchors_are_placed_moved_and_removed(new_api):
    new_api("scans", {"scans": [{"device": "tag", "rssi": {"AA-BB-CC-DD-EE-01": -60, "pi-2": -70}}]})
    empty = new_api("anchors").json()
    assert (empty["unplaced"], empty["next_step"]["step"]) == (["aa:bb:cc:dd:ee:01", "pi-2"], "anchors")
    new_api("anchors", {"anchors": [at("AABBCCDDEE01"), at("pi-3"), at("pi-4")]})
    moved = new_api("anchors", {"anchors": [at("pi-3", 5.0, z=2.5)]}).json()
    assert moved["anchors"] == [at("aa:bb:cc:dd:ee:01"), at("pi-3", 5.0, z=2.5), at("pi-4")]
    assert (moved["unplaced"], moved["next_step"]["step"]) == (["pi-2"], "train")
    assert [new_api("anchors/PI-4", method="DELETE").status_code for _ in range(2)] == [200, 404]


def test_places_that_cannot_hold_are_refused_whole(new_api):
    for anchors, cause in [
        ([at("a"), at("A", 2.0)], "a is given two places"),
        ([at("a", floor=0), at("b", floor=1), at("c")], "c has none"),
        ([at("a"), at(" ")], "needs a name"),
        ([at("a", 1e30)], "x"),
    ]:
        refused = new_api("anchors", {"anchors": anchors})
        assert refused.status_code == 422 and cause in refused.json()["detail"]
    assert new_api("anchors").json()["anchors"] == []
