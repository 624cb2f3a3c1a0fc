"""Time on a board with no clock battery.

Data is stamped with its boot and the time since that boot, which never jumps. The Unix time at which each boot began
is learned from the server, and applied on upload.
"""

import secrets
import time
from bisect import bisect_right
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

RECORDED = "recorded"  # the boot of data that is replayed with its own Unix times
MAX_MARKS = 200  # for each boot
MIN_ERROR_S = 0.02  # a smaller correction is not worth a write
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_NTP_ANSWERED = Path("/run/systemd/timesync/synchronized")


def uptime_s() -> float:
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


@cache
def boot_id() -> str:
    return _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else secrets.token_hex(16)


class Mark(NamedTuple):
    """At this uptime, the server's clock put the start of the boot at `epoch_s`."""

    uptime_s: float
    epoch_s: float
    error_s: float


def mark_from(asked_s: float, received_s: float, answered_s: float, back_s: float) -> Mark:
    """As NTP does it, from the uptimes around a call and the server's times within it."""
    error_s = ((back_s - asked_s) - (answered_s - received_s)) / 2
    return Mark(back_s, (received_s - asked_s + answered_s - back_s) / 2, max(error_s, MIN_ERROR_S))


class Boot(Struct):
    id: str
    own_epoch_s: float = 0.0  # by the Pi's own clock
    had_ntp: bool = False
    last_s: float = 0.0  # the latest uptime noted
    marks: list[Mark] = []

    def server_epoch_s(self, at_s: float) -> float:
        """Between two contacts the crystal's drift, some seconds a day, is spread evenly."""
        index = bisect_right(self.marks, at_s, key=lambda mark: mark.uptime_s)
        a, b = self.marks[max(index - 1, 0)], self.marks[min(index, len(self.marks) - 1)]
        if a.uptime_s == b.uptime_s:
            return a.epoch_s
        return a.epoch_s + (b.epoch_s - a.epoch_s) * (at_s - a.uptime_s) / (b.uptime_s - a.uptime_s)


class Boots(Struct):
    """The boots whose data the spool may hold, oldest first."""

    boots: list[Boot] = []

    def note_own_clock(self) -> Boot:
        if not self.boots or self.boots[-1].id != boot_id():
            self.boots.append(Boot(boot_id()))
        boot = self.boots[-1]
        boot.last_s = uptime_s()
        boot.own_epoch_s, boot.had_ntp = time.time() - boot.last_s, _NTP_ANSWERED.exists()
        return boot

    def note_server_clock(self, mark: Mark) -> bool:
        """Gives whether it is news."""
        marks = self.note_own_clock().marks
        apart_s = abs(mark.epoch_s - marks[-1].epoch_s) if marks else float("inf")
        if apart_s <= mark.error_s:
            return False
        if marks and marks[-1].error_s > 2 * mark.error_s and apart_s <= marks[-1].error_s + mark.error_s:
            marks[-1] = mark._replace(uptime_s=marks[-1].uptime_s)  # a better measurement of the same thing
        else:
            marks.append(mark)
        del marks[1 : max(1, len(marks) - MAX_MARKS)]
        return True

    def epoch_s(self, boot_name: str, at_s: float) -> tuple[float, bool]:
        """What to add to an uptime of that boot, and whether that is known. Call it once the server has answered.

        A boot that met neither the server nor NTP gets its own clock's time if that is possible, and else the
        earliest that is, so that old data never passes for new.
        """
        if boot_name == RECORDED:
            return 0.0, True
        not_before_s = 0.0
        for index, boot in enumerate(self.boots):
            if boot.marks:
                epoch_s = boot.server_epoch_s(at_s if boot.id == boot_name else boot.last_s)
            else:
                known = [later.marks[0].epoch_s for later in self.boots[index:] if later.marks]
                possible = not_before_s <= boot.own_epoch_s <= min(known, default=float("inf")) - boot.last_s
                epoch_s = boot.own_epoch_s if possible or boot.had_ntp else not_before_s
            if boot.id == boot_name:
                return epoch_s, bool(boot.marks) or boot.had_ntp
            not_before_s = epoch_s + boot.last_s
        return 0.0, False
