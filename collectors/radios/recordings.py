"""A recording as what a radio would have heard. It reads plain survey files, with nothing but the standard library."""

import csv
import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path

from radiofix.collectors.radios import Heard, Sweep
from radiofix.errors import InputError
from radiofix.types.binning import is_heard
from radiofix.types.columns import MBD_ROLES, UNTIMED_PERIOD_S, role_of
from radiofix.types.scans import LATEST_TIME_S, anchor_id, unix_seconds

MAX_BYTES = 64_000_000  # a recording is sorted in memory
SPREADSHEET_DAYS = range(36_526, 73_051)  # this century
_FORMS = "A recording is a .mbd file, or plain CSV with one header line, as `radiofix survey --out` writes."


def read_recording(path: Path, name: str, fixed: bool) -> tuple[list[Heard | Sweep], float, float]:
    """What the collector `name` heard, in time order; and the first and last time of the whole file."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES / 1e6:.0f} MB. Replay it in parts.")
    heard: dict[str, list[Heard | Sweep]] = defaultdict(list)  # by who heard it
    sweeps: dict[tuple[str, str, str], Sweep] = {}
    for line, (time_s, cells, rssi) in _rows(path):
        device = cells.get("device", "")
        if fixed and not device:
            raise InputError(
                f"{path}, line {line}: a fixed collector replays readings of tags, and this names no device."
            )
        if fixed or not cells["scan"]:
            for anchor, rssi_dbm in rssi.items():
                heard[anchor if fixed else device].append(
                    Heard(time_s, anchor_id(device) if fixed else anchor, rssi_dbm)
                )
        else:
            if (key := (device, cells.get("track", ""), cells["scan"])) not in sweeps:
                sweeps[key] = Sweep(time_s, {})
                heard[device].append(sweeps[key])
            sweeps[key].rssi.update(rssi)
    if not any(isinstance(event, Heard) or event.rssi for event in chain(*heard.values())):
        raise InputError(f"{path} holds no signal strengths in dBm. {_FORMS}")
    if name not in heard and (fixed or len(heard) > 1):
        kind, names = "receiver" if fixed else "device", ", ".join(sorted(heard)[:12])
        raise InputError(f"{path} has no {kind} named {name!r}, which is this collector's name. It has: {names}.")
    times_s = [event.uptime_s for event in chain(*heard.values())]
    if int(min(times_s)) in SPREADSHEET_DAYS and max(times_s) - min(times_s) < 1:
        raise InputError(f"{path} seems to count days, as a spreadsheet does. Give Unix seconds or ISO 8601.")
    events = heard[name if name in heard else next(iter(heard))]
    return sorted(events, key=lambda event: event.uptime_s), min(times_s), max(times_s)


def _rows(path: Path) -> Iterator[tuple[int, tuple[float, dict[str, str], dict[str, float]]]]:
    """Each line's number, time, cells by role, and signal strengths. A line that is a whole scan is given a number."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            first = next((text for text in file if text.strip()), "")
            file.seek(0)
            reader = csv.reader(file, delimiter=max(",;\t|", key=first.count))
            filled: Iterator[list[str]] = filter(any, ([cell.strip() for cell in row] for row in reader))
            header = next(filled, [])
            if not any(map(role_of, header)) and any(cell.startswith("-") for cell in header):
                filled = chain([header], filled)
                is_mbd = path.suffix.lower() == ".mbd"
                header = [*MBD_ROLES[:4]] if is_mbd else [str(column) for column in range(len(header))]
            roles = [role_of(name) for name in header]
            anchors = {column: anchor_id(name) for column, name in enumerate(header) if name and not roles[column]}
            if "rssi" in roles and not ("anchor" in roles and "time" in roles):
                raise InputError(f"{path} has one reading a row, so it needs the columns time and anchor.")
            for count, row in enumerate(filled):
                try:
                    if len(row) < len(header) or (len(row) > len(header) and path.suffix.lower() != ".mbd"):
                        raise ValueError(f"{len(row)} fields, where the first line has {len(header)}")
                    cells = {role: cell for role, cell in zip(roles, row, strict=False) if role}
                    if "rssi" in roles:
                        rssi = {anchor_id(cells["anchor"]): _number(cells["rssi"])}
                    else:
                        # A cell without a digit, such as a note or n/a, is no reading.
                        rssi = {one: _number(row[at]) for at, one in anchors.items() if any(map(str.isdigit, row[at]))}
                    cells.setdefault("scan", "" if "rssi" in roles else str(count))
                    time_s = parse_time(cells["time"]) if "time" in roles else count * UNTIMED_PERIOD_S
                except ValueError as error:
                    raise InputError(f"{path}, line {reader.line_num}: {error}. {_FORMS}") from None
                yield reader.line_num, (time_s, cells, {key: value for key, value in rssi.items() if is_heard(value)})
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} cannot be read as a table of UTF-8 text: {error}. {_FORMS}") from None


def parse_time(text: str) -> float:
    try:
        time_s = float(text)
    except ValueError:
        try:
            time_s = unix_seconds(datetime.fromisoformat(text))
        except ValueError:
            time_s = math.nan
    time_s = time_s / 1000 if time_s > LATEST_TIME_S else time_s
    if not 0 <= time_s <= LATEST_TIME_S:
        raise ValueError(f"{text[:40]!r} is not a time in Unix seconds or ISO 8601")
    return round(time_s, 3)


def _number(text: str) -> float:
    try:
        return float(text or "nan")
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a signal strength") from None
