"""A form for each function and workflow."""

import secrets

from fastapi import APIRouter, Request, Response

from clerkwork.serve.console.controls import Posted
from clerkwork.serve.console.html_form import HtmlForm
from clerkwork.serve.console.views import NEXT_QUESTION_WAIT, page
from clerkwork.serve.http.pages import redirect
from clerkwork.serve.http.parameters import service_of
from clerkwork.serve.http.signin import form_fields

router = APIRouter()


@router.get("/forms")
async def catalogue(request: Request) -> Response:
    targets = await service_of(request).targets(request.user)
    return page(request, "catalogue.html", targets=[t for t in targets if t.kind != "agent"])


@router.get("/forms/{name:path}")
async def empty_form(request: Request, name: str) -> Response:
    target = await service_of(request).target(request.user, name)
    form = HtmlForm(target.contract, Posted())
    # The run's id is chosen now, so that a form that is sent twice starts one run.
    return page(request, "form.html", target=target, form=form, id=f"f-{secrets.token_hex(8)}")


@router.post("/forms/{name:path}")
async def filled_form(request: Request, name: str, check: bool = False) -> Response:
    service, posted = service_of(request), Posted(await form_fields(request))
    target = await service.target(request.user, name)
    form, id = HtmlForm(target.contract, posted), posted.text("id")
    if check or form.unreadable:
        form.add_follow_ups()
        return page(request, "form.html", target=target, form=form, id=id)
    run = await service.start(request.user, name, form.values, id=id)
    await service.settled(run, within=NEXT_QUESTION_WAIT, through_sleep=NEXT_QUESTION_WAIT)
    return redirect(request, f"/inbox/{run.id}")
