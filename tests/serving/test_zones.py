import base64
import hmac
import json
import time
from contextlib import closing

import msgspec
import numpy as np
import pytest

from radiofix.cli import zone as command
from radiofix.db.connections import connect
from radiofix.errors import InputError
from radiofix.serving.live.presence import follow_devices
from radiofix.simulation.office import office_radio
from radiofix.store.live.events import add_events
from radiofix.store.live.retention import expire
from radiofix.store.sites import Site, load_site, save_site, signing_secret
from radiofix.types.geography import Tie
from radiofix.types.scans import Position
from radiofix.types.whereabouts.presence import Event, Presence, PresenceChanges
from radiofix.types.zones import Zone, ZoneMap

on_both = pytest.mark.usefixtures("either_database")


def box(left, right, bottom=-9, top=30):
    return (left, bottom), (right, bottom), (right, top), (left, top)


@pytest.mark.parametrize(
    ("x", "floor", "learned", "zone"),
    [
        (1, 0, None, "hall"),
        (3, 0, "lab", "desk"),
        (3, 1, None, "hall"),
        (7, 0, None, None),
        (20, 0, "lab", "lab"),
        (20, 0, "hall", None),
    ],
)
def test_the_smallest_polygon_on_the_floor_names_the_zone(x, floor, learned, zone):
    zones = ZoneMap([Zone("hall", box(0, 10), holes=(box(6, 8, 0, 2),)), Zone("desk", box(2, 4), floor=0)])
    zones.label(position := Position(status="ok", x=x, y=1, floor=floor, zone=learned))
    assert position.zone == zone


@pytest.mark.parametrize(
    ("x", "zones"), [(3, ("site", "ward", "wc")), (9, ("site", "ward")), (21, ("site", "wc")), (99, ())]
)
def test_a_position_is_in_every_zone_around_it_outermost_first(x, zones):
    drawn = [Zone("wc", box(2, 4)), Zone("site", box(-9, 50)), Zone("wc", box(20, 22)), Zone("ward", box(0, 10))]
    ZoneMap(drawn).label(position := Position(status="ok", x=x, y=1))
    assert (position.zones, position.zone) == (zones, zones[-1] if zones else None)


def test_a_drawn_zones_probability_is_the_share_of_the_error_that_falls_inside():
    def probability(zones, x, y, **more):
        ZoneMap(zones).label(position := Position(status="ok", x=x, y=y, radius_m=3, **more))
        return position.zone_probability

    circle = tuple((3 * np.cos(turn), 3 * np.sin(turn)) for turn in np.linspace(0, 2 * np.pi, 300))
    assert probability([Zone("round", circle)], 0, 0) == pytest.approx(0.9, abs=1e-3)  # what the radius promises
    assert probability([Zone("round", circle[::-1], 1)], 0, 0, floor=1, floor_probability=0.5) == 0.45
    assert probability([Zone("half", box(0, 900, -900, 900))], 0, 0) == pytest.approx(0.5, abs=1e-3)
    assert probability([Zone("hall", box(0, 5)), Zone("hall", box(-5, 0))], 1, 1) == probability(
        [Zone("hall", box(-5, 5))], 1, 1
    )

    bent = Zone("bent", ((0, 0), (8, 0), (8, 3), (3, 3), (3, 8), (0, 8)), holes=(box(4, 6, 1, 2),))
    random = np.random.default_rng(0)
    errors = random.normal(size=(20_000, 2)) / np.sqrt(random.chisquare(4, (20_000, 1)))
    errors *= 3 / np.quantile(np.hypot(*errors.T), 0.9)
    inside = np.mean([bent.holds(2 + x, 2 + y) for x, y in errors.tolist()])
    assert probability([bent], 2, 2) == pytest.approx(inside, abs=0.01)


def follow(presence, zones, start_s=1000, **settings):
    """The events of positions a second apart, each given as the letters of its zones."""
    changes = PresenceChanges([], [])
    for n, letters in enumerate(zones):
        presence.see(Position(status="ok", zones=tuple(letters)), start_s + n, Site(name="s", **settings), changes)
    return [event[:5] if event.reason else event[:4] for event in changes.events]


def test_a_device_on_a_boundary_does_not_flap_and_dwells_once():
    presence = Presence()
    assert follow(presence, "aababaabbbbbbb", dwell_s=4) == [
        ("enter", "a", 1000, 0),
        ("dwell", "a", 1005, 5),
        ("leave", "a", 1007, 7, "moved"),
        ("enter", "b", 1007, 0),
        ("dwell", "b", 1011, 4),
    ]
    assert follow(presence, "b", 2000) == [("leave", "b", 1013, 6, "silent"), ("enter", "b", 2000, 0)]


def test_a_ward_is_entered_before_its_rooms_and_left_after_them_and_only_when_that_has_held():
    zones = [""] * 3 + ["Wa"] * 3 + ["Wb", "", ""] + ["Wb"] * 3 + ["W"] * 3 + ["Wa"] * 3 + [""] * 3
    assert [event[:3] for event in follow(Presence(), zones)] == [
        ("enter", "W", 1003),
        ("enter", "a", 1003),
        ("leave", "a", 1006),
        ("enter", "b", 1006),
        ("leave", "b", 1012),
        ("enter", "a", 1015),
        ("leave", "a", 1018),
        ("leave", "W", 1018),
    ]


@on_both
def test_zones_are_drawn_by_corners_or_from_geojson(settings, tmp_path):
    save_site(settings, Site(name="s", tie=Tie(0, 10)))
    ring = [[10, 0], [10.0001, 0], [10.0001, 0.0001], [10, 0]]
    feature = {"geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": {"name": "yard", "floor": 1}}
    (tmp_path / "zones.geojson").write_text(json.dumps({"features": [feature]}))
    command.import_zones("s", tmp_path / "zones.geojson")
    command.add("s", "desk", ["-1,0", "1,0", "1,2"])
    drawn = [(one.name, one.floor, round(one.area_m2, 1)) for one in load_site(settings, "s").zones]
    assert drawn == [("yard", 1, 61.5), ("desk", None, 2)]
    with pytest.raises(InputError, match="no area"):
        command.add("s", "line", ["0,0", "1,1", "2,2"])


@on_both
def test_events_reach_a_webhook_signed_in_order_and_once_with_two_workers(api, start_api, webhook, eventually):
    zones = Zone("west", box(-20, 12)), Zone("east", box(12, 50))
    site = Site(name="office", zones=zones, zone_webhook=webhook.url, stale_after_s=3)
    save_site(api.settings, site)
    start_api()
    webhook.failures = 1
    api.worker.champions.refresh()
    radio, now_s = office_radio(), time.time()
    heard = radio.hear(np.array([[x, 7, 1.2] for x in [3] * 10 + [21] * 30]), np.random.default_rng(0))
    scans = [
        {
            "device": "cart",
            "time": now_s - 39 + n,
            "rssi": {a.id: v for a, v in zip(radio.anchors, row, strict=True) if v < 0},
        }
        for n, row in enumerate(heard.tolist())
    ]
    answered = [position["zone"] for position in api("scans", {"scans": scans}).json()["positions"]]
    assert (answered[0], answered[-1]) == ("west", "east")

    eventually(lambda: len(webhook.calls) >= 5)
    events = api("events").json()["events"]
    crossings = [("enter", "west"), ("leave", "west"), ("enter", "east"), ("leave", "east")]
    assert [(event["event"], event["zone"]) for event in events] == crossings
    assert webhook.messages == [events[0], *events]
    key = base64.b64decode(signing_secret(api.worker.recorder.database, "office").removeprefix("whsec_"))
    for headers, body in webhook.calls:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.{body.decode()}".encode()
        assert headers["webhook-signature"] == "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
    assert api(f"events?after={events[2]['id']}").json()["events"] == events[3:]
    kinds = [json.loads(line)["kind"] for line in api("devices/cart/export").text.splitlines()]
    assert (kinds.count("event"), kinds.count("presence")) == (4, 1)


@on_both
@pytest.mark.parametrize("how", ["erased", "expired"])
def test_events_presence_and_lessons_go_with_the_scans(settings, start_api, how):
    save_site(settings, site := Site(name="office"))
    api = start_api()
    api("scans", {"scans": [{"device": "cart", "rssi": {}}]})
    with closing(connect(settings)) as database:
        add_events(database, site, "cart", [Event("enter", "lab", 5, 0)], ())
        follow_devices(database, site)
        assert database.execute("SELECT * FROM presence").fetchall()
        database.execute("INSERT INTO learning_tags VALUES ('office', 'cart', 'lab', 5)")
        if how == "erased":
            api("devices/cart", method="DELETE")
        else:
            expire(database, msgspec.structs.replace(site, keep_scans_days=1e-12))
        for table in ("events", "presence", "learning_tags"):
            assert not database.execute(f"SELECT * FROM {table}").fetchall()


@pytest.mark.parametrize("tracks", [1, 200])
def test_drawn_zones_reach_small_and_large_requests_alike(api, settings, tracks):
    command.add("office", "everywhere", ["-99,-99", "99,-99", "99,99", "-99,99"])
    api.worker.champions.refresh()
    reply = api("locate", {"tracks": [{"scans": [{"rssi": {"02:00:00:00:00:00": -50}}]}] * tracks})
    assert [at["zone"] for at in reply.json()["positions"]] == ["everywhere"] * tracks
