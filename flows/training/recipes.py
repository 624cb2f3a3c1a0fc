"""Everything that a model version was made from."""

import hashlib

import msgspec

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

    @property
    def options(self) -> MethodOptions:
        return method_options(self.method, self.settings)

    @property
    def digest(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self, order="sorted")).hexdigest()[:16]


def recipe_of(registry: Registry, version: Version) -> Recipe:
    return msgspec.json.decode(registry.read_text(version.run_id, RECIPE_FILE), type=Recipe)
