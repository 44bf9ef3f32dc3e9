"""Tell apart the members of a union whose JSON looks alike. This module imports pydantic."""

import operator
import types
import typing
from dataclasses import dataclass
from functools import reduce
from typing import Annotated, Any

from pydantic import TypeAdapter
from pydantic_core import PydanticKnownError, core_schema

from clerkwork.contracts.python.annotations import schema_of
from clerkwork.contracts.python.declared import is_record


@dataclass(frozen=True)
class _Tag:
    """Gives a class an optional property whose one value is its name. The class never sees it."""

    key: str
    name: str

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return core_schema.no_info_before_validator_function(self._untagged, handler(source))

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        own = handler.resolve_ref_schema(handler(schema))
        tag = {"const": self.name, "type": "string", "default": self.name}
        return own | {"properties": own["properties"] | {self.key: tag}}

    def _untagged(self, value: Any) -> Any:
        if type(value) is not dict or self.key not in value:
            return value
        if value[self.key] != self.name:
            raise PydanticKnownError("literal_error", {"expected": repr(self.name)})
        return {key: item for key, item in value.items() if key != self.key}


def tagged(hint: Any) -> Any:
    """The annotation, with a tag on each member of a union that could be taken for another."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    changed = tuple(map(tagged, arguments))
    is_union = origin in (types.UnionType, typing.Union)
    if is_union:
        changed = _with_tags(changed)
    if all(map(operator.is_, arguments, changed)):
        return hint
    if is_union:
        return reduce(operator.or_, changed)
    return origin[changed if changed[1:] else changed[0]]


def _with_tags(members: tuple[Any, ...]) -> tuple[Any, ...]:
    records = [m for m in members if isinstance(m, type) and is_record(m)]
    if len(records) < 2:
        return members
    schemas = {cls: schema_of(TypeAdapter(cls)) for cls in records}
    key = "kind"
    while any(key in schema.get("properties", ()) for schema in schemas.values()):
        key += "_"

    def look_alike(one: type, other: type) -> bool:
        first, second = schemas[one], schemas[other]
        if one is other or "properties" not in first or "properties" not in second:
            return False
        needed = {*first.get("required", ()), *second.get("required", ())}
        ours, theirs = first["properties"], second["properties"]
        shared = ours.keys() & theirs.keys()
        return needed <= shared and not any(_are_apart(ours[k], theirs[k]) for k in shared)

    return tuple(
        Annotated[each, _Tag(key, each.__name__)]
        if each in records and any(look_alike(each, other) for other in records)
        else each
        for each in members
    )


def _are_apart(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether a field is already a tag, with no value that both members allow."""
    ours, theirs = ([s["const"]] if "const" in s else s.get("enum") for s in (one, other))
    return ours is not None and theirs is not None and not any(value in theirs for value in ours)
