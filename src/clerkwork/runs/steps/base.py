"""A step is a small state machine: from its own events it works out the next thing to do.

`advance` never blocks, and a step that waits holds no task. That is what lets a run be parked.
"""

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from clerkwork.errors import DeadlineExceeded, UsageError
from clerkwork.journal import events
from clerkwork.journal.events import Event

if TYPE_CHECKING:
    from clerkwork.runs.worker.execution import ActiveRun


class Step(ABC):
    """`kind`, `name` and `arguments` identify a step: replay stops where they differ."""

    # Set when the workflow asks for the step.
    id: str
    run: "ActiveRun"
    outcome: asyncio.Future[dict[str, Any]]
    # Whether work that it has begun may be cut off once nobody waits for it.
    disposable = True
    # Whether it has a place in the queue of a concurrency limit.
    queued = False

    def __init__(self, kind: str, name: str = "", arguments: Any = None) -> None:
        self.kind = kind
        self.name = name
        self.arguments = arguments
        self.log: list[Event] = []
        self.ended = False

    @abstractmethod
    def advance(self) -> None:
        """Called when the step is new, resumed, due, or has mail. It may be called needlessly."""

    def turn(self) -> float:
        """Of steps that are ready together, as after downtime, the lowest goes first."""
        return 0

    def claimed(self) -> None:  # noqa: B027 - optional
        """The workflow has asked for this step, and `log` holds what was recorded of it."""

    def abandon(self) -> None:
        """The workflow no longer waits for this step."""
        self.ended = True

    def record(self, type: str, **data: Any) -> None:
        """Journal an event of this step. The first one carries the step's identity."""
        head: dict[str, Any] = (
            {"step": self.id}
            if self.log
            else {
                "step": self.id,
                "kind": self.kind,
                "name": self.name,
                "arguments": self.arguments,
            }
        )
        head.update(data)
        self.log.append(self.run.record(type, head))
        if self.queued:
            self.recorded_in_queue(type)

    def recorded_in_queue(self, type: str) -> None:  # noqa: B027 - only calls queue
        """An event was recorded while the step had a place in a queue."""

    def complete(self, result: Any = None, **data: Any) -> None:
        self.record(events.STEP_COMPLETED, result=self.run.wrap_quotes(result), **data)
        self.run.step_ended(self)

    def fail(self, error: BaseException) -> None:
        try:
            self.record(events.STEP_FAILED, error=self.run.describe(error))
        except UsageError:
            # The arguments are what cannot be stored.
            self.arguments = None
            self.record(events.STEP_FAILED, error=self.run.describe(error))
        self.run.step_ended(self)


class SleepStep(Step):
    def __init__(self, kind: str, until: float) -> None:
        super().__init__(kind)
        self._until = until

    def turn(self) -> float:
        return math.inf

    def advance(self) -> None:
        if not self.log:
            self.record(events.STEP_STARTED, until=self._until)
        if self.run.waits.until(self, self.log[0].data["until"]):
            self.complete()


class ReceiveStep(Step):
    def __init__(self, topic: str, until: float | None) -> None:
        super().__init__("receive", topic)
        self._until = until

    def turn(self) -> float:
        waiting = self.run.history.messages[self.name]
        return waiting[0].seq if waiting else 0

    def advance(self) -> None:
        if not self.log:
            self.record(events.STEP_STARTED, until=self._until)
        until, waiting = self.log[0].data["until"], self.run.history.messages[self.name]
        # A message that came in time wins, however late a worker reads it.
        if waiting and (until is None or waiting[0].at <= until):
            message = waiting.popleft()
            self.complete(message.data["value"], message=message.seq)
        elif until is not None and self.run.waits.until(self, until):
            self.fail(DeadlineExceeded(f"No message came on {self.name!r} before the timeout."))
        else:
            self.run.waits.for_mail(self, ("topic", self.name))


class EffectStep(Step):
    """Work that is safe to repeat, such as a model call. Only its JSON outcome is journalled.

    `work` runs on the real event loop and gets this step, so that it can `record` its progress.
    """

    def __init__(
        self, kind: str, name: str, work: Callable[["EffectStep"], Awaitable[Any]]
    ) -> None:
        super().__init__(kind, name)
        self._work = work

    def advance(self) -> None:
        self.run.launch(self, self._perform)

    async def _perform(self) -> None:
        self.complete(await self._work(self))
