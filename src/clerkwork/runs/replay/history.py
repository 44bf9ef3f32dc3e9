"""A run's events, sorted into what replay needs."""

from collections import defaultdict, deque
from typing import Any

from clerkwork.journal import events
from clerkwork.journal.events import Event

# In a fork of a run that has not ended, which may yet call anything.
ANY_FUNCTION = "*"


class RunHistory:
    def __init__(self, recorded: list[Event]) -> None:
        self.started: dict[str, Any] = recorded[0].data
        self.seen = recorded[-1].seq
        # The events of each step that the code has not asked for yet.
        self.unclaimed: dict[str, list[Event]] = {}
        # Step outcomes that the code has not been given yet, in journal order.
        self.outcomes: deque[Event] = deque()
        self.noted: dict[str, Any] = {}
        self.messages: dict[str, deque[Event]] = defaultdict(deque)
        self.has_children = False
        self.ended_children: set[str] = set()
        if len(recorded) > 1:
            self._read(recorded[1:])

    def _read(self, recorded: list[Event]) -> None:
        self.has_children = any("child" in event.data for event in recorded)
        taken = {e.data.get("message") for e in recorded if e.type == events.STEP_COMPLETED}
        for event in recorded:
            if event.seq not in taken:
                self.add(event)

    def add(self, event: Event) -> None:
        data = event.data
        if event.type == events.VALUE_NOTED:
            self.noted[data["key"]] = data["value"]
        elif event.type == events.MESSAGE_RECEIVED:
            self.messages[data["topic"]].append(event)
        elif event.type == events.CHILD_ENDED:
            self.ended_children.add(data["child"])
        elif "step" in data:
            self.unclaimed.setdefault(data["step"], []).append(event)
            if event.type in (events.STEP_COMPLETED, events.STEP_FAILED):
                self.outcomes.append(event)

    def may_repeat(self, function: str) -> bool:
        """Whether this run is a fork, and another run of its family may have called `function`."""
        repeats = self.started.get("repeats", ())
        return function in repeats or ANY_FUNCTION in repeats

    def first_unclaimed(self) -> Event | None:
        """The first recorded step that the code has not asked for. Timers may come and go."""
        firsts = (log[0] for log in self.unclaimed.values())
        return next((event for event in firsts if event.data.get("kind") != "timer"), None)
