"""The timers of `asyncio` in a workflow, and what a timeout does to a call that has begun.

A `TimeoutError` tells the code that the call did not happen, and invites it to try again. So it is
held back until the call is settled: if the call did happen, the code gets its result instead.
"""

import asyncio
import sys
from types import FrameType
from typing import Any

from clerkwork.errors import StepError
from clerkwork.journal.events import StepCompleted
from clerkwork.runs.steps.base import SleepStep, Step

_WAIT_FOR = asyncio.wait_for.__code__
_TIMEOUT_CODE = (_WAIT_FOR, asyncio.Timeout.reschedule.__code__)


def timer_step(until: float) -> SleepStep:
    """The timers of `asyncio.sleep` and `asyncio.wait` cancel nothing by themselves."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals["__name__"].startswith("clerkwork."):
        frame = frame.f_back
    if frame.f_code in _TIMEOUT_CODE and (task := asyncio.current_task()):
        return _Timeout(until, task, frame)
    return SleepStep("timer", until)


class _Timeout(SleepStep):
    def __init__(self, until: float, owner: asyncio.Task[Any], caller: FrameType) -> None:
        super().__init__("timer", until)
        self._owner = owner
        # Python 3.11's `wait_for` runs what it is given in a task of its own.
        self._wait_for = caller if caller.f_code is _WAIT_FOR else None

    def lets_go_on(self, task: asyncio.Task[Any] | None) -> bool:
        """Whether a result in this task would still reach the code that set the timeout."""
        if task is self._owner:
            return True
        is_its_own = self._wait_for is not None and self._wait_for.f_locals["fut"] is task
        # A `wait_for` that has itself been cancelled has taken its callback away.
        if task and is_its_own and task._callbacks:
            task.uncancel()
            return True
        return False

    def holds(self, step: Step) -> bool:
        """How far the step had got is noted, because a replay sees all of its events at once."""
        key, is_new = f"timed-out:{step.id}", not self.log.events[-1].seq
        if is_new and step.outlasts_timeouts:
            self.run.noted(key, lambda: True)
            step.time_out()
        return key in self.run.history.noted


async def outcome_despite_timeout(step: Step) -> StepCompleted | None:
    """Call this when a wait for the step has been cancelled. None lets the cancellation stand."""
    replay = step.run.replay
    while isinstance(timeout := replay.delivering, _Timeout) and timeout.holds(step):
        step.outcome = replay.loop.create_future()
        try:
            done = await step.outcome
        except asyncio.CancelledError:
            continue
        except StepError:
            return None
        return done if timeout.lets_go_on(asyncio.current_task()) else None
    return None
