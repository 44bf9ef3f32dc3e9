"""A form for each function and workflow."""

from fastapi import APIRouter, Request, Response

from clerkwork.errors import Conflict
from clerkwork.runs.programs import Target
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
    return _form_page(request, target, form, post_id())


@router.post("/forms/{name:path}")
async def filled_form(request: Request, name: str, check: bool = False) -> Response:
    service, posted = service_of(request), Posted(await form_fields(request))
    target = await service.target(request.user, name)
    form, id = HtmlForm(target.contract, posted), posted.text("id")
    if check or form.unreadable or form.unfolded:
        for question in follow_ups(target.contract, form.values):
            form.note(question)
        return _form_page(request, target, form, id, posted.text("earlier"), refused=not check)
    try:
        # The form's id is the run's, so that a form that is sent twice starts one run.
        run = await service.start(request.user, name, form.values, id=id)
    except Conflict:
        return _form_page(request, target, form, post_id(), id, is_new_id=True)
    await until_next_question(request, run)
    return redirect(request, f"/inbox/{run.id}")


def _form_page(
    request: Request,
    target: Target,
    form: HtmlForm,
    id: str,
    earlier: str = "",
    *,
    refused: bool = False,
    is_new_id: bool = False,
) -> Response:
    """`earlier` is a run that this form has started already. The page warns of it from then on."""
    context = {"id": id, "earlier": earlier, "refused": refused, "is_new_id": is_new_id}
    return page(request, "form.html", target=target, form=form, **context)
