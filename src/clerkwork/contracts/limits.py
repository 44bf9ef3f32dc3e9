"""The door that every input comes through."""

import math
from typing import Any

from clerkwork.contracts.values import MAX_DEPTH, MOST_INTEGER_BITS, jsonable, least_size
from clerkwork.contracts.violations import Violation
from clerkwork.errors import UsageError
from clerkwork.paths import Path, dotted
from clerkwork.secrets.wrap import Secret

MAX_BYTES = 4 * 1024 * 1024
# Most inputs are smaller, and are spared being measured before they are copied.
_SMALL = 16 * 1024
# The attachments of a message count apart. In base64 this is two files of the largest size.
MAX_ATTACHED_BYTES = 54 * 1024 * 1024
_TOO_MANY_FILES = "The attachments are over 40 MB together. Send them in several messages."
_TOO_LARGE = "The input is over 4 MiB. Pass large data by a path or a URL."


class InputTooLarge(UsageError):
    """An input is over the limit of size or of nesting."""


class NotJson(Exception):
    """A value that JSON cannot hold. `path` grows as the error passes each container."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path: Path = ()

    @property
    def violation(self) -> Violation:
        place = f"`{dotted(self.path)}`: " if self.path else ""
        return Violation(self.path, "type", place + self.problem)


def admitted(value: Any, most_depth: int = MAX_DEPTH) -> Any:
    """A Python value as plain JSON with its secrets in the clear, if it is within the limits.

    A flat mapping that is JSON already comes back as it is, not as a copy.
    """
    if type(value) is dict:
        size, flat = 0, value
        for key, item in value.items():
            kind = type(item)
            if type(key) is not str or not key.isascii():
                break
            if kind is str and item.isascii():
                size += len(item)
            elif kind is int or kind is float:
                # NaN, infinity and huge numbers take the long way.
                if not -1e18 < item < 1e18:
                    break
            elif kind is not bool and item is not None:
                text = item.get_secret_value() if hasattr(item, "get_secret_value") else None
                if type(text) is not str or not text.isascii():
                    break
                size, flat = size + len(text), flat | {key: text}
            size += len(key) + 6
        else:
            if size <= MAX_BYTES:
                return flat
    return _Copier(value, most_depth).copy(value, 0)


class _Copier:
    """Counts as it copies, and gives up as soon as the whole is known to be too large."""

    def __init__(self, whole: Any, most_depth: int) -> None:
        self._whole = whole
        self._most_bytes = MAX_BYTES + _attached_bytes(whole)
        self._room, self._reserve = _SMALL, self._most_bytes - _SMALL
        self._most_depth = most_depth

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            self._room, self._reserve = self._room + self._reserve, 0
            if self._room < 0 or least_size(self._whole) > self._most_bytes:
                raise InputTooLarge(_TOO_LARGE)

    def copy(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is str:
            self._spend(3 + (len(value) if value.isascii() else _encoded_length(value)))
        elif kind is int:
            if value.bit_length() > MOST_INTEGER_BITS:
                raise InputTooLarge("The input has a number of over 4000 digits. Pass it as text.")
            self._spend(2 + value.bit_length() * 3 // 10)
        elif kind is bool or value is None:
            self._spend(5)
        elif isinstance(value, float):
            if not math.isfinite(value):
                raise NotJson("NaN and infinity are not numbers.")
            self._spend(len(repr(value)) + 1)
            return float(value)
        elif kind is dict or kind is list or kind is tuple:
            return self._container(value, depth + 1)
        else:
            return self.copy(_plain(value, depth), depth)
        return value

    def _container(self, value: Any, depth: int) -> Any:
        if depth > self._most_depth:
            raise InputTooLarge(f"The input is nested deeper than {MAX_DEPTH} levels. Flatten it.")
        if 2 * len(value) > self._room + self._reserve:
            raise InputTooLarge(_TOO_LARGE)
        self._spend(2)
        copies = []
        is_dict = type(value) is dict
        keys = [str(self.copy(key, depth)) for key in value] if is_dict else []
        try:
            for item in value.values() if is_dict else value:
                copies.append(self.copy(item, depth))
        except NotJson as error:
            error.path = (keys[len(copies)] if is_dict else len(copies), *error.path)
            raise
        return dict(zip(keys, copies, strict=True)) if is_dict else copies


def _attached_bytes(whole: Any) -> int:
    if type(whole) is not dict or type(files := whole.get("attachments")) is not list:
        return 0
    contents = (file.get("data") for file in files if type(file) is dict and "media_type" in file)
    if (size := sum(len(data) for data in contents if type(data) is str)) > MAX_ATTACHED_BYTES:
        raise InputTooLarge(_TOO_MANY_FILES)
    return size


def _plain(value: Any, depth: int) -> Any:
    if type(value) is Secret:
        return value.value
    if hasattr(value, "get_secret_value"):
        return value.get_secret_value()
    if least_size(value) > MAX_BYTES:
        raise InputTooLarge(_TOO_LARGE)
    return jsonable(value, depth)


def _encoded_length(text: str) -> int:
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise NotJson("The text is not valid Unicode.") from None
