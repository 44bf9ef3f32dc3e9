"""`/mcp`: the MCP server, behind the same guard and the same permissions as the API."""

import asyncio
from contextvars import Context
from importlib import import_module

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from clerkwork.clerk.access import acting_for
from clerkwork.clerk.service import RunService
from clerkwork.serve.http.pages import base_url
from clerkwork.serve.mcp.caller import Caller


class McpEndpoint:
    """It starts on first use: the SDK is slow to import, and a mounted app gets no lifespan."""

    def __init__(self, service: RunService) -> None:
        self._service = service
        self._app: asyncio.Future[ASGIApp] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._app is None:
            self._app = asyncio.get_running_loop().create_future()
            self._keeper = asyncio.create_task(self._keep_open(self._app), context=Context())
        await (await asyncio.shield(self._app))(scope, receive, send)

    async def _keep_open(self, ready: asyncio.Future[ASGIApp]) -> None:
        http = await asyncio.to_thread(import_module, "clerkwork.serve.mcp.http")
        async with http.open_mcp(self._service, _identify) as app:
            ready.set_result(app)
            async with self._service.waits.at_most(None):
                await asyncio.Future()


async def _identify(request: Request) -> Caller:
    who, base = request.user, base_url(request)
    return Caller(acting_for(who), user=who, link=lambda id: f"{base}/runs/{id}")
