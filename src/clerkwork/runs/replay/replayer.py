"""Run a workflow's code and feed it step outcomes, recorded or new, in journal order."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from contextlib import suppress
from decimal import Decimal
from typing import Any, NoReturn

from clerkwork.errors import RunStalled, UsageError
from clerkwork.journal.events import RunStopping, StepCompleted, StepEnded, StepFailed
from clerkwork.journal.step_record import StepRecord
from clerkwork.runs.failures import rebuild
from clerkwork.runs.replay.draws import Draws
from clerkwork.runs.replay.history import RunHistory
from clerkwork.runs.replay.loop import WorkflowLoop, current_branch
from clerkwork.runs.steps.base import Step, title_of

# Waking a run replays all the steps of its history.
MOST_STEPS = 50_000
RENEW_AFTER_STEPS = 1000


class Replay:
    """Decides which steps the code wants. It performs none and writes nothing."""

    def __init__(
        self,
        history: RunHistory,
        wake: Callable[[], None],
        start_timer: Callable[[float], asyncio.Future[Any]],
    ) -> None:
        self.history = history
        self.loop = WorkflowLoop(wake, start_timer, history.started.seed)  # type: ignore[abstract]
        # Steps that have been asked for and not yet delivered, and those of them not yet seen to.
        self.open: dict[str, Step] = {}
        self.fresh: list[Step] = []
        self.main: asyncio.Task[Any]
        # Whether the code has been told of a cancel or a deadline.
        self.is_stopping = False
        # The step whose outcome the code is acting on.
        self.delivering: Step | None = None
        self.steps = 0
        # Whether to go on looking for clocks once the run is past what was recorded.
        self.keeps_watch = False
        self._recorded_steps = len(history.unclaimed)
        self._most_steps = max(MOST_STEPS, self._recorded_steps)
        self._recorded_outcomes = len(history.outcomes)
        self._difference: str | None = None
        self._checked = not (history.unclaimed or history.noted)
        self._closed = False
        self._draws: Draws | None = None

    def start(self, main: Coroutine[Any, Any, Any], context: contextvars.Context) -> None:
        self.loop.draining = True
        self.loop.on_orphans = self._note_orphans
        self.history.unheeded.orphaned = self.loop.orphaned
        self.main = self.loop.start(main, context, self.history.step_prefix)

    @property
    def has_ended(self) -> bool:
        return self.main.done() and not self.loop.is_cleaning_up

    @property
    def result(self) -> Any:
        return self.main.result()

    @property
    def error(self) -> BaseException | None:
        """What the code ended with, if it did not return."""
        error = asyncio.CancelledError() if self.main.cancelled() else self.main.exception()
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        return error

    def is_long(self) -> bool:
        """Code that asks this means to renew, so a run at the limit gets room to come to that."""
        self._most_steps = max(MOST_STEPS, self._recorded_steps + RENEW_AFTER_STEPS)
        return self.steps >= RENEW_AFTER_STEPS and not self.replaying

    @property
    def replaying(self) -> bool:
        """Whether the run has been further than this before."""
        return not self._checked and bool(self._recorded_outcomes or self.history.first_unclaimed())

    def request(self, step: Step) -> asyncio.Future[StepCompleted]:
        step.outcome = asyncio.Future(loop=self.loop)
        if self._closed:
            # Parking unwinds the code. What `finally` and `except` ask for then never happens.
            return step.outcome
        if not self._checked and (log := self.history.unclaimed.pop(step.id, None)):
            step.log = log
            step.ended = log.outcome is not None
            self._difference = self._difference or _difference(log, step)
            step.claimed()
        self.steps += 1
        self.open[step.id] = step
        self.fresh.append(step)
        step.task = current_branch.get().prefix
        if self.loop.orphaned:
            self.history.unheeded.add_if_orphaned(step.task, step.name, step.log)
        return step.outcome

    def _note_orphans(self, ended: list[Step]) -> None:
        for step in (*self.open.values(), *(step for step in ended if step.log)):
            self.history.unheeded.add_if_orphaned(step.task, step.name, step.log)

    @property
    def draws(self) -> Draws:
        if self._draws is None:
            self._draws = Draws(self.history, self.disagree)
            if self._checked:
                self._draws.release()
        return self._draws

    def catch_up(self) -> None:
        """Deliver every outcome there is. Raises `RunStalled` if the code and journal disagree."""
        outcomes, drain = self.history.outcomes, self.loop.drain
        drain()
        while outcomes and not (self._difference or self.loop.refusal):
            event = outcomes[0]
            if isinstance(event, RunStopping):
                outcomes.popleft()
                self._recorded_outcomes -= self._recorded_outcomes > 0
                self.is_stopping = True
                self.loop.cancel_tasks(self.main)
                continue
            step = self.open.pop(event.step, None)
            if step is None and not self._is_timer(event):
                break
            outcomes.popleft()
            self._recorded_outcomes -= self._recorded_outcomes > 0
            if step is None or step.outcome.done():
                continue
            if isinstance(event, StepCompleted):
                step.outcome.set_result(event)
            elif isinstance(event, StepFailed):
                step.outcome.set_exception(rebuild(event.error))
            self.delivering = step
            drain()
            self.delivering = None
        if refusal := self.loop.refusal:
            self._check_refusal_stands(refusal)
        if self._difference or not self._checked:
            self._check()
        if self.steps > self._most_steps and not (self.history.cancel or self.is_stopping):
            raise RunStalled(
                f"One history holds {MOST_STEPS:,} steps at most. Have the workflow start over now "
                "and then, with `if ctx.should_renew(): await ctx.renew(arguments)`."
            )

    def disagree(self, difference: str) -> asyncio.Future[NoReturn]:
        """Stall the run. The code waits for the future, so that it can take no other course."""
        self._difference = self._difference or difference
        return self.loop.create_future()

    def _check_refusal_stands(self, refusal: str) -> None:
        """It may fail a run that has done nothing yet. Any other is kept for code that is mended."""
        has_failed = self.main.done() and isinstance(self.error, UsageError)
        if not has_failed or self.steps or self._recorded_steps or self.history.renewal:
            raise RunStalled(f"{refusal} The run then resumes by itself.")

    def _is_timer(self, event: StepEnded) -> bool:
        log = self.history.unclaimed.get(event.step)
        return not log or log.kind == "timer"

    def _check(self) -> None:
        if not self._difference and (log := self.history.first_unclaimed()):
            self._difference = f"{_recorded(log)}, but the code {self._instead()}"
        if self.history.noted and not self._difference:
            self.draws.check_all_drawn()
        if self._difference:
            raise RunStalled(
                f"The code no longer matches this run: {self._difference}. Put the code back, or "
                "guard the change with `ctx.patched(name)`; the run then resumes by itself. If "
                "no code changed, look for a loop over a set, and sort it."
            )
        self._checked = True
        if self._draws:
            self._draws.release()
        if not self.keeps_watch:
            self.loop.watch = None
        self.history.unclaimed.clear()

    def _instead(self) -> str:
        if self.main.done():
            error = None if self.main.cancelled() else self.error
            return f"raises `{type(error).__name__}` before it" if error else "ends before it"
        waiting = [step for step in self.open.values() if not step.log]
        return f"waits for {waiting[0].title}" if waiting else "skips it"

    def close(self) -> None:
        self._closed = True
        self.loop.discard()
        self.open.clear()
        self.fresh.clear()


def _recorded(log: StepRecord) -> str:
    return f"step {log.id} was {title_of(log.kind, log.name)}"


def _difference(log: StepRecord, step: Step) -> str | None:
    kind, name, before = log.identity
    if (kind, name) != (step.kind, step.name):
        return f"{_recorded(log)}, but the code now has {step.title} there"
    if before == step.arguments or (before is None and isinstance(log.events[0], StepFailed)):
        return _given_another(log, step.changed_terms()) if step.terms else None
    before, now = before if isinstance(before, dict) else {}, step.arguments or {}
    keys = {**before, **now}
    changed = [key for key in keys if not _is_same(before.get(key, ...), now.get(key, ...))]
    return _given_another(log, changed or (step.changed_terms() if step.terms else []))


def _is_same(before: Any, now: Any) -> bool:
    """Format 1 holds a `Decimal` as text even where its parameter takes a number."""
    if type(before) is type(now) is dict and before.keys() == now.keys():
        return all(_is_same(item, now[key]) for key, item in before.items())
    if type(before) is type(now) is list and len(before) == len(now):
        return all(map(_is_same, before, now))
    if type(before) is str and type(now) in (int, float):
        with suppress(ArithmeticError):
            return Decimal(before) == Decimal(repr(now))
    return bool(before == now)


def _given_another(log: StepRecord, changed: list[str]) -> str | None:
    if not changed:
        return None
    return f"{_recorded(log)}, and the code now gives it another `{'`, `'.join(changed)}`"
