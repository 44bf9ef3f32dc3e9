"""A chat with an agent. Each message is a run, and the conversation is what links them."""

import secrets
from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from clerkwork.clerk.access import acting_for, on_run
from clerkwork.clerk.service import RunService
from clerkwork.errors import UsageError
from clerkwork.forms.question import Question
from clerkwork.functions.calling import Principal
from clerkwork.journal.queries.state import Filter, RunState
from clerkwork.serve.console.controls import Posted
from clerkwork.serve.console.views import page
from clerkwork.serve.http.pages import redirect
from clerkwork.serve.http.parameters import service_of
from clerkwork.serve.http.signin import form_fields
from clerkwork.views.dialogue import DialogueLine, dialogue

TURNS_ON_A_PAGE = 20

router = APIRouter()


class Turn(NamedTuple):
    run: RunState
    lines: list[DialogueLine]
    # The open questions that the viewer may answer.
    questions: list[Question]
    staff: bool


@router.get("/chat")
async def new_chat(request: Request, agent: str = "") -> Response:
    return await chat(request, f"chat-{secrets.token_hex(6)}", agent)


@router.get("/chat/{conversation}")
async def chat(request: Request, conversation: str, agent: str = "", cursor: str = "") -> Response:
    service, who = service_of(request), request.user
    agents = [target.name for target in await service.agents(who)]
    wanted = Filter(
        conversation=conversation, children=False, before=cursor or None, limit=TURNS_ON_A_PAGE
    )
    found, earlier = await service.runs(who, wanted)
    turns = [await _turn(service, who, summary.id) for summary in reversed(found)]
    agent = found[0].name if found else agent or next(iter(agents), "")
    principal = acting_for(who)
    return page(
        request,
        "chat.html",
        conversation=conversation,
        agent=agent,
        agents=agents,
        turns=turns,
        earlier=earlier,
        can_talk=agent in agents
        and all(s.principal == (principal and principal.id) for s in found),
    )


async def _turn(service: RunService, who: Principal, run_id: str) -> Turn:
    run = await service.clerk.get(run_id)
    state = await run.state()
    staff = await service.allows(who, on_run("inspect", state))
    lines = await dialogue(run.clerk.database, run.id, staff=staff, open_now=state.questions)
    return Turn(await service.shown(who, state), lines, await service.theirs(who, state), staff)


@router.post("/chat/{conversation}")
async def send(request: Request, conversation: str) -> Response:
    service, who, posted = service_of(request), request.user, Posted(await form_fields(request))
    if not (text := posted.text("text").strip()):
        raise UsageError("Type a message first.")
    await service.say(who, posted.text("agent"), text, conversation=conversation)
    return redirect(request, f"/chat/{conversation}")
