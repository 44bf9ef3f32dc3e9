"""What every format of trace is read into, and checked access to the JSON that it is read from."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from clerkwork.agents.prompt.pieces import Call, Tool

Role: TypeAlias = Literal["instructions", "message", "attachment", "reply", "result"]


class Unreadable(Exception):
    """The message says what is wrong, and quotes none of the conversation."""


@dataclass(frozen=True)
class TracedMessage:
    role: Role
    text: str = ""
    calls: tuple[Call, ...] = ()
    # For a result: the id of its call.
    call: str = ""
    # For an attachment: its type, and its bytes in base64.
    media_type: str = ""
    data: str = ""


@dataclass
class TracedExchange:
    """One request, whose last message is the model's reply."""

    messages: list[TracedMessage]
    tools: Sequence[Tool] = ()
    # As the trace names them.
    parameters: dict[str, Any] = field(default_factory=dict)
    model: str = ""
    provider: str = ""
    # The reply's id, by which a later request may go on from it.
    id: str = ""
    # The kinds of content that cannot be replayed.
    skipped: set[str] = field(default_factory=set)


def well_formed(value: Any, source: str) -> Any:
    """JSON can spell half of a surrogate pair, which nothing can print or send."""
    if not re.search(r"\\u[dD][89a-fA-F]", source):
        return value
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def first(mapping: dict[str, Any], *keys: str) -> Any:
    """The value of the first of these keys that has one."""
    return next((mapping[key] for key in keys if mapping.get(key) is not None), None)


def text_at(mapping: dict[str, Any], *keys: str) -> str:
    value = first(mapping, *keys)
    return str(value) if isinstance(value, str | int) else ""


def object_at(mapping: dict[str, Any], *keys: str) -> dict[str, Any]:
    value = first(mapping, *keys)
    return value if isinstance(value, dict) else {}


def objects_in(value: Any, what: str) -> list[dict[str, Any]]:
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise Unreadable(f"`{what}` is not a list of objects")
    return value
