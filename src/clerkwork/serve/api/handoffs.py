"""What staff do with a conversation that was handed to them."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from clerkwork.serve.api.bodies import ReplyId, RequestBody
from clerkwork.serve.http.parameters import Cursor, service_of
from clerkwork.serve.http.replies import json_reply

router = APIRouter(prefix="/api", tags=["handoffs"])


class _FromStaff(RequestBody):
    id: ReplyId = None
    take_over: bool = Field(False, description="Go on although a colleague has replied.")


class StaffReply(_FromStaff):
    text: str


class HandBack(_FromStaff):
    note: str = Field("", description="For the agent's model. The person does not see it.")


@router.get("/handoffs")
async def list_handoffs(
    request: Request, cursor: Cursor = 0, limit: Annotated[int, Query(ge=1, le=1000)] = 50
) -> Response:
    """`{"conversations", "next"}`: those that are with the caller's roles, oldest first."""
    page, following = await service_of(request).staff.inbox(request.user, limit, cursor)
    return json_reply({"conversations": [each.to_json() for each in page], "next": following})


@router.post("/conversations/{conversation}/replies")
async def reply_as_staff(request: Request, conversation: str, body: StaffReply) -> Response:
    """Write to the person. `{"run"}` is the id of the run that records it."""
    run = await service_of(request).staff.reply(request.user, conversation, **dict(body))
    return json_reply({"run": run.id})


@router.post("/conversations/{conversation}/hand-back")
async def hand_back(request: Request, conversation: str, body: HandBack | None = None) -> Response:
    """Let the agent answer the person's next message."""
    run = await service_of(request).staff.hand_back(request.user, conversation, **dict(body or {}))
    return json_reply({"run": run.id})
