"""Everything that a model version was made from."""

import hashlib

import msgspec

from radiofix.errors import RefusedError
from radiofix.flows.training.registry import Registry, Version
from radiofix.models.methods import method_options
from radiofix.models.training.options import MethodOptions
from radiofix.store.files import Stamped

RECIPE_FILE = "recipe.json"


class Recipe(Stamped, frozen=True):
    dataset: str
    successors: dict[str, str]
    method: str
    settings: dict[str, object]  # every option, the seed included
    ignored: tuple[str, ...] = ()  # anchors that were left out
    unsurveyed: str = ""  # a hash of the anchors' places, zones and unlabelled scans, where the method used them
    drift_db: dict[str, float] = msgspec.field(default_factory=dict)  # added to the survey's readings, by anchor

    @property
    def options(self) -> MethodOptions:
        return method_options(self.method, self.settings)

    @property
    def digest(self) -> str:
        """Of what was trained alone, so it stays the same when the file's format changes.

        Stored versions carry digests that were taken with a 1 under this key, which is therefore fixed.
        """
        made_from = {name: getattr(self, name) for name in ("dataset", "successors", "method", "settings")}
        made_from |= {name: value for name in ("ignored", "unsurveyed", "drift_db") if (value := getattr(self, name))}
        content = msgspec.json.encode(made_from | {"format_version": 1}, order="sorted")
        return hashlib.sha256(content).hexdigest()[:16]


def recipe_of(registry: Registry, version: Version) -> Recipe:
    if not version.recipe:
        raise RefusedError(f"Version {version.version} was not trained by radiofix, so its settings are not known.")
    return msgspec.json.decode(registry.read_text(version.run_id, RECIPE_FILE), type=Recipe)


def made_from(registry: Registry, recipe: Recipe) -> list[int]:
    """The versions with this recipe, oldest first."""
    return [
        version.version
        for version in registry.versions()
        if version.recipe == recipe.digest or _lacks_only_newer_settings(registry, version, recipe)
    ]


def _lacks_only_newer_settings(registry: Registry, version: Version, recipe: Recipe) -> bool:
    """A release that gives a method another setting must not retrain every site, or forget what was rolled back."""
    is_alike = version.recipe and (version.model, version.dataset) == (recipe.method, recipe.dataset)
    if not (is_alike and version.settings.keys() < recipe.settings.keys()):
        return False
    stored = recipe_of(registry, version)
    return msgspec.structs.replace(stored, settings=msgspec.structs.asdict(stored.options)).digest == recipe.digest
