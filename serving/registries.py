"""The small interface through which the API sees the registry."""

import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from radiofix.runtime.frameworks import CHAMPION, download_version, open_mlflow
from radiofix.runtime.versions import Version, read_versions
from radiofix.settings import Settings
from radiofix.store.sites import SITE_NAME


class Registry(Protocol):
    def champions(self) -> Mapping[str, int | None]:
        """The version that each site it knows should serve."""

    def download(self, site: str, version: int, into: Path) -> Path:
        """Fetch a version, and give the folder of its graph and card."""

    def versions(self, site: str) -> list[Version]:
        """All that are registered, oldest first."""


class MlflowRegistry:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @cached_property
    def client(self) -> Any:
        return open_mlflow(self.settings)

    def champions(self) -> Mapping[str, int | None]:
        pages = [self.client.search_registered_models(max_results=1000)]
        while token := pages[-1].token:
            pages.append(self.client.search_registered_models(max_results=1000, page_token=token))
        models = [model for page in pages for model in page if SITE_NAME.fullmatch(model.name)]
        return {m.name: int(m.aliases[CHAMPION]) if CHAMPION in m.aliases else None for m in models}

    def download(self, site: str, version: int, into: Path) -> Path:
        return download_version(site, version, into)

    def versions(self, site: str) -> list[Version]:
        return read_versions(self.client, site)


class FolderRegistry:
    """One model a site, in the folder SITE/VERSION: a packaged Bento's, or the copies of what was last served."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def champions(self) -> Mapping[str, int | None]:
        return {path.parent.name: int(path.name) for path in self.folder.glob("*/[0-9]*")}

    def download(self, site: str, version: int, into: Path) -> Path:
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
