"""Survey files, as one table of readings.

| column | meaning |
|---|---|
| file, line | where the reading was read |
| source, device, label | what tells its track from others: a file or point, a device, and a track column |
| track | the track's number; rows are sorted by track, then time |
| scan | the scan's number in its series, or LOOSE for a reading that has yet to be joined into a scan |
| time_s, anchor, rssi_dbm | the reading; a row without an anchor marks a moment at which nothing was heard |
| age_s | how long before its scan the anchor was last heard, if the file says |
| moved_east_m, moved_north_m | the scan's displacement since the track's previous scan, if the file says |
| x, y, z, floor, zone, building | the truth; missing where unknown |
| out_of_order | whether its time is before that of the line above it |
"""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa

from radiofix.errors import InputError
from radiofix.flows.readers.degrees import project
from radiofix.flows.readers.formats.cells import expanded
from radiofix.flows.readers.formats.companions import find_companions, read_with_companions
from radiofix.flows.readers.formats.delimited import read_delimited
from radiofix.flows.readers.formats.floor_maps import FloorMap, read_floor_maps
from radiofix.flows.readers.formats.json_lines import read_json_lines
from radiofix.flows.readers.formats.parquet import read_parquet
from radiofix.flows.readers.formats.phone_traces import is_phone_trace, read_phone_trace
from radiofix.flows.readers.formats.sensor_logs import is_sensor_log, read_sensor_log
from radiofix.flows.readers.formats.workbooks import worksheets
from radiofix.flows.readers.hints import Hints
from radiofix.flows.readers.labels import merge_letter_case, separate_radios
from radiofix.flows.readers.layouts import Layout, Understood
from radiofix.flows.readers.sequence import sequence
from radiofix.flows.readers.sheet import NoSurveyError, Sheet
from radiofix.flows.readers.sources import JSON_SUFFIXES, LOG_SUFFIXES, MAP_FILES, Source, Unpacker, find_files
from radiofix.progress import note, progress
from radiofix.types.geography import Tie

__all__ = ["SurveyFiles", "find_files", "open_survey", "read_survey"]


@dataclass(frozen=True)
class SurveyFiles:
    readings: pd.DataFrame
    files: list[Understood]
    passed_over: list[str]  # files in folders and archives that are no surveys
    tie: Tie | None  # by which its degrees became metres
    maps: list[FloorMap]

    def notes(self) -> list[str]:
        """What a user should know of how the files were read. A note that many files share is given once."""
        first_files: dict[str, str] = {}
        for file in self.files:
            for text in file.notes:
                first_files.setdefault(text, file.file)
        lines = [f"{name}: {text}" for text, name in first_files.items()]
        # One walk may never hear an anchor that the others do.
        anchors = {name for file in self.files for name, is_anchor in file.signals.items() if is_anchor}
        if left_out := dict.fromkeys(name for file in self.files for name in file.left_out if name not in anchors):
            lines.append(f"Columns left out: {', '.join(left_out)}. --column ROLE=NAME gives one a role.")
        if self.passed_over:
            more = f" and {len(self.passed_over) - 5} more" if len(self.passed_over) > 5 else ""
            lines.append(f"Passed over, with no signal strengths in dBm: {', '.join(self.passed_over[:5])}{more}.")
        return lines

    def say_notes(self) -> None:
        for line in self.notes():
            note(line)


def read_survey(paths: Sequence[Path], hints: Hints | None = None, tie: Tie | None = None) -> pd.DataFrame:
    """For a site whose frame is settled."""
    survey = open_survey(paths, hints, tie)
    if survey.tie != tie and survey.tie is not None:
        raise InputError(
            "The files give latitude and longitude, and the site is not tied to any. `radiofix site tie` does that; "
            "if they are metres, give --unit m."
        )
    survey.say_notes()
    return survey.readings


def open_survey(paths: Sequence[Path], hints: Hints | None = None, tie: Tie | None = None) -> SurveyFiles:
    hints = hints or Hints()
    with tempfile.TemporaryDirectory() as scratch:
        sources = _sources(paths, Path(scratch), hints.sheets)
        maps = read_floor_maps([source for source in sources if source.name.name in MAP_FILES])
        table, files, passed_over = _read_files([one for one in sources if one.name.name not in MAP_FILES], hints)
    if table is None:
        raise InputError(f"{paths[0]} holds no survey files.")
    readings = pd.DataFrame(index=range(len(table)))
    for name in table.column_names:  # one at a time, so that a large survey is never held twice
        readings[name], table = table[name].to_pandas(), table.drop_columns(name)
        pa.default_memory_pool().release_unused()
    merge_letter_case(readings, files)
    separate_radios(readings, files)
    readings["anchor"] = readings["anchor"].cat.reorder_categories(sorted(readings["anchor"].cat.categories))
    tie = None if hints.metres_per_unit and all(file.unit != "deg" for file in files) else project(readings, files, tie)
    return SurveyFiles(sequence(readings, {file.file for file in files if file.points}), files, passed_over, tie, maps)


def _read_files(sources: Sequence[Source], hints: Hints) -> tuple[pa.Table | None, list[Understood], list[str]]:
    tables: list[pa.Table] = []
    files: list[Understood] = []
    passed_over: dict[str, NoSurveyError] = {}
    companions = find_companions(sources)
    joined = {companion for found in companions.values() for companion in found.values()}
    for source in progress([source for source in sources if source not in joined], "Reading"):
        try:
            kind, sheets = _open(source, companions.get(source))
            layout = Layout(Understood(str(source.name), kind, points=source in companions), hints)
            tables += [layout.readings(part) for sheet in sheets for part in expanded(sheet)]
            files.append(layout.understood)
        except NoSurveyError as error:
            if source.named:
                raise
            passed_over[str(source.name)] = error
    if passed_over and not tables:
        raise next(iter(passed_over.values()))
    return pa.concat_tables(tables) if tables else None, files, list(passed_over)


def _sources(paths: Sequence[Path], scratch: Path, titles: Sequence[str]) -> list[Source]:
    unpacker, named = Unpacker(scratch), set(paths)
    return [
        part
        for file in find_files(paths)
        for source in unpacker.unpack(Source(file, file, file in named))
        for part in (worksheets(source, scratch, titles) if source.suffix == ".xlsx" else [source])
    ]


def _open(source: Source, companions: Mapping[str, Source] | None) -> tuple[str, Iterator[Sheet]]:
    if companions:
        names = ", ".join(companion.name.name for kind, companion in companions.items() if kind != "ids")
        return f"text, with {names}", read_with_companions(source, companions)
    if source.suffix == ".parquet":
        return "Parquet", read_parquet(source)
    if source.suffix in (*JSON_SUFFIXES, ".json"):
        return "JSON lines", read_json_lines(source)
    if is_sensor_log(source):
        return "GetSensorData log", read_sensor_log(source)
    if is_phone_trace(source):
        return "phone trace", read_phone_trace(source)
    if source.suffix in LOG_SUFFIXES and not source.named:
        raise NoSurveyError(f"{source.name} is no phone's log. If it is a table, name it by itself.")
    return "XLSX" if source.suffix.startswith(".xlsx") else "text", read_delimited(source)
