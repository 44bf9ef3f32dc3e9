"""The list of runs, one run's timeline, and what a model saw."""

import time
from dataclasses import replace
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from clerkwork.agents.prompt.model_calls import model_calls
from clerkwork.clerk.links import DEFAULT_LIFE, answer_link
from clerkwork.errors import NotFound
from clerkwork.journal.queries.state import STATUSES
from clerkwork.serve.console.controls import Posted
from clerkwork.serve.console.search import searched
from clerkwork.serve.console.text import person
from clerkwork.serve.console.views import page
from clerkwork.serve.http.pages import base_url, redirect
from clerkwork.serve.http.parameters import RunQuery, service_of
from clerkwork.serve.http.signin import form_fields, local_path
from clerkwork.views.timeline import timeline

STEPS_ON_A_PAGE = 100

router = APIRouter()


class RunSearch(RunQuery):
    q: str = Field(default="", max_length=500)
    # Pages back, as `cursor` pages on.
    newer: str = ""


@router.get("/runs")
async def runs(request: Request, wanted: Annotated[RunSearch, Query()]) -> Response:
    narrowed = replace(searched(wanted.to_filter(), wanted.q), after=wanted.newer or None)
    found, more = await service_of(request).runs(request.user, narrowed)
    first, last = (found[0].id, found[-1].id) if found else (None, None)
    cursors = {
        "newer": more if wanted.newer else wanted.cursor and first,
        "cursor": last if wanted.newer else more,
    }
    url = request.url.remove_query_params(list(cursors))
    pages = {key: id and url.include_query_params(**{key: id}).query for key, id in cursors.items()}
    return page(request, "runs.html", runs=found, wanted=wanted, statuses=STATUSES, pages=pages)


@router.get("/runs/{id}")
async def one_run(request: Request, id: str, skip: int | None = Query(None, ge=0)) -> Response:
    service, who = service_of(request), request.user
    state = await (await service.clerk.get(id)).state()
    if not await service.may(who, "inspect", state):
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
        closed=await service.closed_questions(who, id),
        may={verb: await service.may(who, verb, state) for verb in ("why", "cancel", "share")},
    )


@router.get("/runs/{id}/prompt")
async def prompt(request: Request, id: str, step: str) -> Response:
    run = await service_of(request).run(request.user, "inspect", id)
    for call in await run.clerk.database.read(partial(model_calls, failed=True), id):
        if call.step == step:
            return page(request, "prompt.html", run=run, call=call)
    raise NotFound(f"Run {id} made no model call at step {step!r:.80}.")


@router.post("/runs/{id}/cancel")
async def cancel(request: Request, id: str) -> Response:
    run = await service_of(request).run(request.user, "cancel", id)
    posted = Posted(await form_fields(request))
    await run.cancel(f"Cancelled by {person(request.user.id)}.", force="force" in posted)
    return redirect(request, local_path(posted.text("after") or f"/runs/{id}"))


@router.post("/runs/{id}/links")
async def share(request: Request, id: str) -> Response:
    run = await service_of(request).run(request.user, "share", id)
    url = await answer_link(run, base_url(request))
    return page(request, "link.html", run=run, url=url, days=DEFAULT_LIFE.days)
