"""Downloads the public surveys at pinned commits, and proves that they are the expected bytes."""

import hashlib
import re
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import IO

import httpx

from radiofix.errors import InputError, RefusedError, UnreachableError
from radiofix.flows.studies.mall_walks import mall_part

GITHUB = "https://codeload.github.com"
UCI = "https://archive.ics.uci.edu"
MAX_DOWNLOAD_BYTES = 4 << 30
MAX_FILE_BYTES = 64 << 20
# The standing points of tetam run far longer than any method needs.
KEPT_S = {"set_1": 475, "set_2": 235}
_KEPT_RECORD = re.compile(
    rb"#|\d+\tTYPE_(WAYPOINT|WIFI|BEACON|ACCELEROMETER|GYROSCOPE|MAGNETIC_FIELD|ROTATION_VECTOR)\t"
)
_NETWORK_NAME = re.compile(rb"(?m)(?<=\tTYPE_WIFI\t)[^\t\n]+")


@dataclass(frozen=True)
class PublicSurvey:
    repository: str  # on GitHub; or, without a commit, the path of a zip at UCI
    commit: str | None
    folders: dict[str, str]  # each folder here, and the pattern of the repository's files that go into it
    sha256: str  # see `checksum`
    credit: str


_WALKS = "straight_01|straight_03|rectangular_without_rotation|zigzagging_with_rotation"
_MALL_FILES = r"data/site1/\w+/(path_data_files/\w+\.txt|floor_image\.png|floor_info\.json|geojson_map\.json)"
SOURCES = {
    "wifi220": PublicSurvey(
        "IS2AI/tutorial_indoor_localization_WiFine",
        "6286773e",
        {"train": r"data/train/\d+\.csv", "val": r"data/val/\d+\.csv"},
        "75c1fca0499f28e228dc9247e85d484cf6d6db500d29f625087af3dcd5e70841",
        "ISSAI, Nazarbayev University (MIT licence)",
    ),
    "wifine": PublicSurvey(
        "IS2AI/WiFine",
        "53b4b72b",
        {"train": r"train/train_\w+\.csv", "val": r"val/val_\w+\.csv"},
        "ec5f0e742557d6201d4209740ea23aaa23324356631d64192580db34f820f456",
        "Khassanov, Nurpeiissov, Sarkytbayev, Kuzdeuov and Varol, SII 2021 (MIT licence)",
    ),
    "tetam": PublicSurvey(
        "philotuxo/Position-Annotated-BLE-RSSI-Dataset",
        "77474b69",
        {
            "set_1": r"hst/set_1/sensor[\w.]+\.mbd",
            "set_2": r"hst/set_2/sensor[\w.]+\.mbd",
            "tracks": rf"trk/(.*/)?({_WALKS})_all_sensors\.mbd",
        },
        "c5a5416661adbe0c6517ab6e1a4320b8869ce7e192894ea243e498eb9f2b0605",
        "Daniş, Naskali, Cemgil and Ersoy, Pervasive and Mobile Computing 2022 (CC0)",
    ),
    "mall": PublicSurvey(
        "location-competition/indoor-location-competition-20",
        "8ab177cd",
        {"train": _MALL_FILES, "val": _MALL_FILES},
        "9a8e2a8b91adf78dcba279a445944387bec4a8db1ac6f4b5aab56b6623335818",
        "XYZ10 and Microsoft Research (MIT licence)",
    ),
    "uji": PublicSurvey(
        "static/public/310/ujiindoorloc.zip",
        None,
        {".": r"(trainingData|validationData)\.csv"},
        "15737f0f3189c61ea3ab67c389cb5656c509522d4023dfd6dd4ba0397b1f7038",
        "Torres-Sospedra, Montoliu and others, IPIN 2014, by the UCI Machine Learning Repository (CC BY 4.0)",
    ),
}


def fetch(name: str, into: Path, mirror: str = GITHUB) -> Path:
    """The survey's folder under `into`. It appears whole and checked, or not at all."""
    if name not in SOURCES:
        raise InputError(f"There is no public survey {name!r}. Choose from {', '.join(SOURCES)}.")
    source, target = SOURCES[name], into / name
    if target.exists():
        if checksum(target) != source.sha256:
            raise RefusedError(f"{target} exists and is not the published survey. Move it away, or choose --out.")
        return target
    into.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=into, prefix=".fetch-") as scratch:
        archive, draft = Path(scratch) / "archive", Path(scratch) / name
        _download(_address(source, mirror.rstrip("/")), archive)
        _unpack(archive, source, draft)
        if (found := checksum(draft)) != source.sha256:
            raise RefusedError(f"The download of {name} has checksum {found}, not {source.sha256}. Nothing was kept.")
        return draft.rename(target)


def checksum(folder: Path) -> str:
    """Of the names and bytes of the files, since GitHub's archives of one commit are not always the same bytes."""
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    listing = "".join(f"{hashlib.sha256((folder / name).read_bytes()).hexdigest()}  {name}\n" for name in names)
    return hashlib.sha256(listing.encode()).hexdigest()


def _address(source: PublicSurvey, mirror: str) -> str:
    if source.commit:
        return f"{mirror}/{source.repository}/tar.gz/{source.commit}"
    return f"{UCI if mirror == GITHUB else mirror}/{source.repository}"


def _download(url: str, path: Path) -> None:
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=60) as response, path.open("wb") as file:
            for chunk in response.raise_for_status().iter_bytes():
                if file.tell() + file.write(chunk) > MAX_DOWNLOAD_BYTES:
                    raise RefusedError(f"{url} is over {MAX_DOWNLOAD_BYTES >> 30} GiB, which is not the survey.")
    except httpx.HTTPError as error:
        raise UnreachableError(f"Cannot download {url}: {str(error).splitlines()[0]}") from None


def _unpack(archive: Path, source: PublicSurvey, into: Path) -> None:
    try:
        for name, file in _tar_members(archive) if source.commit else _zip_members(archive):
            if target := _target(source, name.partition("/")[2]):
                (into / target).parent.mkdir(parents=True, exist_ok=True)
                (into / target).write_bytes(_cut(target, file.read(MAX_FILE_BYTES)))
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, ValueError, IndexError) as error:
        raise RefusedError(f"The download is not the survey's archive: {error}. Nothing was kept.") from None


def _tar_members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(archive, "r|*") as tar:
        for member in tar:
            if member.isfile() and (file := tar.extractfile(member)):
                yield member.name, file


def _zip_members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(archive) as zipped:
        for name in zipped.namelist():
            with zipped.open(name) as file:
                yield name, file


def _target(source: PublicSurvey, inside: str) -> Path | None:
    """Where a file of the archive goes, if it is kept."""
    path = Path(inside)
    folder = next((name for name, pattern in source.folders.items() if re.fullmatch(pattern, inside)), None)
    if folder is None:
        return None
    if source.folders[folder] != _MALL_FILES:
        return Path(folder, path.name)
    part = mall_part(path.name) if path.suffix == ".txt" else "train"
    return Path(part, path.relative_to("data/site1")) if part else None


def _cut(target: Path, content: bytes) -> bytes:
    """A phone's trace loses its networks' names and the sensors that no method uses, and a long stay its end."""
    if target.suffix == ".txt":
        return _NETWORK_NAME.sub(b"", b"".join(filter(_KEPT_RECORD.match, content.splitlines(keepends=True))))
    if (kept_s := KEPT_S.get(target.parts[0])) is None:
        return content
    lines = content.splitlines(keepends=True)
    end_s = float(lines[0].partition(b",")[0]) + kept_s
    kept = list(takewhile(lambda line: float(line.partition(b",")[0]) < end_s, lines))
    return b"".join(kept)
