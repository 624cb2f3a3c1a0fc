"""Plays a recording through a collector. Its progress is committed with the data, so a replay resumes where it died."""

import hashlib
import logging
import time
from bisect import bisect_right
from pathlib import Path

import msgspec

from radiofix.collectors.collecting import TICK_S, Collector, nothing_wanted
from radiofix.collectors.radios import HeardAdvert
from radiofix.collectors.radios.recordings import read_recording
from radiofix.collectors.upload.clock import RECORDED, boot_id, uptime_s
from radiofix.errors import InputError, RefusedError
from radiofix.tables.rows import parse_time

NOW = "now"
log = logging.getLogger("radiofix")


class Progress(msgspec.Struct):
    begun_s: float  # when the playing began, by this machine's clock
    played: int = 0  # events


class Playback:
    def __init__(self, path: Path, name: str, fixed: bool, start: str | None, speed: float) -> None:
        # Fixed receivers must agree on the time, which processes that each begin `now` would not.
        self.start = start or (RECORDED if fixed else NOW)
        try:
            self.start_s = None if self.start in (NOW, RECORDED) else parse_time(self.start)
        except ValueError as error:
            raise InputError(f"--start takes {NOW}, {RECORDED} or a time: {error}.") from None
        if not speed > 0:
            raise InputError("--speed must be above 0. `inf` plays as fast as possible.")
        self.events, self.first_s, self.last_s = read_recording(path, name, fixed)
        self.speed = speed
        self.key = f"replay {hashlib.sha256(path.read_bytes()).hexdigest()[:16]} {self.start}"

    def play(self, collector: Collector) -> None:
        """Return once all is played and the server has it, or when the collector is stopped."""
        self._wait_for_orders(collector)
        progress = msgspec.json.decode(collector.spool.note(self.key) or b"null", type=Progress | None)
        if progress is None or (progress.played == len(self.events) and self.start == NOW):
            progress = Progress(time.time() if self.start_s is None else self.start_s)
        elif progress.played == len(self.events):
            log.info("This recording has been played with these times before. Another --start plays it again.")
        begun_s = progress.begun_s - (time.time() - uptime_s())  # as an uptime
        # Played fast from now, a recording keeps its spacing and ends in the present.
        early_s = (self.last_s - self.first_s) * (1 - 1 / self.speed) if self.start == NOW else 0
        boot, shift_s = (RECORDED, 0.0) if self.start == RECORDED else (boot_id(), begun_s - early_s - self.first_s)
        fed = progress.played
        while progress.played < len(self.events) and not collector.stopping:
            reached_s = self.first_s + max((uptime_s() - begun_s) * self.speed, -1)
            upto = max(fed, bisect_right(self.events, reached_s, key=lambda event: event.uptime_s))
            events = [event._replace(uptime_s=event.uptime_s + shift_s) for event in self.events[fed:upto]]
            until_s = self.last_s + 3600 if upto == len(self.events) else reached_s
            batches = collector.batches(events, until_s + shift_s)
            fed = upto
            # Events of a bin that is still open are in no batch yet, so after a crash they are played again.
            open_s = collector.maker.open_since_s - shift_s - 1e-4
            progress.played = min(fed, bisect_right(self.events, open_s, key=lambda event: event.uptime_s))
            collector.store(boot, batches, [(self.key, progress)])
            if progress.played < len(self.events):
                time.sleep(TICK_S)
        while collector.spool.backlog > collector.uplink.set_aside and not collector.stopping:
            time.sleep(0.2)
            collector.store(boot, [])

    def _wait_for_orders(self, collector: Collector) -> None:
        """A radio cannot wait for the site's lists, and a recording can."""
        uplink = collector.uplink
        while not (collector.stopping or uplink.has_met or (uplink.problem and collector.follow_orders())):
            time.sleep(0.05)
        ids = {one for event in self.events for one in ([event.id] if isinstance(event, HeardAdvert) else event.rssi)}
        if not (ids & collector.follow_orders().keys() or collector.stopping):
            named = ", ".join(sorted(ids)[:3]) + (" and others" if len(ids) > 3 else "")
            raise RefusedError(
                f"The recording hears nothing that the site listens for, only {named}. "
                f"{nothing_wanted(collector.enrolment)}"
            )
