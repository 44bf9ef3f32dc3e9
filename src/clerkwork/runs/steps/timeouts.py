"""The timers of `asyncio` in a workflow, and what a timeout does to a call that has begun.

A `TimeoutError` tells the code that the call did not happen, and invites it to try again. So it is
held back until the call is settled: if the call did happen, the code gets its result instead.
"""

import asyncio
import sys
from typing import Any

from clerkwork.errors import StepError
from clerkwork.journal.events import StepCompleted
from clerkwork.runs.steps.base import SleepStep, Step

_TIMEOUT_CODE = (asyncio.wait_for.__code__, asyncio.Timeout.reschedule.__code__)


class TimerStep(SleepStep):
    def __init__(self, until: float) -> None:
        super().__init__("timer", until)
        self.times_out = asyncio.current_task() if _is_for_a_timeout() else None


def _is_for_a_timeout() -> bool:
    """The timers of `asyncio.sleep` and `asyncio.wait` cancel nothing by themselves."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals["__name__"].startswith("clerkwork."):
        frame = frame.f_back
    return frame.f_code in _TIMEOUT_CODE


async def outcome_despite_timeout(step: Step) -> StepCompleted | None:
    """Call this when a wait for the step has been cancelled. None lets the cancellation stand."""
    while owner := _holds_back_timeout(step):
        step.outcome = step.run.replay.loop.create_future()
        try:
            done = await step.outcome
        except asyncio.CancelledError:
            continue
        except StepError:
            return None
        # The task that set the timeout takes the cancellation back itself.
        if (task := asyncio.current_task()) and task is not owner:
            task.uncancel()
        return done
    return None


def _holds_back_timeout(step: Step) -> asyncio.Task[Any] | None:
    """How far the step had got is noted, because a replay sees all of its events at once."""
    run, key = step.run, f"timed-out:{step.id}"
    if (timer := run.replay.delivering) is None or timer.times_out is None:
        return None
    is_new = timer.log.outcome is not None and not timer.log.outcome.seq
    if is_new and step.outlasts_timeouts:
        run.noted(key, lambda: True)
        step.time_out()
    return timer.times_out if key in run.history.noted else None
