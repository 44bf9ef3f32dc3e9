"""What may travel and render. The publisher, the hub and the view all apply these same rules."""

import re
import unicodedata
from collections.abc import Mapping
from typing import TypeAlias

Agent: TypeAlias = dict[str, str]

FIELDS = (
    "kind",
    "session_id",
    "run_id",
    "runtime",
    "model",
    "state",
    "activity",
    "task",
    "repository",
)
STATES = {
    "session": ("live", "parked"),
    "run": ("running", "completed", "failed", "timeout", "abandoned"),
}
# In the order in which they are shown, and kept when some must be cut.
ACTIVITIES = ("blocked", "working", "idle", "unknown", "done")
MAX_TEXT_BYTES = 256

_DOT_SEGMENT = r"[/:]\.\.?(?:/|\Z)"
# A model's name may follow a provider's, so a location can start after any colon.
_LOCATIONS = (
    _DOT_SEGMENT,
    r":/",  # C:/Users, https://host, ollama:/home
    r"(?:\A|:)[A-Za-z]:.*[./]",  # C:m.gguf
    r"(?:\A|:)(?i:https?|wss?|s?ftp|ssh|file|mailto|data):",
    r":[0-9]+/",  # host:8080/path
    r":[^/@]+@[^/]*[/:]",  # user:password@host/path
    r"@[A-Za-z0-9.-]+\.[A-Za-z]{2,}(?:[/:]|\Z)",  # git@host.example:owner/name
)

_ID = r"[A-Za-z0-9._:-]{1,64}"
_MODEL = r"[A-Za-z0-9][A-Za-z0-9._:/@+\[\]-]{0,63}"
_TASK = r"[A-Za-z0-9][A-Za-z0-9._/-]{0,255}"
_REPOSITORY = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}/[A-Za-z0-9._-]{1,100}"


def _rule(shape: str, *never: str) -> re.Pattern[str]:
    # The shape comes first, so that a long value fails before it is searched.
    return re.compile(rf"(?={shape}\Z)(?!.*?(?:{'|'.join(never)})).*" if never else shape)


_RULES = {
    "kind": _rule("|".join(STATES)),
    "session_id": _rule(_ID),
    "run_id": _rule(_ID),
    "runtime": _rule(_ID),
    "model": _rule(_MODEL, *_LOCATIONS),
    "state": _rule("|".join(state for states in STATES.values() for state in states)),
    "activity": _rule("|".join(ACTIVITIES)),
    "task": _rule(_TASK, _DOT_SEGMENT),
    "repository": _rule(_REPOSITORY, _DOT_SEGMENT),
}
_IDS = ("session_id", "run_id")

_UNSAFE_RUNES = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
_UNSAFE_TEXT = _UNSAFE_RUNES | {"Co", "Cn", "Zs"}
_REPLACEMENT_AND_BLANKS = frozenset("\ufffd\u2800\u115f\u1160\u3164\uffa0")


def clean(record: object) -> Agent | None:
    """All nine fields, with each one that fails blanked; None if an identifying one fails."""
    if not isinstance(record, Mapping):
        return None
    agent = dict.fromkeys(FIELDS, "")
    try:
        for field, rule in _RULES.items():
            value = record.get(field)
            if isinstance(value, str) and (match := rule.fullmatch(value)):
                agent[field] = match[0]
            elif field in _IDS and value not in (None, ""):
                return None
    except Exception:
        # A record that cannot even be read has failed.
        return None
    return agent if agent["state"] in STATES.get(agent["kind"], ()) else None


def is_task_name(value: object) -> bool:
    return isinstance(value, str) and _RULES["task"].fullmatch(value) is not None


def unsafe_rune(char: str) -> bool:
    """Whether a character can steer a terminal, reorder text, break a line or fail to encode."""
    return unicodedata.category(char) in _UNSAFE_RUNES


def unsafe_text(char: str) -> bool:
    """Whether a character is an unsafe rune, or one that a reader cannot see or tell apart."""
    if char in _REPLACEMENT_AND_BLANKS:
        return True
    return char != " " and unicodedata.category(char) in _UNSAFE_TEXT


def is_free_text(value: object) -> bool:
    """Whether a value can serve as a label, such as a machine's name."""
    return (
        isinstance(value, str)
        and len(value) <= MAX_TEXT_BYTES
        and not any(map(unsafe_text, value))
        and len(value.encode()) <= MAX_TEXT_BYTES
    )


def is_name(value: object) -> bool:
    """Whether a value can name a machine or a reader: free text that starts and ends visibly."""
    return isinstance(value, str) and is_free_text(value) and value == value.strip() != ""


def composed(name: str) -> str:
    """One spelling for a name with accents, whichever system it was typed on."""
    return unicodedata.normalize("NFC", name)


NAME_RULE = (
    f"1 to {MAX_TEXT_BYTES} UTF-8 bytes of visible characters, with plain spaces only between them"
)


def activity_of(agent: Agent) -> str:
    return agent["activity"] or "unknown"


def urgency(agent: Agent) -> int:
    return ACTIVITIES.index(activity_of(agent))
