"""A reply that is cut has `next`, which the caller sends back as `cursor`. It holds the key of the last row."""

import base64
from typing import Annotated, Any

import msgspec

from radiofix.errors import InputError

RowId = Annotated[int, msgspec.Meta(ge=0, le=1 << 62)]


def to_cursor(key: object) -> str | None:
    return None if key is None else base64.urlsafe_b64encode(msgspec.json.encode(key)).decode().rstrip("=")


def from_cursor(cursor: str | None, kind: Any) -> Any:
    if cursor is None:
        return None
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(f"{cursor}=="), type=kind)
    except (ValueError, msgspec.DecodeError):
        raise InputError("That `cursor` is not one of this path's. Send a reply's `next` as it is.") from None
