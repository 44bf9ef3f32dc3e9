"""What is not about one run: the inbox, the catalogue and health."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from clerkwork.clerk.access import Action
from clerkwork.runs.programs import Target
from clerkwork.serve.http.parameters import Cursor, service_of
from clerkwork.serve.http.replies import json_reply

router = APIRouter(prefix="/api", tags=["desk"])


@router.get("/inbox")
async def inbox(
    request: Request,
    kind: str = "",
    cursor: Cursor = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> Response:
    """`{"questions", "next"}`: the open questions that the caller may answer, oldest first.

    Where conversations were handed to them, the first page also has those, as `conversations`.
    """
    service, who = service_of(request), request.user
    page, following = await service.inbox(who, limit, cursor, kind)
    body = {"questions": [each.question.to_json() for each in page], "next": following}
    held = [] if cursor or kind else (await service.staff.inbox(who, limit))[0]
    return json_reply(body | ({"conversations": [each.to_json() for each in held]} if held else {}))


def _described(target: Target) -> dict[str, Any]:
    return {"kind": target.kind, **target.contract.to_data()}


@router.get("/contracts")
async def list_contracts(request: Request) -> Response:
    """`{"contracts"}`: everything that the caller may start."""
    targets = await service_of(request).targets(request.user)
    return json_reply({"contracts": [_described(target) for target in targets]})


@router.get("/contracts/{name:path}")
async def get_contract(request: Request, name: str) -> Response:
    """One contract, as a contract file holds it."""
    return json_reply(_described(await service_of(request).target(request.user, name)))


@router.get("/health")
async def health(request: Request) -> Response:
    """The queue's depth, its oldest wait in seconds, and the live workers and stalled runs."""
    service = service_of(request)
    await service.require(request.user, Action("health"))
    return json_reply({"status": "ok", **await service.clerk.health()})
