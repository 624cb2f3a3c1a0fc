"""Floor plans: a picture for each floor, and where it lies in the site's metres."""

import hashlib
import io
import math
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from radiofix.errors import ApiError, InputError, NotFoundError
from radiofix.settings import Settings
from radiofix.store.files import Stamped, Stored, read_document, replacing, write_document
from radiofix.store.sites import site_folder
from radiofix.types.geography import Metres

MAX_PIXELS = 25_000_000  # 100 MB once decoded, here and in a phone's browser
FINEST_M, COARSEST_M = 1e-5, 1e3  # for a pixel
SAME_SHAPE = 0.01  # exporting a drawing at another size rounds its sides
FORMATS = ("PNG", "JPEG", "WEBP")

Floor = Annotated[int, Meta(ge=-1000, le=1000)]


class Placement(Struct, frozen=True, forbid_unknown_fields=True):
    """The picture is mirrored left to right, turned anticlockwise about its bottom left corner, and put at x, y."""

    metres_per_px: Annotated[float, Meta(ge=FINEST_M, le=COARSEST_M)]
    x: Metres = 0.0
    y: Metres = 0.0
    rotation_deg: Annotated[float, Meta(ge=-360, le=360)] = 0.0
    mirrored: bool = False
    origin_px: tuple[float, float] | None = None  # the pixel that was pinned to the origin, kept for the console


class Plan(Stamped, frozen=True):
    floor: int
    width_px: int
    height_px: int
    picture: str  # a hash, which changes when the picture does
    media: str
    placement: Placement | None = None  # None until its scale is set


def site_plans(settings: Settings, site: str) -> list[Plan]:
    plans = [read_document(path, Plan) for path in site_folder(settings, site).glob("plans/*.json")]
    return sorted(plans, key=lambda plan: plan.floor)


def store_picture(settings: Settings, site: str, floor: int, content: bytes) -> Plan:
    """Only its pixels are kept. A picture with the proportions of the floor's last one covers the same ground."""
    pixels, media, size = _redrawn(content)
    path = _path(settings, site, floor, "json")
    placement = _resized(read_document(path, Plan), *size) if path.exists() else None
    plan = Plan(floor, *size, hashlib.sha256(pixels).hexdigest()[:16], media, placement)
    with replacing(_path(settings, site, floor, "picture")) as draft:
        draft.write_bytes(pixels)
    write_document(path, plan)
    return plan


def place_plan(settings: Settings, site: str, floor: int, placement: Placement) -> Plan:
    plan = msgspec.structs.replace(_load(settings, site, floor), placement=placement)
    write_document(_path(settings, site, floor, "json"), plan)
    return plan


def read_picture(settings: Settings, site: str, floor: int) -> tuple[Plan, bytes]:
    return _load(settings, site, floor), _path(settings, site, floor, "picture").read_bytes()


def remove_plan(settings: Settings, site: str, floor: int) -> Plan:
    plan = _load(settings, site, floor)
    for suffix in ("json", "picture"):
        _path(settings, site, floor, suffix).unlink(missing_ok=True)
    return plan


def _resized(plan: Plan, width_px: int, height_px: int) -> Placement | None:
    placed, scale = plan.placement, width_px / plan.width_px
    if placed is None or not math.isclose(scale, height_px / plan.height_px, rel_tol=SAME_SHAPE):
        return None
    origin_px = (placed.origin_px[0] * scale, placed.origin_px[1] * scale) if placed.origin_px else None
    resized = msgspec.structs.replace(placed, metres_per_px=placed.metres_per_px / scale, origin_px=origin_px)
    return resized if FINEST_M <= resized.metres_per_px <= COARSEST_M else None


def _load(settings: Settings, site: str, floor: int) -> Plan:
    if not (path := _path(settings, site, floor, "json")).exists():
        raise NotFoundError(f"Floor {floor} of {site!r} has no plan. Upload its picture first.")
    return read_document(path, Plan)


def _path(settings: Settings, site: str, floor: int, suffix: str) -> Stored:
    return site_folder(settings, site) / "plans" / f"{floor}.{suffix}"


def _redrawn(content: bytes) -> tuple[bytes, str, tuple[int, int]]:
    """A photograph stays JPEG, since as PNG it would be ten times as much for a phone to load."""
    from PIL import Image, ImageOps  # few workers ever need it

    too_large = ApiError(413, f"The picture has over {MAX_PIXELS // 1_000_000} million pixels. Scale it down.")
    pixels = io.BytesIO()
    try:
        with Image.open(io.BytesIO(content), formats=FORMATS) as opened:
            if opened.width * opened.height > MAX_PIXELS:  # known from the header, before anything is decoded
                raise too_large
            kind = "jpeg" if opened.format in ("JPEG", "MPO") else "png"  # the second is what some cameras write
            picture = ImageOps.exif_transpose(opened).convert("RGBA" if opened.has_transparency_data else "RGB")
        picture.info.clear()
        picture.save(pixels, kind, compress_level=3, quality=90)
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError, ValueError):  # Pillow's ways of saying that a file is damaged
        raise InputError("That is not a whole PNG, JPEG or WebP picture. Export the plan as one of those.") from None
    return pixels.getvalue(), f"image/{kind}", picture.size
