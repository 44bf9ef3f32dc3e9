"""Python values as JSON."""

import dataclasses
import math
import sys
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

from clerkwork.errors import UsageError
from clerkwork.paths import SCALARS, is_flat
from clerkwork.secrets.wrap import Secret

MAX_DEPTH = 64
# Python reads no whole number of more than 4300 digits back from JSON.
MOST_INTEGER_BITS = 14_000
_LARGEST_COPY = 256 * 1024 * 1024


def jsonable(value: Any, depth: int = 0) -> Any:
    """Copy a Python value as JSON, with each `SecretStr` as a `Secret`."""
    if type(value) is dict and _is_plain(value):
        return value.copy()
    if type(value) not in SCALARS and not is_flat(value) and least_size(value) > _LARGEST_COPY:
        raise UsageError("The value is over 256 MiB as JSON. Pass large data by a path or a URL.")
    return _copy(value, depth)


def _is_plain(value: dict[Any, Any]) -> bool:
    """Most arguments are a few ordinary scalars by name, which are JSON as they are."""
    for key, item in value.items():
        if (kind := type(item)) is int or kind is float:
            if not -1e18 < item < 1e18:
                return False
        elif kind not in SCALARS:
            return False
        if type(key) is not str:
            return False
    return True


def least_size(value: Any) -> int:
    """A lower bound on its bytes as JSON. Quick even if it holds one list a billion times."""
    return _size(value, {}, 0)


def _size(value: Any, known: dict[int, tuple[int, Any]], depth: int) -> int:
    if id(value) in known:
        return known[id(value)][0]
    # Copying refuses a value that is this deep, or holds itself.
    known[id(value)] = 0, value
    size = 0
    for part in _parts(value) if depth < 4 * MAX_DEPTH else ():
        if (kind := type(part)) is str:
            size += len(part) + 2
        else:
            size += 2 if kind in SCALARS else 2 + _size(part, known, depth + 1)
    known[id(value)] = size, value
    return size


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple | set | frozenset | deque):
        return value
    if isinstance(value, Mapping):
        return value.values()
    fields: dict[str, Any] = vars(value) if _is_model(value) else fields_of(value)
    return fields.values()


def _is_model(value: Any) -> bool:
    module = sys.modules.get("pydantic.main")
    return module is not None and isinstance(value, module.BaseModel)


def fields_of(value: Any) -> dict[str, Any]:
    """The fields of a dataclass. Any other value has none."""
    if isinstance(value, type) or not dataclasses.is_dataclass(value):
        return {}
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def attributes_of(value: Any) -> dict[str, Any]:
    """The fields of a model or a dataclass, as they are."""
    if not _is_model(value):
        return fields_of(value)
    declared = type(value).__pydantic_fields__
    return {name: item for name, item in vars(value).items() if name in declared}


def is_json(value: Any, depth: int = 0) -> bool:
    """Whether a value is made of JSON's own types alone."""
    if (kind := type(value)) is dict and all(type(key) is str for key in value):
        value = value.values()
    elif kind is not list:
        return kind in SCALARS
    return depth < MAX_DEPTH and all(type(v) in SCALARS or is_json(v, depth + 1) for v in value)


def _copy(value: Any, depth: int) -> Any:
    kind = type(value)
    if kind is str or kind is bool or value is None or kind is Secret:
        return value
    if kind is int:
        if value.bit_length() > MOST_INTEGER_BITS:
            raise UsageError(
                "A whole number of over 4000 digits cannot be stored. Use text instead."
            )
        return value
    if kind is float:
        if not math.isfinite(value):
            raise UsageError("NaN and infinity are not JSON numbers. Use None or text instead.")
        return value
    if depth >= MAX_DEPTH:
        raise UsageError(f"The value is nested deeper than {MAX_DEPTH} levels. Flatten it.")
    if kind is dict or isinstance(value, Mapping):
        return {
            key if type(key) is str else str(_copy(key, 0)): _copy(item, depth + 1)
            for key, item in value.items()
        }
    if kind is list or isinstance(value, list | tuple):
        return [_copy(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        # A set's order changes from process to process, and replay compares arguments.
        return sorted((_copy(item, depth + 1) for item in value), key=repr)
    return _copy_object(value, depth)


def _copy_object(value: Any, depth: int) -> Any:
    if hasattr(value, "get_secret_value"):
        return Secret(_copy(value.get_secret_value(), depth))
    if _is_model(value):
        return _copy(_as_input(value, value.model_dump(by_alias=True, round_trip=True)), depth)
    if fields := fields_of(value):
        return _copy(fields, depth)
    import pydantic_core

    try:
        return _copy(pydantic_core.to_jsonable_python(value), depth)
    except (pydantic_core.PydanticSerializationError, UnicodeDecodeError):
        raise UsageError(
            f"A `{type(value).__name__}` cannot be stored as JSON. "
            "Use JSON values, dates, decimals, enums, dataclasses or pydantic models."
        ) from None


def _as_input(value: Any, dumped: Any) -> Any:
    """A model's dump under the names that it reads, which need not be those that it writes."""
    if type(dumped) not in (dict, list, tuple):
        return dumped
    if _is_model(value):
        if value.__pydantic_root_model__:
            return _as_input(value.root, dumped)
        declared = type(value).model_fields.items()
        fields = {info.serialization_alias or name: (name, info) for name, info in declared}
        return (
            dumped
            if type(dumped) is not dict
            else dict(
                _input_field(value, *fields[key], item) if key in fields else (key, item)
                for key, item in dumped.items()
            )
        )
    if type(value) is type(dumped) is dict:
        return {key: _as_input(value.get(key), item) for key, item in dumped.items()}
    if type(value) is type(dumped) and len(value) == len(dumped):
        return list(map(_as_input, value, dumped))
    return dumped


def _input_field(model: Any, name: str, info: Any, dumped: Any) -> tuple[str, Any]:
    aliases = getattr(info.validation_alias, "choices", [info.validation_alias])
    key = next((alias for alias in aliases if isinstance(alias, str)), name)
    return key, _as_input(getattr(model, name), dumped)
