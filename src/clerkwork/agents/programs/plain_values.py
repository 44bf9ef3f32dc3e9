"""Turn what a program hands out into JSON, at a cost that the program cannot choose."""

import math
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from pydantic_core import to_jsonable_python

MOST_CHARACTERS, DEEPEST = 2_000_000, 50
# About what a number, or a value's brackets and comma, take in JSON.
_CHARACTERS_A_VALUE = 8
_LARGEST_INTEGER = 10**300


class NotPlain(Exception):
    """A value cannot leave the sandbox."""


class PlainValues:
    """One budget for a whole program. A list that holds another twice is small only in memory."""

    def __init__(self) -> None:
        self._room = MOST_CHARACTERS

    def convert(self, value: Any, depth: int = 0) -> Any:
        self._room -= _CHARACTERS_A_VALUE + (len(value) if isinstance(value, str) else 0)
        if self._room < 0:
            raise NotPlain(
                f"A program's arguments and result come to {MOST_CHARACTERS:,} characters at most."
            )
        if depth > DEEPEST:
            raise NotPlain(f"A value is nested {DEEPEST} deep at most.")
        match value:
            case dict():
                return {
                    self._key(key): self.convert(item, depth + 1) for key, item in value.items()
                }
            case list() | tuple():
                return [self.convert(item, depth + 1) for item in value]
            case set() | frozenset():
                # The order of a set differs from one process to the next.
                return sorted((self.convert(item, depth + 1) for item in value), key=repr)
            case Decimal():
                is_exact = value.is_finite() and Decimal(repr(float(value))) == value
                return self.convert(float(value) if is_exact else str(value))
            case date() | time() | timedelta():
                return to_jsonable_python(value)
            case float() if not math.isfinite(value):
                raise NotPlain(f"{value} is not a number that JSON has.")
            case int() if abs(value) > _LARGEST_INTEGER:
                raise NotPlain("A number has 300 digits at most.")
            case str() | int() | float() | None:
                return value
        raise NotPlain("Use only text, numbers, dates, booleans, None, lists and dicts.")

    def _key(self, key: Any) -> str:
        return str(self.convert(key))
