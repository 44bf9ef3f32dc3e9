"""Standard input and output, kept from user code from before it is imported."""

import os
import stat
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from clerkwork.clerk.clerk import Clerk
from clerkwork.clerk.service import RunService
from clerkwork.serve.mcp.caller import Caller

if TYPE_CHECKING:
    from mcp.server.lowlevel.server import Server


class StdioDescriptors(NamedTuple):
    """The process's real input and output."""

    incoming: int
    outgoing: int

    @classmethod
    def claim(cls) -> "StdioDescriptors":
        """From now on, this process and its children read nothing and print to stderr."""
        sys.stdout.flush()
        descriptors = cls(os.dup(0), os.dup(1))
        os.dup2(2, 1)
        os.dup2(nothing := os.open(os.devnull, os.O_RDONLY), 0)
        os.close(nothing)
        return descriptors

    @property
    def is_pipes(self) -> bool:
        """Whether both ends can be made non-blocking, with no effect on stderr."""
        modes = [os.fstat(descriptor).st_mode for descriptor in self]
        pipes = all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in modes)
        return os.name == "posix" and pipes and not os.path.sameopenfile(self.outgoing, 2)


async def serve_stdio(clerk: Clerk, caller: Caller, descriptors: StdioDescriptors) -> None:
    """Serve until the client closes the input."""
    from clerkwork.serve.mcp.server import mcp_server

    await serve_on(mcp_server(RunService(clerk), lambda _: caller), descriptors)


async def serve_on(server: "Server[Any]", descriptors: StdioDescriptors) -> None:
    async with _streams(descriptors) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


@asynccontextmanager
async def _streams(descriptors: StdioDescriptors) -> AsyncIterator[Any]:
    import anyio
    from mcp.server.stdio import stdio_server

    from clerkwork.serve.mcp.pipes import Pipes

    if descriptors.is_pipes:
        pipes = await Pipes.open(*descriptors)
        yield pipes, pipes
        return
    incoming = os.fdopen(descriptors.incoming, encoding="utf-8", errors="replace")
    outgoing = os.fdopen(descriptors.outgoing, "w", encoding="utf-8", newline="\n")
    async with stdio_server(anyio.wrap_file(incoming), anyio.wrap_file(outgoing)) as streams:
        yield streams
