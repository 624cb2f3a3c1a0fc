"""Turns a file's sheets into readings, by its layout: wide (a scan a row), long (a reading a row) or `.mbd`."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from radiofix.errors import InputError
from radiofix.flows.readers import signals
from radiofix.flows.readers.hints import SIGNAL, Hints
from radiofix.flows.readers.roles import find_roles, hinted, unit_of
from radiofix.flows.readers.sheet import NoSurveyError, Sheet
from radiofix.flows.readers.times import read_times
from radiofix.tables.columns import MBD_ROLES, METRES_PER, PER_SECOND, may_name_anchor
from radiofix.tables.roles import Roles
from radiofix.types.scans import LATEST_TIME_S, MAX_STEP_M, anchor_id

LOOSE = -1  # the scan number of a reading that is yet to be joined into a scan
MOVED = ("moved_east_m", "moved_north_m")
MAX_COORDINATE_M = 1e8  # past any map projection
MBD_POINT = re.compile(r"_(-?[\d.]*\d)_(-?[\d.]*\d)_(-?[\d.]*\d)$")
GRID_CELL = re.compile(r"([A-Za-z])(\d{1,4})")


@dataclass
class Understood:
    """What was made of one file."""

    file: str
    format: str
    layout: str = ""
    rows: int = 0
    columns: dict[str, str] = field(default_factory=dict)  # each role's column
    signals: dict[str, bool] = field(default_factory=dict)  # whether each other column is an anchor
    not_heard: list[float] = field(default_factory=list)  # the file's own values for it
    unit: str = "m"  # of x and y; "deg", or "deg or m" while only the names say latitude and longitude
    unit_stated: bool = False  # by the user or in a column's name
    points: bool = False  # whether it is a collection of fingerprints, whose order is no walk
    notes: list[str] = field(default_factory=list)

    @property
    def left_out(self) -> list[str]:
        return [name for name, is_anchor in self.signals.items() if not is_anchor]

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


class Layout:
    """Reads the blocks of one file, and holds later blocks to what the first ones showed."""

    def __init__(self, understood: Understood, hints: Hints) -> None:
        self.understood, self.hints = understood, hints
        self._scan_numbers: dict[str | None, int] = {None: LOOSE}
        self._roles: dict[tuple[str, ...], Roles] = {}  # by header, which may change within JSON lines
        self._settled: dict[str, bool] = {}
        self._trailing: Roles | None = None

    def readings(self, sheet: Sheet) -> pa.Table:
        if (header := tuple(sheet.header or ())) not in self._roles:
            self._roles[header] = find_roles(sheet, self.hints)
        roles = self._roles[header]
        # UJIIndoorLoc and its relatives
        self.understood.points |= {"building", "user"} <= roles.keys()
        self.understood.rows += len(sheet.line)
        if sheet.path.suffix.lower() == ".mbd":
            return self._mbd(sheet, roles)
        if "rssi" not in roles:
            return self._wide(sheet, roles)
        self._list_others(sheet, roles, set())
        return self._long(sheet, roles)

    def _list_others(self, sheet: Sheet, roles: Roles, anchors: set[int]) -> None:
        """Every column without a role, unless the user has said to ignore it."""
        explained = {*roles.values(), *hinted(sheet, self.hints)}
        for at in range(sheet.cells.num_columns):
            name = sheet.header[at] if sheet.header else ""
            if at in anchors:
                self.understood.signals[name or str(at)] = True
            elif at not in explained and (name or sheet.cells.column(at).null_count < len(sheet.line)):
                self.understood.signals.setdefault(name or f"column {at + 1}", False)

    def _mbd(self, sheet: Sheet, roles: Roles) -> pa.Table:
        """A walk is one file. A point is one file per receiver, with the position in its name."""
        width = sheet.cells.num_columns
        if width < 4:
            raise sheet.fault(0, f"{width} fields, where a line has at least time, receiver, tag and RSSI.")
        usual = {role: column for column, role in enumerate(MBD_ROLES[: 7 if width >= 7 else 4])}
        readings = self._long(sheet, roles if sheet.header and roles else usual | roles)
        point = MBD_POINT.search(sheet.path.stem)
        if point and width < 7:
            try:
                xyz_m = [float(text) * (self.hints.metres_per_unit or 1) for text in point.groups()]
            except ValueError:
                raise InputError(f"{sheet.path}: the name should end in _X_Y_Z, the point's position.") from None
            self.understood.unit_stated = self.hints.metres_per_unit is not None
            known = {axis: np.full(len(readings), value) for axis, value in zip("xyz", xyz_m, strict=True)}
            known["source"] = _constant(str(sheet.path.with_name(point[0][1:])), len(readings))
            for name, values in known.items():
                readings = readings.set_column(readings.column_names.index(name), name, pa.array(values))
        return readings

    def _long(self, sheet: Sheet, roles: Roles) -> pa.Table:
        self.understood.layout = "long"
        for needed in (("anchor",), ("rssi",), ("time", "scan")):
            if not any(role in roles for role in needed):
                raise InputError(
                    f"{sheet.path} has one reading a row, but no column named {' or '.join(needed)}. "
                    f"Name it with --column {needed[0]}=NAME."
                )
        markers = self.understood.not_heard = self.hints.missing or []
        rssi_dbm = self._signed(sheet.numbers(roles["rssi"]))
        anchors = sheet.labels(roles["anchor"])
        heard = ~signals.not_heard(rssi_dbm, markers)
        anchor = anchors.indices.fill_null(-1).to_numpy()
        sheet.refuse(heard & (anchor < 0), [roles["anchor"]], "does not name an anchor")
        scan = np.full(len(anchor), LOOSE)
        if "scan" in roles:
            names, known = sheet.labels(roles["scan"]), self._scan_numbers
            numbers = [known.setdefault(name, len(known) - 1) for name in (*names.dictionary.to_pylist(), None)]
            scan = np.array(numbers)[names.indices.fill_null(-1).to_numpy()]
            sheet.refuse((scan == LOOSE) & ("time" not in roles), [roles["scan"]], "does not name a scan")
        return _readings(self._rows(sheet, roles, scan), anchors.dictionary.to_pylist(), anchor, rssi_dbm, heard)

    def _wide(self, sheet: Sheet, roles: Roles) -> pa.Table:
        self.understood.layout = "wide"
        names = sheet.header or [str(column) for column in range(sheet.cells.num_columns)]
        given = hinted(sheet, self.hints)
        by_name = {at for at, name in enumerate(names) if may_name_anchor(name)} - {*given, *roles.values()}
        columns = sorted(by_name | {at for at, role in given.items() if role == SIGNAL})
        values, bad = sheet.lenient_numbers(columns)
        rssi_dbm = self._signed(values)
        markers = self.understood.not_heard or signals.find_markers(sheet, rssi_dbm, self.hints)
        self.understood.not_heard = markers
        heard = ~signals.not_heard(rssi_dbm, [*markers, 0])
        signal, telling = signals.hold_signals(rssi_dbm, bad, markers)
        if not sheet.header and not given:
            if self._trailing is None:
                self._trailing = signals.trailing_roles(sheet, values, bad, signal)
            roles = self._trailing
            signal[min(roles.values(), default=len(signal)) :] = False
        for at in np.flatnonzero(signal)[signals.strangers([names[columns[at]] for at in np.flatnonzero(signal)])]:
            name = names[columns[at]]
            if name not in self._settled and columns[at] not in given and (heard[:, at].all() or not telling[at]):
                signal[at], telling[at] = False, True
                if heard[:, at].any():
                    self.understood.note(f"{name!r} is not taken for an anchor. If it is one: --column signal={name}.")
        for at, column in enumerate(columns):
            if telling[at] or column in given:
                self._settled.setdefault(names[column], bool(signal[at]) or column in given)
            signal[at] = self._settled.get(names[column], signal[at])
        chosen = np.array(columns, int)[signal].tolist()
        if not chosen and not any(self.understood.signals.values()):
            raise NoSurveyError(
                f"{sheet.path}: no column holds signal strengths, which are in dBm, such as -67. If they lack their "
                "minus sign, give --unit positive-dbm; if a row is one reading, --column rssi=NAME."
            )
        self._list_others(sheet, roles, set(chosen))
        sheet.refuse(bad[:, signal], chosen, "is not a signal strength")
        anchors = [anchor_id(names[column]) for column in chosen]
        if len(set(anchors)) < len(anchors):
            raise InputError(f"{sheet.path}: two columns name the anchor {max(anchors, key=anchors.count)!r}.")
        rssi_dbm, heard = rssi_dbm[:, signal], heard[:, signal]
        if not chosen:
            rssi_dbm, heard = np.zeros((len(heard), 1)), np.zeros((len(heard), 1), bool)
        kept = heard.copy()
        kept[:, 0] |= ~heard.any(axis=1)  # a scan that hears nothing still counts, as one row without an anchor
        row, anchor = np.nonzero(kept)
        return _readings(self._rows(sheet, roles, sheet.line).take(row), anchors, anchor, rssi_dbm[kept], heard[kept])

    def _signed(self, values: np.ndarray) -> np.ndarray:
        if not self.hints.positive_dbm:
            return values
        return np.where(np.isin(values, self.hints.missing or []), np.nan, -np.abs(values))

    def _rows(self, sheet: Sheet, roles: Roles, scan: np.ndarray) -> pa.Table:
        """Everything that a row says besides signal strengths."""
        count, understood = len(sheet.line), self.understood
        shown = {role: at for role, at in roles.items() if role not in ("longitude", "latitude")}
        understood.columns |= {role: sheet.header[at] if sheet.header else str(at + 1) for role, at in shown.items()}
        unknown = np.full(count, np.nan)
        columns = {"file": _constant(str(sheet.path), count), "line": sheet.line, "scan": scan.astype(np.int32)}
        columns["source"] = columns["file"]
        # Among fingerprints, dates decide nothing but their order, so an ambiguous one is no reason to stop.
        on_guess = understood.note if understood.points else None
        columns["time_s"] = read_times(sheet, roles, self.hints, on_guess) if "time" in roles else unknown
        for role in ("x", "y", "z", "floor"):
            columns[role] = unknown
            if role in roles:
                values = sheet.numbers(roles[role])
                sheet.refuse(np.abs(values) > MAX_COORDINATE_M, [roles[role]], "is too large")
                columns[role] = values if role == "floor" else self._metres(sheet, role, roles, values)
        if "floor" in roles:
            sheet.refuse(columns["floor"] % 1 > 0, [roles["floor"]], "is not a whole number")
        columns["floor"] = columns["floor"].astype(np.float32)
        columns |= _ages_and_moves(sheet, roles)
        labels = (("device", "device"), ("label", "track", "user"), ("zone", "zone"), ("building", "building"))
        for name, *choices in labels:
            column = next((roles[role] for role in choices if role in roles), None)
            columns[name] = _constant(None, count) if column is None else sheet.labels(column)
        if "zone" in roles:
            columns["zone"] = _without(columns["zone"], "?")
            if "x" not in roles:
                columns |= self._grid(columns["zone"])
        return pa.table(columns)

    def _metres(self, sheet: Sheet, axis: str, roles: Roles, values: np.ndarray) -> np.ndarray:
        unit = unit_of(sheet, roles[axis])
        scale = self.hints.metres_per_unit or METRES_PER.get(unit or "")
        if axis == "x":
            self.understood.unit_stated = scale is not None
            self.understood.unit = "m" if scale in (None, 1) else f"{scale:g} m"
            if self.hints.degrees or unit == "deg":
                self.understood.unit = "deg"
            elif scale is None and "longitude" in roles:
                self.understood.unit = "deg" if "longitude" in self.hints.columns.values() else "deg or m"
        return values if scale is None or self.understood.unit == "deg" else values * scale

    def _grid(self, zones: pa.DictionaryArray) -> dict[str, np.ndarray]:
        """Zones such as K04 are cells of a grid, whose size the file does not tell."""
        cells = [found for name in zones.dictionary.to_pylist() if (found := GRID_CELL.fullmatch(name))]
        if not cells or len(cells) < len(zones.dictionary):
            return {}
        if self.hints.metres_per_unit is None:
            self.understood.note("If its zones are cells of a grid, --unit with their size in metres gives x and y.")
            return {}
        steps = np.array([*((ord(cell[1].upper()) - ord("A") + 1, int(cell[2])) for cell in cells), (np.nan, np.nan)])
        xy_m = steps[zones.indices.fill_null(-1).to_numpy()] * self.hints.metres_per_unit
        self.understood.unit_stated = True
        return {"x": xy_m[:, 0], "y": xy_m[:, 1]}


def _ages_and_moves(sheet: Sheet, roles: Roles) -> dict[str, np.ndarray]:
    columns = dict.fromkeys(("age_s", *MOVED), np.full(len(sheet.line), np.nan, np.float32))
    if (column := roles.get("age")) is not None:
        age_s = sheet.numbers(column) / PER_SECOND.get(unit_of(sheet, column) or "", 1)
        sheet.refuse((age_s < 0) | (age_s > LATEST_TIME_S), [column], "is not an age")
        columns["age_s"] = age_s.astype(np.float32)
    for name in MOVED:
        if (column := roles.get(name.removesuffix("_m"))) is not None:
            moved_m = sheet.numbers(column) * METRES_PER.get(unit_of(sheet, column) or "", 1)
            sheet.refuse(np.abs(moved_m) > MAX_STEP_M, [column], "is too far for a displacement since the last scan")
            columns[name] = moved_m.astype(np.float32)
    return columns


def _readings(
    rows: pa.Table, names: list[str], anchor: np.ndarray, rssi_dbm: np.ndarray, heard: np.ndarray
) -> pa.Table:
    ids, code = np.unique([anchor_id(name) for name in names] or [""], return_inverse=True)
    anchors = pa.DictionaryArray.from_arrays(pa.array(code[anchor].astype(np.int32), mask=~heard), ids.tolist())
    values = np.where(heard, rssi_dbm.clip(-1e9, 1e9), np.nan).astype(np.float32)
    return rows.append_column("anchor", anchors).append_column("rssi_dbm", pa.array(values))


def _without(labels: pa.DictionaryArray, unknown: str) -> pa.DictionaryArray:
    names = [None if name == unknown else name for name in labels.dictionary.to_pylist()]
    return pa.array(names, pa.string()).dictionary_encode().take(labels.indices)


def _constant(text: str | None, count: int) -> pa.Array:
    return pa.repeat(pa.scalar(text, pa.string()), 1).dictionary_encode().take(np.zeros(count, np.int32))
