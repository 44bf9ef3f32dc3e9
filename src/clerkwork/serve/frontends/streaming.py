"""A reply of server-sent events whose client is told if it ends before its time."""

import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from pydantic_core import to_json
from sse_starlette import EventSourceResponse
from starlette.types import Message, Receive, Scope, Send

from clerkwork.errors import ClerkworkError

INTERRUPTED = "The connection was interrupted. Nothing is lost: reconnect to see the rest."


def data(*values: Any) -> bytes:
    """An event for each value. JSON has no raw line break, so each is one line."""
    return b"".join([b"data: %b\n\n" % to_json(value) for value in values])


class ChatStream(EventSourceResponse):
    """Clients take a quiet end for a whole reply, so a stopping server sends `if_cut_short`."""

    def __init__(
        self,
        chunks: AsyncGenerator[bytes, None],
        if_cut_short: bytes,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(self._to_the_end(chunks), headers=headers, sep="\n")
        self._last_words = if_cut_short

    async def _to_the_end(self, chunks: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
        try:
            async with aclosing(chunks):
                async for chunk in chunks:
                    if chunk:
                        yield chunk
            self._last_words = b""
        except ClerkworkError as error:
            logging.getLogger("clerkwork").error("A stream failed. %s", error)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_last_words(message: Message) -> None:
            if message["type"] == "http.response.body" and not message.get("more_body"):
                message = {**message, "body": self._last_words}
            await send(message)

        await super().__call__(scope, receive, send_with_last_words)
