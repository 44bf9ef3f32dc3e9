"""Standard input and output, kept from user code from before it is imported."""

import asyncio
import os
import stat
import sys
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import anyio

from clerkwork.clerk.clerk import Clerk
from clerkwork.serve.mcp.caller import Caller

LONGEST_MESSAGE = 64 * 1024 * 1024


class Wire(NamedTuple):
    """The process's real input and output."""

    incoming: int
    outgoing: int

    @classmethod
    def claim(cls) -> "Wire":
        """From now on, this process and its children read nothing and print to stderr."""
        sys.stdout.flush()
        wire = cls(os.dup(0), os.dup(1))
        os.dup2(2, 1)
        os.dup2(nothing := os.open(os.devnull, os.O_RDONLY), 0)
        os.close(nothing)
        return wire


async def serve_stdio(clerk: Clerk, caller: Caller, wire: Wire) -> None:
    """Serve until the client closes the input."""
    from mcp.server.stdio import stdio_server

    from clerkwork.serve.mcp.server import mcp_server

    server = mcp_server(clerk, lambda _: caller)
    async with stdio_server(*await _files(wire)) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def _files(wire: Wire) -> tuple[Any, Any]:
    modes = [os.fstat(descriptor).st_mode for descriptor in wire]
    shares_stderr = os.path.sameopenfile(wire.outgoing, 2)
    if os.name == "posix" and not shares_stderr and all(map(_is_pipe, modes)):
        pipes = await _Pipes.open(wire)
        return pipes, pipes
    incoming = os.fdopen(wire.incoming, encoding="utf-8", errors="replace")
    outgoing = os.fdopen(wire.outgoing, "w", encoding="utf-8", newline="\n")
    return anyio.wrap_file(incoming), anyio.wrap_file(outgoing)


def _is_pipe(mode: int) -> bool:
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


class _Pipes:
    """What the SDK needs of a file, on the event loop. Its own costs three thread hops a call."""

    def __init__(self, reader: asyncio.StreamReader, outgoing: int) -> None:
        self._reader = reader
        self._outgoing = outgoing

    @classmethod
    async def open(cls, wire: Wire) -> "_Pipes":
        reader = asyncio.StreamReader(LONGEST_MESSAGE)
        await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(wire.incoming, "rb", 0)
        )
        os.set_blocking(wire.outgoing, False)
        return cls(reader, wire.outgoing)

    async def __aiter__(self) -> AsyncIterator[str]:
        while True:
            try:
                if not (line := await self._reader.readline()):
                    return
            except ValueError:
                print(f"A message over {LONGEST_MESSAGE >> 20} MiB was dropped.", file=sys.stderr)
            else:
                yield line.decode(errors="replace")

    async def write(self, text: str) -> None:
        rest = memoryview(text.encode())
        while rest:
            try:
                rest = rest[os.write(self._outgoing, rest) :]
            except BlockingIOError:
                await anyio.wait_writable(self._outgoing)
            except ConnectionError:
                self._reader.feed_eof()
                return

    async def flush(self) -> None:
        """Nothing is buffered."""
