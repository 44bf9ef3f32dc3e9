"""A run as people read it: steps with their durations, tokens, cost and children."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from clerkwork.agents.models.usage import NO_USAGE, Usage
from clerkwork.agents.programs.rounds import PROGRAM_STEP, ROUND_STEP
from clerkwork.agents.prompt.prompt_store import PrefixReader
from clerkwork.agents.prompt.transcript import HOLDER_STEP, RULES_STEP
from clerkwork.agents.reading.sources import SOURCES_STEP, stored_in_words
from clerkwork.errors import RunExpired
from clerkwork.forms.question import ROLE_PREFIX
from clerkwork.functions.printing import call_text
from clerkwork.journal.database import Transaction
from clerkwork.journal.encoding import dumps
from clerkwork.journal.events import (
    AttemptFailed,
    CancelRequested,
    ModelReplied,
    QuestionAnswered,
    QuestionAsked,
    QuestionClosed,
    QuestionDeclined,
    QuestionEvent,
    QuestionReminded,
    ReadingMade,
    RunCancelled,
    RunCompleted,
    RunFailed,
    StaffWrote,
    StepCompleted,
    StepEvent,
    StepFailed,
)
from clerkwork.journal.guard_events import GuardRan
from clerkwork.journal.queries.tables import (
    RunRow,
    descendants,
    get_run,
    read_ending,
    read_events,
    read_start,
)
from clerkwork.journal.step_record import StepRecord, step_records
from clerkwork.views.guards import in_words

_NOTED = (QuestionEvent, ReadingMade, AttemptFailed)


@dataclass(frozen=True, slots=True)
class Note:
    """Something that happened along the way."""

    at: float
    # asked, reminded, escalated, answered, declined, expired, withdrawn,
    # read, unread, retrieved or interrupted
    kind: str
    text: str
    by: str | None = None


@dataclass(slots=True)
class TimelineEntry:
    """One step. `name` is a function, a child's target, or the model that replied."""

    step: str
    # model, summary, call, child, ask, sleep and so on
    kind: str
    name: str
    started: float
    status: Literal["running", "waiting", "completed", "failed", "abandoned"] = "running"
    seconds: float | None = None
    # For a call, the values that were used in the end.
    arguments: Any = None
    result: Any = None
    error: str | None = None
    usage: Usage = NO_USAGE
    notes: list[Note] = field(default_factory=list)
    child: "Timeline | None" = None
    # The step of the program that made this call.
    program: str | None = None

    @property
    def code(self) -> str:
        """What a program says."""
        is_known = self.kind == PROGRAM_STEP and isinstance(self.arguments, dict)
        return str(self.arguments["code"]) if is_known else ""

    @property
    def title(self) -> str:
        if self.kind in ("model", "summary", PROGRAM_STEP) or not isinstance(self.arguments, dict):
            return f"{self.kind} {self.name}".strip()
        return call_text(self.name or self.kind, self.arguments)

    @property
    def outcome(self) -> str:
        return self.error or ("" if self.result is None else _as_text(self.result))


@dataclass(slots=True)
class Timeline:
    """Secrets are masked. An erased run keeps its steps, with no values."""

    id: str
    name: str
    kind: str
    status: str
    started: float
    erased: bool
    seconds: float | None = None
    arguments: Any = None
    result: Any = None
    error: str | None = None
    # Of this run and its descendants.
    usage: Usage = field(default_factory=Usage)
    entries: list[TimelineEntry] = field(default_factory=list)
    # Whether it was asked to stop, and is running its `finally` blocks.
    cancelling: bool = False

    def walk(self, depth: int = 0) -> Iterator[tuple[int, "Timeline", TimelineEntry]]:
        """Every entry with its depth and its run, each followed by those of its child."""
        for entry in self.entries:
            yield (own := depth + bool(entry.program)), self, entry
            if entry.child:
                yield from entry.child.walk(own + 1)

    @property
    def last_reply(self) -> str | None:
        """What a model last said or called, in this run or else in a descendant."""
        steps = [entry for _, _, entry in self.walk()] + self.entries
        replies = [e.result for e in steps if e.kind == "model" and e.status == "completed"]
        return next(filter(None, reversed(replies)), None)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def timeline(tx: Transaction, run_id: str) -> Timeline:
    """Read it with `await database.read(timeline, run_id)`."""
    run = get_run(tx, run_id)
    return _timeline(tx, run, {child.id: child for child in descendants(tx, run)})


def _timeline(tx: Transaction, run: RunRow, children: dict[str, RunRow]) -> Timeline:
    line = Timeline(run.id, run.name, run.kind, run.status, run.created, run.erased is not None)
    line.arguments = None if run.erased else _without_files(read_start(tx, run).arguments)
    if ending := read_ending(tx, run):
        line.seconds = ending.at - run.created
        if isinstance(ending, RunCompleted):
            line.result = ending.result
        elif isinstance(ending, RunFailed | RunCancelled) and not run.erased:
            line.error = ending.error.message
    events = read_events(tx, run.number)
    line.cancelling = not ending and any(isinstance(event, CancelRequested) for event in events)
    reminders = [event for event in events if isinstance(event, QuestionReminded)]
    retrieved = ""
    for step in (steps := step_records(events)).values():
        # Tracing a call's values to their sources is worth a line only where a model was paid for it.
        is_routine = (kind := step.kind) == SOURCES_STEP and not step.latest(ReadingMade)
        is_routine |= kind == HOLDER_STEP and not getattr(step.outcome, "result", None)
        is_routine |= kind == RULES_STEP and any(not d.result for d in step.all(StepCompleted))
        if kind not in ("timer", "", ROUND_STEP) and not is_routine:
            line.entries.append(entry := _entry(step, reminders))
            if isinstance(replied := step.outcome, ModelReplied) and not run.erased:
                retrieved = _note_passages(tx, entry, replied, retrieved)
            if children and (child := children.pop(step.child or "", None)):
                entry.child = _timeline(tx, child, children)
    if guarded := [event for event in events if isinstance(event, GuardRan)]:
        line.entries = _with_guards(line.entries, steps, guarded)
    line.entries += [_from_staff(event) for event in events[1:2] if isinstance(event, StaffWrote)]
    _group_programs(line.entries)
    for entry in line.entries:
        if (usage := (entry.child or entry).usage).calls:
            line.usage += usage
        if run.ending and entry.seconds is None:
            entry.status = "abandoned"
    return line


def _group_programs(entries: list[TimelineEntry]) -> None:
    """Put each program's calls straight after it, though other calls of its reply ran meanwhile."""
    programs = {entry.step: entry for entry in entries if entry.kind == PROGRAM_STEP}
    if not programs:
        return
    for entry in entries:
        program = programs.get(".".join(entry.step.split(".")[:2]))
        if program and program is not entry:
            entry.program = program.step
            program.status = "waiting" if entry.status == "waiting" else program.status
    places = {entry.step: place for place, entry in enumerate(entries)}
    entries.sort(key=lambda entry: places[entry.program or entry.step])


def _with_guards(
    entries: list[TimelineEntry], steps: dict[str, StepRecord], guarded: list[GuardRan]
) -> list[TimelineEntry]:
    placed = [((steps[entry.step].events[0].seq, 0), entry) for entry in entries]
    for number, ran in enumerate(guarded, 1):
        step = f"{ran.step}.g{number}"
        entry = TimelineEntry(step, "guard", ran.name, ran.at - ran.seconds, "completed")
        entry.seconds, entry.usage = ran.seconds, Usage.in_events([ran])
        if ran.blocks:
            entry.status, entry.error = "failed", in_words(ran)
        else:
            entry.result = in_words(ran)
        # A model's step is recorded only once its reply has been through its guards.
        follows = steps[ran.step].events[0].seq if ran.on == "reply" and ran.step in steps else 0
        placed.append(((max(ran.seq, follows), number), entry))
    return [entry for _, entry in sorted(placed, key=lambda pair: pair[0])]


def _entry(step: StepRecord, reminders: list[QuestionReminded]) -> TimelineEntry:
    outcome, (kind, name, _) = step.outcome, step.identity
    entry = TimelineEntry(step.id, kind, name, step.events[0].at, arguments=step.values)
    for event in step.events:
        if isinstance(event, _NOTED) and (note := _note(event)):
            entry.notes.append(note)
        if isinstance(event, QuestionAsked) and reminders:
            entry.notes += _reminders_of(event, step, reminders)
    entry.usage = Usage.in_events(step.events)
    match outcome:
        case None:
            entry.status = "waiting" if step.open_question else "running"
            return entry
        case StepFailed(error=error):
            entry.status, entry.error = "failed", error.message or None
        case ModelReplied():
            _add_reply(entry, outcome)
        case StepCompleted(result=list() as found) if step.kind == SOURCES_STEP:
            entry.status, entry.result = "completed", stored_in_words(found)
        case StepCompleted(result=result):
            entry.status, entry.result = "completed", result
    entry.seconds = outcome.at - entry.started
    return entry


def _reminders_of(
    asked: QuestionAsked, step: StepRecord, reminders: list[QuestionReminded]
) -> Iterator[Note]:
    until = next((event.seq for event in step.events if event.seq > asked.seq), math.inf)
    for each in reminders:
        if each.id == asked.id and asked.seq < each.seq < until:
            yield Note(each.at, "reminded", _whom(asked))


def _whom(asked: QuestionAsked) -> str:
    return f"the {asked.question.audience.replace(ROLE_PREFIX, 'role ', 1)}"


def _from_staff(wrote: StaffWrote) -> TimelineEntry:
    kind, result = ("hand-back", wrote.note) if wrote.hands_back else ("staff", wrote.text)
    return TimelineEntry("1", kind, wrote.by, wrote.at, "completed", 0, result=result or None)


def _note_passages(tx: Transaction, entry: TimelineEntry, replied: ModelReplied, last: str) -> str:
    """Name the passages that a model's step was given, unless they are those named `last`."""
    if not replied.prefix:
        return last
    text = ""
    with suppress(RunExpired):
        ids = PrefixReader(tx).passages(*replied.prefix)
        text = ", ".join(id.removeprefix("passage:") for id in ids)
    if text and text != last:
        entry.notes.insert(0, Note(entry.started, "retrieved", text))
    return text


def _note(event: StepEvent) -> Note | None:
    match event:
        case QuestionAsked(question=question) if question.escalated_from:
            return Note(event.at, "asked", f"For {_whom(event)}: {question.text}")
        case QuestionAsked():
            return Note(event.at, "asked", event.question.text)
        case QuestionAnswered(reply=said) | QuestionDeclined(reason=said) if said is not None:
            return Note(event.at, event.fate, _as_text(said), event.by)
        case QuestionClosed():
            return Note(event.at, event.fate, "", event.by)
        case ReadingMade(failure=str() as failure):
            return Note(event.at, "unread", failure)
        case ReadingMade(reading=dict() as reading):
            return Note(event.at, "read", dumps({k: v for k, v in reading.items() if v}))
        case AttemptFailed(error=error) if error.type:
            return Note(event.at, "interrupted", error.message)
    return None


def _add_reply(entry: TimelineEntry, replied: ModelReplied) -> None:
    reply = replied.reply
    entry.kind = "summary" if replied.is_summary else entry.kind
    entry.status, entry.name = "completed", replied.model
    entry.started = min(entry.started, replied.at - replied.seconds)
    calls = [call_text(call["name"], call["arguments"]) for call in reply.get("calls", ())]
    entry.result = "\n".join(filter(None, [reply.get("text"), *calls]))


def _without_files(arguments: Any) -> Any:
    """An agent's attachments by name, since their bytes are no use to a reader."""
    files = arguments.get("attachments") if isinstance(arguments, dict) else None
    if isinstance(files, list) and all(isinstance(f, dict) and "media_type" in f for f in files):
        return arguments | {"attachments": [f.get("name", f["media_type"]) for f in files]}
    return arguments


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)
