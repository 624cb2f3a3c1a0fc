"""Sites, with their plans and drawn zones."""

import asyncio
import io
import struct
import zlib

import msgspec
import pytest
from PIL import Image

from radiofix.serving.http.bodies import MAX_BODY_BYTES
from radiofix.store.access.tokens import Role

PLACEMENT = {"metres_per_px": 0.1, "x": -2.0, "y": 3.0, "rotation_deg": 90.0, "mirrored": True, "origin_px": [4, 6]}
OUTLINE = [[0, 0], [4, 0], [4, 4]]


def picture(kind="PNG", size=(40, 30), **options):
    file = io.BytesIO()
    Image.new("RGB", size, "teal").save(file, kind, **options)
    return file.getvalue()


def claiming(width, height):
    """A small PNG whose header gives that size."""
    png = picture()
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def put(api, content, floor=0, **options):
    return api(f"plans/{floor}/picture", method="PUT", content=content, **options)


def test_a_site_is_made_once_and_listed_only_to_its_tokens(new_api):
    assert [new_api("/v1/sites", {"name": name}).status_code for name in ("hall", "hall", "../x")] == [200, 409, 422]
    held = new_api.token(Role.ADMIN, "hall")
    assert new_api("/v1/sites", token=held).json() == {"sites": [{"name": "hall", "model": None}]}
    assert new_api("/v1/sites", {"name": "third"}, token=held).status_code == 403


def test_a_plan_is_kept_as_pixels_alone_and_keeps_its_place_while_its_proportions_do(new_api):
    plan = put(new_api, picture() + b"<script>alert(1)</script>", -1).json()
    served = new_api(f"plans/-1/picture?v={plan['picture']}")
    assert (served.headers["content-type"], served.headers["x-content-type-options"]) == ("image/png", "nosniff")
    assert b"script" not in served.content and "max-age" in served.headers["cache-control"]
    assert new_api("plans/-1/picture?v=other").headers["cache-control"] == "no-store"
    new_api("plans/-1", PLACEMENT, method="PUT")
    assert put(new_api, picture("WEBP"), -1).json()["placement"] == PLACEMENT
    doubled = PLACEMENT | {"metres_per_px": 0.05, "origin_px": [8, 12]}
    assert put(new_api, picture(size=(80, 60)), -1).json()["placement"] == doubled
    assert put(new_api, picture(size=(41, 30)), -1).json()["placement"] is None
    assert new_api("plans/-1", method="DELETE").status_code == 200
    assert (new_api("/v1/sites/office").json()["plans"], new_api("plans/-1/picture").status_code) == ([], 404)


def test_a_photograph_is_turned_upright_and_loses_its_metadata(new_api):
    exif = Image.Exif()
    exif[0x0112], exif[0x013B] = 6, "the photographer"
    plan = put(new_api, picture("JPEG", exif=exif)).json()
    assert (plan["width_px"], plan["height_px"], plan["media"]) == (30, 40, "image/jpeg")
    assert b"photographer" not in new_api("plans/0/picture").content


@pytest.mark.parametrize(
    ("content", "status", "remedy"),
    [
        (b'<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>', 422, "Export the plan"),
        (b"", 422, "Export the plan"),
        (picture()[:60], 422, "Export the plan"),
        (picture("GIF"), 422, "Export the plan"),
        (claiming(5001, 5000), 413, "Scale it down"),
        (claiming(100_000, 100_000), 413, "Scale it down"),
    ],
    ids=["svg", "empty", "cut short", "gif", "large", "huge"],
)
def test_what_is_no_usable_picture_is_refused_with_the_remedy(new_api, content, status, remedy):
    reply = put(new_api, content)
    assert (reply.status_code, remedy in reply.json()["detail"]) == (status, True)
    assert new_api("/v1/sites/office").json()["plans"] == []


def test_a_plan_is_refused_by_its_length_floor_or_scale(new_api):
    assert put(new_api, picture(), headers={"content-length": str(MAX_BODY_BYTES + 1)}).status_code == 413
    assert [put(new_api, picture(), floor).status_code for floor in ("ground", 1001, "..%2F0")] == [422] * 3
    assert "Upload its picture first" in new_api("plans/0", PLACEMENT, method="PUT").json()["detail"]
    put(new_api, picture())
    assert new_api("plans/0", {"metres_per_px": 0}, method="PUT").status_code == 422


def test_zones_that_are_drawn_at_once_all_stay_and_one_goes_from_its_floor_alone(new_api):
    async def draw():
        await asyncio.gather(
            *(new_api.send("zones", {"name": "a/b", "floor": n, "outline": OUTLINE}) for n in range(6))
        )

    asyncio.run(draw())
    left = new_api("zones/a%2Fb?floor=2", method="DELETE").json()["zones"]
    assert sorted(zone["floor"] for zone in left) == [0, 1, 3, 4, 5]
    assert new_api("zones/a%2Fb?floor=2", method="DELETE").status_code == 404
    assert new_api("zones", {"name": "line", "outline": [[0, 0], [1, 1], [2, 2]]}).status_code == 422


def test_one_outline_is_renamed_or_removed_and_others_of_its_name_stay(new_api):
    def change(**body):
        return new_api("zones", body, method="PATCH")

    west, east = ({"name": "Toilet", "outline": [[x, 0], [x + 2, 0], [x, 2]]} for x in (0, 9))
    upstairs = west | {"floor": 1}
    assert change(add=[west, east, upstairs]).json()["zones"] == [west, east, upstairs]
    shower = east | {"name": "Shower"}
    assert change(remove=[east], add=[shower]).json()["zones"] == [west, upstairs, shower]
    assert change(remove=[west, east]).status_code == 409
    assert change(remove=[west]).json()["zones"] == [upstairs, shower]


@pytest.mark.parametrize(
    ("zone", "status"),
    [
        ({"name": " ", "outline": OUTLINE}, 422),
        ({"name": "bow", "outline": [[0, 0], [9, 6], [9, 0], [0, 2]]}, 422),
        ({"name": "upright bow", "outline": [[0, 0], [0, 9], [-1, 5], [6, 5]]}, 422),
        ({"name": "L", "outline": [[0, 0], [4, 0], [4, 2], [2, 2], [2, 4], [0, 4], [0, 0]]}, 200),
    ],
)
def test_a_new_zone_needs_a_name_and_an_outline_that_does_not_cross_itself(new_api, zone, status):
    replies = new_api("zones", zone), new_api("zones", {"add": [zone]}, method="PATCH")
    assert [reply.status_code for reply in replies] == [status] * 2


def test_a_site_that_is_only_a_packaged_model_can_be_shown_and_drawn_on(start_api, office_model):
    bento = start_api()
    bento.promote(office_model(), 3)
    assert bento("/v1/sites").json()["sites"] == [{"name": "office", "model": {"name": "tcn", "version": 3}}]
    assert {bento(path).status_code for path in ("/v1/sites/office", "models", "coverage", "health")} == {200}
    assert bento("zones", {"name": "lab", "outline": OUTLINE}).json()["zones"][0]["name"] == "lab"


def test_replicas_with_empty_homes_share_plans_and_zones(large_settings, tmp_path, start_api):
    first, second = (start_api(msgspec.structs.replace(large_settings, home=tmp_path / name)) for name in "ab")
    first("/v1/sites", {"name": "office"})
    put(second, picture())
    first("plans/0", PLACEMENT, method="PUT")
    first("zones", {"name": "lab", "outline": OUTLINE})
    site = second("/v1/sites/office").json()
    assert (site["plans"][0]["placement"], site["zones"][0]["name"]) == (PLACEMENT, "lab")
    assert Image.open(io.BytesIO(first("plans/0/picture").content)).size == (40, 30)
