"""Start runs, write to them and follow them."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from sse_starlette import EventSourceResponse, ServerSentEvent

from clerkwork.clerk.links import answer_link
from clerkwork.clerk.run import Run
from clerkwork.errors import JournalUnavailable
from clerkwork.functions.calling import Principal
from clerkwork.serve.api import bodies
from clerkwork.serve.http.pages import base_url
from clerkwork.serve.http.parameters import RunQuery, service_of
from clerkwork.serve.http.replies import event, json_reply

# Short enough for the default timeout of common clients.
BRIEFLY = 3.0
Wait = Annotated[
    float,
    Query(ge=0, le=300, description="Seconds to wait for the run to end or to need a person."),
]
STATE: dict[int | str, dict[str, Any]] = {200: {"model": bodies.State}}

router = APIRouter(prefix="/api/runs", tags=["runs"])


async def state_reply(
    request: Request, run: Run, wait: float = 0, *, patient: bool = False
) -> Response:
    service = service_of(request)
    state = await service.settled(run, within=wait, through_sleep=None if patient else wait)
    return json_reply((await service.shown(request.user, state)).to_json())


@router.post("", responses=STATE)
async def start_run(request: Request, body: bodies.Start, wait: Wait = BRIEFLY) -> Response:
    """Start a run. Incomplete arguments give a waiting run with questions."""
    run = await service_of(request).start(
        request.user,
        body.target,
        body.arguments,
        id=body.id,
        attributes=body.attributes,
        retention=body.retention,
        principal=Principal(**dict(body.principal)) if body.principal else None,
        conversation=body.conversation,
        deadline=body.deadline,
        on_question=body.on_question,
        priority=body.priority,
    )
    return await state_reply(request, run, wait)


@router.get("", responses={200: {"model": bodies.Page}})
async def list_runs(request: Request, wanted: Annotated[RunQuery, Query()]) -> Response:
    """Find runs, newest first. Their results are left out."""
    page, following = await service_of(request).runs(request.user, wanted.to_filter())
    return json_reply({"runs": [state.to_json() for state in page], "next": following})


@router.get("/{id}", responses=STATE)
async def get_run(request: Request, id: str) -> Response:
    """The run as it is now."""
    return await state_reply(request, await service_of(request).run(request.user, "read", id))


@router.get("/{id}/wait", responses=STATE)
async def wait_for_run(request: Request, id: str, wait: Wait = 30) -> Response:
    """The run once it has ended or needs a person, or as it is when the time is up."""
    run = await service_of(request).run(request.user, "read", id)
    return await state_reply(request, run, wait, patient=True)


@router.post("/{id}/answers", responses=STATE)
async def answer(request: Request, id: str, body: bodies.Answer, wait: Wait = BRIEFLY) -> Response:
    """Answer a question. A reply that cannot be used gives a new question that says why."""
    run, _ = await service_of(request).to_answer(request.user, id, body.question)
    await run.answer(body.question, body.reply, by=request.user, also=body.also, id=body.id)
    return await state_reply(request, run, wait)


@router.post("/{id}/declines", responses=STATE)
async def decline(
    request: Request, id: str, body: bodies.Decline, wait: Wait = BRIEFLY
) -> Response:
    """Decline a question, or refuse an approval with a reason."""
    run, _ = await service_of(request).to_answer(request.user, id, body.question)
    await run.decline(body.question, body.reason, by=request.user, id=body.id)
    return await state_reply(request, run, wait)


@router.post("/{id}/cancel", responses=STATE)
async def cancel(request: Request, id: str, body: bodies.Cancel | None = None) -> Response:
    """End the run and its descendants."""
    run = await service_of(request).run(request.user, "cancel", id)
    await run.cancel(body.reason if body else "", force=bool(body and body.force))
    return await state_reply(request, run)


@router.post("/{id}/retry", responses=STATE)
async def retry(request: Request, id: str, wait: Wait = BRIEFLY) -> Response:
    """Go on with an agent's turn whose model failed, as a new run. Nothing is done twice."""
    return await state_reply(request, await service_of(request).retry(request.user, id), wait)


@router.post("/{id}/send", responses=STATE)
async def send(request: Request, id: str, body: bodies.Message, wait: Wait = 0) -> Response:
    """Queue a message for `ctx.receive(topic)`."""
    run = await service_of(request).run(request.user, "send", id)
    await run.send(body.topic, body.value)
    return await state_reply(request, run, wait)


@router.post("/{id}/attributes", responses=STATE)
async def set_attributes(request: Request, id: str, body: bodies.Attributes) -> Response:
    """Set or remove attributes, wholly or not at all."""
    run = await service_of(request).run(request.user, "set_attributes", id)
    await run.set_attributes(body.attributes)
    return await state_reply(request, run)


@router.post("/{id}/links")
async def share(request: Request, id: str, body: bodies.Share | None = None) -> Response:
    """Make a signed link, `{"url"}`, with which an outsider answers the run's questions."""
    body = body or bodies.Share.model_validate({})
    run = await service_of(request).to_share(request.user, id, body.role)
    return json_reply({"url": await answer_link(run, base_url(request), **dict(body))})


@router.get("/{id}/timeline")
async def get_timeline(request: Request, id: str) -> Response:
    """The run's steps, with durations, tokens, cost and children. Secrets are masked."""
    run = await service_of(request).run(request.user, "inspect", id)
    return json_reply((await run.timeline()).to_json())


@router.post("/{id}/why")
async def why(request: Request, id: str, body: bodies.Why | None = None) -> Response:
    """Find the context that caused a wrong answer. Asking again pays for no probe twice."""
    service = service_of(request)
    await service.run(request.user, "why", id)
    async with service.waits.at_most(None):
        return json_reply((await service.clerk.why(id, **dict(body or {}))).to_json())
    raise JournalUnavailable("The server is stopping. Ask again to go on from where this ended.")


@router.get("/{id}/events", response_class=EventSourceResponse, status_code=200)
async def follow_run(
    request: Request,
    id: str,
    after: str | None = None,
    last_event_id: Annotated[str | None, Header()] = None,
) -> Response:
    """Server-sent events that are safe to show a customer, up to the run's end."""
    run = await service_of(request).run(request.user, "read", id)
    after, ended = last_event_id or after, (await run.state()).ended
    # Looking ahead also refuses a bad cursor, while the reply can still have a status.
    async with aclosing(run.stream(after, follow=False)) as so_far:
        if await anext(so_far, None) is None and ended:
            # This tells an EventSource not to come back.
            return Response(status_code=204)

    async def events() -> AsyncGenerator[ServerSentEvent, None]:
        async with aclosing(run.stream(after)) as stream:
            async for told in stream:
                yield event(told.type, told.to_json(), told.cursor)

    return EventSourceResponse(events(), sep="\n")
