"""What import-linter cannot see of the layout."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE = [
    path.relative_to(ROOT)
    for folder in ("collectors", "core", "flows", "models", "serving", "simulation")
    for path in (ROOT / folder).rglob("*.py")
]


def test_queries_are_run_only_by_the_store_the_spool_and_the_reader_of_mlflows_tables():
    querying = [path for path in SOURCE if re.search(r"\.(execute|executemany|each)\(", (ROOT / path).read_text())]
    elsewhere = {str(path) for path in querying if path.parts[:2] not in (("core", "store"), ("core", "db"))}
    assert elsewhere == {"collectors/upload/spool.py", "core/registry/own.py"}


def test_every_folder_of_source_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {".".join(("radiofix", *path.parent.parts)).replace("radiofix.core", "radiofix") for path in SOURCE}
    assert set(listed) == folders
