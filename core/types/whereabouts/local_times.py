"""Times as people write and read them, in their own time zone."""

import re
import time
from datetime import date, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from radiofix.errors import InputError
from radiofix.types.scans import LATEST_TIME_S, unix_seconds

_SECONDS = {"d": 86_400, "h": 3_600, "min": 60, "s": 1}


def time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"{name[:60]!r} is not a time zone. Give one such as Europe/Oslo or UTC.") from None


def parse_time(text: str, zone: tzinfo | None, day_end: bool = False) -> float:
    """A date, a date and time, Unix seconds, or so long ago. With `day_end`, a date alone means the end of that day."""
    text = text.strip()
    if ago := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(d|h|min|s)", text):
        return max(time.time() - float(ago[1]) * _SECONDS[ago[2]], 0.0)
    if re.fullmatch(r"0|\d{9,10}(\.\d+)?", text) and float(text) <= LATEST_TIME_S:
        return float(text)
    try:
        moment = datetime.fromisoformat(text)
        if day_end and len(text) <= len(date.max.isoformat()):
            moment += timedelta(days=1)
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=zone) if zone else moment.astimezone()
        return unix_seconds(moment)
    except (ValueError, OverflowError):
        raise InputError(f"{text[:60]!r} is not a time. Write 2026-03-31, '2026-03-31 14:30', 7d or 12h.") from None


def local_time(time_s: float, zone: tzinfo | None) -> str:
    """As a spreadsheet recognises it. With no zone, in this machine's."""
    return f"{datetime.fromtimestamp(time_s, zone):%Y-%m-%d %H:%M:%S}"


def duration(seconds: float) -> str:
    """In its two largest units."""
    minutes, whole_s = divmod(round(max(seconds, 0)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24:,} d {hours % 24} h"
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {whole_s} s" if minutes else f"{whole_s} s"
