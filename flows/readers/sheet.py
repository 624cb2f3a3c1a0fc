"""A block of a table's rows as text, whatever file it came from."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from radiofix.errors import InputError

NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"
EMPTY = pa.array(["", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null"])
MAX_COLUMNS = 20_000


class NoSurveyError(InputError):
    """A sound file with no signal strengths in it. In a folder it is passed over."""


@dataclass(frozen=True)
class Sheet:
    path: Path
    separator: str
    header: list[str] | None
    cells: pa.Table  # text, or numbers from a format that has them; null where empty
    line: np.ndarray  # each row's line in the file

    @classmethod
    def from_columns(
        cls, path: Path, columns: Mapping[str, Sequence[object] | np.ndarray], line: Sequence[int]
    ) -> "Sheet":
        cells = pa.table([_cells(values) for values in columns.values()], names=list(columns))
        return cls(path, "", [tidy(name) for name in columns], cells, np.array(line, np.int32))

    @classmethod
    def from_rows(cls, path: Path, rows: Sequence[tuple[int, Mapping[str, object]]]) -> "Sheet":
        """Each row comes with its line."""
        names = dict.fromkeys(name for _, row in rows for name in row)
        check_width(path, len(names))
        columns = {name: [row.get(name) for _, row in rows] for name in names}
        return cls.from_columns(path, columns, [line for line, _ in rows])

    def fault(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.line[row]}: {cause}")

    def name(self, column: int) -> str:
        return f"column {self.header[column]!r}" if self.header else f"column {column + 1}"

    def text(self, row: int, column: int) -> str:
        return self.cells.column(column)[row].cast(pa.string()).as_py() or ""

    def labels(self, column: int) -> pa.DictionaryArray:
        """Text in which spacing and Unicode form make no difference."""
        raw = self.cells.column(column).cast(pa.string()).dictionary_encode().combine_chunks()
        names = pa.array([tidy(text) or None for text in raw.dictionary.to_pylist()], pa.string())
        return names.dictionary_encode().take(raw.indices)

    def lenient_numbers(self, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Values [rows, columns], NaN where empty or not a number; and which cells are not a number."""
        try:
            values = self._joined(columns, pa.float64())
            bad = np.zeros(len(values), bool)
        except pa.ArrowInvalid:
            text = self._joined(columns, pa.string())
            text = pc.replace_substring(
                pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFKC"))), "−", "-"
            )
            text = pc.replace_substring_regex(text, r"\s*dbm$", "")
            number = pc.match_substring_regex(text, NUMBER)
            bad = pc.invert(pc.or_(number, pc.is_in(text, EMPTY))).fill_null(False).to_numpy()
            values = pc.replace_substring(pc.if_else(number, text, None), ",", ".").cast(pa.float64())
            self._refuse_mixed_marks(pc.if_else(number, text, None), columns)
        shape = len(columns), len(self.line)
        return values.to_numpy().reshape(shape).T, bad.reshape(shape).T

    def numbers(self, column: int) -> np.ndarray:
        values, bad = self.lenient_numbers([column])
        self.refuse(bad | np.isinf(values), [column], "is not a number")
        return values[:, 0]

    def refuse(self, bad: np.ndarray, columns: Sequence[int], cause: str) -> None:
        """Raise for the first cell marked in `bad` [rows, columns]."""
        if bad.any():
            row, index = divmod(int(bad.argmax()), len(columns))
            value = self.text(row, columns[index])[:60]
            raise self.fault(row, f"{value!r} in {self.name(columns[index])} {cause}.")

    def _joined(self, columns: Sequence[int], kind: pa.DataType) -> pa.ChunkedArray:
        chunks = [chunk for column in columns for chunk in self.cells.column(column).chunks]
        if all(chunk.type == pa.string() for chunk in chunks):  # one cast for a wide table's many columns
            return pa.chunked_array(chunks, pa.string()).cast(kind)
        return pa.chunked_array([chunk.cast(kind) for chunk in chunks], kind)

    def _refuse_mixed_marks(self, numbers: pa.ChunkedArray, columns: Sequence[int]) -> None:
        grouped, comma, point = (
            pc.match_substring_regex(numbers, pattern).fill_null(False).to_numpy()
            for pattern in (r"^[+-]?[1-9]\d{0,2},\d{3}$", ",", r"\.")
        )
        if point.any() or (self.separator == "," and (grouped == comma).all()):
            cause = "may have a decimal or a thousands comma; save the file with one decimal mark and no grouping"
            self.refuse(grouped.reshape(len(columns), -1).T, columns, cause)


def _cells(values: Sequence[object] | np.ndarray) -> pa.Array:
    if isinstance(values, np.ndarray):
        return pa.array(values, from_pandas=True)
    return pa.array([None if value in (None, "") else str(value) for value in values], pa.string())


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def check_width(path: Path, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{path} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
