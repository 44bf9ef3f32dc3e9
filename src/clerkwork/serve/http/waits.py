"""Replies that wait: long polls and server-sent events. All of them end when the server stops."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

# Proxies drop a connection that stays silent for much longer than this, in seconds.
HEARTBEAT = 15.0
# An error that comes this soon after the request still gets its own status.
HEADERS_WAIT = 0.25


class OpenWaits:
    def __init__(self) -> None:
        self.ended = False
        self._limits: set[asyncio.Timeout] = set()

    @asynccontextmanager
    async def at_most(self, seconds: float | None) -> AsyncIterator[asyncio.Timeout]:
        """Leave the block quietly when the time is up, or at `end`."""
        limit = asyncio.timeout(0 if self.ended else seconds)
        try:
            async with limit:
                self._limits.add(limit)
                yield limit
        except TimeoutError:
            if not limit.expired():
                raise
        finally:
            self._limits.discard(limit)

    def end(self) -> None:
        self.ended = True
        for limit in self._limits:
            _expire(limit)


def _expire(limit: asyncio.Timeout) -> None:
    if not limit.expired():
        limit.reschedule(0)


def event(name: str, data: Any = None, id: str | None = None) -> bytes:
    head = f"id: {id}\n" if id else ""
    return f"{head}event: {name}\ndata: ".encode() + to_json(data) + b"\n\n"


class EventStream(Response):
    """Takes the next event only when the last has gone out, so a slow reader holds nothing up."""

    media_type = "text/event-stream"

    def __init__(self, events: AsyncGenerator[bytes, None], waits: OpenWaits) -> None:
        self.status_code, self.background = 200, None
        self.init_headers({"x-accel-buffering": "no"})
        self._events = events
        self._waits = waits
        self._started = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._events) as events, self._waits.at_most(None) as limit:
            keeper = asyncio.create_task(self._keep_open(receive, send, limit))
            try:
                async for chunk in events:
                    await self._write(send, chunk)
            finally:
                keeper.cancel()
        if self._started or limit.expired():
            await self._write(send, b"", more=False)
        else:
            # The reader has had every event. This status tells an EventSource not to come back.
            await Response(status_code=204)(scope, receive, send)

    async def _write(self, send: Send, chunk: bytes, *, more: bool = True) -> None:
        if not self._started:
            self._started = True
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": chunk, "more_body": more})

    async def _keep_open(self, receive: Receive, send: Send, limit: asyncio.Timeout) -> None:
        pause = HEADERS_WAIT
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    while (await receive())["type"] != "http.disconnect":
                        pass
                return _expire(limit)
            await self._write(send, b":\n\n")
            pause = HEARTBEAT
