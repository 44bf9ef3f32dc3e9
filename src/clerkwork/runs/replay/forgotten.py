"""Catch a forgotten `await`, by which a workflow would pass a check that never ran."""

import asyncio
import gc
import inspect
import sys
import warnings
from collections.abc import Coroutine, Generator
from functools import cache
from types import FrameType
from typing import Any, NoReturn, TypeVar

from clerkwork.errors import UsageError
from clerkwork.runs.replay.bytecode import operation_at
from clerkwork.runs.replay.held import Unstarted
from clerkwork.runs.replay.loop import WorkflowLoop, place_in_code
from clerkwork.runs.steps.base import Step

T = TypeVar("T")

# The instructions that use a value up: a bare statement, a condition, a comparison, and a call or an
# `await` that ends with the value's last owner.
_USING_UP = ("POP_TOP", "POP_JUMP", "JUMP_IF", "TO_BOOL", "UNARY_NOT", "COMPARE_OP", "IS_OP")
_ENDING_A_CALL = ("CALL", "SEND", "CONTAINS_OP")


class PendingStep(Unstarted, Coroutine[Any, Any, T]):
    """The coroutine of a step. A plain one would count as true."""

    __slots__ = ("_coroutine", "_unawaited", "step")

    def __init__(
        self, coroutine: Coroutine[Any, Any, T], step: Step, unawaited: dict[Step, None]
    ) -> None:
        self._coroutine, self.step, self._unawaited = coroutine, step, unawaited

    def __await__(self) -> Generator[Any, Any, T]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        """A task that is cancelled before it starts has forgotten nothing."""
        self._unawaited.pop(self.step, None)
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._unawaited.pop(self.step, None)
        self._coroutine.close()

    @property
    def is_unstarted(self) -> bool:  # type: ignore[override]
        return self.step in self._unawaited

    def __eq__(self, other: object) -> bool:
        """Lists of coroutines and tasks may be searched. Anything else was meant for its result."""
        return self is other if other is None or inspect.isawaitable(other) else bool(self)

    __hash__ = object.__hash__

    def __bool__(self) -> NoReturn:
        self._refuse("test", "Put `await` before it or, if it is optional, test `is not None`.")

    def __format__(self, spec: str) -> NoReturn:
        self._refuse("write into a text", "Put `await` before it.")

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A step has no `{name}` until it has run. Put `await` before it.")

    def _refuse(self, verb: str, instead: str) -> NoReturn:
        what = f"{verb} {self.step.title} that has not run"
        if type(loop := asyncio._get_running_loop()) is WorkflowLoop:
            loop.refuse(what, instead)
        raise UsageError(f"A workflow cannot {what}. {instead}")


@cache
def watch_for_dropped_coroutines() -> None:
    """Python calls this function for each one. The warning that it gives may be filtered out."""
    warn = warnings._warn_unawaited_coroutine  # type: ignore[attr-defined]

    def on_dropped(coroutine: Any) -> None:
        loop = asyncio._get_running_loop()
        # The collector marks an object before it finalizes it, and may do so at any moment.
        is_collected = gc.is_finalized(coroutine)
        if type(loop) is WorkflowLoop and not is_collected and _is_using_up(sys._getframe(1)):
            place = place_in_code(sys._getframe(1))
            where = f"at {place}" if place else f"before `{coroutine.__name__}`"
            loop.forgotten = loop.forgotten or where
        elif coroutine.cr_origin:
            warn(coroutine)
        elif (name := coroutine.__qualname__) != "StepRunner._read_outcome":
            # Python's own warning would now point at this file.
            message = f"coroutine '{name}' was never awaited"
            warnings.warn(message, RuntimeWarning, stacklevel=2, source=coroutine)

    warnings._warn_unawaited_coroutine = on_dropped  # type: ignore[attr-defined]


def _is_using_up(frame: FrameType) -> bool:
    """One that goes with an error or a cancelled task proves no mistake. The loop keeps those."""
    if frame.f_code is WorkflowLoop.drain.__code__:
        # A task has ended.
        return True
    module, operation = (
        frame.f_globals.get("__name__", ""),
        operation_at(frame.f_code, frame.f_lasti),
    )
    if module.startswith("clerkwork."):
        return False
    if module.startswith(("asyncio.", "contextlib")):
        return operation == "SEND"
    return operation.startswith(_USING_UP + _ENDING_A_CALL)
