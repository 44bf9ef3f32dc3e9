"""The routes that front ends call."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from sse_starlette import EventSourceResponse

from clerkwork.serve.frontends import ai_sdk, ui_messages
from clerkwork.serve.frontends.exchange import Exchange
from clerkwork.serve.http.parameters import parsed_body, service_of
from clerkwork.serve.http.replies import json_reply

Sdk = Annotated[int, Query(ge=6, description="The major version of the client's `ai` package.")]

router = APIRouter(prefix="/api/agents/{name}", tags=["front ends"])


async def _exchange(request: Request, agent: str, conversation: str) -> Exchange:
    exchange = Exchange(service_of(request), request.user, agent, conversation)
    await exchange.admit()
    return exchange


@router.post("/ai-sdk", response_class=EventSourceResponse, status_code=200)
async def ai_sdk_send(
    request: Request, name: str, body: ui_messages.ChatRequest, sdk: Sdk = 6
) -> Response:
    """Take a message or an answer from `useChat`, and reply with a UI message stream."""
    return await ai_sdk.respond(await _exchange(request, name, body.id), body, sdk)


@router.get("/ai-sdk/{id}/stream", response_class=EventSourceResponse, status_code=200)
async def ai_sdk_resume(request: Request, name: str, id: str, sdk: Sdk = 6) -> Response:
    """The reply to the person's last line, from its start. It is 204 before the first line."""
    return await ai_sdk.resume(await _exchange(request, name, id), sdk)


@router.get("/ai-sdk/{id}")
async def ai_sdk_history(request: Request, name: str, id: str) -> Response:
    """The conversation as the `messages` that `useChat` starts with."""
    view = await (await _exchange(request, name, id)).view()
    return json_reply(ui_messages.history(view) if view else [])


@router.post("/ag-ui", response_class=EventSourceResponse, status_code=200)
async def ag_ui_run(request: Request, name: str) -> Response:
    """Take AG-UI's `RunAgentInput`, and reply with its events."""
    # The protocol's models take a while to build, which other servers are spared.
    from ag_ui.core import RunAgentInput

    from clerkwork.serve.frontends import ag_ui

    body = await parsed_body(request, RunAgentInput)
    return await ag_ui.respond(await _exchange(request, name, body.thread_id), body)
