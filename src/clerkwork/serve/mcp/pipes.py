"""Messages over two pipes, on the event loop.

The SDK's own stdio passes each call through three threads and two tasks. That adds more than half
to the processor time of a journalled call, which would then cost twice that of the SDK's server.
"""

import asyncio
import json
import os
from typing import Any, Self

from mcp import types
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

LONGEST_MESSAGE = 64 * 1024 * 1024


class Pipes:
    """Both of the streams that the SDK's server runs on."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def open(cls, incoming: int, outgoing: int) -> Self:
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(LONGEST_MESSAGE)
        await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(incoming, "rb", 0)
        )
        transport, protocol = await loop.connect_write_pipe(
            asyncio.streams.FlowControlMixin, os.fdopen(outgoing, "wb", 0)
        )
        # With no allowance, `drain` returns only once the client has the whole message.
        transport.set_write_buffer_limits(0)
        return cls(reader, asyncio.StreamWriter(transport, protocol, None, loop))

    async def receive(self) -> SessionMessage:
        while True:
            try:
                if not (line := await self._reader.readline()):
                    raise StopAsyncIteration
                return SessionMessage(
                    types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                )
            except ValidationError:
                if line.strip():
                    await self._refuse(_id_in(line), "That is not a valid JSON-RPC message.")
            except ValueError:
                await self._refuse(None, f"A message may take {LONGEST_MESSAGE >> 20} MiB at most.")

    async def _refuse(self, id: int | str | None, message: str) -> None:
        error = types.ErrorData(
            code=types.PARSE_ERROR if id is None else types.INVALID_REQUEST, message=message
        )
        await self.send(SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=id, error=error)))

    async def send(self, item: SessionMessage) -> None:
        text = item.message.model_dump_json(by_alias=True, exclude_unset=True)
        self._writer.write(f"{text}\n".encode())
        try:
            await self._writer.drain()
        except ConnectionError:
            self._reader.feed_eof()

    __anext__ = receive

    def __aiter__(self) -> Self:
        return self

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: Any) -> None:
        """The pipes close with the process."""

    aclose = __aexit__


def _id_in(line: bytes) -> int | str | None:
    """So that the sender of a broken request is not left waiting. This parser is more lenient."""
    try:
        message = json.loads(line)
        id = message["id"] if "method" in message else None
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return id if type(id) is int or (type(id) is str and id.isprintable()) else None
