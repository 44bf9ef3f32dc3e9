"""What a Python type declares, apart from its validators. This module imports pydantic."""

import dataclasses
import enum
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import typing_extensions
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError

from clerkwork.contracts.python.annotations import hints_of, portable
from clerkwork.contracts.python.containers import restored
from clerkwork.contracts.values import attributes_of
from clerkwork.paths import SCALARS, Path

# Parts of a core schema by which the same JSON may give another value, or none, the next time.
_CODE_KEYS = ("now_op", "post_init", "custom_init", "default_factory")
_JSON_KINDS = {"any", "none", "bool", "int", "float", "str", "list", "dict", "nullable", "union"}
_JSON_KINDS |= {"typed-dict", "typed-dict-field"}
_KEYS = ("dict", "any", "str")
_NOT_SCHEMAS = ("metadata", "serialization", "default", "expected")
_SEQUENCES = (list, tuple, set, frozenset, deque)


class Traits(NamedTuple):
    # The models, dataclasses and enums in it, in declared order.
    classes: list[type]
    # Whether it has validators of the user's, or the like.
    runs_code: bool
    has_union: bool
    has_fields: bool
    has_sets: bool
    # A number may mean another member after a deploy, so the member's name is kept too.
    has_numbered_enum: bool
    # Whether validating JSON always gives JSON.
    keeps_json: bool


def traits_of(adapter: TypeAdapter[Any]) -> Traits:
    nodes = list(_nodes(adapter.core_schema))
    kinds = {node["type"] for node in nodes}
    classes = [node["cls"] for node in nodes if node["type"] in ("model", "dataclass", "enum")]
    dicts = (node for node in nodes if node["type"] == "dict")
    return Traits(
        list(dict.fromkeys(classes)),
        any(map(_runs_code, nodes)),
        "union" in kinds,
        not kinds.isdisjoint(("model", "dataclass", "typed-dict")),
        not kinds.isdisjoint(("set", "frozenset")),
        any(isinstance(m.value, int) for c in classes if issubclass(c, enum.Enum) for m in c),
        kinds <= _JSON_KINDS and all(n.get("keys_schema", n)["type"] in _KEYS for n in dicts),
    )


def _runs_code(node: dict[str, Any]) -> bool:
    if node["type"].startswith("function-"):
        module = getattr(node["function"]["function"], "__module__", None) or ""
        return not module.startswith(("pydantic.", "clerkwork."))
    return any(node.get(key) not in (None, False, list, dict, set) for key in _CODE_KEYS)


def _nodes(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        if is_node := isinstance(schema.get("type"), str):
            yield schema
        schema = [part for key, part in schema.items() if not (is_node and key in _NOT_SCHEMAS)]
    for part in schema if isinstance(schema, list | tuple) else ():
        yield from _nodes(part)


def is_record(cls: type) -> bool:
    return issubclass(cls, BaseModel) or dataclasses.is_dataclass(cls)


def field_types(cls: Any) -> dict[str, Any]:
    if fields := getattr(cls, "__pydantic_fields__", None):
        return {name: Annotated[f.annotation, *f.metadata, None] for name, f in fields.items()}
    if not dataclasses.is_dataclass(cls):
        return {}
    hints = hints_of(cls)
    return {field.name: hints.get(field.name, Any) for field in dataclasses.fields(cls)}


def checker(annotation: Any, **config: Any) -> Callable[[Any], Any]:
    """Holds a finished value to its type and bounds. A validator would change it a second time."""
    settings = ConfigDict(arbitrary_types_allowed=True, **config)  # type: ignore[typeddict-item]
    # pydantic takes no settings beside a bare class, and `Annotated` does not hide one. An alias does.
    wrapped: Any = typing_extensions.TypeAliasType("Value", portable(annotation, validators=False))
    validate = TypeAdapter(wrapped, config=settings).validator.validate_python
    return lambda value: validate(value, strict=False, by_name=True)


@lru_cache(1024)
def _field_checker(cls: Any) -> Callable[[Any], Any]:
    make: Any = typing_extensions.TypedDict
    record = make(cls.__name__, field_types(cls), total=False)
    by_value = getattr(cls, "model_config", {}).get("use_enum_values", False)
    return checker(record, use_enum_values=by_value, validate_by_alias=False, validate_by_name=True)


@lru_cache(1024)
def _defaults(cls: Any) -> dict[str, Any]:
    fields = getattr(cls, "__pydantic_fields__", None) or getattr(cls, "__dataclass_fields__", {})
    return {name: field.default for name, field in fields.items()}


def checked_fields(cls: Any, fields: dict[str, Any]) -> dict[str, Any]:
    """A record's fields, each of its declared type. A default need not be: pydantic checks none."""
    defaults = _defaults(cls)
    given = {name: value for name, value in fields.items() if not _is(value, defaults[name])}
    checked: dict[str, Any] = restored(given, _field_checker(cls)(given))
    return fields | checked


def _is(value: Any, default: Any) -> bool:
    return value is default or (type(value) is type(default) in SCALARS and value == default)


def check_records(value: Any, path: Path = (), seen: set[int] | None = None) -> None:
    """Raise `ValidationError` if a model or dataclass in a value breaks its own declaration."""
    cls: Any = type(value)
    parts: Any
    if _has_fields_to_check(cls):
        parts = _check_record(value, path).items()
    elif isinstance(value, _SEQUENCES):
        parts = enumerate(value)
    elif isinstance(value, Mapping):
        parts = value.items()
    else:
        return
    seen = set() if seen is None else seen
    for key, part in parts:
        if type(part) not in SCALARS and id(part) not in seen:
            seen.add(id(part))
            check_records(part, (*path, key if type(key) is int else str(key)), seen)


@lru_cache(1024)
def _has_fields_to_check(cls: type) -> bool:
    return is_record(cls) and not issubclass(cls, (*_SEQUENCES, Mapping, enum.Enum))


@lru_cache(1024)
def _dataclass_fields(cls: Any) -> list[str]:
    return [f.name for f in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []


def _check_record(record: Any, path: Path) -> dict[str, Any]:
    cls: Any = type(record)
    names = _dataclass_fields(cls)
    fields = {name: getattr(record, name) for name in names} if names else attributes_of(record)
    if names or len(fields) == len(_defaults(cls)):
        try:
            _field_checker(cls)(fields)
        except ValidationError:
            # A default may be what fails, which is allowed.
            pass
        else:
            return fields
    problems = [
        InitErrorDetails(type="missing", loc=(*path, name), input=None)
        for name in _defaults(cls)
        if isinstance(record, BaseModel) and name not in fields
    ]
    try:
        checked_fields(cls, fields)
    except ValidationError as error:
        for each in error.errors():
            kind = PydanticCustomError(each["type"], "{text}", {"text": each["msg"]})
            problems.append(InitErrorDetails(type=kind, loc=(*path, *each["loc"]), input=None))
    if problems:
        raise ValidationError.from_exception_data(cls.__name__, problems)
    return fields
