"""What guards leave in a journal.

These name a step, but are not among its own events. So a deploy may add or remove a guard without
changing the steps that a run replays.
"""

from typing import Any, Literal, TypeAlias

from clerkwork.journal.event_base import Event, event_class

GuardPoint: TypeAlias = Literal["message", "call", "result", "reply"]
# One that `failed` blocks too. One that is `deferred` lacked a value, and runs again when it has it.
GuardStatus: TypeAlias = Literal["passed", "replaced", "blocked", "failed", "deferred"]


@event_class
class GuardEvent(Event):
    step: str = ""


@event_class
class GuardRan(GuardEvent):
    type = "guard.ran"
    required = ("step", "name", "on", "status")

    name: str = ""
    on: GuardPoint = "message"
    # Tells apart the things that were checked in one step.
    subject: str = ""
    function: str = ""
    status: GuardStatus = "passed"
    # For a call, the values that the first guard was given.
    given: dict[str, Any] | None = None
    # The replacement. That of a result or a reply is sealed, since a later guard may replace it too.
    value: Any = None
    # What the person or the model is told of a block, and what the guard raised if it failed.
    reason: str = ""
    problem: str = ""
    seconds: float = 0.0
    # The tokens and cost of each model call that it made.
    usage: list[dict[str, Any]] | None = None

    @property
    def blocks(self) -> bool:
        return self.status in ("blocked", "failed")


@event_class
class OutcomeHeld(GuardEvent):
    """A result or a reply waits for its guards. It is sealed, or absent where there is no key."""

    type = "guard.held"

    outcome: Any = None


@event_class
class AnswerReplaced(GuardEvent):
    """New values for fields of the event that closed the step's latest question."""

    type = "guard.answer"

    fields: dict[str, Any] | None = None
