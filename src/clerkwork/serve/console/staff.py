"""The page on which staff talk to a person whose conversation was handed to them."""

from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from clerkwork.serve.console.controls import Posted
from clerkwork.serve.console.views import page
from clerkwork.serve.http.pages import redirect
from clerkwork.serve.http.parameters import service_of
from clerkwork.serve.http.signin import form_fields, local_path

router = APIRouter()


@router.get("/handoffs/{conversation}")
async def held_conversation(request: Request, conversation: str, cursor: str = "") -> Response:
    service, who = service_of(request), request.user
    if not (held := await service.staff.holding(who, conversation)):
        return redirect(request, "/inbox")
    view = await service.conversation(who, conversation, before=cursor or None)
    path = f"/handoffs/{quote(conversation)}"
    return page(request, "staff.html", here="/inbox", path=path, held=held, view=view, me=who.id)


@router.post("/handoffs/{conversation}")
async def reply(request: Request, conversation: str) -> Response:
    posted = Posted(await form_fields(request))
    await service_of(request).staff.reply(
        request.user,
        conversation,
        posted.text("text").strip(),
        id=posted.text("id") or None,
        take_over="take_over" in posted,
    )
    return redirect(request, local_path(f"/handoffs/{conversation}"))


@router.post("/handoffs/{conversation}/back")
async def hand_back(request: Request, conversation: str) -> Response:
    posted = Posted(await form_fields(request))
    await service_of(request).staff.hand_back(
        request.user,
        conversation,
        posted.text("note"),
        id=posted.text("id") or None,
        take_over="take_over" in posted,
    )
    return redirect(request, "/inbox")
