"""Sets that iterate in the same order in every process, for code that is replayed.

Python orders a set by hash, and the hash of text, dates and most objects differs between processes.
"""

from collections.abc import Callable, Iterable, Iterator
from numbers import Number
from typing import Any
from uuid import UUID

from clerkwork.contracts.values import attributes_of, jsonable
from clerkwork.secrets.wrap import revealed

_MAKE_NEW_SETS = ("copy", "union", "intersection", "difference", "symmetric_difference")
_OPERATORS = tuple(f"__{r}{name}__" for r in ("", "r") for name in ("or", "and", "sub", "xor"))


def in_order(items: Iterable[Any]) -> list[Any]:
    return sorted(items, key=lambda x: x if type(x) is str else repr(revealed(jsonable(x))))


def _keeping_order(cls: Any) -> Any:
    def keeping(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(self: Any, *others: Any) -> Any:
            made = method(self, *others)
            return made if made is NotImplemented else cls(made)

        return call

    for name in (*_MAKE_NEW_SETS, *_OPERATORS):
        setattr(cls, name, keeping(getattr(cls, name)))
    return cls


@_keeping_order
class StableSet(set[Any]):
    def __iter__(self) -> Iterator[Any]:
        return iter(in_order(super().__iter__()))

    def __repr__(self) -> str:
        return f"{{{', '.join(map(repr, self))}}}" if self else "set()"

    def pop(self) -> Any:
        first = next(iter(self), None)
        self.remove(first)
        return first


@_keeping_order
class StableFrozenSet(frozenset[Any]):
    def __iter__(self) -> Iterator[Any]:
        return iter(in_order(super().__iter__()))

    def __repr__(self) -> str:
        return f"frozenset({StableSet(self)!r})" if self else "frozenset()"


def stable(items: set[Any] | frozenset[Any]) -> set[Any] | frozenset[Any]:
    """Numbers hash alike everywhere, so a set of them keeps the order that Python gives it."""
    if items and all(isinstance(item, Number | UUID) for item in items):
        return items
    return StableSet(items) if isinstance(items, set) else StableFrozenSet(items)


def with_stable_sets(value: Any) -> Any:
    """Make every set in a fresh value stable. Mutable parts are changed in place."""
    if isinstance(value, set | frozenset):
        return stable(value)
    if isinstance(value, list):
        value[:] = map(with_stable_sets, value)
    elif isinstance(value, tuple):
        return tuple.__new__(type(value), map(with_stable_sets, value))
    elif isinstance(value, dict):
        for key, item in value.items():
            value[key] = with_stable_sets(item)
    else:
        for name, item in attributes_of(value).items():
            object.__setattr__(value, name, with_stable_sets(item))
    return value
