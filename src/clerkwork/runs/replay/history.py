"""A run's events, sorted into what replay needs."""

from collections import defaultdict, deque
from typing import Any

from clerkwork.forms.locale import Locale
from clerkwork.journal import events
from clerkwork.journal.encoding import damaged
from clerkwork.journal.events import (
    CancelRequested,
    ChildEnded,
    Event,
    MessageReceived,
    ReadingMade,
    RunStarted,
    RunStopping,
    StepCompleted,
    StepEnded,
    StepEvent,
    ValueNoted,
)
from clerkwork.journal.guard_events import GuardRan, OutcomeHeld
from clerkwork.journal.step_record import StepRecord, step_records
from clerkwork.runs.replay.unheeded import UnheededCalls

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
        self.outcomes: deque[StepEnded | RunStopping] = deque()
        self.noted: dict[str, Any] = {}
        self.sites: dict[str, list[int] | None] = {}
        self.messages: dict[str, deque[MessageReceived]] = defaultdict(deque)
        self.guessed_language = self.started.guessed_language
        self.has_children = False
        # Whether staff may have got the conversation since a model last spoke in this run.
        self.may_be_with_staff = len(recorded) > 1 or self.started.under_conversation
        self.ended_children: set[str] = set()
        # The messages that some `receive` could not use, by `seq`, each with the type it wanted.
        self.skipped: dict[int, tuple[Any, ...]] = {}
        self.cancel: CancelRequested | None = None
        self.stopping: RunStopping | None = None
        self.renewal: events.RunRenewed | None = None
        self.unheeded = UnheededCalls()
        # By step.
        self.guards_ran: dict[str, list[GuardRan]] = {}
        self.held: dict[str, list[OutcomeHeld]] = {}
        if len(recorded) > 1:
            self._read(recorded[1:])

    def _read(self, recorded: list[Event]) -> None:
        for event in recorded:
            if isinstance(event, events.RunRenewed):
                self.renewal = event
            elif isinstance(event, RunStopping):
                self.stopping = event
            elif isinstance(event, events.MessageSkipped):
                self.skipped[event.message] = ()
        if renewal := self.renewal:
            recorded = [event for event in recorded if _outlasts(event, renewal)]
        self.unclaimed = step_records(recorded)
        self.outcomes.extend(e for e in recorded if isinstance(e, StepEnded | RunStopping))
        self.has_children = bool(renewal) or any(step.child for step in self.unclaimed.values())
        taken = {event.message for event in self.outcomes if isinstance(event, StepCompleted)}
        for event in recorded:
            if event.seq not in taken:
                self.add(event)

    def add(self, event: Event) -> None:
        """Take in an event that matters beyond its own step."""
        match event:
            case ValueNoted():
                self.noted[event.key], self.sites[event.key] = event.value, event.site
            case MessageReceived():
                self.messages[event.topic].append(event)
            case ReadingMade(language=str() as language):
                self.guessed_language = language
            case ChildEnded():
                self.ended_children.add(event.child)
            case CancelRequested():
                self.cancel = self.cancel or event
            case GuardRan():
                self.guards_ran.setdefault(event.step, []).append(event)
            case OutcomeHeld():
                self.held.setdefault(event.step, []).append(event)

    @property
    def begins(self) -> int:
        """How many of the run's events belong to earlier histories."""
        return self.renewal.seen if self.renewal else 0

    @property
    def step_prefix(self) -> str:
        return self.renewal.step_prefix if self.renewal else ""

    def next_renewal(self, arguments: dict[str, Any], exact: Any, seen: int) -> events.RunRenewed:
        unread = spans(sorted(each.seq for queue in self.messages.values() for each in queue))
        number = self.renewal.number + 1 if self.renewal else 1
        return events.RunRenewed(
            number=number, arguments=arguments, exact=exact, seen=seen, unread=unread
        )

    def start_over(self, renewal: events.RunRenewed) -> None:
        self.renewal = renewal
        self.outcomes.clear()
        self.noted.clear()
        self.sites.clear()
        self.unheeded = UnheededCalls()
        self.ended_children.clear()

    def locale(self, default: Locale) -> Locale:
        language, zone, guessed = (
            self.started.language,
            self.started.timezone,
            self.guessed_language,
        )
        if not (language or zone or guessed):
            return default
        return Locale(language or default.language, guessed, zone or default.timezone)

    def may_repeat(self, function: str) -> bool:
        """Whether this run is a fork, and another run of its family may have called `function`."""
        repeats = self.started.repeats
        return repeats is not None and (function in repeats or ANY_FUNCTION in repeats)

    def first_unclaimed(self) -> StepRecord | None:
        """The first recorded step that the code has not asked for. Timers may come and go."""
        return next((step for step in self.unclaimed.values() if step.kind != "timer"), None)


def spans(ascending: list[int]) -> list[list[int]]:
    """The first and last of each stretch of consecutive numbers."""
    found: list[list[int]] = []
    for number in ascending:
        if found and found[-1][1] == number - 1:
            found[-1][1] = number
        else:
            found.append([number, number])
    return found


def _outlasts(event: Event, renewal: events.RunRenewed) -> bool:
    """Mail does. The steps before a renewal do not, though a late event of one can come after it."""
    if isinstance(event, StepEvent):
        return event.step.startswith(renewal.step_prefix)
    return event.seq > renewal.seq or not isinstance(event, ValueNoted)
