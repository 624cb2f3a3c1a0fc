"""Files that are either whole or absent, stamped with their format version, in the home or in S3."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeVar
from urllib.parse import unquote, urlparse

import msgspec

from radiofix.errors import RadiofixError, check_format
from radiofix.settings import Settings

if TYPE_CHECKING:
    from upath import UPath

FORMAT_VERSION = 1  # of every kind of document that has not declared a later one
DRAFT = ".draft-"

# It has pathlib's methods. For a library that wants a file on disk, use `replacing` or `on_disk`.
Stored: TypeAlias = "Path | UPath"


class Stamped(msgspec.Struct, kw_only=True, frozen=True):
    """A stored document. A kind whose format changes declares this field again, with the new number."""

    format_version: int = FORMAT_VERSION


Document = TypeVar("Document", bound=Stamped)


def storage_root(settings: Settings) -> Stored:
    """Where the sites' folders and MLflow's artifacts are."""
    return stored_at(settings.storage_url) if settings.storage_url else settings.home


def stored_at(url: str) -> Stored:
    if not url.startswith("s3://"):
        return Path(unquote(urlparse(url).path))
    # Left alone, a client with no keys asks the network for a cloud machine's role.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    from radiofix.db.buckets import BucketPath

    return BucketPath(url.rstrip("/"))


@contextmanager
def replacing(path: Stored, only_if_absent: bool = False) -> Iterator[Path]:
    """Yield a private draft to write, which takes the place of `path` once it is safely stored."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=path.parent if isinstance(path, Path) else None, prefix=DRAFT)
    draft = Path(name)
    try:
        yield draft
        with suppress(FileExistsError):
            if isinstance(path, Path):
                os.fsync(handle)
                (os.link if only_if_absent else os.replace)(draft, path)
                folder = os.open(path.parent, os.O_RDONLY)
                os.fsync(folder)  # the rename itself must outlast a power cut
                os.close(folder)
            else:
                path.fs.put_file(name, path.path, mode="create" if only_if_absent else "overwrite")
    finally:
        os.close(handle)
        draft.unlink(missing_ok=True)


@contextmanager
def on_disk(path: Stored) -> Iterator[Path]:
    """The file or folder itself if it is local, and else a copy that lasts for the block."""
    if isinstance(path, Path):
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        copy_files(path, Path(scratch) / path.name)
        yield Path(scratch) / path.name


def files_under(path: Stored, drafts: bool = False) -> list[str]:
    """The names, relative to `path`, of the whole files in it at any depth. A file has the one name ""."""
    if isinstance(path, Path):
        base, found = str(path), [str(file) for file in (path, *path.rglob("*")) if file.is_file()]
    else:
        base, found = path.path, path.fs.find(path.path)
    names = (name.removeprefix(base).lstrip("/") for name in found if not name.endswith("/"))
    return sorted(name for name in names if drafts or DRAFT not in name)


def copy_file(source: Stored, target: Stored) -> None:
    with replacing(target) as draft:
        if isinstance(source, Path):
            shutil.copyfile(source, draft)
        else:
            draft.write_bytes(source.read_bytes())


def copy_files(source: Stored, target: Stored) -> None:
    """A file, or all that is in a folder."""
    for name in files_under(source):
        copy_file(source / name if name else source, target / name if name else target)


def remove_files(folder: Stored) -> None:
    if isinstance(folder, Path):
        shutil.rmtree(folder, ignore_errors=True)
    elif names := files_under(folder):
        folder.fs.rm([f"{folder.path}/{name}" for name in names])


def write_document(path: Stored, document: Stamped, only_if_absent: bool = False) -> None:
    with replacing(path, only_if_absent) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(document)))


def read_document(path: Stored, kind: type[Document]) -> Document:
    content = path.read_bytes()
    [newest] = [field.default for field in msgspec.structs.fields(kind) if field.name == "format_version"]
    try:
        check_format(msgspec.json.decode(content, type=Stamped).format_version, path, newest)
        return msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError as error:
        raise RadiofixError(f"{path} is damaged: {error}.") from None
