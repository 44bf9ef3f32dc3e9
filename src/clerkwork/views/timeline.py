"""A run as people read it: steps with their durations, tokens, cost and children."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from clerkwork.agents.models.usage import Usage
from clerkwork.journal import events
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import Event, dumps
from clerkwork.journal.queries.tables import RunRow, descendants, get_run, last_seq, read_events

_PAGE = 200


@dataclass(frozen=True, slots=True)
class Note:
    """Something that happened along the way."""

    at: float
    # asked, answered, declined, expired, withdrawn or interrupted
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
    usage: Usage = field(default_factory=Usage)
    notes: list[Note] = field(default_factory=list)
    child: "Timeline | None" = None

    @property
    def title(self) -> str:
        if self.kind in ("model", "summary") or not isinstance(self.arguments, dict):
            return f"{self.kind} {self.name}".strip()
        return _spelled_out(self.name or self.kind, self.arguments)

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

    def walk(self, depth: int = 0) -> Iterator[tuple[int, "Timeline", TimelineEntry]]:
        """Every entry with its depth and its run, each followed by those of its child."""
        for entry in self.entries:
            yield depth, self, entry
            if entry.child:
                yield from entry.child.walk(depth + 1)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def timeline(tx: Transaction, run_id: str) -> Timeline:
    """Read it with `await database.read(timeline, run_id)`."""
    run = get_run(tx, run_id)
    return _timeline(tx, run, {child.id: child for child in descendants(tx, run)})


def _timeline(tx: Transaction, run: RunRow, children: dict[str, RunRow]) -> Timeline:
    line = Timeline(run.id, run.name, run.kind, run.status, run.created, run.erased is not None)
    entries: dict[str, TimelineEntry] = {}
    for event in _events(tx, run):
        data = event.data
        if event.type == events.RUN_STARTED:
            line.arguments = _without_files(data.get("arguments"))
        elif event.type in events.ENDINGS:
            line.seconds, line.result = event.at - run.created, data.get("result")
            line.error = data.get("error", {}).get("message")
        elif "step" in data and data.get("kind") != "timer":
            if "kind" in data:
                identity = data["step"], data["kind"], data["name"], event.at
                entries[data["step"]] = TimelineEntry(*identity, arguments=data.get("arguments"))
            if entry := entries.get(data["step"]):
                _apply(entry, event)
                if child := children.pop(data.get("child", ""), None):
                    entry.child = _timeline(tx, child, children)
    line.entries = list(entries.values())
    for entry in line.entries:
        if (usage := (entry.child or entry).usage).calls:
            line.usage += usage
        if run.ending and entry.seconds is None:
            entry.status = "abandoned"
    return line


def _events(tx: Transaction, run: RunRow) -> Iterator[Event]:
    """A page at a time: holding all of a long run's costs more in collections than in reading."""
    for after in range(0, last_seq(tx, run.number), _PAGE):
        yield from read_events(tx, run.number, after, after + _PAGE)


def _apply(entry: TimelineEntry, event: Event) -> None:
    data = event.data
    entry.arguments = data.get("values", entry.arguments)
    if event.type.startswith("question."):
        kind = event.type.removeprefix("question.")
        said = data.get("question", {}).get("text") or data.get("reply", data.get("reason", ""))
        entry.notes.append(Note(event.at, kind, _as_text(said), data.get("by")))
        if entry.seconds is None:
            entry.status = "waiting" if kind == "asked" else "running"
    elif event.type == events.STEP_INTERRUPTED and "error" in data:
        entry.notes.append(Note(event.at, "interrupted", data["error"]["message"]))
    elif event.type == events.STEP_FAILED:
        entry.status, entry.error = "failed", data.get("error", {}).get("message")
        entry.seconds = event.at - entry.started
    elif event.type == events.STEP_COMPLETED:
        entry.status, entry.result = "completed", data.get("result")
        if "reply" in data:
            _apply_reply(entry, event)
        entry.seconds = event.at - entry.started


def _apply_reply(entry: TimelineEntry, event: Event) -> None:
    data, reply = event.data, event.data["reply"]
    entry.kind = "summary" if "sources" in data else entry.kind
    entry.name, entry.usage = data["model"], Usage.of(reply)
    entry.started = min(entry.started, event.at - data.get("seconds", 0))
    calls = [_spelled_out(call["name"], call["arguments"]) for call in reply.get("calls", ())]
    entry.result = "\n".join(filter(None, [reply.get("text"), *calls]))


def _without_files(arguments: Any) -> Any:
    """An agent's attachments by name, since their bytes are no use to a reader."""
    files = arguments.get("attachments") if isinstance(arguments, dict) else None
    if isinstance(files, list) and all(isinstance(f, dict) and "media_type" in f for f in files):
        return arguments | {"attachments": [f.get("name", f["media_type"]) for f in files]}
    return arguments


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)


def _spelled_out(name: str, arguments: dict[str, Any] | str) -> str:
    if isinstance(arguments, str):
        return f"{name}({arguments})"
    return f"{name}({', '.join(f'{key}={dumps(value)}' for key, value in arguments.items())})"
