"""A chat with an agent. Each message is a run, and the conversation is what links them."""

import secrets
from contextlib import suppress
from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from clerkwork.clerk.access import acting_for
from clerkwork.errors import Conflict, UsageError
from clerkwork.journal.queries.state import Filter
from clerkwork.serve.console.controls import Posted
from clerkwork.serve.console.views import page
from clerkwork.serve.http.pages import redirect
from clerkwork.serve.http.parameters import service_of
from clerkwork.serve.http.signin import form_fields, local_path
from clerkwork.views.dialogue import breakdown, in_order_of_time

TURNS_ON_A_PAGE = 20
CONVERSATIONS_ON_A_PAGE = 50
RECENT_CONVERSATIONS = 5

router = APIRouter()


@router.get("/chat")
async def new_chat(request: Request, agent: str = "") -> Response:
    return await chat(request, f"chat-{secrets.token_hex(6)}", agent)


@router.get("/chats")
async def conversations(request: Request, cursor: str = "") -> Response:
    service, who = service_of(request), request.user
    found, older = await service.conversations(who, CONVERSATIONS_ON_A_PAGE, cursor or None)
    return page(request, "chats.html", here="/chat", chats=found, older=older, cursor=cursor)


@router.get("/chat/{conversation}")
async def chat(request: Request, conversation: str, agent: str = "", cursor: str = "") -> Response:
    service, who = service_of(request), request.user
    agents = [target.name for target in await service.agents(who)]
    wanted = Filter(
        conversation=conversation, children=False, before=cursor or None, limit=TURNS_ON_A_PAGE
    )
    found, earlier = await service.runs(who, wanted)
    states = [await (await service.clerk.get(summary.id)).state() for summary in reversed(found)]
    broken = [s.id for s in states if s.status in ("failed", "cancelled") and not s.expired]
    breakdowns = {id: await service.clerk.database.read(breakdown, id) for id in broken}
    retried = [id for id, each in breakdowns.items() if each.was_retried]
    turns = [await service.thread(who, state) for state in states if state.id not in retried]
    agent = found[0].name if found else agent or next(iter(agents), "")
    principal = acting_for(who)
    return page(
        request,
        "chat.html",
        here=f"/chat/{quote(conversation)}",
        agent=agent,
        agents=agents,
        turns=turns,
        passages=in_order_of_time([(turn.state.created, turn.lines) for turn in turns]),
        breakdowns=breakdowns,
        handoff=await service.clerk.handoffs.get(conversation) if found else None,
        earlier=earlier,
        cursor=cursor,
        chats=[] if found else (await service.conversations(who, RECENT_CONVERSATIONS))[0],
        can_talk=agent in agents
        and all(s.principal == (principal and principal.id) for s in found),
    )


@router.post("/chat/{conversation}")
async def send(request: Request, conversation: str) -> Response:
    service, who, posted = service_of(request), request.user, Posted(await form_fields(request))
    if not (text := posted.text("text").strip()):
        raise UsageError("Type a message first.")
    shown = posted.text("shown").split() if "shown" in posted else None
    id = posted.text("id") or None
    await service.say(
        who, posted.text("agent"), text, conversation=conversation, id=id, shown=shown
    )
    return redirect(request, local_path(f"/chat/{conversation}"))


@router.post("/runs/{id}/retry")
async def retry(request: Request, id: str) -> Response:
    # If it was sent twice, or the chat has gone on since, the page shows how things stand.
    with suppress(Conflict):
        await service_of(request).retry(request.user, id)
    return redirect(request, local_path(Posted(await form_fields(request)).text("after")))
