"""A form for each function and workflow."""

import secrets

from fastapi import APIRouter, Request, Response

from clerkwork.serve.console.controls import Posted
from clerkwork.serve.console.sheet import Sheet
from clerkwork.serve.console.views import NEXT_QUESTION_WAIT, page
from clerkwork.serve.office import acting_for, office_of
from clerkwork.serve.pages import redirect
from clerkwork.serve.signin import form_fields

router = APIRouter()


@router.get("/forms")
async def catalogue(request: Request) -> Response:
    targets = await office_of(request).targets(request.user)
    return page(request, "catalogue.html", targets=[t for t in targets if t.kind != "agent"])


@router.get("/forms/{name:path}")
async def empty_form(request: Request, name: str) -> Response:
    target = await office_of(request).target(request.user, name)
    sheet = Sheet(target.contract, Posted())
    # The run's id is chosen now, so that a form that is sent twice starts one run.
    return page(request, "form.html", target=target, sheet=sheet, id=f"f-{secrets.token_hex(8)}")


@router.post("/forms/{name:path}")
async def filled_form(request: Request, name: str, check: bool = False) -> Response:
    office, posted = office_of(request), Posted(await form_fields(request))
    target = await office.target(request.user, name)
    sheet, id = Sheet(target.contract, posted), posted.text("id")
    if check or sheet.unreadable:
        sheet.add_follow_ups()
        return page(request, "form.html", target=target, sheet=sheet, id=id)
    run = await office.clerk.start(target, sheet.values, id=id, principal=acting_for(request.user))
    await office.settled(run, NEXT_QUESTION_WAIT)
    return redirect(request, f"/inbox/{run.id}")
