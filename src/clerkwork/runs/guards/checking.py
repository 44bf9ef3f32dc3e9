"""Take a value through its guards, one at a time, each once the outcome before it is on disk."""

import asyncio
import copy
import inspect
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from clerkwork.contracts.values import jsonable
from clerkwork.errors import Blocked, UsageError
from clerkwork.forms.question import Question
from clerkwork.journal.guard_events import GuardPoint, GuardRan
from clerkwork.runs.guards.definition import GuardContext
from clerkwork.runs.guards.holding import sealed, unsealed
from clerkwork.runs.guards.lookup import RunGuard, find_guards
from clerkwork.runs.steps.base import Step
from clerkwork.secrets.wrap import masked

# What is said of a block that gives no words of its own, and of a guard that failed.
REFUSAL = "I cannot help with that."
# What code raises when a value lacks a part that it expects.
_WRONG_SHAPE = (LookupError, TypeError, AttributeError)
_SEALED = ("result", "reply")


class Verdict(NamedTuple):
    value: Any
    is_replaced: bool = False
    # What to say in its place, if it is blocked.
    refusal: str | None = None


def as_text(before: Any, returned: Any) -> str:
    if not isinstance(returned, str):
        raise UsageError(f"It returned a `{type(returned).__name__}`. Return a text, or None.")
    return returned


def as_json(before: Any, returned: Any) -> Any:
    return jsonable(returned)


@dataclass(frozen=True)
class Check:
    """One value, and how its guards get it and give it back."""

    on: GuardPoint
    subject: str
    value: Any
    function: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    question: Question | None = None
    show: Callable[[Any], Any] = masked
    # Makes the new value from the old one and what a guard returned, or raises.
    accept: Callable[[Any, Any], Any] = as_text
    # Whether values are still to be asked for, after which the guards run again.
    is_incomplete: bool = False
    # Whether the value is the text of a call's error.
    is_error: bool = False


def knows_guards(step: Step) -> bool:
    """If not, the step is advanced again once its run does."""
    if (run := step.run).guards is None:
        run.launch(step, partial(find_guards, run))
        return False
    return True


def verdict_so_far(recorded: Sequence[GuardRan], value: Any) -> Verdict:
    is_replaced = False
    for ran in recorded:
        if ran.blocks:
            return Verdict(value, refusal=ran.reason)
        if ran.status == "replaced":
            value, is_replaced = unsealed(ran.value) if ran.on in _SEALED else ran.value, True
    return Verdict(value, is_replaced)


def verdict_on(step: Step, guards: Sequence[RunGuard], check: Check) -> Verdict | None:
    """None while a guard is at work. The step is advanced again when it has finished."""
    recorded = [
        ran
        for ran in step.run.history.guards_ran.get(step.id, ())
        if (ran.on, ran.subject) == (check.on, check.subject)
        and (check.is_incomplete or ran.status != "deferred")
    ]
    verdict, done = verdict_so_far(recorded, check.value), {ran.name for ran in recorded}
    waiting = next((each for each in guards if each.name not in done), None)
    if waiting is None or verdict.refusal is not None:
        return verdict
    step.run.launch(step, partial(_run_guard, step, waiting, check, verdict.value))
    return None


async def _run_guard(step: Step, which: RunGuard, check: Check, value: Any) -> None:
    run, began = step.run, time.perf_counter()
    ran = GuardRan(step=step.id, name=which.name, on=check.on, subject=check.subject)
    ran.function, ran.given = check.function, check.value if check.on == "call" else None
    try:
        returned = await _call(step, which, check, value, ran)
        if isinstance(returned, bool):
            raise UsageError(f"It returned {returned}. Return None to pass, or raise `cw.Blocked`.")
        if isinstance(returned, BaseException):
            raise returned
        if returned is not None and (new := check.accept(value, returned)) != value:
            ran.status, ran.value = ("passed", None) if new == masked(value) else ("replaced", new)
    except (Exception, SystemExit) as error:
        await run.learn_secrets()
        _note_error(step, ran, error, check)
    ran.seconds = round(time.perf_counter() - began, 3)
    if ran.status == "replaced":
        await run.learn_secrets()
        wrap = run.secrets.wrap_fields if check.on == "call" else run.secrets.wrap
        ran.value = sealed(ran.value) if check.on in _SEALED else wrap(ran.value)
    is_unsealable = check.on in _SEALED and run.database.sealer.is_keyless
    run.record(replace(ran, value=None) if is_unsealable else ran)
    run.history.add(ran)


async def _call(step: Step, which: RunGuard, check: Check, value: Any, ran: GuardRan) -> Any:
    run, guard = step.run, which.guard

    async def ask_model(text: str, model: Any) -> str:
        reply, usage = await which.agent.ask_model(run, text, model)
        ran.usage = [*(ran.usage or ()), usage]
        return reply

    call = GuardContext(run.settings.deps, run.principal, run_id=run.id, _ask=ask_model)
    call.function, call.question, call.failed = check.function, check.question, check.is_error
    call.arguments, before = masked(check.arguments), check.show(value)
    shown = copy.deepcopy(before)
    try:
        async with asyncio.timeout(guard.timeout) as scope:
            if inspect.iscoroutinefunction(guard.code):
                returned = guard.code(call, shown)
            else:
                returned = await run.in_thread(copy_context().run, _blocking, guard, call, shown)
            returned = await returned if inspect.isawaitable(returned) else returned
    except TimeoutError:
        if scope.expired():
            raise UsageError(f"It timed out after {guard.timeout:g} seconds.") from None
        raise
    # A guard that edits its value in place has replaced it.
    return shown if returned is None and shown != before else returned


def _blocking(code: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return code(*arguments)
    except StopIteration as error:
        # A future cannot carry this one, and would never finish.
        raise RuntimeError("The guard raised StopIteration.") from error


def _note_error(step: Step, ran: GuardRan, error: BaseException, check: Check) -> None:
    message = step.run.describe(error).message
    if isinstance(error, Blocked):
        ran.status, ran.reason = "blocked", message.strip() or REFUSAL
    elif check.is_incomplete and isinstance(error, _WRONG_SHAPE):
        ran.status, ran.problem = "deferred", message
    else:
        ran.status, ran.reason, ran.problem = "failed", REFUSAL, message
        # Only the class is logged, since the message may quote what was to be kept back.
        warning = "The guard `%s` raised %s in run %s, so it blocked the %s."
        details = ran.name, type(error).__name__, step.run.id, ran.on
        logging.getLogger("clerkwork").warning(warning, *details)
