"""Chat with an agent: send a line, read a conversation, follow it and stop a turn."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.datastructures import UploadFile

from clerkwork.clerk.chat import scoped_line_id
from clerkwork.clerk.conversing import check_page_cursor, last_turn
from clerkwork.errors import UsageError
from clerkwork.runs.starting import checked_id
from clerkwork.serve.api import bodies
from clerkwork.serve.api.runs import BRIEFLY, STATE, Wait, state_reply
from clerkwork.serve.api.uploads import checked_attachments
from clerkwork.serve.http.parameters import parsed, parsed_body, service_of
from clerkwork.serve.http.replies import event, json_reply
from clerkwork.views.conversation import TURNS_ON_A_PAGE, ConversationView

Limit = Annotated[int, Query(ge=1, le=200)]
_VIEW: dict[int | str, dict[str, Any]] = {200: {"model": ConversationView}}


def _takes_a_line() -> dict[str, Any]:
    """The route reads its own body, which may be of two kinds, so FastAPI cannot describe it."""
    line = bodies.Line.model_json_schema()
    line["properties"]["attachments"]["items"] = line.pop("$defs")["File"]
    files = {"type": "array", "items": {"type": "string", "format": "binary"}}
    form = line | {"properties": line["properties"] | {"attachments": files}}
    content = {"application/json": {"schema": line}, "multipart/form-data": {"schema": form}}
    return {"requestBody": {"required": True, "content": content}}


router = APIRouter(prefix="/api/conversations", tags=["conversations"])


@router.get("")
async def list_conversations(request: Request, limit: Limit = 50, cursor: str = "") -> Response:
    """The caller's own conversations, the last one used first."""
    if cursor:
        await check_page_cursor(service_of(request), request.user, cursor)
    page, following = await service_of(request).conversations(request.user, limit, cursor or None)
    listed = [
        {
            "id": each.id,
            "agent": each.latest.name,
            "status": each.latest.status,
            "updated": each.latest.updated,
            "opening": each.opening[:200],
        }
        for each in page
    ]
    return json_reply({"conversations": listed, "next": following})


@router.get("/{id}", responses=_VIEW)
async def get_conversation(
    request: Request, id: str, limit: Limit = TURNS_ON_A_PAGE, before: str = ""
) -> Response:
    """The messages of the last `limit` turns, and the open questions that are the caller's."""
    service = service_of(request)
    view = await service.conversation(request.user, id, limit=limit, before=before or None)
    return json_reply(view.to_json())


@router.post("/{id}/messages", responses=STATE, openapi_extra=_takes_a_line())
async def send_line(request: Request, id: str, wait: Wait = BRIEFLY) -> Response:
    """Take a line, which answers the open question or is a new message. Gives its run."""
    line, files = await _line_in(request)
    run = await service_of(request).say(
        request.user,
        line.agent or await _usual_agent(request, id),
        line.text,
        conversation=id,
        attachments=checked_attachments(line.text, files),
        id=None if line.id is None else scoped_line_id(id, checked_id(line.id, "line's id")),
        **line.model_dump(include={"shown", "language", "timezone"}),
    )
    return await state_reply(request, run, wait)


async def _line_in(request: Request) -> tuple[bodies.Line, list[tuple[str, bytes | str]]]:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        line = await parsed_body(request, bodies.Line)
        return line, [(file.name, file.data) for file in line.attachments]
    fields: dict[str, Any] = {}
    files: list[tuple[str, bytes | str]] = []
    async with request.form() as form:
        for name, value in form.multi_items():
            if isinstance(value, UploadFile):
                # A browser sends an empty part for a file input that was left alone.
                if value.filename or value.size:
                    files.append((value.filename or "", await value.read()))
            elif name == "shown":
                fields[name] = [*fields.get(name, ()), *value.split()]
            elif value:
                fields[name] = value
    return parsed(bodies.Line, fields), files


async def _usual_agent(request: Request, conversation: str) -> str:
    service = service_of(request)
    if last := await last_turn(service, request.user, conversation):
        return last.name
    for agent in await service.agents(request.user):
        return agent.name
    raise UsageError("There is no agent here that you may talk to.")


@router.post("/{id}/stop", responses=_VIEW)
async def stop_turn(request: Request, id: str) -> Response:
    """Cancel the last turn, and any other that is at work. Stopping twice is no error."""
    await service_of(request).stop_turn(request.user, id)
    return await get_conversation(request, id)


@router.get("/{id}/events", response_class=EventSourceResponse, status_code=200)
async def follow_conversation(
    request: Request,
    id: str,
    after: str | None = None,
    last_event_id: Annotated[str | None, Header()] = None,
) -> Response:
    """Server-sent events of all its turns, those to come included."""
    service, who, after = service_of(request), request.user, last_event_id or after
    # Looking ahead refuses a stranger or a bad cursor, while the reply can still have a status.
    async with aclosing(service.follow_conversation(who, id, after, until="now")) as so_far:
        await anext(so_far, None)

    async def events() -> AsyncGenerator[ServerSentEvent, None]:
        async with aclosing(service.follow_conversation(who, id, after)) as stream:
            async for told in stream:
                yield event(told.type, told.to_json(), told.cursor)

    return EventSourceResponse(events(), sep="\n")
