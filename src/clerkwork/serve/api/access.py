"""List answer links and sign-ins, and take one back."""

from fastapi import APIRouter, Request, Response
from pydantic import Field

from clerkwork.clerk.access import Action
from clerkwork.journal.queries import grants
from clerkwork.serve.api.bodies import RequestBody
from clerkwork.serve.http.links import grant_for
from clerkwork.serve.http.parameters import service_of
from clerkwork.serve.http.replies import json_reply

router = APIRouter(prefix="/api", tags=["access"])


class Revocation(RequestBody):
    grant: str = Field(description="An answer link, or the id of a link or a sign-in.")


@router.get("/runs/{id}/links")
async def list_links(request: Request, id: str) -> Response:
    """`{"links"}`: the run's answer links that are in force, without their addresses."""
    run = await service_of(request).run(request.user, "share", id)
    found = await run.clerk.database.read(grants.in_force, run.id)
    return json_reply({"links": [link._asdict() for link in found]})


@router.get("/sign-ins")
async def list_sign_ins(request: Request) -> Response:
    """`{"sign_ins"}`: the browsers that are signed in with the operator's token."""
    service = service_of(request)
    await service.require(request.user, Action("manage_sign_ins"))
    found = await service.clerk.database.read(grants.in_force)
    return json_reply({"sign_ins": [session._asdict() for session in found]})


@router.post("/revocations")
async def revoke(request: Request, body: Revocation) -> Response:
    """End one answer link or one sign-in, on every server. The reply describes it."""
    service = service_of(request)
    grant = await grant_for(service.clerk, body.grant)
    if grant.run is None:
        await service.require(request.user, Action("manage_sign_ins"))
    else:
        await service.run(request.user, "share", grant.run)
    await service.clerk.database.write(grants.revoke, grant)
    return json_reply(grant._asdict())
