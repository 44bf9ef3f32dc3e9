"""`/a2a` and the agent card, behind the same guard and the same permissions as the API."""

import asyncio
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from fastapi import APIRouter, Request, Response

from clerkwork.errors import MissingExtra

router = APIRouter(include_in_schema=False)


@router.get("/.well-known/agent-card.json")
async def agent_card(request: Request) -> Response:
    response: Response = await (await _server(request)).card(request)
    return response


@router.post("/a2a")
async def json_rpc(request: Request) -> Response:
    response: Response = await (await _server(request)).dispatch(request)
    return response


async def _server(request: Request) -> ModuleType:
    """The SDK is an extra, and slow to import."""
    state = request.app.state
    if not hasattr(state, "a2a"):
        if find_spec("a2a") is None:
            raise MissingExtra("a2a", "A2A")
        state.a2a = await asyncio.to_thread(import_module, "clerkwork.serve.a2a.server")
    module: ModuleType = state.a2a
    return module
