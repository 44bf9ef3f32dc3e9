"""Find a coroutine that a workflow holds in a variable, and has taken for its result."""

import gc
import inspect
import sys
from collections import deque
from collections.abc import Iterable
from itertools import islice
from types import CodeType, CoroutineType, FrameType
from typing import Any

from clerkwork.paths import SCALARS
from clerkwork.runs.replay.bytecode import EACH, Path, Variables, assigned_in, variables_at

# The code of the frames beneath a workflow's own.
OUTERMOST = frozenset({"Workflow.main", "WorkflowLoop.drain"})
# How many objects under one variable are looked at.
_MOST_PARTS = 64
_MOST_PLACES = 4096
# Before Python 3.13, `f_locals` is a copy, which refers to each value once more.
_COPIES = int(sys.version_info < (3, 13))

# By a code object's id, since hashing one is slow. Holding it keeps the id its own.
_places: dict[tuple[int, int, bool], tuple[CodeType, Variables | None]] = {}


class Unstarted:
    """Stands for a coroutine, and says whether anything has awaited it."""

    __slots__ = ()
    is_unstarted: bool


def forgotten_in(frame: FrameType | None) -> tuple[str, FrameType] | None:
    """The first such variable of this frame or its callers. Most frames have none to look at."""
    code = frame and frame.f_code
    while frame and code and code.co_qualname not in OUTERMOST:
        caller = frame.f_back
        callers_code = caller and caller.f_code
        is_body = callers_code is not None and callers_code.co_qualname == "Workflow.main"
        if (place := _places.get(key := (id(code), frame.f_lasti, is_body))) is None:
            if len(_places) >= _MOST_PLACES:
                _places.clear()
            place = _places[key] = code, _worth_a_look(frame, is_body)
        if place[1] and (name := _forgotten_among(place[1], frame.f_locals)):
            return name, frame
        frame, code = caller, callers_code
    return None


def _worth_a_look(frame: FrameType, is_body: bool) -> Variables | None:
    if frame.f_globals.get("__name__", "").startswith(("clerkwork.", "asyncio.")):
        return None
    variables = variables_at(frame.f_code, frame.f_lasti)
    if is_body:
        # A workflow's arguments come from JSON, so one that stays as it came is no coroutine.
        assigned = assigned_in(frame.f_code)
        tested = tuple((name, path) for name, path in variables.tested if path or name in assigned)
        variables = variables._replace(tested=tested)
    return variables if any(variables) else None


def _forgotten_among(variables: Variables, values: Any) -> str | None:
    for name, path in variables.tested:
        if _is_unstarted_at(values.get(name), path):
            return name
    for name in variables.unused:
        if type(values.get(name)) not in SCALARS and _alone_holds_one([values.get(name)]):
            return name
    return None


def _is_unstarted_at(value: Any, path: Path) -> bool:
    """It reads only what is stored, since a property or a `__getitem__` could do anything."""
    for key in path:
        if key is EACH:
            return any(map(_is_unstarted, _parts(value)))
        try:
            is_plain = type(value) in (dict, list, tuple)
            value = (value if is_plain else object.__getattribute__(value, "__dict__"))[key]
        except (AttributeError, LookupError, TypeError):
            return False
    return _is_unstarted(value)


def _is_unstarted(value: Any) -> bool:
    if type(value) is CoroutineType:
        return inspect.getcoroutinestate(value) == inspect.CORO_CREATED
    return issubclass(type(value), Unstarted) and value.is_unstarted


def _alone_holds_one(waiting: list[Any]) -> bool:
    """Whether an unstarted coroutine would go with this value. Any other owner might await it."""
    owners, unowned = 1 + _COPIES, object()
    for _ in range(_MOST_PARTS):
        if not waiting:
            break
        value = waiting.pop()
        if sys.getrefcount(value) - sys.getrefcount(unowned) == owners:
            if _is_unstarted(value):
                return True
            waiting += (part for part in _parts(value) if type(part) not in SCALARS)
        owners = 1
    return False


def _parts(value: Any) -> Iterable[Any]:
    if issubclass(type(value), dict):
        return islice(dict.values(value), _MOST_PARTS)
    if type(value) in (list, tuple, set, frozenset, deque):
        return islice(value, _MOST_PARTS)
    return gc.get_referents(value)[:_MOST_PARTS]
