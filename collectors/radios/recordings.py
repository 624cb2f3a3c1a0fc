"""A recording as what a radio would have heard. It reads plain survey files, with nothing but the standard library."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from radiofix.collectors.radios import HeardAdvert, Sweep
from radiofix.errors import InputError
from radiofix.tables.columns import MBD_ROLES, UNTIMED_PERIOD_S, role_of
from radiofix.tables.rows import Row, RowReader
from radiofix.types.scans import anchor_id

MAX_BYTES = 64_000_000  # a recording is sorted in memory
SPREADSHEET_DAYS = range(36_526, 73_051)  # this century
_FORMS = "A recording is a .mbd file, or plain CSV with one header line, as `radiofix survey --out` writes."


def read_recording(path: Path, name: str, fixed: bool) -> tuple[list[HeardAdvert | Sweep], float, float]:
    """What the collector `name` heard, in time order; and the first and last time of the whole file."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES / 1e6:.0f} MB. Replay it in parts.")
    heard: dict[str, list[HeardAdvert | Sweep]] = defaultdict(list)  # by who heard it
    sweeps: dict[tuple[str, str, str], Sweep] = {}
    ages: dict[tuple[str, str, str], dict[str, float]] = {}
    for line, row in _rows(path):
        device, time_s = row.fields.get("device", ""), row.fields["time"]
        rssi = {anchor_id(anchor): rssi_dbm for anchor, rssi_dbm in row.rssi.items()}
        if fixed and not device:
            raise InputError(
                f"{path}, line {line}: a fixed collector replays readings of tags, and this names no device."
            )
        if fixed:
            for receiver, rssi_dbm in rssi.items():
                heard[receiver].append(HeardAdvert(time_s, anchor_id(device), rssi_dbm))
        elif "scan" not in row.fields:
            heard[device] += [HeardAdvert(time_s, anchor, rssi_dbm) for anchor, rssi_dbm in rssi.items()]
        else:
            if (key := (device, row.fields.get("track", ""), row.fields["scan"])) not in sweeps:
                sweeps[key] = Sweep(time_s, {}, ages.setdefault(key, {}))
                heard[device].append(sweeps[key])
            sweeps[key].rssi.update(rssi)
            ages[key].update({anchor_id(anchor): age_s for anchor, age_s in row.age_s.items() if age_s})
    if not any(isinstance(event, HeardAdvert) or event.rssi for event in chain(*heard.values())):
        raise InputError(f"{path} holds no signal strengths in dBm. {_FORMS}")
    if name not in heard and (fixed or len(heard) > 1):
        kind, names = "receiver" if fixed else "device", ", ".join(sorted(heard)[:12])
        raise InputError(f"{path} has no {kind} named {name!r}, which is this collector's name. It has: {names}.")
    times_s = [event.uptime_s for event in chain(*heard.values())]
    if int(min(times_s)) in SPREADSHEET_DAYS and max(times_s) - min(times_s) < 1:
        raise InputError(f"{path} seems to count days, as a spreadsheet does. Give Unix seconds or ISO 8601.")
    events = heard[name if name in heard else next(iter(heard))]
    return sorted(events, key=lambda event: event.uptime_s), min(times_s), max(times_s)


def _rows(path: Path) -> Iterator[tuple[int, Row]]:
    """Each has a time, and one that is a whole scan has a number."""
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
            rows = RowReader(header)
            if rows.is_long and not rows.roles.keys() >= {"anchor", "time"}:
                raise InputError(f"{path} has one reading a row, so it needs the columns time and anchor.")
            for count, cells in enumerate(filled):
                if len(cells) < len(header) or (len(cells) > len(header) and path.suffix.lower() != ".mbd"):
                    raise ValueError(f"{len(cells)} fields, where the first line has {len(header)}")
                row = rows.read(cells)
                if "time" in rows.roles and "time" not in row.fields:
                    raise ValueError("it has no time")
                row.fields.setdefault("time", count * UNTIMED_PERIOD_S)
                if not rows.is_long:
                    row.fields.setdefault("scan", str(count))
                yield reader.line_num, row
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} cannot be read as a table of UTF-8 text: {error}. {_FORMS}") from None
    except ValueError as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. {_FORMS}") from None
