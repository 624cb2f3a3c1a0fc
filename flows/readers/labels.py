"""Names that files spell in two ways for one thing, or in one way for two."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from radiofix.flows.readers.layouts import Understood

RADIOS = {
    "wifi": r"wi[-_]?fi|wlan",
    "ble": r"ble|bluetooth|ibeacon",
    "zigbee": r"zig-?bee|xbee",
    "lora": r"lora(wan)?",
    "uwb": r"uwb",
    "rfid": r"rfid",
}
_BAND = re.compile(r"(?<![\d.])(\d+(?:[.,]\d)?)[ _]?(ghz|mhz)")
_MAC = re.compile(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}")


def merge_letter_case(readings: pd.DataFrame, files: Sequence[Understood]) -> None:
    """In place: `cart` and `Cart` are one device, with the spelling that most readings have."""
    for column, kind in (("device", "device"), ("label", "track"), ("zone", "zone"), ("building", "building")):
        labels = readings[column].array
        if len({name.casefold() for name in labels.categories}) == len(labels.categories):
            continue
        usual: dict[str, str] = {}
        for name in readings[column].value_counts().index:
            if (first := usual.setdefault(name.casefold(), name)) != name:
                where = readings["file"][readings[column] == name].head(1).tolist()
                for file in (file for file in files if file.file in where):
                    file.note(f"The {kind} {name!r} is taken for {first!r}.")
        code, names = pd.factorize(pd.Index([usual[name.casefold()] for name in labels.categories]))
        readings[column] = pd.Categorical.from_codes(np.append(code, -1)[labels.codes], names)


def separate_radios(readings: pd.DataFrame, files: Sequence[Understood]) -> None:
    """In place: where sheets or files are named for different radios, a column name that they share is two anchors."""
    common = len(Path(os.path.commonpath([Path(file.file).absolute() for file in files])).parts)
    radios = {file.file: _radio(Path(file.file).absolute().parts[common:]) for file in files}
    if len(set(radios.values()) - {""}) < 2:
        _note_joined_sheets(files)
        return
    radio = readings["file"].map(radios).astype("category")
    counts = radio[radio != ""].groupby(readings["anchor"][radio != ""], observed=True).nunique()
    shared = [anchor for anchor in counts.index[counts > 1] if not _MAC.fullmatch(anchor)]
    if (rows := readings["anchor"].isin(shared) & (radio != "")).any():
        anchors = readings["anchor"].astype("str")
        anchors[rows] = radio[rows].astype("str") + " " + anchors[rows]
        readings["anchor"] = anchors.where(readings["anchor"].notna()).astype("category")
        files[0].note(f"Each radio has its own anchors, such as {anchors[rows].iloc[0]!r}. --sheet reads one alone.")


def _radio(parts: Sequence[str]) -> str:
    """By the sheet's title, else the file's name, else a folder's."""
    for name in reversed([name for part in parts for name in part.lower().split(".xlsx[")]):
        found = [radio for radio, pattern in RADIOS.items() if re.search(rf"(?<![a-z])({pattern})(?![a-z])", name)]
        bands = [number + unit for number, unit in _BAND.findall(name)]
        if len(found) < 2 and len(bands) < 2 and (found or bands):
            return " ".join([*found, *bands])
    return ""


def _note_joined_sheets(files: Sequence[Understood]) -> None:
    sheets = [file for file in files if file.format == "XLSX" and file.file.endswith("]")]
    anchors = [name for sheet in sheets for name, is_anchor in sheet.signals.items() if is_anchor]
    if len(set(anchors)) < len(anchors):
        sheets[0].note("Columns of one name in different sheets are one anchor. If they are not, choose with --sheet.")
