"""The Why button: ask, watch the search, and read the report.

A search lasts as long as its request, so leaving the page stops it, and any server can take one.
Its replays stay in the journal, and asking again reads them back.
"""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

from fastapi import APIRouter, Request, Response
from sse_starlette import EventSourceResponse, ServerSentEvent

from clerkwork.errors import ClerkworkError, NotFound, RunExpired, UsageError
from clerkwork.explain.report.findings import Progress
from clerkwork.explain.why import DEFAULT_BUDGET
from clerkwork.journal.queries.state import RunState
from clerkwork.serve.console.controls import Posted
from clerkwork.serve.console.views import page
from clerkwork.serve.http.parameters import service_of
from clerkwork.serve.http.replies import event
from clerkwork.serve.http.signin import form_fields
from clerkwork.views.timeline import Timeline, timeline

# Seconds between two reports of progress.
PACE = 0.3
_TEXTS = ("wrong", "expected", "wrong_call")

router = APIRouter()


class WhyPage:
    def __init__(self, request: Request, state: RunState, line: Timeline, given: Posted) -> None:
        self._request = request
        self._state = state
        self._reply = line.last_reply
        # A call that a program made stands in no reply, so replaying one could not show it.
        direct = (step for _, _, step in line.walk() if not step.program)
        self._called = sorted({s.name for s in direct if s.kind in ("call", "child", "program")})
        self._typed = {name: given.text(name).strip() for name in _TEXTS}
        self._typed["budget"] = given.text("budget").strip() or str(DEFAULT_BUDGET)
        self._progress: Progress | None = None

    @classmethod
    async def open(cls, request: Request, id: str, given: Posted) -> "WhyPage":
        run = await service_of(request).run(request.user, "why", id)
        if (state := await run.state()).expired:
            raise RunExpired(
                f"The data of run {id} has been erased, so there is nothing to examine."
            )
        if (line := await run.clerk.database.read(timeline, id)).last_reply is None:
            raise NotFound("No model has replied in this run, so there is nothing to explain.")
        return cls(request, state, line, given)

    def render(self, **outcome: Any) -> Response:
        context = {"report": None, "problem": "", "progress": None} | outcome
        fixed = {"run": self._state, "reply": self._reply, "typed": self._typed}
        return page(self._request, "why.html", called=self._called, **fixed, **context)

    async def search(self) -> Response:
        service, budget = service_of(self._request), self._typed["budget"]
        texts = {name: self._typed[name] or None for name in _TEXTS}
        try:
            if not (budget.isascii() and budget.isdigit() and len(budget) < 6):
                raise UsageError("The most model calls is a whole number, below 100,000.")
            self._progress = Progress("Starting", 0, int(budget))
            async with service.waits.at_most(None):
                report = await service.clerk.why(
                    self._state.id, budget=int(budget), progress=self._note, **texts
                )
                return self.render(report=report)
        except ClerkworkError as error:
            return self.render(problem=str(error))
        return self.render(problem="The server is stopping. Ask again to go on from here.")

    def _note(self, progress: Progress) -> None:
        self._progress = progress

    async def as_it_goes(self) -> AsyncGenerator[ServerSentEvent, None]:
        """The whole page, again and again, until it holds the outcome."""
        task, told = asyncio.create_task(self.search()), None
        try:
            while not (await asyncio.wait([task], timeout=PACE))[0]:
                if told != (told := self._progress):
                    yield event("page", bytes(self.render(progress=told).body).decode())
            yield event("page", bytes(task.result().body).decode())
        finally:
            task.cancel()


@router.get("/runs/{id}/why")
async def why_page(request: Request, id: str) -> Response:
    """Opening the page never calls a model. The query fills in its form."""
    return (await WhyPage.open(request, id, Posted(request.query_params.items()))).render()


@router.post("/runs/{id}/why")
async def ask_why(request: Request, id: str) -> Response:
    why = await WhyPage.open(request, id, Posted(await form_fields(request)))
    if "text/event-stream" in request.headers.get("accept", ""):
        return EventSourceResponse(why.as_it_goes(), sep="\n")
    return await why.search()
