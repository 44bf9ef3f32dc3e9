"""Find the tasks that go on after the `gather` or `shield` round them has given up.

asyncio cancels neither kind and tells nobody, so this reads what those two functions keep.
"""

import asyncio
import inspect
from collections.abc import Iterator
from typing import Any

SHIELD = asyncio.shield.__code__
_GATHER_CALLBACK = "gather.<locals>._done_callback"


def is_gathering(callback: Any) -> bool:
    return getattr(callback, "__qualname__", "") == _GATHER_CALLBACK


def tasks_in(future: Any) -> Iterator[asyncio.Task[Any]]:
    """The future itself, or all that it gathers."""
    if isinstance(future, asyncio.Task):
        yield future
    for child in getattr(future, "_children", ()):
        yield from tasks_in(child)


def left_by_failure(callback: Any) -> Iterator[asyncio.Task[Any]]:
    """The tasks of a `gather`, and of those round it, if it is about to raise a child's error."""
    kept = inspect.getclosurevars(callback).nonlocals
    if not (kept["return_exceptions"] or kept["outer"].done()):
        yield from tasks_in(kept["outer"])
        for outer, _ in kept["outer"]._callbacks or ():
            if is_gathering(outer):
                yield from left_by_failure(outer)
