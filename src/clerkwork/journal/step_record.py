"""What a step's events say of it. The engine and every view read steps through this."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple, TypeVar

from clerkwork.forms.question import PERSON
from clerkwork.journal.events import (
    CallExpanded,
    Event,
    InputRequested,
    QuestionAnswered,
    QuestionAsked,
    QuestionClosed,
    ReplyRead,
    StepAttempted,
    StepCleared,
    StepCompleted,
    StepEnded,
    StepEvent,
    StepFailed,
    StepIdentity,
    StepRestarted,
    StepStarted,
)
from clerkwork.journal.guard_events import AnswerReplaced
from clerkwork.paths import Path

E = TypeVar("E", bound=StepEvent)

_NO_IDENTITY = StepIdentity("")


class QuestionAndReply(NamedTuple):
    asked: QuestionAsked
    # None while the question is open.
    closed: QuestionClosed | None


class StepRecord:
    """It is false while it has no events."""

    __slots__ = ("events",)

    def __init__(self) -> None:
        self.events: list[StepEvent] = []

    def __bool__(self) -> bool:
        return bool(self.events)

    @property
    def id(self) -> str:
        return self.events[0].step

    @property
    def identity(self) -> StepIdentity:
        return (self.events and self.events[0].opens) or _NO_IDENTITY

    @property
    def kind(self) -> str:
        return self.identity.kind

    @property
    def name(self) -> str:
        return self.identity.name

    @property
    def arguments(self) -> Any:
        return self.identity.arguments

    @property
    def is_call(self) -> bool:
        """Whether it calls a function, or a child run that it waits for."""
        return self.kind in ("call", "child")

    @property
    def last(self) -> StepEvent | None:
        return self.events[-1] if self.events else None

    def all(self, cls: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, cls)]

    def latest(self, cls: type[E]) -> E | None:
        for event in reversed(self.events):
            if isinstance(event, cls):
                return event
        return None

    @property
    def outcome(self) -> StepCompleted | StepFailed | None:
        """Not always the last event, since a reply can arrive just after it."""
        return self.latest(StepEnded)  # type: ignore[return-value]

    @property
    def child(self) -> str | None:
        """The run that it started, or waits for."""
        first = self.events[0] if self.events else None
        return first.child if isinstance(first, StepStarted) else None

    @property
    def terms(self) -> Any:
        latest = self.latest(StepRestarted) or self.latest(StepStarted)
        return latest and latest.terms

    @property
    def until(self) -> float | None:
        first = self.events[0] if self.events else None
        return first.until if isinstance(first, StepStarted) else None

    @property
    def values(self) -> Any:
        """The values last settled on, which are the arguments until a person changes any."""
        for event in reversed(self.events):
            if isinstance(event, CallExpanded):
                return event.result
            if isinstance(event, _WITH_VALUES) and event.values is not None:
                return event.values
        return self.arguments

    @property
    def attempts(self) -> int:
        return len(self.all(StepAttempted))

    @property
    def has_begun(self) -> bool:
        """Whether its function or child run may have had an effect."""
        return self.child is not None or self.latest(StepAttempted) is not None

    @property
    def is_attempted(self) -> bool:
        """Whether its function has been called, other than to learn that it needs more input."""
        for event in reversed(self.events):
            if isinstance(event, StepAttempted | InputRequested):
                return isinstance(event, StepAttempted)
        return False

    @property
    def open_question(self) -> QuestionAsked | None:
        return last if isinstance(last := self.last, QuestionAsked) else None

    @property
    def answered_paths(self) -> set[Path]:
        """The places whose values the run's own person gave or confirmed, once its form is done."""
        if self.latest(QuestionAsked) is None:
            return set()
        paths = {tuple(path) for read in self.all(ReplyRead) for path, _ in read.given or ()}
        for asked, closed in self.questions():
            question = asked.question
            is_theirs = asked.purpose == "values" and question.audience == PERSON
            if is_theirs and isinstance(closed, QuestionAnswered):
                paths |= {question.path, *(question.upcoming[i].path for i, _ in closed.also or ())}
        return paths - {()}

    def replace_answer(self, replaced: AnswerReplaced) -> None:
        """Nothing that reads this record then sees what a guard has taken out."""
        for place, event in reversed(list(enumerate(self.events))):
            if isinstance(event, QuestionClosed):
                self.events[place] = replace(event, **(replaced.fields or {}))
                return

    def questions(self) -> Iterator[QuestionAndReply]:
        """A question that was put again after a side question comes once for each time."""
        for event, following in zip_longest(self.events, self.events[1:]):
            if isinstance(event, QuestionAsked):
                closed = following if isinstance(following, QuestionClosed) else None
                yield QuestionAndReply(event, closed)


_WITH_VALUES = (StepCleared, StepCompleted, QuestionAsked)


def step_records(recorded: Iterable[Event]) -> dict[str, StepRecord]:
    """A run's steps by id, in the order in which they started."""
    steps: dict[str, StepRecord] = {}
    for event in recorded:
        if isinstance(event, StepEvent):
            if (record := steps.get(event.step)) is None:
                record = steps[event.step] = StepRecord()
            record.events.append(event)
        elif type(event) is AnswerReplaced and event.step in steps:
            steps[event.step].replace_answer(event)
    return steps


def failed_at_model(recorded: Iterable[Event]) -> bool:
    """Whether a run's last step is a model call that failed."""
    last = next(reversed(step_records(recorded).values()), StepRecord())
    return last.kind == "model" and isinstance(last.outcome, StepFailed)


def carried_out(recorded: Iterable[Event]) -> list[str]:
    """The name of each function or child run that a run has called with success, in order."""
    return [
        step.name
        for step in step_records(recorded).values()
        if step.is_call and type(step.outcome) is StepCompleted
    ]
