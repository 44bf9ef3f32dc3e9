"""JSON values, paths into them, and the wrapper that keeps a secret out of sight."""

import dataclasses
import enum
import math
import re
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from clerkwork.errors import UsageError

Path: TypeAlias = tuple[str | int, ...]

MASK = "********"
MAX_DEPTH = 64
# Anything shorter turns up in ordinary text by chance.
SHORTEST_TRACED_SECRET = 4
# Python reads no whole number of more than 4300 digits back from JSON.
MOST_INTEGER_BITS = 14_000
_LARGEST_COPY = 256 * 1024 * 1024
_SCALARS = frozenset({str, int, float, bool, type(None)})
_FIELD_NAME = re.compile(r"[a-z_]{1,20}")


class _Absent(enum.Enum):
    ABSENT = enum.auto()


ABSENT: Any = _Absent.ABSENT
"""Stands where there is no value, since null is one."""


class Secret:
    """A JSON value that only a function may see. The journal seals it wherever it stands.

    `shown` is set for text that merely quotes a secret, and is that text with the secret masked.
    """

    __slots__ = ("shown", "value")

    def __init__(self, value: Any, shown: str | None = None) -> None:
        self.value = value
        self.shown = shown

    def __repr__(self) -> str:
        return self.shown or MASK

    def __eq__(self, other: object) -> bool:
        return bool(self.value == (other.value if isinstance(other, Secret) else other))

    def __hash__(self) -> int:
        return hash(Secret)


def jsonable(value: Any, depth: int = 0) -> Any:
    """Copy a Python value as JSON, with each `SecretStr` as a `Secret`."""
    if type(value) not in _SCALARS and not _is_flat(value) and least_size(value) > _LARGEST_COPY:
        raise UsageError("The value is over 256 MiB as JSON. Pass large data by a path or a URL.")
    return _copy(value, depth)


def _is_flat(value: Any) -> bool:
    """Most arguments are a few scalars by name, and need no walk."""
    return type(value) is dict and _SCALARS.issuperset(map(type, value.values()))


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
            size += 2 if kind in _SCALARS else 2 + _size(part, known, depth + 1)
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


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) is dict:
        return {key: map_leaves(item, change) for key, item in value.items()}
    if type(value) is list:
        return [map_leaves(item, change) for item in value]
    return change(value)


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if type(value) is dict:
        for key, item in value.items():
            yield from leaves(item, (*path, key))
    elif type(value) is list:
        for index, item in enumerate(value):
            yield from leaves(item, (*path, index))
    else:
        yield path, value


def revealed(value: Any) -> Any:
    """Copy a value with its secrets in the clear."""
    if _is_flat(value):
        return value.copy()
    return map_leaves(value, lambda leaf: revealed(leaf.value) if type(leaf) is Secret else leaf)


def masked(value: Any) -> Any:
    """Copy a value as it may be shown to a person or a model."""
    return map_leaves(value, lambda leaf: repr(leaf) if type(leaf) is Secret else leaf)


def secrets_in(value: Any) -> set[str]:
    """The secret texts in a value that are long enough to be recognised elsewhere."""
    return {
        str(text)
        for _, leaf in leaves(value)
        if type(leaf) is Secret and leaf.shown is None
        for _, text in leaves(revealed(leaf))
        if type(text) in (str, int) and len(str(text)) >= SHORTEST_TRACED_SECRET
    }


def scrubbed(text: str, secrets: Collection[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, MASK).replace(repr(secret)[1:-1], MASK)
    return text


def guarded(value: Any, secrets: Collection[str]) -> Any:
    """Wrap each text that quotes one of `secrets`, so that an echo leaks nothing.

    A mapping with such a key is wrapped whole. A secret that is a plain word does not count
    there, since fields have such names by chance.
    """
    unlike_names = [secret for secret in secrets if not _FIELD_NAME.fullmatch(secret)]

    def guard(item: Any) -> Any:
        if type(item) is str:
            return item if (shown := scrubbed(item, secrets)) == item else Secret(item, shown)
        if type(item) is list:
            return list(map(guard, item))
        if type(item) is not dict:
            return item
        if unlike_names and scrubbed(keys := "\n".join(item), unlike_names) != keys:
            return Secret(revealed(item))
        return {key: guard(field) for key, field in item.items()}

    return guard(value) if secrets else value


def value_at(value: Any, path: Path, default: Any = None) -> Any:
    for key in path:
        if not isinstance(value, dict | list):
            return default
        try:
            value = value[key]  # type: ignore[index]
        except (LookupError, TypeError):
            return default
    return value


def with_value(value: Any, path: Path, new: Any) -> Any:
    """Copy `value` along `path`, with `new` at its end."""
    if not path:
        return new
    key, rest = path[0], path[1:]
    if isinstance(key, int):
        items = value if isinstance(value, list) else []
        return [*items[:key], with_value(value_at(items, (key,)), rest, new), *items[key + 1 :]]
    fields = value if isinstance(value, dict) else {}
    return {**fields, key: with_value(fields.get(key), rest, new)}


def without_value(value: Any, path: Path) -> Any:
    """Copy `value` along `path`, with its end removed."""
    parent = value_at(value, path[:-1])
    if isinstance(parent, dict):
        return with_value(value, path[:-1], {k: v for k, v in parent.items() if k != path[-1]})
    if isinstance(parent, list):
        return with_value(value, path[:-1], [v for i, v in enumerate(parent) if i != path[-1]])
    return value


def dotted(path: Path) -> str:
    return ".".join(map(str, path))
