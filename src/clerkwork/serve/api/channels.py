"""What outside services post to a channel. The channel checks its signature, in place of a token."""

from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from clerkwork.serve.http.replies import json_reply

if TYPE_CHECKING:
    from clerkwork.channels import Channels

PATH = "/channels/"


def route(channels: "Channels") -> Route:
    async def receive(request: Request) -> Response:
        name = request.path_params["name"]
        reply = await channels.receive(name, request.headers, await request.body())
        return Response() if reply is None else json_reply(reply)

    return Route(PATH + "{name}", receive, methods=["POST"])
