"""KEY=VALUE options, checked against the fields of a struct."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

import msgspec

from radiofix.errors import InputError

Options = TypeVar("Options", bound=msgspec.Struct)


def parse_pairs(pairs: Iterable[str]) -> dict[str, str]:
    parts = [pair.partition("=") for pair in pairs]
    for key, equals, _ in parts:
        if not equals:
            raise InputError(f"{key.partition('://')[0]!r} is not of the form KEY=VALUE.")
    return {key.strip().lower().replace("-", "_"): value.strip() for key, _, value in parts}


def with_changes(options: Options, changes: Mapping[str, object], fixed: Iterable[str] = ()) -> Options:
    """A copy with `changes` applied, each converted to its field's type and held to its range."""
    known = [name for name in options.__struct_fields__ if name not in fixed]
    for key in changes:
        if key not in known:
            raise InputError(f"Unknown key {key!r}. The known keys are: {', '.join(sorted(known))}.")
    for key, value in changes.items():
        try:
            options = msgspec.convert({**msgspec.to_builtins(options), key: value}, type(options), strict=False)
        except msgspec.ValidationError as error:
            field = next(field for field in msgspec.inspect.type_info(type(options)).fields if field.name == key)  # type: ignore[attr-defined]
            choices = ", ".join(getattr(field.type, "values", ()))
            cause = f"choose from {choices}" if choices else str(error).partition(" - at ")[0]
            shown = key if "://" in str(value) or key == "mqtt" else f"{key}={value}"  # an address may hold a secret
            raise InputError(f"{shown} is not usable: {cause}.") from None
    return options
