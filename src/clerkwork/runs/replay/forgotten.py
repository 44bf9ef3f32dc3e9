"""Catch a forgotten `await`, by which a workflow would pass a check that never ran."""

import asyncio
import dis
import sys
import warnings
from collections.abc import Coroutine, Generator
from functools import cache
from types import FrameType
from typing import Any, NoReturn, TypeVar

from clerkwork.errors import UsageError
from clerkwork.runs.replay.loop import WorkflowLoop, place_in_code
from clerkwork.runs.steps.base import Step

T = TypeVar("T")

# The instructions that use a value up: a bare statement, a condition or a comparison.
_USING_UP = ("POP_TOP", "POP_JUMP", "JUMP_IF", "TO_BOOL", "UNARY_NOT", "COMPARE_OP", "IS_OP")


class PendingStep(Coroutine[Any, Any, T]):
    """The coroutine of a step. A plain one would count as true."""

    __slots__ = ("_coroutine", "_step", "_unawaited")

    def __init__(
        self, coroutine: Coroutine[Any, Any, T], step: Step, unawaited: dict[Step, None]
    ) -> None:
        self._coroutine, self._step, self._unawaited = coroutine, step, unawaited

    def __await__(self) -> Generator[Any, Any, T]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        """A task that is cancelled before it starts has forgotten nothing."""
        self._unawaited.pop(self._step, None)
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._unawaited.pop(self._step, None)
        self._coroutine.close()

    def __bool__(self) -> NoReturn:
        what, instead = f"test {self._step.title} that has not run", "Put `await` before it."
        if type(loop := asyncio._get_running_loop()) is WorkflowLoop:
            loop.refuse(what, instead)
        raise UsageError(f"A workflow cannot {what}. {instead}")


@cache
def watch_for_dropped_coroutines() -> None:
    """Python calls this function for each one. The warning that it gives may be filtered out."""
    warn = warnings._warn_unawaited_coroutine  # type: ignore[attr-defined]

    def on_dropped(coroutine: Any) -> None:
        loop = asyncio._get_running_loop()
        if type(loop) is WorkflowLoop and _is_using_up(frame := sys._getframe(1)):
            loop.forgotten = loop.forgotten or place_in_code(frame)
        elif coroutine.cr_origin:
            warn(coroutine)
        elif (name := coroutine.__qualname__) != "StepRunner._read_outcome":
            # Python's own warning would now point at this file.
            message = f"coroutine '{name}' was never awaited"
            warnings.warn(message, RuntimeWarning, stacklevel=2, source=coroutine)

    warnings._warn_unawaited_coroutine = on_dropped  # type: ignore[attr-defined]


def _is_using_up(frame: FrameType) -> bool:
    """One that goes with a cancelled task, or to the garbage collector, proves no mistake."""
    if frame.f_globals.get("__name__", "").startswith(("clerkwork.", "asyncio.")):
        return False
    return dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith(_USING_UP)
