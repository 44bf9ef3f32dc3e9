"""From a file or a value to the exchanges in it, whichever format it has."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from clerkwork.errors import UsageError
from clerkwork.explain.traces.exchange import (
    TracedExchange,
    TracedMessage,
    Unreadable,
    text_at,
    well_formed,
)
from clerkwork.explain.traces.messages import is_message
from clerkwork.explain.traces.requests import is_request, read_request
from clerkwork.explain.traces.spans import NO_CONTENT, is_export, read_spans
from clerkwork.text_files import open_text

MOST_CHARACTERS = 64_000_000
_SPACE = re.compile(r"\s*")
_UNKNOWN = (
    "it is not a trace. Give a chat completions, Responses or Anthropic request, the saved messages "
    "of Pydantic AI or LangChain, or OpenTelemetry spans as JSON"
)
_NO_REPLY = "it does not end with the model's reply. Add the wrong reply as its last message"


def load_trace(trace: Any) -> tuple[str, list[TracedExchange]]:
    """Its name and its exchanges, oldest first. Text that begins as JSON does is not a path."""
    is_json = isinstance(trace, str) and trace.lstrip().startswith(("{", "["))
    path = Path(trace) if isinstance(trace, str | os.PathLike) and not is_json else None
    try:
        text = _file_text(path) if path else _value_text(trace)
        if len(text) > MOST_CHARACTERS:
            raise Unreadable(f"it has over {MOST_CHARACTERS:,} characters. Export fewer calls")
        return path.name if path else "trace", _completed(_exchanges(_documents(text)))
    except RecursionError:
        problem = "it is nested too deeply"
    except Unreadable as unreadable:
        problem = str(unreadable)
    raise UsageError(f"{path or 'The trace'} cannot be used: {problem}.")


def _file_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read(MOST_CHARACTERS + 1)


def _value_text(trace: Any) -> str:
    """The SDKs' and frameworks' own message objects are all Pydantic models or dataclasses."""
    if isinstance(trace, str):
        return trace
    try:
        data = trace if isinstance(trace, bytes) else to_json(trace, bytes_mode="base64")
        return data.decode("utf-8-sig")
    except (PydanticSerializationError, UnicodeDecodeError):
        raise Unreadable("it is neither a path nor a value that JSON can hold") from None


def _documents(text: str) -> list[Any]:
    """One value, JSON Lines, or values one after another, as the console exporter prints them."""
    decoder, documents, at = json.JSONDecoder(), [], 0
    while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        try:
            document, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            place = f"line {error.lineno}, column {error.colno}"
            raise Unreadable(f"it is not JSON at {place} ({error.msg})") from None
        except ValueError:
            raise Unreadable("it has a number with thousands of digits") from None
        documents += document if isinstance(document, list) else [document]
    return list(well_formed(documents, text))


def _exchanges(documents: list[Any]) -> list[TracedExchange]:
    if not documents:
        raise Unreadable("it is empty")
    if is_request(documents[0]):
        if not all(map(is_request, documents)):
            raise Unreadable("some of its entries are requests, and some are not")
        return [exchange for document in documents for exchange in read_request(document)]
    if is_message(documents[0]):
        return read_request({"messages": documents})
    if not all(map(is_export, documents)):
        raise Unreadable(_UNKNOWN)
    if not (exchanges := read_spans(documents)):
        raise Unreadable(NO_CONTENT)
    return exchanges


def _completed(exchanges: list[TracedExchange]) -> list[TracedExchange]:
    """Each with all that its model saw. In a log, a request that failed has no reply."""
    earlier: dict[str, TracedExchange] = {}
    for exchange in exchanges:
        if previous := text_at(exchange.parameters, "previous_response_id", "conversation"):
            if previous not in earlier:
                raise Unreadable(
                    "a request goes on from messages that only its provider has. Put those in "
                    "`input`, or log each request with its response"
                )
            kept = [m for m in earlier[previous].messages if m.role != "instructions"]
            exchange.messages[:0] = kept
        earlier[exchange.id] = exchange
        exchange.messages = _paired(exchange.messages)
    answered = [e for e in exchanges if e.messages[1:] and e.messages[-1].role == "reply"]
    if not answered or answered[-1] is not exchanges[-1]:
        raise Unreadable(_NO_REPLY)
    return answered


def _paired(messages: list[TracedMessage]) -> list[TracedMessage]:
    """Give each call an id, and each result that of its call. Without ids, they pair up in order."""
    paired, waiting = [], []
    for place, message in enumerate(messages, 1):
        if message.calls:
            numbered = enumerate(message.calls, 1)
            calls = tuple(replace(c, id=c.id or f"call_{place}_{n}") for n, c in numbered)
            message, waiting = replace(message, calls=calls), [call.id for call in calls]
        elif message.role == "result":
            if (id := message.call or next(iter(waiting), "")) not in waiting:
                raise Unreadable(
                    f"message {place} is a tool's result, and follows no call with its id. "
                    "Add the reply that made the call"
                )
            waiting.remove(id)
            message = replace(message, call=id)
        paired.append(message)
    return paired
