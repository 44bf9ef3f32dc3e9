"""`/mcp`: the MCP server, behind the same guard and the same permissions as the API."""

import asyncio
from contextvars import Context
from importlib import import_module

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from clerkwork.forms.question import Question
from clerkwork.journal.queries.tables import get_run
from clerkwork.serve.access import Action
from clerkwork.serve.http.pages import base_url
from clerkwork.serve.mcp import caller
from clerkwork.serve.service import RunService, acting_for, on_run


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
        async with http.open_mcp(self._service.clerk, self._identify) as app:
            ready.set_result(app)
            async with self._service.waits.at_most(None):
                await asyncio.Future()

    async def _identify(self, request: Request) -> caller.Caller:
        service, who, base = self._service, request.user, base_url(request)

        async def allows(
            verb: caller.Verb, target: str, run_id: str | None, question: Question | None
        ) -> bool:
            if run_id is None:
                return await service.allows(
                    who, Action(verb, target, service.clerk.target(target).kind)
                )
            run = await service.clerk.database.read(get_run, run_id)
            return await service.allows(who, on_run(verb, run, question))

        return caller.Caller(acting_for(who), link=lambda id: f"{base}/runs/{id}", allows=allows)
