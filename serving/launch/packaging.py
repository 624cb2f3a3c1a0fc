"""Builds a Bento that holds one site's champion and the code to serve it."""

import os
import re
import shutil
import tempfile
from importlib.metadata import requires
from pathlib import Path

import msgspec

import radiofix
from radiofix import models, serving
from radiofix.errors import NotFoundError
from radiofix.models.inference.card import with_successors
from radiofix.serving.launch.servers import BENTO_FOLDER
from radiofix.serving.registries import MlflowRegistry
from radiofix.settings import Settings
from radiofix.store.sites import load_site

_NOT_SERVED = shutil.ignore_patterns("__pycache__", "flows", "simulation", "bento")


class Packaged(msgspec.Struct, frozen=True):
    tag: str
    path: str
    version: int


def package_champion(settings: Settings, site: str) -> Packaged:
    os.environ.setdefault("BENTOML_HOME", str(settings.folder("bentoml")))
    import bentoml

    registry = MlflowRegistry(settings)
    if (version := registry.champions().get(site)) is None:
        raise NotFoundError(f"{site!r} has no champion to package. Run `radiofix train {site}`.")
    with tempfile.TemporaryDirectory() as scratch:
        context = Path(scratch) / "context"
        files = with_successors(registry.download(site, version, Path(scratch)), load_site(settings, site).successors)
        shutil.copytree(files, context / "bundle" / site / str(version))
        shutil.copy(BENTO_FOLDER / "service.py", context)
        for package in (radiofix, models, serving):  # in a checkout, each is a folder of its own
            target = context.joinpath(*package.__name__.split("."))
            shutil.copytree(package.__path__[0], target, ignore=_NOT_SERVED, dirs_exist_ok=True)
        bento = bentoml.bentos.build(
            "service:service",
            name=f"radiofix-{site.lower()}".rstrip("-_")[:63],
            labels={"site": site, "model_version": str(version)},
            build_ctx=str(context),
            python={"packages": _requirements(), "lock_packages": False},
        )
    return Packaged(str(bento.tag), bento.path, version)


def _requirements() -> list[str]:
    """Those of the base install and of the `serving` extra."""
    wanted = [line for line in requires("radiofix") or () if "extra ==" not in line or 'extra == "serving"' in line]
    return [re.sub(r'(;| and) extra == "serving"', "", line) for line in wanted]
