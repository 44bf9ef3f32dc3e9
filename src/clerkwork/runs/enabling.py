"""Which functions `enabled=` hides from a principal, as things stand now."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextvars import copy_context
from typing import Any

from clerkwork.functions.calling import CallContext, Condition
from clerkwork.functions.function import Function
from clerkwork.runs.programs import Target


def condition_of(target: Target) -> Condition | None:
    return target.policy.enabled if isinstance(target, Function) else None


async def hidden_among(
    targets: Iterable[Target], call: CallContext, in_thread: Callable[..., Awaitable[Any]]
) -> frozenset[str]:
    """A condition that several functions share is asked once. A `def` may block, so it gets a thread."""
    names: dict[Condition, list[str]] = {}
    for target in targets:
        if condition := condition_of(target):
            names.setdefault(condition, []).append(target.name)
    if not names:
        return frozenset()
    answers = await in_thread(copy_context().run, _ask_each, names, call)
    hidden: list[str] = []
    for functions, answer in zip(names.values(), answers, strict=True):
        try:
            holds = bool(await answer if inspect.isawaitable(answer) else answer)
        except Exception as error:
            holds = _failed(functions[0], call, error)
        hidden += [] if holds else functions
    return frozenset(hidden)


def _ask_each(names: dict[Condition, list[str]], call: CallContext) -> list[Any]:
    answers: list[Any] = []
    for condition, functions in names.items():
        try:
            answers.append(condition(call))
        except Exception as error:
            answers.append(_failed(functions[0], call, error))
    return answers


def _failed(function: str, call: CallContext, error: Exception) -> bool:
    """Reading the roles of a run that has no principal is the usual way to say no, and no fault."""
    if call.principal is not None or not isinstance(error, AttributeError):
        # Only the class is logged, since the message may quote anything.
        message = "The `enabled` of `%s` raised %s, so the function is hidden."
        logging.getLogger("clerkwork").warning(message, function, type(error).__name__)
    return False
