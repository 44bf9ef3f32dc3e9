"""A form for each function and workflow."""

from fastapi import APIRouter, Request, Response

from clerkwork.errors import Conflict
from clerkwork.serve.console.controls import Posted
from clerkwork.serve.console.form_values import follow_ups
from clerkwork.serve.console.html_form import HtmlForm
from clerkwork.serve.console.views import page, post_id, until_next_question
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
    return page(request, "form.html", target=target, form=form, id=post_id())


@router.post("/forms/{name:path}")
async def filled_form(request: Request, name: str, check: bool = False) -> Response:
    service, posted = service_of(request), Posted(await form_fields(request))
    target = await service.target(request.user, name)
    form, id = HtmlForm(target.contract, posted), posted.text("id")
    if check or form.unreadable or form.unfolded:
        for question in follow_ups(target.contract, form.values):
            form.note(question)
        return page(request, "form.html", target=target, form=form, id=id, refused=not check)
    try:
        # The form's id is the run's, so that a form that is sent twice starts one run.
        run = await service.start(request.user, name, form.values, id=id)
    except Conflict:
        return page(request, "form.html", target=target, form=form, id=post_id(), earlier=id)
    await until_next_question(request, run)
    return redirect(request, f"/inbox/{run.id}")
