"""GREL's array functions."""

from typing import Any

from clerkwork.fno.grel.numbers import exactly, to_number
from clerkwork.fno.grel.registry import builtin
from clerkwork.fno.grel.strings import to_string

builtin("array_length", "array >integer")(lambda items: len(items))
builtin("array_reverse", "array >array")(lambda items: items[::-1])
builtin("array_sort", "array >array")(lambda items: sorted(items))


@builtin("array_get", "array from to >array")
def get(items: list[Any], start: int, end: int | None = None) -> list[Any]:
    return [items[start]] if end is None else items[start : int(end)]


@builtin("array_slice", "array from to >array")
def sliced(items: list[Any], start: int, end: int | None = None) -> list[Any]:
    return items[start : None if end is None else int(end)]


@builtin("array_join", "array separator >text")
def join(items: list[Any], separator: str = "") -> str:
    return separator.join("" if item is None else to_string(item) for item in items)


@builtin("array_sum", "array >integer")
def total(items: list[Any]) -> Any:
    numbers = [to_number(item) for item in items if item is not None]
    return sum(numbers if len(set(map(type, numbers)) - {int}) < 2 else map(exactly, numbers))


@builtin("array_uniques", "array >array")
def uniques(items: list[Any]) -> list[Any]:
    return list({repr(item): item for item in items}.values())
