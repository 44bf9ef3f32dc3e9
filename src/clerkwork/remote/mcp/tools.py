"""A server and its tools. The SDK is imported when the server is first reached."""

import asyncio
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clerkwork.errors import OutcomeUnknown
from clerkwork.functions.calling import CallContext
from clerkwork.functions.function import Body
from clerkwork.remote.content import CONTINUE_TOOL_NAME
from clerkwork.remote.credentials import Credentials
from clerkwork.remote.errors import Key, RemoteError, RemoteSetupError
from clerkwork.remote.mcp.address import address_of
from clerkwork.remote.mcp.elicitation import Replies
from clerkwork.remote.overlays import Offer
from clerkwork.remote.settings import ServerSettings

if TYPE_CHECKING:
    from mcp.types import Tool

    from clerkwork.remote.mcp.connection import McpConnection


class McpServer:
    """Starts the server again, or reconnects, whenever a call finds it gone."""

    def __init__(self, settings: ServerSettings, key: Key, folder: Path) -> None:
        self._settings = settings
        self._key = key
        self._credentials = Credentials()
        self._address = address_of(settings, key, folder.resolve(), self._credentials)
        self._connection: McpConnection | None = None
        self._connecting = asyncio.Lock()
        self._closed = False

    async def offers(self) -> list[Offer]:
        self._credentials.guard_logs()
        try:
            connection = await self._connected()
        except RemoteError as error:
            raise RemoteSetupError(self._key, self._credentials.scrub(str(error))) from None
        return [self._offer(tool) for tool in connection.tools if _is_callable(tool)]

    def offers_at_hand(self) -> None:
        """Only the server can tell."""

    def _offer(self, tool: "Tool") -> Offer:
        def prepare() -> tuple[dict[str, Any], Body]:
            return self._credentials.scrub(tool.input_schema), partial(self._call, tool.name)

        hints = tool.annotations
        idempotent = bool(hints and (hints.read_only_hint or hints.idempotent_hint))
        description = self._credentials.scrub(tool.description or tool.title or "")
        return Offer(tool.name, description, idempotent, prepare)

    async def _connected(self) -> "McpConnection":
        from clerkwork.remote.mcp.connection import McpConnection

        async with self._connecting:
            if self._closed:
                raise RemoteError("The server has been closed. Call it inside its `async with`.")
            if self._connection and not self._connection.alive:
                await self._connection.close()
                self._connection = None
            if self._connection is None:
                self._connection = await McpConnection.open(
                    self._address, self._settings.start_timeout
                )
            return self._connection

    async def _call(self, tool: str, values: dict[str, Any], call: CallContext) -> Any:
        from clerkwork.remote.mcp.calling import SessionLost, call_tool

        scrub, replies = self._credentials.scrub, Replies(tool, call, self._credentials)
        attempt = partial(call_tool, tool, values, call.idempotency_key, replies)
        try:
            try:
                return scrub(await attempt(await self._connected(), self._settings.timeout))
            except SessionLost:
                return scrub(await attempt(await self._connected(), self._settings.timeout))
        except (RemoteError, OutcomeUnknown) as error:
            error.args = (scrub(str(error)),)
            raise error from None

    async def aclose(self) -> None:
        self._closed = True
        if self._connection:
            await self._connection.close()
        self._credentials.release_logs()


def _is_callable(tool: "Tool") -> bool:
    only_as_task = tool.execution is not None and tool.execution.task_support == "required"
    return not only_as_task and tool.name != CONTINUE_TOOL_NAME
