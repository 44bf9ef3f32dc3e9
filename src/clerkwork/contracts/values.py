"""Python values as JSON."""

import dataclasses
import math
import sys
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from clerkwork.errors import UsageError
from clerkwork.paths import SCALARS, Path, dotted
from clerkwork.secrets.wrap import Secret

MAX_DEPTH = 64
# Python reads no whole number of more than 4300 digits back from JSON.
_MOST_INTEGER_BITS = 14_000


class NotJson(Exception):
    """A value that JSON cannot hold. `path` grows as the error passes each container."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path: Path = ()

    def __str__(self) -> str:
        return f"`{dotted(self.path)}`: {self.problem}" if self.path else self.problem


def jsonable(value: Any, depth: int = 0) -> Any:
    """Copy a Python value as JSON, with each `SecretStr` as a `Secret`."""
    if type(value) is dict and _is_plain(value):
        return value.copy()
    if (kind := type(value)) in SCALARS and (kind not in (int, float) or -1e18 < value < 1e18):
        return value
    try:
        return Copier(value).copy(value, depth)
    except NotJson as error:
        raise UsageError(error.problem) from None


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


class Copier:
    """Copies a value as JSON. It counts as it goes, and gives up once the whole must be too large."""

    most_bytes = 256 * 1024 * 1024
    most_depth = MAX_DEPTH
    # Writing a float out, to count its digits, takes longer than all the rest.
    counts_digits = False
    over_limit: type[UsageError] = UsageError
    too_large = "The value is over 256 MiB as JSON. Pass large data by a path or a URL."

    def __init__(self, whole: Any) -> None:
        self._whole = whole
        self._size = 0
        # Most values stay below this, and are spared being measured.
        self._check_at = 16 * 1024

    def text_size(self, text: str) -> int:
        """For text that is not ASCII."""
        return len(text)

    def secret(self, secret: Any, depth: int) -> Any:
        if type(secret) is Secret:
            return secret
        return Secret(self.copy(secret.get_secret_value(), depth))

    def _check_size(self) -> None:
        is_measured, self._check_at = self._check_at == self.most_bytes, self.most_bytes
        if max(self._size, 0 if is_measured else least_size(self._whole)) > self.most_bytes:
            raise self.over_limit(self.too_large)

    def copy(self, value: Any, depth: int) -> Any:
        """Raises `NotJson`, or `over_limit`."""
        kind = type(value)
        if kind is dict:
            return self._mapping(value, depth)
        if kind is list:
            return self._items(value, depth)
        if kind is str:
            self._size += 3 + (len(value) if value.isascii() else self.text_size(value))
        elif kind is int:
            if value.bit_length() > _MOST_INTEGER_BITS:
                raise self.over_limit("A whole number has over 4000 digits. Use text instead.")
            self._size += value.bit_length() * 3 // 10
        elif isinstance(value, float):
            if not math.isfinite(value):
                raise NotJson("NaN and infinity are not JSON numbers. Use None or text instead.")
            return float(value)
        elif kind is not bool and value is not None:
            return self._object(value, depth)
        if self._size > self._check_at:
            self._check_size()
        return value

    def _items(self, items: Collection[Any], depth: int, keys: Sequence[str] = ()) -> list[Any]:
        if depth >= self.most_depth:
            raise self.over_limit(
                f"The value is nested deeper than {MAX_DEPTH} levels. Flatten it."
            )
        copies, size = [], 2 + 2 * len(items)
        if size > self.most_bytes:
            raise self.over_limit(self.too_large)
        try:
            for item in items:
                # The commonest values are spared a call.
                if (kind := type(item)) is str and item.isascii():
                    size += 1 + len(item)
                elif kind is int and (bits := item.bit_length()) < 64:
                    size += bits // 3
                elif kind is float and math.isfinite(item):
                    size += len(repr(item)) if self.counts_digits else 1
                elif kind is bool or item is None:
                    size += 3
                elif kind is dict:
                    item = self._mapping(item, depth + 1)
                elif kind is list:
                    item = self._items(item, depth + 1)
                else:
                    item = self.copy(item, depth + 1)
                copies.append(item)
        except NotJson as error:
            error.path = (keys[len(copies)] if keys else len(copies), *error.path)
            raise
        self._size += size
        if self._size > self._check_at:
            self._check_size()
        return copies

    def _mapping(self, value: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        keys, size = [], 0
        for key in value:
            if type(key) is str and key.isascii():
                size += 3 + len(key)
            else:
                key = str(self.copy(key, 0))
            keys.append(key)
        self._size += size
        return dict(zip(keys, self._items(value.values(), depth, keys)))  # noqa: B905

    def _object(self, value: Any, depth: int) -> Any:
        if type(value) is Secret or hasattr(value, "get_secret_value"):
            return self.secret(value, depth)
        if isinstance(value, Mapping):
            return self._mapping(value, depth)
        if isinstance(value, list | tuple | deque):
            return self._items(value, depth)
        if isinstance(value, set | frozenset):
            # A set's order changes from process to process, and replay compares arguments.
            return sorted(self._items(value, depth), key=repr)
        if _is_model(value):
            # A dump is not counted, so what it would unfold is measured first.
            self._check_size()
            dumped = value.model_dump(by_alias=True, round_trip=True)
            return self.copy(_as_input(value, dumped), depth)
        return self.copy(fields_of(value) or _converted(value), depth)


def _converted(value: Any) -> Any:
    import pydantic_core

    try:
        return pydantic_core.to_jsonable_python(value)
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
