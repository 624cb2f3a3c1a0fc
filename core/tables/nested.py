"""Records that hold a scan, a position or other objects, as the flat rows of a table.

An object's fields become columns such as `pose.x`. A scan becomes a row for each reading, with the columns scan,
anchor, rssi and age_s. Whatever cannot be flattened stays as an empty column, so that it is named
as left out.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from numbers import Real
from typing import Any

from radiofix.tables.columns import PER_SECOND, is_position_name, may_name_anchor, naming

MAX_DEPTH = 6
STRONGEST_USUAL_DBM = -10
_PAIR = re.compile(r"""([^\s,;|=()\[\]{}"']{1,200}?)\s*[:=, ]\s*(-\d{1,3}(?:\.\d+)?)(?: ?dBm)?(?![\w:.])""")

Row = dict[str, Any]


class _Scan(list[Row]):
    """Its readings."""


class _Ages(dict[str, Any]):
    """Seconds by anchor."""


def flatten(records: Iterable[tuple[int, Mapping[str, Any]]]) -> Iterator[tuple[int, Row]]:
    """Each row with the number of its record, which is also that of its scan."""
    flat = [(number, dict(_fields(record))) for number, record in records]
    scan_names = {name for _, fields in flat for name, value in fields.items() if isinstance(value, _Scan)}
    for number, fields in flat:
        row = {name: value for name, value in fields.items() if not (name in scan_names or isinstance(value, _Ages))}
        if not scan_names & fields.keys():
            yield number, row
            continue
        row = {name: value for name, value in row.items() if _role(name) not in ("scan", "age")} | {"scan": number}
        ages = next((value for value in fields.values() if isinstance(value, _Ages)), _Ages())
        heard = [reading for value in fields.values() if isinstance(value, _Scan) for reading in value]
        for reading in heard or [{"anchor": None, "rssi": None}]:  # a scan that hears nothing still counts
            age = {"age_s": ages[reading["anchor"]]} if reading["anchor"] in ages else {}
            yield number, row | age | reading


def is_nested(name: str, value: object) -> bool:
    """Whether flattening makes anything of this cell."""
    return is_container(value) and any(field is not None for _, field in _field(name, value, 0))


def is_container(value: object) -> bool:
    return isinstance(value, dict | list | tuple) or getattr(value, "ndim", 0) > 0


def parse_cell(text: str) -> object:
    """What a cell of text holds as JSON, as a Python literal, or as pairs such as `a:-60;b:-72`. Otherwise None."""
    if text.lstrip().startswith(("[", "{", "(")):
        for parse in (json.loads, ast.literal_eval):
            try:
                with warnings.catch_warnings(action="ignore"):
                    return parse(text.strip())
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    pairs = _PAIR.findall(text)
    if not pairs or _PAIR.sub("", text).strip(" \t\r\n,;|()[]{}"):
        return None
    return [(anchor, float(rssi_dbm)) for anchor, rssi_dbm in pairs]


def _fields(record: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    if isinstance(truth := record.get("truth"), dict):  # as the API takes it
        record = {name: value for name, value in record.items() if name != "truth"} | truth
    for name, value in record.items():
        yield from _field(name, value, 0)


def _field(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if not is_container(value):
        yield name, value
        return
    value, leaf = value.tolist() if hasattr(value, "tolist") else value, name.rpartition(".")[2]
    is_vector = not isinstance(value, dict) and all(isinstance(part, Real) for part in value)
    if _role(leaf) == "age" and (ages := _by_anchor(value)) is not None:
        per_second = PER_SECOND.get(_unit(leaf), 1)
        yield name, _Ages({anchor: age / per_second if isinstance(age, Real) else age for anchor, age in ages.items()})
    elif is_vector and len(value) == 2 and leaf.lower() in ("moved_m", "moved"):
        yield from zip(("moved_east_m", "moved_north_m"), value, strict=True)
    elif is_vector and len(value) in (2, 3) and is_position_name(leaf):
        yield from ((f"{name}.{axis}", part) for axis, part in zip("xyz", value, strict=False))
    elif (scan := _scan(name, value)) is not None:
        yield name, scan
    elif isinstance(value, dict) and any(part is not None for part in value.values()) and depth < MAX_DEPTH:
        for key, part in value.items():
            yield from _field(f"{name}.{key}", part, depth + 1)
    else:
        yield name, None


def _scan(name: str, value: Any) -> _Scan | None:
    """From dBm by anchor, pairs of them, or objects that each have an address and a strength."""
    if isinstance(value, dict) and value and all(isinstance(part, dict) for part in value.values()):
        value = [{"anchor": anchor, **part} for anchor, part in value.items()]
    if not isinstance(value, dict) and value and all(isinstance(part, dict) for part in value):
        readings = [_reading(name, part) for part in value]
        return _Scan(filter(None, readings)) if any(readings) else None
    if (heard := _by_anchor(value)) is None:
        return None
    leaf, numbers = name.rpartition(".")[2], [part for part in heard.values() if isinstance(part, Real)]
    in_dbm = 2 * sum(number < STRONGEST_USUAL_DBM for number in numbers) > len(numbers)
    only_numbers = len(numbers) == sum(part is not None for part in heard.values())
    if _role(leaf) == "rssi" or (in_dbm and only_numbers and all(map(may_name_anchor, heard))):
        return _Scan({"anchor": anchor, "rssi": rssi_dbm} for anchor, rssi_dbm in heard.items() if rssi_dbm is not None)
    return None


def _by_anchor(value: Any) -> Row | None:
    if isinstance(value, dict):
        return {str(anchor): part for anchor, part in value.items()}
    if all(isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str) for pair in value):
        return dict(value)
    return None


def _reading(name: str, item: Mapping[Any, Any]) -> Row | None:
    keys = _reading_keys(tuple(map(str, item)))
    item = {str(key): part for key, part in item.items()}
    if "rssi" not in keys or "anchor" not in keys or is_container(item[keys["rssi"]]):
        return None
    reading = {"anchor": item.pop(keys["anchor"]), "rssi": item.pop(keys["rssi"])}
    if "age" in keys and isinstance(age := item.pop(keys["age"]), Real):
        reading["age_s"] = age / PER_SECOND.get(_unit(keys["age"]), 1)
    return reading | dict.fromkeys(f"{name}[].{key}" for key in item)


@lru_cache(maxsize=256)
def _reading_keys(keys: Sequence[str]) -> dict[str, str]:
    named = sorted(((found.rank, key, found.role) for key in keys if (found := naming(key))), reverse=True)
    by_id = {"anchor": "id"} if "id" in keys else {}
    return by_id | {role: key for _, key, role in named if role in ("anchor", "rssi", "age")}


def _role(name: str) -> str | None:
    return found.role if (found := naming(name)) else None


def _unit(name: str) -> str:
    return (found.unit or "") if (found := naming(name)) else ""
