"""Builds a Bento that holds one site's champion and the code to serve it."""

import os
import shutil
import tempfile
from importlib import metadata
from pathlib import Path

import msgspec
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import radiofix
from radiofix import models, serving
from radiofix.errors import NotFoundError
from radiofix.models.inference.card import with_successors
from radiofix.serving.bundles import bundle_site
from radiofix.serving.launch.servers import BENTO_FOLDER
from radiofix.serving.registries import MlflowRegistry
from radiofix.settings import Settings
from radiofix.store.sites import load_site

_NOT_SERVED = shutil.ignore_patterns("__pycache__", "flows", "simulation", "bento")
_CONTAINER = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}


class Packaged(msgspec.Struct, frozen=True):
    tag: str
    path: str
    version: int


def package_champion(settings: Settings, site: str) -> Packaged:
    os.environ.setdefault("BENTOML_HOME", str(settings.folder("bentoml")))
    import bentoml

    registry, config = MlflowRegistry(settings), load_site(settings, site)
    if (version := registry.champions().get(site)) is None:
        raise NotFoundError(f"{site!r} has no champion to package. Run `radiofix train {site}`.")
    with tempfile.TemporaryDirectory() as scratch:
        context = Path(scratch) / "context"
        files = with_successors(registry.download(site, version, Path(scratch)), config.successors)
        shutil.copytree(files, context / "bundle" / site / str(version))
        bundle_site(config, context / "bundle")
        shutil.copy(BENTO_FOLDER / "service.py", context)
        for package in (radiofix, models, serving):  # in a checkout, each is a folder of its own
            target = context.joinpath(*package.__name__.split("."))
            shutil.copytree(package.__path__[0], target, ignore=_NOT_SERVED, dirs_exist_ok=True)
        bento = bentoml.bentos.build(
            "service:service",
            name=f"radiofix-{site.lower()}".rstrip("-_")[:63],
            labels={"site": site, "model_version": str(version)},
            build_ctx=str(context),
            python={"packages": pinned_requirements(), "lock_packages": False},
        )
    return Packaged(str(bento.tag), bento.path, version)


def pinned_requirements() -> list[str]:
    """The base install and the `serving` extra, with all that they need on Linux, at the versions installed here."""
    lines: dict[str, str] = {}
    waiting = [("radiofix", "serving")]
    seen = set(waiting)
    while waiting:
        package, extra = waiting.pop()
        for needed in map(Requirement, metadata.requires(package) or ()):
            if needed.marker and not needed.marker.evaluate({**_CONTAINER, "extra": extra}):
                continue
            name = canonicalize_name(needed.name)
            try:
                lines[name] = f"{name}=={metadata.version(name)}"
            except metadata.PackageNotFoundError:  # it is for Linux alone, and this machine is not
                lines[name] = f"{name}{needed.specifier}"
                continue
            found = {(name, one) for one in ("", *needed.extras)} - seen
            seen |= found
            waiting += found
    return sorted(lines.values())
