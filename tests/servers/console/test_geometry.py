"""The console's pure functions, each called in the browser with plain values."""

import pytest

SQUARE = [[0, 0], [4, 0], [4, 4], [0, 4]]
PLAN = {"width_px": 200, "height_px": 100, "placement": None}


@pytest.fixture(scope="module")
def js(browser, platform):
    """js("map/geometry", "labelSpot", zone) is what that export gives."""
    page = browser.new_page()
    page.goto(platform.urls["api"])
    script = "async ([file, name, values]) => (await import(`/console/${file}.js`))[name](...values)"
    yield lambda file, name, *values: page.evaluate(script, [file, name, list(values)])
    page.close()


def placed(**changes):
    return PLAN | {"placement": {"metres_per_px": 0.1, "x": 0, "y": 0, "rotation_deg": 0, "mirrored": False} | changes}


def corners(js, plan):
    """Top left, bottom left, top right and bottom right of the picture, in metres."""
    script = "map/placement", "planCorners", plan
    return [(round(point["x"], 2), round(point["y"], 2)) for point in js(*script)]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [(0, 10), (0, 0), (20, 10), (20, 0)]),
        ({"x": 5, "y": -2}, [(5, 8), (5, -2), (25, 8), (25, -2)]),
        ({"rotation_deg": 90}, [(-10, 0), (0, 0), (-10, 20), (0, 20)]),
        ({"mirrored": True}, [(20, 10), (20, 0), (0, 10), (0, 0)]),
    ],
)
def test_a_plan_lies_where_its_placement_says(js, changes, expected):
    assert corners(js, placed(**changes)) == expected


@pytest.mark.parametrize("changes", [{}, {"rotation_deg": 30, "mirrored": True, "x": 3}])
def test_the_origin_stays_on_its_spot_when_the_plan_is_scaled_or_turned(js, changes):
    plan = placed(**changes)
    x, y = corners(js, plan)[2]
    plan["placement"] = js("map/placement", "pinned", plan, {"x": x, "y": y}, {"x": 100, "y": 50})
    for name, value in (("rescaled", 2.5), ("turned", 90)):
        plan["placement"] = js("map/placement", name, plan, value)
        assert corners(js, plan)[2] == pytest.approx((100, 50), abs=0.03)
    assert plan["placement"]["metres_per_px"] == pytest.approx(0.25)


def test_a_plan_with_no_origin_scales_about_zero_and_turns_about_its_middle(js):
    plan = placed(x=-1, y=-2)
    assert corners(js, PLAN | {"placement": js("map/placement", "rescaled", plan, 2)})[1] == (-2, -4)
    assert corners(js, PLAN | {"placement": js("map/placement", "turned", plan, 180)})[1] == (19, 8)


@pytest.mark.parametrize(
    ("outline", "problem"),
    [
        (SQUARE, None),
        ([[0, 0], [6, 0], [6, 1], [1, 1], [1, 6], [0, 6]], None),
        ([[0, 0], [2, 0], [4, 0], [4, 4]], None),
        ([[x + 500_000, y + 5_000_000] for x, y in SQUARE], None),
        ([[0, 0], [4, 4], [4, 0], [0, 3]], "The outline crosses itself."),
        ([[0, 0], [1, 1], [2, 2]], "The corners enclose no area."),
    ],
)
def test_an_outline_that_crosses_itself_or_is_flat_is_refused(js, outline, problem):
    assert js("map/geometry", "outlineProblem", outline) == problem


def test_a_zone_is_labelled_inside_itself(js):
    ell = {"outline": [[0, 0], [6, 0], [6, 1], [1, 1], [1, 6], [0, 6]]}
    ring = {"outline": SQUARE, "holes": [[[0.5, 1], [3, 1], [3, 3], [0.5, 3]]]}
    assert js("map/geometry", "labelSpot", ell) == {"x": 0.5, "y": 3, "widthM": 1}
    assert js("map/geometry", "labelSpot", ring) == {"x": 3.5, "y": 2, "widthM": 1}


def test_a_new_corner_goes_on_the_nearest_edge(js):
    spots = [[2, -1], [5, 2], [2, 3.5], [-1, 2]]
    assert [js("map/geometry", "cornerIndex", SQUARE, spot) for spot in spots] == [1, 2, 3, 4]


def test_a_replay_glides_between_positions_but_not_over_a_silence_or_between_floors(js):
    track = [{"time": time_s, "x": x, "y": 0, "floor": floor} for time_s, x, floor in [(0, 0, 0), (10, 4, 0)]]
    track += [{"time": 20, "x": 9, "y": 0, "floor": 1}, {"time": 500, "x": 30, "y": 0, "floor": 1}]
    found = [js("live/history", "positionAt", track, time_s, 120) for time_s in (-1, 5, 15, 100, 300, 500)]
    assert [one and one["at"]["x"] for one in found] == [None, 2, 4, 9, None, 30]


def test_long_names_keep_the_ends_at_which_they_differ(js):
    beacons = [f"ibeacon:f7826da6-4fa2-4e98-8024-bc5b71e0893e:100:{minor}" for minor in (17, 18)]
    labels = [js("ui/format", "shortened", name) for name in beacons]
    assert labels == ["ibeacon:f…c5b71e0893e:100:17", "ibeacon:f…c5b71e0893e:100:18"]
    assert js("ui/format", "shortened", "pump-1") == "pump-1"


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("Say which with --unit s or --unit ms.", "Say which with `s` under Units or `ms` under Units."),
        ("Name it with --column x=NAME.", "Name it with `x=NAME` under Columns."),
        ("Keep them with --missing none.", "Keep them with `none` under “Not heard”."),
        ("Add a survey, or use --force.", "Add a survey, or use “Skip the gate”."),
        ("It has no champion. Run `radiofix train hall`.", "It has no champion. Use Train on the Models page."),
        ("Expected `str` - at `$.name`. See /openapi.json.", "Expected `str`, in `name`."),
    ],
)
def test_messages_name_the_consoles_controls(js, said, shown):
    assert js("server/wording", "inConsoleWords", said) == shown
