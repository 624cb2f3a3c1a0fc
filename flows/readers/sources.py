"""From the paths that a user names to the files inside them: folders, zip and gzip."""

import gzip
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from radiofix.errors import InputError

JSON_SUFFIXES = (".jsonl", ".ndjson", ".jsons")
TABLE_SUFFIXES = (".csv", ".tsv", ".mbd", ".xlsx", ".parquet", *JSON_SUFFIXES)
LOG_SUFFIXES = (".txt", ".log")  # in a folder these are as often notes, so only phones' logs count
SUFFIXES = (*TABLE_SUFFIXES, *LOG_SUFFIXES, ".zip", ".gz")
MAP_FILES = ("floor_image.png", "floor_info.json", "geojson_map.json")  # beside a floor's phone traces
MAX_UNPACKED_BYTES = 4 << 30
MAX_RATIO, FREE_BYTES = 500, 32 << 20  # a sparse table packs about 100 to 1, and a bomb 1,000
MAX_MEMBERS = 50_000
MAX_NESTING = 2
_DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError)


@dataclass(frozen=True)
class Source:
    name: Path  # as the user knows it; inside an archive, no such path exists
    path: Path
    named: bool = True  # by the user, and not just found in a folder or an archive

    @property
    def suffix(self) -> str:
        return self.name.suffix.lower()


def find_files(paths: Sequence[Path]) -> list[Path]:
    """Each path that is a file, and the survey files under each that is a folder."""
    files: list[Path] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        inside = (file for file in sorted(path.rglob("*")) if _is_wanted(file.relative_to(path)) and file.is_file())
        found = list(inside) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no survey files ({', '.join(SUFFIXES)}).")
        files += found
    return list({file.resolve(): file for file in files}.values())


def check_archive(archive: zipfile.ZipFile, source: Source) -> None:
    """By the sizes that it declares, which zipfile holds each member to."""
    if len(archive.infolist()) > MAX_MEMBERS:
        raise InputError(f"{source.name} holds over {MAX_MEMBERS:,} files, which is the limit.")
    _check_size(source, sum(member.file_size for member in archive.infolist()), source.path.stat().st_size)


class Unpacker:
    """Members are written to `scratch` under names of its own, so none can land outside it."""

    def __init__(self, scratch: Path) -> None:
        self.scratch, self.written_bytes = scratch, 0

    def unpack(self, source: Source, depth: int = 0) -> Iterator[Source]:
        if source.suffix not in (".zip", ".gz"):
            yield source
            return
        if depth == MAX_NESTING:
            raise InputError(f"{source.name}: archives may be nested {MAX_NESTING} deep at most. Unpack it first.")
        try:
            members = self._unzip(source) if source.suffix == ".zip" else [self._gunzip(source)]
        except _DAMAGE as error:
            raise InputError(f"{source.name} cannot be unpacked: {error}.") from None
        for member in members:
            yield from self.unpack(member, depth + 1)

    def _unzip(self, source: Source) -> list[Source]:
        members = []
        with zipfile.ZipFile(source.path) as archive:
            check_archive(archive, source)
            for member in sorted(archive.infolist(), key=lambda member: member.filename):
                name = PurePosixPath(*(part for part in re.split(r"[/\\]", member.filename) if part != ".."))
                if _is_wanted(name) and not member.is_dir():
                    with archive.open(member) as content:
                        members.append(Source(source.name / name, self._write(source, content), named=False))
        return members

    def _gunzip(self, source: Source) -> Source:
        with source.path.open("rb") as packed, gzip.GzipFile(fileobj=packed) as content:
            return Source(source.name.with_suffix(""), self._write(source, content, packed), source.named)

    def _write(self, source: Source, content: IO[bytes] | gzip.GzipFile, packed: IO[bytes] | None = None) -> Path:
        with tempfile.NamedTemporaryFile(dir=self.scratch, delete=False) as file:
            while chunk := content.read(1 << 20):
                self.written_bytes += file.write(chunk)
                _check_size(source, self.written_bytes)
                if packed:  # gzip declares no size that can be trusted
                    _check_size(source, file.tell(), packed.tell())
        return Path(file.name)


def _check_size(source: Source, size_bytes: int, packed_bytes: int = MAX_UNPACKED_BYTES) -> None:
    if size_bytes > min(MAX_UNPACKED_BYTES, FREE_BYTES + MAX_RATIO * packed_bytes):
        raise InputError(
            f"{source.name} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB or {MAX_RATIO} times its size, which are "
            "the limits. If it is a survey, unpack it first."
        )


def _is_wanted(name: Path | PurePosixPath) -> bool:
    hidden = any(part.startswith((".", "__MACOSX", "~$")) for part in name.parts)
    suffix = name.with_suffix("").suffix if name.suffix.lower() == ".gz" else name.suffix
    return (suffix.lower() in SUFFIXES or name.name in MAP_FILES) and not hidden
