"""The methods. Adding one is a file here and a line in `catalogue.METHODS`, or another package's entry point."""

from collections.abc import Mapping
from importlib import import_module
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, Protocol, cast, runtime_checkable

from radiofix.errors import InputError
from radiofix.models.catalogue import FROM_ANCHORS, METHODS
from radiofix.models.training.options import MethodOptions
from radiofix.options import with_changes

if TYPE_CHECKING:
    from radiofix.models.training.loop import TrainingData
    from radiofix.models.training.network import Network

DEFAULT_METHOD = "tracker"
PLUG_INS = "radiofix.methods"  # a group of entry points, each of which names a module like those here


class Method(Protocol):
    """What a method's module holds."""

    Options: type[MethodOptions]
    PAPER: Mapping[str, object]  # the published settings, as changes to the defaults

    def fit(self, data: "TrainingData", options: Any) -> "Network": ...


@runtime_checkable
class Refitting(Protocol):
    """A method that goes on to learn from the validation tracks, once they have judged it and set its radius."""

    def refit(self, network: Any, data: "TrainingData", options: Any) -> "Network": ...


def load_method(name: str) -> Method:
    modules = METHODS | {FROM_ANCHORS: FROM_ANCHORS}
    if name in modules:
        return cast(Method, import_module(f"{__name__}.{modules[name]}"))
    plug_ins = entry_points(group=PLUG_INS)
    if name not in plug_ins.names:
        raise InputError(f"There is no method {name!r}. Choose from {', '.join([*modules, *sorted(plug_ins.names)])}.")
    return cast(Method, plug_ins[name].load())


def method_options(name: str, changes: Mapping[str, object], paper: bool = False) -> MethodOptions:
    method = load_method(name)
    if paper and not method.PAPER:
        raise InputError(
            f"{name} has no published settings. Leave out --preset, or name a paper's method with --model."
        )
    return with_changes(method.Options(), {**(method.PAPER if paper else {}), **changes})
