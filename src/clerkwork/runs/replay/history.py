"""A run's events, sorted into what replay needs."""

from collections import defaultdict, deque
from typing import Any

from clerkwork.journal.encoding import damaged
from clerkwork.journal.events import (
    ChildEnded,
    Event,
    MessageReceived,
    ReadingMade,
    RunStarted,
    StepCompleted,
    StepEnded,
    ValueNoted,
)
from clerkwork.journal.step_record import StepRecord, step_records

# In a fork of a run that has not ended, which may yet call anything.
ANY_FUNCTION = "*"


class RunHistory:
    def __init__(self, recorded: list[Event]) -> None:
        if not recorded or not isinstance(recorded[0], RunStarted):
            raise damaged(1)
        self.started = recorded[0]
        self.seen = recorded[-1].seq
        # The steps that the code has not asked for yet.
        self.unclaimed: dict[str, StepRecord] = {}
        # Step outcomes that the code has not been given yet, in journal order.
        self.outcomes: deque[StepEnded] = deque()
        self.noted: dict[str, Any] = {}
        self.messages: dict[str, deque[MessageReceived]] = defaultdict(deque)
        self.guessed_language = self.started.guessed_language
        self.has_children = False
        self.ended_children: set[str] = set()
        if len(recorded) > 1:
            self._read(recorded[1:])

    def _read(self, recorded: list[Event]) -> None:
        self.unclaimed = step_records(recorded)
        self.outcomes.extend(event for event in recorded if isinstance(event, StepEnded))
        self.has_children = any(step.child for step in self.unclaimed.values())
        taken = {event.message for event in self.outcomes if isinstance(event, StepCompleted)}
        for event in recorded:
            if event.seq not in taken:
                self.add(event)

    def add(self, event: Event) -> None:
        """Take in an event that matters beyond its own step."""
        match event:
            case ValueNoted():
                self.noted[event.key] = event.value
            case MessageReceived():
                self.messages[event.topic].append(event)
            case ReadingMade(language=str() as language):
                self.guessed_language = language
            case ChildEnded():
                self.ended_children.add(event.child)

    def may_repeat(self, function: str) -> bool:
        """Whether this run is a fork, and another run of its family may have called `function`."""
        repeats = self.started.repeats
        return repeats is not None and (function in repeats or ANY_FUNCTION in repeats)

    def first_unclaimed(self) -> StepRecord | None:
        """The first recorded step that the code has not asked for. Timers may come and go."""
        return next((step for step in self.unclaimed.values() if step.kind != "timer"), None)
