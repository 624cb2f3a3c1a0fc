"""The simulated office's floor plan, as a picture."""

import io

from PIL import Image, ImageDraw

from radiofix.simulation.office import CORRIDOR_M, MIDDLE_M, ROOM_M, ROOMS

METRES_PER_PX = 0.02
MARGIN_M = 0.2  # around the building, for its outer wall; so the picture's corner is at minus this
WALL_M, DOOR_M = 0.14, 1.2


def office_plan_png() -> bytes:
    width_m, depth_m = ROOMS * ROOM_M, 2 * MIDDLE_M
    size = round((width_m + 2 * MARGIN_M) / METRES_PER_PX), round((depth_m + 2 * MARGIN_M) / METRES_PER_PX)
    picture = Image.new("RGB", size, "#1b2432")

    def box(left_m: float, bottom_m: float, right_m: float, top_m: float, colour: str = "white") -> None:
        corners = [(edge_m + MARGIN_M) / METRES_PER_PX for edge_m in (left_m, bottom_m, right_m, top_m)]
        ImageDraw.Draw(picture).rectangle(corners, colour)

    half_m = WALL_M / 2
    for left_m in (room * ROOM_M for room in range(ROOMS)):
        door_m = left_m + ROOM_M / 2
        for bottom_m in (0, ROOM_M + CORRIDOR_M):
            box(left_m + half_m, bottom_m + half_m, left_m + ROOM_M - half_m, bottom_m + ROOM_M - half_m)
        box(door_m - DOOR_M / 2, ROOM_M - WALL_M, door_m + DOOR_M / 2, ROOM_M + CORRIDOR_M + WALL_M)
    box(half_m, ROOM_M + half_m, width_m - half_m, ROOM_M + CORRIDOR_M - half_m)
    box(half_m, ROOM_M + half_m, 1.2, ROOM_M + CORRIDOR_M - half_m, "#c3cbd8")  # the lift
    png = io.BytesIO()
    picture.transpose(Image.Transpose.FLIP_TOP_BOTTOM).save(png, "PNG")
    return png.getvalue()
