"""What a caller's message holds: an agent's arguments, or a reply to a question."""

import base64
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from a2a import types
from a2a.utils.errors import ContentTypeNotSupportedError

from clerkwork.agents.definition.attachments import MEDIA_TYPES
from clerkwork.errors import UsageError
from clerkwork.journal.encoding import dumps
from clerkwork.remote.a2a.values import QUESTION_KEY, from_value, is_exact

OUTPUT_MODES = ["text/plain", "application/json"]
_ATTACHED = sorted(set(MEDIA_TYPES.values()))
INPUT_MODES = [*OUTPUT_MODES, *_ATTACHED]


class Reply(NamedTuple):
    # A line is read as one in a chat is. A value is taken as it is.
    kind: Literal["line", "value", "decline"]
    value: Any
    # The id of the question, if the message names it.
    question: str | None


def arguments_in(message: types.Message) -> dict[str, Any]:
    files = [_attachment(part) for part in message.parts if part.HasField("raw")]
    text = _text_of([part for part in message.parts if not part.HasField("raw")])
    if not (text.strip() or files):
        raise UsageError("The message is empty. Give it a part with text, data or a file.")
    return {"message": text} | ({"attachments": files} if files else {})


def reply_in(message: types.Message, asked: Collection[str]) -> Reply:
    """A client that sends only text can begin it with the id of a question that was `asked`."""
    named = str(message.metadata[QUESTION_KEY]) if QUESTION_KEY in message.metadata else None
    data: Any = _data_of(message.parts[0]) if len(message.parts) == 1 else None
    match data:
        case {"reply": value} if len(data) == 1:
            return Reply("value", value, named)
        case {"decline": str() as reason} if len(data) == 1:
            return Reply("decline", reason, named)
    text = _text_of(list(message.parts))
    first, colon, rest = text.partition(":")
    if colon and first.strip() in asked:
        return Reply("line", rest.strip(), first.strip())
    return Reply("line", text, named)


def _data_of(part: types.Part) -> Any:
    if not is_exact(data := from_value(part.data)):
        raise UsageError(
            "A data part holds a number so large that it may have lost digits. Send it as a string."
        )
    return data


def _text_of(parts: list[types.Part]) -> str:
    if any(part.HasField("url") for part in parts):
        raise ContentTypeNotSupportedError("This agent fetches no URL. Send the file's bytes.")
    if any(part.HasField("raw") for part in parts):
        raise ContentTypeNotSupportedError("An answer holds no file. Send it in a new task.")
    return "\n".join(dumps(_data_of(p)) if p.HasField("data") else p.text for p in parts)


def _attachment(part: types.Part) -> dict[str, str]:
    if (media_type := part.media_type.partition(";")[0].strip().lower()) not in _ATTACHED:
        raise ContentTypeNotSupportedError(
            f"A file's `mediaType` is one of {', '.join(_ATTACHED)}."
        )
    encoded = base64.b64encode(part.raw).decode()
    return {"name": part.filename, "media_type": media_type, "data": encoded}
