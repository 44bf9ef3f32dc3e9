"""A step is a small state machine: from its own events it works out the next thing to do.

`advance` never blocks, and a step that waits holds no task. That is what lets a run be parked.
"""

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any

from clerkwork.contracts.python.codec import Kept
from clerkwork.errors import UsageError
from clerkwork.journal.events import (
    StepCompleted,
    StepEvent,
    StepFailed,
    StepIdentity,
    StepStarted,
    Values,
)
from clerkwork.journal.step_record import StepRecord
from clerkwork.runs.steps.host import StepHost


def title_of(kind: str, name: str) -> str:
    return f"{kind} `{name}`" if name else f"a {kind}"


class Step(ABC):
    """`kind`, `name` and `arguments` identify a step: replay stops where they differ."""

    # Set when the workflow asks for the step.
    id: str
    # The prefix of the task that awaits it, which need not be the one that made it.
    task: str
    run: StepHost
    outcome: asyncio.Future[StepCompleted]

    # Whether work that it has begun may be cut off once nobody waits for it.
    disposable = True
    # Whether it has a place in the queue of a concurrency limit.
    queued = False
    # Whether the work in flight is to be cut off, because a timeout round it has passed.
    overdue = False

    # Whether a workflow's code chose its arguments.
    is_from_code = False
    # What it was given beside its arguments.
    terms: Values | None = None
    # If no code will load its result, JSON is enough.
    keeps_exact = True

    def __init__(self, kind: str, name: str = "", arguments: Any = None) -> None:
        self.kind = kind
        self.name = name
        self.arguments = arguments
        self.log = StepRecord()
        self.ended = False

    @property
    def title(self) -> str:
        return title_of(self.kind, self.name)

    @property
    def is_unsettled(self) -> bool:
        """Whether it may have had an effect that must not be repeated, and has no outcome yet."""
        return False

    @property
    def outlasts_timeouts(self) -> bool:
        """Whether a timeout round it has to wait for its outcome."""
        return False

    def time_out(self) -> None:
        """Come to an outcome as soon as possible."""
        self.overdue = True
        self.run.schedule(self)

    @abstractmethod
    def advance(self) -> None:
        """Called when the step is new, resumed, due, or has mail. It may be called needlessly."""

    def turn(self) -> float:
        """Of steps that are ready together, as after downtime, the lowest goes first."""
        return 0

    def claimed(self) -> None:  # noqa: B027 - optional
        """The workflow has asked for this step, and `log` holds what was recorded of it."""

    def changed_terms(self) -> list[str]:
        """The names of the terms that differ from those on the record, where that matters."""
        before, now = self.log.terms or {}, self.terms or {}
        return [name for name, term in before.items() if term != now.get(name)]

    def abandon(self) -> None:
        """The workflow no longer waits for this step."""
        self.ended = True

    def record(self, event: StepEvent) -> None:
        """Journal an event of this step. The first one carries the step's identity."""
        event.step = self.id
        if not (recorded := self.log.events):
            event.opens = StepIdentity(self.kind, self.name, self.arguments)
            if type(event) is StepStarted:
                event.terms = self.terms
        recorded.append(self.run.record(event))
        if self.queued:
            self.recorded_in_queue(event)

    def recorded_in_queue(self, event: StepEvent) -> None:  # noqa: B027 - optional
        """The event may end its need for its place."""

    def complete(self, result: Any = None) -> None:
        self.end_with(StepCompleted(result=result))

    def end_with(self, outcome: StepCompleted) -> None:
        if type(kept := outcome.result) is Kept:
            outcome.result, outcome.exact = kept.plain, kept.exact if self.keeps_exact else None
        outcome.result = self.storable(outcome.result)
        self.record(outcome)
        self.run.step_ended(self)

    def storable(self, result: Any) -> Any:
        """The result with whatever is private in it wrapped."""
        return self.run.secrets.wrap(result)

    def fail(self, error: BaseException) -> None:
        try:
            self.record(StepFailed(error=self.run.describe(error)))
        except UsageError:
            # The arguments are what cannot be stored.
            self.arguments = None
            self.record(StepFailed(error=self.run.describe(error)))
        self.run.step_ended(self)


class SleepStep(Step):
    def __init__(self, kind: str, until: float) -> None:
        super().__init__(kind)
        self._until = until

    def turn(self) -> float:
        return math.inf

    def advance(self) -> None:
        if not self.log:
            self.record(StepStarted(until=self._until))
        if self.run.wait_until(self, self.log.until or 0):
            self.complete()


class EffectStep(Step):
    """Work that is safe to repeat. It runs on the real event loop, and gives JSON."""

    def __init__(self, kind: str, name: str, work: Callable[[], Awaitable[Any]]) -> None:
        super().__init__(kind, name)
        self._work = work

    def advance(self) -> None:
        if self.terms and not self.log:
            self.record(StepStarted())
        self.run.launch(self, self._perform)

    async def _perform(self) -> None:
        self.complete(await self._work())
