"""The inbox, and the pages on which staff and outsiders answer a run's questions."""

from dataclasses import replace

from fastapi import APIRouter, Request, Response

from clerkwork.clerk.links import PATH as LINK_PATH
from clerkwork.clerk.run import Run
from clerkwork.clerk.staff import HeldConversation
from clerkwork.errors import Conflict, UsageError
from clerkwork.forms.question import SKIP, Question
from clerkwork.functions.calling import Principal
from clerkwork.serve.console import text
from clerkwork.serve.console.controls import Posted, control_for
from clerkwork.serve.console.views import page, until_next_question
from clerkwork.serve.http import links
from clerkwork.serve.http.pages import here, redirect
from clerkwork.serve.http.parameters import Cursor, service_of
from clerkwork.serve.http.signin import form_fields, local_path
from clerkwork.views.dialogue import ClosedQuestion, closed_questions, setbacks_after

PAGE = 50
# The tab of the inbox that lists conversations. No question is of this kind.
HANDED_OFF = "handoff"

router = APIRouter()


@router.get("/")
@router.get("/inbox")
async def inbox(request: Request, kind: str = "", cursor: Cursor = 0) -> Response:
    service, who = service_of(request), request.user
    waiting, following = await service.inbox(who, PAGE, cursor, kind)
    held, more_held = list[HeldConversation](), None
    if kind == HANDED_OFF or not (kind or cursor):
        held, more_held = await service.staff.inbox(who, PAGE, cursor)
    stalled = [] if kind else await service.stalled(who, PAGE)
    count = await service.inbox_size(who, kind) if cursor or following else len(waiting)
    return page(
        request,
        "inbox.html",
        here="/inbox",
        waiting=waiting,
        stalled=[] if cursor else stalled,
        held=held,
        total=None if count is None or more_held else count + len(stalled) + len(held),
        kind=kind,
        cursor=cursor,
        following=more_held if kind == HANDED_OFF else following,
    )


@router.get("/inbox/{id}")
async def one_run(request: Request, id: str) -> Response:
    service, who = service_of(request), request.user
    run = await service.clerk.get(id)
    thread = await service.thread(who, await run.state())
    if not (thread.may_read or thread.questions or thread.closed):
        return redirect(request, "/inbox")
    waiting, _ = await service.inbox(who, 10)
    following = next((each for each in waiting if each.run.root != run.root), None)
    return page(request, "answering.html", thread=thread, run=thread.state, following=following)


@router.post("/runs/{id}/answers")
async def answer(request: Request, id: str) -> Response:
    service, who, posted = service_of(request), request.user, Posted(await form_fields(request))
    try:
        run, question = await service.to_answer(who, id, posted.text("question"))
        await _take(request, run, question, posted, who)
    except Conflict:
        _check_it_was_used(await service.closed_questions(who, id), posted)
    return redirect(request, local_path(posted.text("after")))


@router.get(LINK_PATH + "{note}")
async def outsiders_page(request: Request, note: str, sent: str = "") -> Response:
    link = await links.follow(service_of(request).clerk, note)
    closed = await _closed_for(link)
    is_theirs = bool(sent and closed) and closed[-1].reply_id == sent
    context = {"questions": link.questions, "closed": closed, "is_theirs": is_theirs}
    return page(
        request,
        "outsider.html",
        status=link.state.status,
        over=link.state.ended,
        setbacks=setbacks_after(closed),
        **context,
    )


@router.post(LINK_PATH + "{note}")
async def outsiders_answer(request: Request, note: str) -> Response:
    link = await links.follow(service_of(request).clerk, note)
    posted = Posted(await form_fields(request))
    question = next((each for each in link.questions if each.id == posted.text("question")), None)
    try:
        await _take(request, link.run, question, posted, link.holder)
    except Conflict:
        _check_it_was_used(await _closed_for(link), posted)
    return redirect(request, local_path(f"{here(request)}?sent={_reply_id(posted) or ''}"))


async def _closed_for(link: links.AnswerLink) -> list[ClosedQuestion]:
    """An outsider learns what became of a question, but not who answered it."""
    closed = await link.run.clerk.database.read(closed_questions, link.run.id)
    return [replace(each, by=None) for each in closed if each.question.audience == link.audience]


def _reply_id(posted: Posted) -> str | None:
    """Each button of a form makes a reply of its own."""
    return f"{posted.text('id')}{posted.text('verdict')}" if posted.text("id") else None


def _check_it_was_used(closed: list[ClosedQuestion], posted: Posted) -> None:
    """A reply that was sent twice has been used. Any other is told what came before it."""
    found = next((each for each in closed if each.question.id == posted.text("question")), None)
    if not (found and found.reply_id and found.reply_id == _reply_id(posted)):
        fate = text.fate(found) if found else "This question is no longer open."
        raise Conflict(f"{fate} What you sent just now was not used.") from None


async def _take(
    request: Request, run: Run, question: Question | None, posted: Posted, by: Principal
) -> None:
    if question is None:
        raise Conflict("The question is closed.")
    if "decline" in posted:
        await run.decline(question, posted.text("reason").strip(), by=by, id=_reply_id(posted))
    else:
        zone, verdict = posted.text("zone"), posted.text("verdict")
        control = control_for(question, "reply").as_posted(posted)
        reply = SKIP if verdict == "skip" else verdict or control.reply(zone)
        if reply is None and control.widget != "checkbox":
            raise UsageError("Give an answer first.")
        others = [control_for(other, f"also-{n}") for n, other in enumerate(question.upcoming)]
        given = enumerate(other.as_posted(posted).reply(zone) for other in others)
        also = {index: value for index, value in given if value is not None}
        reply = [] if reply is None else reply
        await run.answer(question, reply, by=by, also=also, id=_reply_id(posted))
    await until_next_question(request, run)
