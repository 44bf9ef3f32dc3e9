"""The events that make up a run, and their stored form."""

from typing import Any, NamedTuple

from pydantic_core import PydanticSerializationError, from_json, to_json

from clerkwork.errors import JournalError, UsageError
from clerkwork.journal.privacy.sealing import Sealer
from clerkwork.paths import leaves, with_value
from clerkwork.secrets.wrap import Secret, revealed

# Written by the worker that holds the run.
STEP_STARTED = "step.started"
STEP_QUEUED = "step.queued"
STEP_ATTEMPTED = "step.attempted"
STEP_INTERRUPTED = "step.interrupted"
STEP_COMPLETED = "step.completed"
STEP_FAILED = "step.failed"
QUESTION_ASKED = "question.asked"
VALUE_NOTED = "value.noted"
RUN_COMPLETED = "run.completed"
RUN_FAILED = "run.failed"

# Mail: written by anyone, at any time, and read by the worker when it next looks.
RUN_STARTED = "run.started"
RUN_CANCELLED = "run.cancelled"
QUESTION_ANSWERED = "question.answered"
QUESTION_DECLINED = "question.declined"
QUESTION_EXPIRED = "question.expired"
QUESTION_WITHDRAWN = "question.withdrawn"
STEP_ADMITTED = "step.admitted"
MESSAGE_RECEIVED = "message.received"
CHILD_ENDED = "child.ended"
ATTRIBUTES_SET = "attributes.set"

ENDINGS = {RUN_COMPLETED: "completed", RUN_FAILED: "failed", RUN_CANCELLED: "cancelled"}

# What the engine relies on finding in each.
REQUIRED = {
    RUN_STARTED: {"name", "arguments", "seed"},
    STEP_STARTED: {"step", "kind", "name", "arguments"},
    STEP_ATTEMPTED: {"step", "attempt"},
    STEP_COMPLETED: {"step", "result"},
    STEP_FAILED: {"step", "error"},
    QUESTION_ASKED: {"step", "id", "purpose", "question"},
    QUESTION_ANSWERED: {"step", "id", "reply"},
}

MAX_EVENT_BYTES = 64 * 2**20


class Event(NamedTuple):
    """One entry in a run's journal. `seq` counts from 1, and `at` is Unix time."""

    seq: int
    type: str
    at: float
    data: dict[str, Any]


class StoredEvent(NamedTuple):
    """An event as it is stored, before it has a place."""

    type: str
    at: float
    data: str
    sealed: bytes | None = None


def dumps(value: Any) -> str:
    return to_json(value).decode()


def encode(type: str, at: float, data: dict[str, Any], sealer: Sealer) -> StoredEvent:
    """Serialise an event. Each `Secret` is masked in the JSON and encrypted beside it."""
    found: list[Secret] = []

    def mask(secret: Secret) -> str:
        found.append(secret)
        return repr(secret)

    try:
        text = to_json(data, fallback=mask)
    except PydanticSerializationError:
        raise UsageError("The text holds a lone surrogate, which is not valid Unicode.") from None
    if len(text) > MAX_EVENT_BYTES:
        raise UsageError(
            f"The value takes {len(text):,} bytes, and the journal stores {MAX_EVENT_BYTES:,} at "
            "most. Keep it elsewhere and pass a reference."
        )
    if not found:
        return StoredEvent(type, at, text.decode())
    places = [(p, revealed(v), v.shown) for p, v in leaves(data) if isinstance(v, Secret)]
    return StoredEvent(type, at, text.decode(), sealer.seal(to_json(places)))


def decode(seq: int, entry: StoredEvent, sealer: Sealer | None = None) -> Event:
    """Read a stored event. Without a sealer its secrets stay masked."""
    try:
        data = from_json(entry.data)
    except (ValueError, TypeError):
        data = None
    if not isinstance(data, dict):
        raise JournalError(f"Event {seq} of the run is damaged. Restore the journal from a backup.")
    if sealer and entry.sealed:
        for path, value, shown in from_json(sealer.open(entry.sealed)):
            data = with_value(data, tuple(path), Secret(value, shown))
    return Event(seq, entry.type, entry.at, data)
