"""Events to their stored form and back. This is the only place that reads one by its keys."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic_core import PydanticSerializationError, from_json, to_json

from clerkwork.errors import JournalError, UsageError
from clerkwork.forms.question import Question
from clerkwork.journal import events, guard_events
from clerkwork.journal.events import Event, Failure, StepIdentity
from clerkwork.journal.privacy.sealing import Sealer
from clerkwork.paths import Path, leaves, with_value
from clerkwork.secrets.wrap import MASK, Secret, revealed

MAX_EVENT_BYTES = 64 * 2**20

_CLASSES: dict[str, type[Event]] = {
    cls.type: cls
    for cls in (
        events.RunStarted,
        events.RunCompleted,
        events.RunFailed,
        events.RunCancelled,
        events.CancelRequested,
        events.RunStopping,
        events.RunRenewed,
        events.ValueNoted,
        events.MessageReceived,
        events.MessageSkipped,
        events.ChildEnded,
        events.AttributesSet,
        events.ProgressReported,
        events.StaffWrote,
        events.StepStarted,
        events.StepRestarted,
        events.StepQueued,
        events.StepAdmitted,
        events.StepAttempted,
        events.AttemptFailed,
        events.StepFailed,
        events.StepCompleted,
        events.QuestionAsked,
        events.QuestionAnswered,
        events.QuestionDeclined,
        events.QuestionExpired,
        events.QuestionEscalated,
        events.QuestionReminded,
        events.QuestionWithdrawn,
        events.ReadingMade,
        events.ReplyRead,
        guard_events.GuardRan,
        guard_events.OutcomeHeld,
        guard_events.AnswerReplaced,
    )
}
# Classes that share a stored type with one above, by the key that only they have.
_VARIANTS: dict[str, dict[str, type[Event]]] = {
    "step.started": {"attempt": events.CallStarted},
    "step.interrupted": {"needs": events.InputRequested, "next": events.ModelAttemptFailed},
    "step.completed": {
        "reply": events.ModelReplied,
        "expands": events.CallExpanded,
        "to": events.HandedOff,
    },
}
# How each field that is not JSON as it is gets read.
_READERS: dict[str, Callable[[Any], Any]] = {
    "error": lambda stored: Failure(**stored),
    "question": Question.from_json,
}


class StoredEvent(NamedTuple):
    """An event as it is stored, before it has a place."""

    type: str
    at: float
    data: str
    sealed: bytes | None = None


# What is read in place of an event that fails its checksum, or is not there. Neither decodes.
DAMAGED, MISSING = StoredEvent("damaged", 0, ""), StoredEvent("missing", 0, "")


def dumps(value: Any) -> str:
    return to_json(value).decode()


def encode(event: Event, at: float, sealer: Sealer) -> StoredEvent:
    """Serialise an event. Each `Secret` is masked in the JSON and encrypted beside it."""
    data = event.data
    found: list[Secret] = []
    try:
        text = to_json(data, fallback=found.append)
        if found:
            text = to_json(data, fallback=repr)
    except PydanticSerializationError:
        raise UsageError("The text holds a lone surrogate, which is not valid Unicode.") from None
    if len(text) > MAX_EVENT_BYTES:
        raise UsageError(
            f"The value takes {len(text):,} bytes, and the journal stores {MAX_EVENT_BYTES:,} at "
            "most. Keep it elsewhere and pass a reference."
        )
    if not found:
        return StoredEvent(event.type, at, text.decode())
    if type(exact := data.get("exact")) is str and exact:
        # It repeats the value, secrets and all.
        data = data | {"exact": Secret(exact, MASK)}
        text = to_json(data, fallback=repr)
    places = [(p, revealed(v), v.shown, *v.holds) for p, v in leaves(data) if isinstance(v, Secret)]
    return StoredEvent(event.type, at, text.decode(), sealer.seal(to_json(places)))


def decode(seq: int, entry: StoredEvent, sealer: Sealer | None = None) -> Event:
    """Read a stored event. Without a sealer its secrets stay masked."""
    try:
        data = from_json(entry.data)
        if not isinstance(data, dict):
            raise damaged(seq)
        if sealer and entry.sealed:
            for path, secret in unsealed(entry.sealed, sealer):
                data = with_value(data, path, secret)
        return from_data(entry.type, data, seq, entry.at)
    except (ValueError, TypeError, LookupError, AttributeError):
        raise damaged(seq, entry) from None


def unsealed(sealed: bytes, sealer: Sealer) -> list[tuple[Path, Secret]]:
    places = from_json(sealer.open(sealed))
    return [(tuple(path), Secret(value, shown, holds)) for path, value, shown, *holds in places]


def from_data(type: str, data: dict[str, Any], seq: int = 0, at: float = 0.0) -> Event:
    cls = _CLASSES[type]
    for key, variant in _VARIANTS[type].items() if type in _VARIANTS else ():
        if key in data:
            cls = variant
    event: Any = cls()
    event.seq, event.at, event.stored, names = seq, at, data, cls.field_names
    for key, value in data.items():
        if key in names:
            setattr(event, names[key], _READERS[key](value) if key in _READERS else value)
    if "kind" in data and "step" in data:
        event.opens = StepIdentity(data["kind"], data["name"], data.get("arguments"))
    read: Event = event
    return read


def check_whole(event: Event) -> None:
    """An event of a run that is to go on has all its required keys. An erased one does not."""
    data = event.data
    for key in event.required:
        if key not in data:
            raise damaged(event.seq)


def damaged(seq: int, entry: StoredEvent = DAMAGED) -> JournalError:
    how = "missing" if entry is MISSING else "damaged"
    return JournalError(f"Event {seq} of the run is {how}. Restore the journal from a backup.")
