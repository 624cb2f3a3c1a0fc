"""The small interface through which the API sees the registry."""

import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from radiofix.errors import NotFoundError
from radiofix.registry import version_reader
from radiofix.registry.versions import FILES, Version, on_todays_tracks
from radiofix.runtime.frameworks import CHAMPION
from radiofix.settings import Settings


class ModelSource(Protocol):
    def champions(self) -> Mapping[str, int | None]:
        """The version that each site it knows should serve."""

    def alias(self, site: str, name: str) -> int | None:
        """The version behind it. It may be as old as the last call of `champions`."""

    def download(self, site: str, version: int, into: Path) -> Path:
        """Fetch a version, and give the folder of its graph and card."""

    def versions(self, site: str) -> list[Version]:
        """All that are registered, oldest first."""


class MlflowRegistry:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.reader = settings, version_reader(settings)
        self._aliases: dict[str, dict[str, int]] = {}

    def champions(self) -> Mapping[str, int | None]:
        self._aliases = self.reader.aliases()
        return {site: aliases.get(CHAMPION) for site, aliases in self._aliases.items()}

    def alias(self, site: str, name: str) -> int | None:
        return self._aliases.get(site, {}).get(name) or self.reader.aliases().get(site, {}).get(name)

    def download(self, site: str, version: int, into: Path) -> Path:
        return self.reader.download(site, version, into) / FILES

    def versions(self, site: str) -> list[Version]:
        return on_todays_tracks(self.settings, site, self.reader.versions(site))


class FolderRegistry:
    """One model a site, in the folder SITE/VERSION: a packaged Bento's, or the copies of what was last served."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def champions(self) -> Mapping[str, int | None]:
        return {path.parent.name: int(path.name) for path in self.folder.glob("*/[0-9]*")}

    def champion(self, site: str) -> int | None:
        return next((int(path.name) for path in (self.folder / site).glob("[0-9]*")), None)

    def alias(self, site: str, name: str) -> int | None:
        return self.champion(site) if name == CHAMPION else None

    def download(self, site: str, version: int, into: Path) -> Path:
        if not (self.folder / site / str(version)).exists():
            raise NotFoundError(f"This server has no version {version} of {site!r}.")
        return shutil.copytree(self.folder / site / str(version), into / "files")

    def versions(self, site: str) -> list[Version]:
        return []

    def keep(self, site: str, version: int, files: Path) -> None:
        """Make this the site's model. Workers may do so at the same time."""
        target = self.folder / site / str(version)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".draft-") as scratch:
            draft = shutil.copytree(files, Path(scratch) / "files")
            self.forget(site)
            with suppress(OSError):  # another worker has just put the same there
                draft.rename(target)

    def forget(self, site: str) -> None:
        for old in self.folder.glob(f"{site}/[0-9]*"):
            shutil.rmtree(old, ignore_errors=True)
