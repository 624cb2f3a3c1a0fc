"""CSV that a spreadsheet opens without running anything."""

from pathlib import Path

import pandas as pd

from radiofix.store.files import replacing


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    text = table.select_dtypes(exclude=["number", "bool"]).astype("string")
    # A leading apostrophe keeps a would-be formula as text.
    safe = {name: column.str.replace(r"^([=+\-@\t\r])", r"'\1", regex=True) for name, column in text.items()}
    return table.assign(**safe)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as draft:
        as_text(table).to_csv(draft, index=False)
