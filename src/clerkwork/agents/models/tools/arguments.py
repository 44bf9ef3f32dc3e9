"""A model's arguments as it meant them: `"5"` for 5, JSON inside a string, null for "not given"."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import from_json

from clerkwork.contracts.schema.shapes import Shape, per_shape, type_of
from clerkwork.contracts.values import MAX_DEPTH

_NOTHING = ("", "null", "none")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("A key is given twice.")
    return fields


# Where a key comes twice, nobody can tell which value is meant.
UNAMBIGUOUS_JSON = json.JSONDecoder(object_pairs_hook=_without_repeats)


def json_in(text: str) -> Any:
    """The value that a text spells out, or else the text."""
    bare = text.strip()
    try:
        value = from_json(
            bare.lower() if len(bare) <= 5 and bare.isalpha() else bare, allow_inf_nan=False
        )
        if bare.count(":") > 1:
            UNAMBIGUOUS_JSON.decode(bare)
        return value
    except ValueError:
        return text


def decoded(shape: Shape, arguments: dict[str, Any]) -> dict[str, Any]:
    """Only a value of a type that its field cannot take is changed, so `"5"` stays in a text."""
    return dict(_decoded(_options([shape]), arguments, 0))


def _decoded(options: list[Shape], value: Any, depth: int) -> Any:
    if not options or depth >= MAX_DEPTH:
        return value
    types = _types(options)
    if type_of(value) not in types:
        value = _converted(value, types, options)
    if type(value) is list:
        return [_decoded(_inside(options, at), item, depth + 1) for at, item in enumerate(value)]
    if type(value) is not dict:
        return value
    options = [option for option in options if not _is_ruled_out(option, value)] or options
    fields = ((key, _inside(options, key), item) for key, item in value.items())
    given = ((key, inner, _decoded(inner, item, depth + 1)) for key, inner, item in fields)
    return {key: item for key, inner, item in given if not _is_left_out(item, inner)}


def _converted(value: Any, types: frozenset[str], options: list[Shape]) -> Any:
    if type(value) is int and "string" in types:
        return str(value)
    if type(value) is str:
        if value.strip().lower() in _NOTHING:
            return None
        if type_of(meant := json_in(value)) in types:
            return meant
        # This may be several items, or a list in some other spelling.
        if any(mark in value for mark in ",;[\n"):
            return value
    is_item = "array" in types and not any(option.is_tuple for option in options)
    if is_item and value is not None and type_of(value) in _types(_inside(options, 0)):
        return [value]
    return value


def _is_ruled_out(option: Shape, value: dict[str, Any]) -> bool:
    """By a field such as `kind`, which says which alternative is meant."""
    listed = ((option.child(key).choices, value[key]) for key in option.names if key in value)
    return any(choices is not None and given not in choices for choices, given in listed)


def _is_left_out(value: Any, options: list[Shape]) -> bool:
    return value is None and "null" not in _types(options)


def with_keys(shape: Shape, value: Any, names: Mapping[str, str]) -> Any:
    """Rename the fields that a schema declares, under either name. Other keys are data, and stay."""

    def renamed(options: list[Shape], value: Any) -> Any:
        if type(value) is list:
            return [renamed(_inside(options, at), item) for at, item in enumerate(value)]
        if type(value) is not dict:
            return value
        declared = {name for option in options for name in option.loose.names}
        fields = {}
        for key, item in value.items():
            other = names.get(key, key)
            own = other if other in declared else key
            fields[other if own in declared else key] = renamed(_inside(options, own), item)
        return fields

    return renamed(_options([shape]), value)


def _types(options: list[Shape]) -> frozenset[str]:
    return frozenset().union(*(option.types for option in options))


def _options(shapes: Iterable[Shape]) -> list[Shape]:
    """Every alternative that a value may be meant for."""
    return list({option: None for shape in shapes for option in _alternatives(shape)})


@per_shape
def _alternatives(shape: Shape) -> list[Shape]:
    return _options(shape.alternatives) or [shape]


def _inside(options: list[Shape], key: str | int) -> list[Shape]:
    kind = "object" if isinstance(key, str) else "array"
    holders = [option for option in options if kind in option.types]
    declaring = [option for option in holders if key in option.names]
    return _options(option.at((key,)) for option in declaring or holders)
