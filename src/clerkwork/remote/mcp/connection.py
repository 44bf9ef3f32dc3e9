"""One session with a server: reach it, list its tools, and notice when it is gone."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version
from typing import Any

import anyio
import httpx2
from mcp import Client, ClientSession, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import ValidationError

from clerkwork.remote.content import LARGEST_REPLY
from clerkwork.remote.errors import RemoteError
from clerkwork.remote.mcp.address import Endpoint, Process
from clerkwork.remote.mcp.open_calls import OpenCalls

MOST_PAGES = 1000


class HttpStatus(httpx2.RequestError):
    """The SDK reports every HTTP error alike, so the ones that matter are raised as this."""

    def __init__(self, status: int) -> None:
        hint = " Check the credentials in `headers`." if status in (401, 403) else ""
        super().__init__(f"It answered with HTTP {status}.{hint}")
        self.status = status


async def _check_status(response: httpx2.Response) -> None:
    if response.request.method == "POST" and response.status_code in (401, 403, 429, 502, 503, 504):
        raise HttpStatus(response.status_code)


class McpConnection:
    """A task of its own holds the SDK's context, which must be left where it was entered."""

    session: ClientSession
    tools: list[types.Tool]

    def __init__(self, address: Process | Endpoint, *, handshake: bool) -> None:
        self.open_calls = OpenCalls()
        self.alive = True
        self._address = address
        self._handshake = handshake
        self._leaving = asyncio.Event()
        self._ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._hold())

    @classmethod
    async def open(cls, address: Process | Endpoint, timeout: float) -> "McpConnection":
        try:
            async with asyncio.timeout(timeout):
                try:
                    return await cls(address, handshake=False)._once_ready()
                except ConnectionClosedError:
                    # Some older servers quit when the first message is not `initialize`.
                    return await cls(address, handshake=True)._once_ready()
        except TimeoutError:
            cause = (
                f"It did not answer in {timeout:g} seconds. Raise `start_timeout` if it is slow."
            )
        except Exception as error:
            cause = _cause(error, address)
        raise RemoteError(f"The server cannot be reached. {cause}", retryable=True)

    async def _once_ready(self) -> "McpConnection":
        try:
            await self._ready
        except BaseException:
            if self._ready.cancelled():
                self._task.cancel()
            await asyncio.wait([self._task])
            raise
        return self

    async def _hold(self) -> None:
        client = Client(
            self._transport(),
            mode="legacy" if self._handshake else "auto",
            client_info=types.Implementation(name="clerkwork", version=version("clerkwork")),
            elicitation_callback=self.open_calls.elicited,
            # A tool that has run must not be reported as failed for a flaw in its own schema.
            validate_tool_results=False,
            cache=None,
        )
        try:
            async with client:
                self.session, self.tools = client.session, await _all_tools(client)
                self._ready.set_result(None)
                await self._leaving.wait()
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if not self._ready.done():
                self._ready.set_exception(error)
        finally:
            self.alive = False

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        """The SDK's transport, watched so that no call is sent to a server that has ended."""
        async with AsyncExitStack() as stack:
            incoming, outgoing = await stack.enter_async_context(await self._streams(stack))
            send, receive = anyio.create_memory_object_stream[Any]()

            async def relay() -> None:
                with send:
                    async for message in incoming:
                        await send.send(message)
                    self.alive = False

            relaying = asyncio.create_task(relay())
            try:
                yield receive, outgoing
            finally:
                relaying.cancel()
                relaying.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def _streams(self, stack: AsyncExitStack) -> Any:
        address = self._address
        if isinstance(address, Process):
            parameters = StdioServerParameters(**address._asdict())
            return stdio_client(parameters, errlog=sys.__stderr__ or sys.stderr)
        if address.sse:
            return sse_client(address.url, headers=address.headers)
        # Calls keep their own time, and one that waits for a person may stay silent for long.
        http = httpx2.AsyncClient(
            headers=address.headers,
            timeout=httpx2.Timeout(30, read=None, pool=None),
            limits=httpx2.Limits(max_connections=None),
            event_hooks={"response": [_check_status]},
        )
        return streamable_http_client(
            address.url,
            http_client=await stack.enter_async_context(http),
            max_sse_event_size=LARGEST_REPLY,
            keep_open_on_network_error=True,
        )

    async def close(self) -> None:
        self._leaving.set()
        if not (await asyncio.wait([self._task], timeout=10))[0]:
            self._task.cancel()
        self.open_calls.drop_all()


async def _all_tools(client: Client) -> list[types.Tool]:
    if client.server_capabilities.tools is None:
        return []
    tools: dict[str, types.Tool] = {}
    cursor = None
    for _ in range(MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if (cursor := page.next_cursor) is None or (not cursor and not page.tools):
            return list(tools.values())
    raise RemoteError(f"Its list of tools has not ended after {MOST_PAGES} pages.")


def _cause(error: BaseException, address: Process | Endpoint) -> str:
    if isinstance(error, ConnectionClosedError) and isinstance(address, Process):
        return f"`{address.command}` ended before it answered. Run it by hand to see why."
    if isinstance(error, OSError) and isinstance(address, Process):
        return (
            f"`{address.command}` cannot be started: {error.strerror}. Check `command` and `cwd`."
        )
    if isinstance(error, ConnectionClosedError):
        error = error.__cause__ or error
    if isinstance(error, ValidationError):
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"]))
        return f"Its reply breaks the protocol at `{place}`: {first['msg']}."
    if isinstance(error, HttpStatus | RemoteError):
        return str(error)
    hint = " Check `url`." if isinstance(address, Endpoint) else ""
    return f"{str(error).rstrip('.') or type(error).__name__}.{hint}"
