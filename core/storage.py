"""Files that are either whole or absent, stamped with their format version."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from radiofix.errors import RadiofixError

FORMAT_VERSION = 1


class Stamped(msgspec.Struct, kw_only=True, frozen=True):
    format_version: int = FORMAT_VERSION


Document = TypeVar("Document", bound=Stamped)


def check_format(found: int, path: object) -> None:
    if found > FORMAT_VERSION:
        raise RadiofixError(f"{path} has format {found}; this radiofix reads up to {FORMAT_VERSION}. Upgrade radiofix.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a private draft to write, which takes the place of `path` once it is safely on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    draft = Path(name)
    try:
        yield draft
        os.fsync(handle)
        draft.replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        os.fsync(folder)  # the rename itself must outlast a power cut
        os.close(folder)
    finally:
        os.close(handle)
        draft.unlink(missing_ok=True)


def write_document(path: Path, document: Stamped) -> None:
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(document)))


def read_document(path: Path, kind: type[Document]) -> Document:
    content = path.read_bytes()
    try:
        check_format(msgspec.json.decode(content, type=Stamped).format_version, path)
        return msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError as error:
        raise RadiofixError(f"{path} is damaged: {error}.") from None
