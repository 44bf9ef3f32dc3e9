"""Read a provider's server-sent events, at the cost of one JSON parse for each fragment of text."""

from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpx2
from pydantic_core import from_json, to_json

from clerkwork.agents.models.protocol import UnusableReply


class EventSplitter:
    def __init__(self) -> None:
        self._rest = b""

    def feed(self, received: bytes) -> list[bytes]:
        """The events that are now whole."""
        buffer = self._rest + received
        if b"\r" in buffer:
            buffer = buffer.replace(b"\r\n", b"\n")
        *events, self._rest = buffer.split(b"\n\n")
        return events

    def finish(self) -> list[bytes]:
        """The last event, if the server ended its line but left out the blank one."""
        return self.feed(b"\n")


def data_of(event: bytes) -> bytes:
    """Empty for a comment, which servers send to keep a connection open."""
    if event.startswith(b"data:") and b"\n" not in event:
        return event[5:]
    return b"\n".join([line[5:] for line in event.split(b"\n") if line.startswith(b"data:")])


def refuse_whole_document(model: str, content_type: str) -> None:
    """For a response in which no reply was found. Waiting would not mend its cause."""
    if "html" in content_type:
        raise UnusableReply(
            f"The server of the model {model!r} answered with a web page. Check the base URL, "
            "which often ends in `/v1`, and any proxy that asks for a login."
        )
    if "json" in content_type:
        raise UnusableReply(
            f"The server of the model {model!r} answered with JSON, and not with a stream of "
            "events. Check the base URL, and that the server and any gateway allow streaming."
        )


@dataclass
class Listener:
    """Hears the fragments of the request that the current task makes."""

    on_progress: Callable[[], None]
    on_text: Callable[[str], None]
    # Whether it has, so that the same text is not passed on again when the library reports it.
    has_heard: bool = False
    # Of a successful response that did not call itself a stream.
    other_type: str = ""


listener: ContextVar[Listener | None] = ContextVar("listener", default=None)

# For Responses and for Anthropic: the type of each fragment, and the key that holds its text.
_SPOKEN = {"response.output_text.delta": "delta", "text_delta": "text"}
_FRAGMENTS = _SPOKEN | {
    "response.function_call_arguments.delta": "delta",
    "response.reasoning_summary_text.delta": "delta",
    "input_json_delta": "partial_json",
    "thinking_delta": "thinking",
}
_PLACE = ("index", "item_id", "content_index", "summary_index")


async def join_fragments(response: httpx2.Response) -> None:
    """A response hook. The SDK and pydantic-ai then see one fragment for each part of a reply.

    They spend about a tenth of a millisecond on every event, so the listener is told directly.
    """
    if not response.is_success or not (hearing := listener.get()):
        return
    if "text/event-stream" not in (content_type := response.headers.get("content-type", "")):
        hearing.other_type = content_type
    else:
        original = httpx2.Response(200, headers=response.headers, stream=response.stream)
        response.headers.pop("content-encoding", None)
        response.stream = _JoinedStream(original, hearing)


class _JoinedStream(httpx2.AsyncByteStream):
    def __init__(self, original: httpx2.Response, hearing: Listener) -> None:
        self._original = original
        self._hearing = hearing
        self._first: dict[str, Any] = {}
        self._place: list[Any] = []
        self._texts: list[str] = []

    async def __aiter__(self) -> AsyncIterator[bytes]:
        splitter = EventSplitter()
        async for received in self._original.aiter_bytes():
            if passed := b"".join([self._passed(event) for event in splitter.feed(received)]):
                yield passed
        yield b"".join([self._passed(event) for event in splitter.finish()]) + self._joined()

    async def aclose(self) -> None:
        await self._original.aclose()

    def _passed(self, event: bytes) -> bytes:
        try:
            data = from_json(data_of(event))
            holder = _holder(data)
            text = holder[_FRAGMENTS[kind := holder["type"]]] + ""
        except (ValueError, LookupError, TypeError):
            return self._joined() + event + b"\n\n"
        passed = b""
        if (place := [kind, *map(data.get, _PLACE)]) != self._place:
            passed, self._place, self._first = self._joined(), place, data
        self._texts.append(text)
        self._hearing.on_progress()
        if text and kind in _SPOKEN:
            self._hearing.has_heard = True
            self._hearing.on_text(text)
        return passed

    def _joined(self) -> bytes:
        if not self._texts:
            return b""
        holder = _holder(self._first)
        holder[_FRAGMENTS[holder["type"]]] = "".join(self._texts)
        self._texts, self._place = [], []
        return b"event: %s\ndata: %s\n\n" % (self._first["type"].encode(), to_json(self._first))


def _holder(data: Any) -> Any:
    return data["delta"] if data["type"] == "content_block_delta" else data
