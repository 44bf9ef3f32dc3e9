"""The inbox, and the pages on which staff and outsiders answer a run's questions."""

from fastapi import APIRouter, Request, Response

from clerkwork.clerk.access import on_run
from clerkwork.clerk.run import Run
from clerkwork.clerk.service import NO_LONGER_OPEN
from clerkwork.errors import Conflict, UsageError
from clerkwork.forms.question import Question
from clerkwork.functions.calling import Principal
from clerkwork.serve.console.controls import Posted, control_for
from clerkwork.serve.console.views import NEXT_QUESTION_WAIT, page
from clerkwork.serve.http import links
from clerkwork.serve.http.pages import here, redirect
from clerkwork.serve.http.parameters import Cursor, service_of
from clerkwork.serve.http.signin import form_fields, local_path
from clerkwork.views.dialogue import dialogue

PAGE = 50

router = APIRouter()


@router.get("/")
@router.get("/inbox")
async def inbox(request: Request, kind: str = "", cursor: Cursor = 0) -> Response:
    service, who = service_of(request), request.user
    waiting, following = await service.inbox(who, PAGE, cursor, kind)
    stalled, total = await service.stalled(who, PAGE), await service.inbox_size(who, kind)
    return page(
        request,
        "inbox.html",
        here="/inbox",
        waiting=waiting,
        stalled=[] if kind or cursor else stalled,
        total=total,
        kind=kind,
        following=following,
    )


@router.get("/inbox/{id}")
async def one_run(request: Request, id: str) -> Response:
    service, who = service_of(request), request.user
    run = await service.clerk.get(id)
    state = await run.state()
    questions = await service.theirs(who, state)
    staff = await service.allows(who, on_run("inspect", state))
    reads = staff or await service.allows(who, on_run("read", state))
    if not reads and not questions:
        return redirect(request, "/inbox")
    waiting, _ = await service.inbox(who, 10)
    return page(
        request,
        "answering.html",
        run=await service.shown(who, state),
        questions=questions,
        lines=await dialogue(run.clerk.database, run.id, staff=staff, open_now=state.questions)
        if reads
        else [],
        staff=staff,
        reads=reads,
        next_run=next((each.run.root for each in waiting if each.run.root != run.root), None),
    )


@router.post("/runs/{id}/answers")
async def answer(request: Request, id: str) -> Response:
    service, posted = service_of(request), Posted(await form_fields(request))
    run = await service._to_answer(request.user, id, posted.text("question"))
    await _take(request, run, (await run.state()).questions, posted, request.user)
    return redirect(request, local_path(posted.text("after")))


@router.get(links.PATH + "{note}")
async def outsiders_page(request: Request, note: str) -> Response:
    link = await links.follow(service_of(request).clerk, note)
    busy = link.state.status == "running"
    return page(
        request, "outsider.html", questions=link.questions, busy=busy, over=link.state.ended
    )


@router.post(links.PATH + "{note}")
async def outsiders_answer(request: Request, note: str) -> Response:
    link = await links.follow(service_of(request).clerk, note)
    await _take(request, link.run, link.questions, Posted(await form_fields(request)), link.holder)
    return redirect(request, here(request))


async def _take(
    request: Request, run: Run, questions: list[Question], posted: Posted, by: Principal
) -> None:
    question = next((each for each in questions if each.id == posted.text("question")), None)
    if question is None:
        raise Conflict(NO_LONGER_OPEN)
    if "decline" in posted:
        await run.decline(question, posted.text("reason").strip(), by=by)
    else:
        reply = posted.text("verdict") or control_for(question, "reply").reply(posted)
        if reply is None:
            raise UsageError("Give an answer first.")
        given = (control_for(q, f"also-{n}").reply(posted) for n, q in enumerate(question.upcoming))
        also = {index: value for index, value in enumerate(given) if value is not None}
        await run.answer(question, reply, by=by, also=also)
    await service_of(request).settled(
        run, within=NEXT_QUESTION_WAIT, through_sleep=NEXT_QUESTION_WAIT
    )
