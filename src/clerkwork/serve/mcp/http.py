"""Streamable HTTP, to be mounted behind authentication and a check of Host and Origin."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from clerkwork.clerk.service import RunService
from clerkwork.serve.mcp.caller import Caller
from clerkwork.serve.mcp.server import Context, mcp_server

_CALLER = "clerkwork.mcp.caller"


def _caller_of(context: Context) -> Caller:
    caller: Caller = context.request.scope[_CALLER]  # type: ignore[union-attr]
    return caller


@asynccontextmanager
async def open_mcp(
    service: RunService, identify: Callable[[Request], Awaitable[Caller]]
) -> AsyncIterator[ASGIApp]:
    """An ASGI app for one endpoint. Enter and leave the block in the same task."""
    sessions = StreamableHTTPSessionManager(mcp_server(service, _caller_of))

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        caller = await identify(Request(scope))
        # The SDK keeps a session to the user who opened it, if it is told who that is.
        user = AuthenticatedUser(AccessToken(token="", client_id=caller.principal.id, scopes=[]))
        await sessions.handle_request({**scope, "user": user, _CALLER: caller}, receive, send)

    async with sessions.run():
        yield app
