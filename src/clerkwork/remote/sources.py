"""Open a server, an API or an agent. The libraries that this takes are imported only then."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from pathlib import Path
from typing import Any, Protocol

from clerkwork.functions.function import Function
from clerkwork.remote.errors import Key
from clerkwork.remote.overlays import Offer, imported
from clerkwork.remote.settings import (
    AgentSettings,
    ApiSettings,
    RemoteSettings,
    ServerSettings,
    read_table,
)

HERE = Path()


class Remote(Protocol):
    """Making one checks its variables and files. Nothing is started or reached before `offers`."""

    async def offers(self) -> list[Offer]: ...

    def offers_at_hand(self) -> list[Offer] | None:
        """The same, if that takes no process and no network."""

    async def aclose(self) -> None: ...


def remote_for(settings: RemoteSettings, key: Key, folder: Path) -> Remote:
    if isinstance(settings, ServerSettings):
        from clerkwork.remote.mcp.tools import McpServer

        return McpServer(settings, key, folder)
    if isinstance(settings, AgentSettings):
        from clerkwork.remote.a2a.agent import RemoteAgent

        return RemoteAgent(settings, key)
    from clerkwork.remote.openapi.service import OpenApiService

    assert isinstance(settings, ApiSettings)  # noqa: S101
    return OpenApiService(settings, key, folder)


@asynccontextmanager
async def _opened(
    kind: type[RemoteSettings], key: Key, table: dict[str, Any], folder: Path
) -> AsyncIterator[list[Function]]:
    if isinstance(settings := read_table(kind, key, table), list):
        raise settings[0]
    async with aclosing(remote_for(settings, key, folder)) as remote:
        yield imported(await remote.offers(), settings, key)


def mcp_functions(name: str, /, **settings: Any) -> AbstractAsyncContextManager[list[Function]]:
    """An MCP server's tools, for the length of a block. Takes the keys of `[mcp.NAME]`."""
    return _opened(ServerSettings, ("mcp", name), settings, HERE)


def openapi_functions(name: str, /, **settings: Any) -> AbstractAsyncContextManager[list[Function]]:
    """An API's operations, for the length of a block. Takes the keys of `[openapi.NAME]`."""
    return _opened(ApiSettings, ("openapi", name), settings, HERE)


def a2a_functions(name: str, /, **settings: Any) -> AbstractAsyncContextManager[list[Function]]:
    """Another agent as one function, for the length of a block. Takes the keys of `[a2a.NAME]`."""
    return _opened(AgentSettings, ("a2a", name), settings, HERE)
