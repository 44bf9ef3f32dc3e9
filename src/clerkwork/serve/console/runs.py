"""The list of runs, one run's timeline, and what a model saw."""

import time
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from clerkwork.agents.prompt.model_calls import model_calls
from clerkwork.clerk.access import on_run
from clerkwork.errors import NotFound
from clerkwork.journal.queries.state import STATUSES
from clerkwork.serve.console.views import page
from clerkwork.serve.http.links import DEFAULT_LIFE, answer_link
from clerkwork.serve.http.pages import base_url, redirect
from clerkwork.serve.http.parameters import RunQuery, service_of
from clerkwork.views.timeline import timeline

STEPS_ON_A_PAGE = 100

router = APIRouter()


@router.get("/runs")
async def runs(request: Request, wanted: Annotated[RunQuery, Query()]) -> Response:
    found, following = await service_of(request).runs(request.user, wanted.to_filter())
    older = following and request.url.include_query_params(cursor=following).query
    return page(request, "runs.html", runs=found, wanted=wanted, statuses=STATUSES, older=older)


@router.get("/runs/{id}")
async def one_run(request: Request, id: str, skip: int | None = Query(None, ge=0)) -> Response:
    service, who = service_of(request), request.user
    state = await (await service.clerk.get(id)).state()
    if not await service.allows(who, on_run("inspect", state)):
        return redirect(request, f"/inbox/{id}")
    line = await service.clerk.database.read(timeline, id)
    steps = list(line.walk())
    # A long run opens at its end, where the news is.
    skip = max(len(steps) - STEPS_ON_A_PAGE, 0) if skip is None else skip
    now = state.updated if state.ended else time.time()
    return page(
        request,
        "run.html",
        run=state,
        line=line,
        steps=steps[skip : skip + STEPS_ON_A_PAGE],
        skip=skip,
        count=len(steps),
        per_page=STEPS_ON_A_PAGE,
        span=max(now - state.created if line.seconds is None else line.seconds, 1e-6),
        questions=await service.theirs(who, state),
        may={
            verb: await service.allows(who, on_run(verb, state))
            for verb in ("why", "cancel", "share")
        },
    )


@router.get("/runs/{id}/prompt")
async def prompt(request: Request, id: str, step: str) -> Response:
    run = await service_of(request).run(request.user, "inspect", id)
    for call in await run.clerk.database.read(model_calls, id):
        if call.step == step:
            return page(request, "prompt.html", run=run, call=call)
    raise NotFound(f"Run {id} made no model call at step {step!r:.80}.")


@router.post("/runs/{id}/cancel")
async def cancel(request: Request, id: str) -> Response:
    run = await service_of(request).run(request.user, "cancel", id)
    await run.cancel(f"Cancelled by {request.user.id}.")
    return redirect(request, f"/runs/{id}")


@router.post("/runs/{id}/links")
async def share(request: Request, id: str) -> Response:
    run = await service_of(request).run(request.user, "share", id)
    url = await answer_link(run, base_url(request))
    return page(request, "link.html", run=run, url=url, days=DEFAULT_LIFE.days)
