"""Paths into JSON values."""

import enum
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

Path: TypeAlias = tuple[str | int, ...]
SCALARS = frozenset({str, int, float, bool, type(None)})


class _Absent(enum.Enum):
    ABSENT = enum.auto()


ABSENT: Any = _Absent.ABSENT
"""Stands where there is no value, since null is one."""


def is_flat(value: Any) -> bool:
    """Most arguments are a few scalars by name, and need no walk."""
    if type(value) is not dict:
        return False
    for item in value.values():  # noqa: SIM110 - `all` takes thrice as long, and every step asks
        if type(item) not in SCALARS:
            return False
    return True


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


def pointer_to(path: Path) -> str:
    """The path as a JSON pointer (RFC 6901)."""
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in path)


def at_pointer(value: Any, pointer: str) -> Any:
    """What a JSON pointer leads to. Raises `LookupError` if that is nothing."""
    for step in pointer.split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        try:
            value = value[int(key) if isinstance(value, list) else key]
        except (TypeError, ValueError):
            raise LookupError(pointer) from None
    return value
