"""The Why button: ask, watch the search, and read the report."""

import asyncio
import secrets
from typing import Any

from fastapi import APIRouter, Request, Response

from clerkwork.clerk.run import Run
from clerkwork.clerk.service import RunService
from clerkwork.errors import ClerkworkError, RunExpired, UsageError
from clerkwork.explain.report.findings import Progress, Report
from clerkwork.explain.why import DEFAULT_BUDGET
from clerkwork.serve.console.controls import Posted
from clerkwork.serve.console.views import page
from clerkwork.serve.http.pages import redirect
from clerkwork.serve.http.parameters import service_of
from clerkwork.serve.http.signin import form_fields

MOST_AT_ONCE = 8
# How long a report stays in memory, in seconds. Its probes stay in the journal.
KEPT_FOR = 3600
_FIELDS = ("wrong", "expected", "wrong_call")

router = APIRouter()


class WhySearch:
    """A search that goes on while its page is closed or reloaded."""

    def __init__(self, service: RunService, run: Run, options: dict[str, Any]) -> None:
        self.run_id = run.id
        self.options = options
        self.progress = Progress("Starting", 0, options["budget"])
        self.report: Report | None = None
        self.problem = ""
        self.task = asyncio.create_task(self._search(service))

    async def _search(self, service: RunService) -> None:
        def note(progress: Progress) -> None:
            self.progress = progress

        try:
            async with service.waits.at_most(None):
                self.report = await service.clerk.why(self.run_id, progress=note, **self.options)
        except ClerkworkError as error:
            self.problem = str(error)


@router.get("/runs/{id}/why")
async def why_page(request: Request, id: str, inquiry: str = "") -> Response:
    """Opening the page never calls a model. After a restart it offers to ask again."""
    run = await service_of(request).run(request.user, "why", id)
    if (state := await run.state()).expired:
        raise RunExpired(f"The data of run {id} has been erased, so there is nothing to examine.")
    found = request.app.state.inquiries.get((id, state.created, inquiry))
    return page(
        request,
        "why.html",
        run=state,
        inquiry=found,
        lost=bool(inquiry) and not found,
        options=found.options if found else {"budget": DEFAULT_BUDGET},
    )


@router.post("/runs/{id}/why")
async def ask_why(request: Request, id: str) -> Response:
    service, posted = service_of(request), Posted(await form_fields(request))
    run = await service.run(request.user, "why", id)
    inquiries: dict[tuple[str, float, str], WhySearch] = request.app.state.inquiries
    if sum(not each.task.done() for each in inquiries.values()) >= MOST_AT_ONCE:
        raise UsageError(f"{MOST_AT_ONCE} searches are under way. Ask again when one has ended.")
    budget = posted.text("budget").strip() or str(DEFAULT_BUDGET)
    if not (budget.isascii() and budget.isdigit() and len(budget) < 6):
        raise UsageError("The budget is a whole number of model calls, below 100,000.")
    options = {name: posted.text(name).strip() or None for name in _FIELDS} | {
        "budget": int(budget)
    }
    key = id, (await run.state()).created, secrets.token_hex(6)
    inquiries[key] = inquiry = WhySearch(service, run, options)
    later = asyncio.get_running_loop().call_later
    inquiry.task.add_done_callback(lambda _: later(KEPT_FOR, inquiries.pop, key))
    return redirect(request, f"/runs/{id}/why?inquiry={key[2]}")
