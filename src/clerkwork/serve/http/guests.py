"""Visitors who have not signed in. A cookie is all that ties a browser to its conversations."""

import hashlib
import inspect
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from clerkwork.clerk.clerk import Clerk
from clerkwork.functions.calling import Operator, Principal

# Where a request keeps the cookie's next value. An empty one removes it.
_NEXT_COOKIE = "clerkwork.guest"
_SHORTEST_TOKEN = 32


@dataclass(frozen=True)
class Guest(Principal):
    """Its id is a digest of the cookie, so an id that is seen in a log opens nothing."""


def _guest(token: str) -> Guest:
    return Guest("guest:" + hashlib.sha256(token.encode(errors="replace")).hexdigest()[:32])


def _cookie(request: Request) -> str:
    """With the prefix, a browser lets no neighbouring subdomain plant a cookie of its own."""
    return "__Host-clerkwork-guest" if request.url.scheme == "https" else "clerkwork-guest"


def with_guests(clerk: Clerk, authenticate: Callable[[Request], Any]) -> Callable[[Request], Any]:
    """Whoever `authenticate` does not know is a guest. Once it does, their conversations follow."""

    async def identify(request: Request) -> Any:
        who = authenticate(request)
        who = await who if inspect.isawaitable(who) else who
        token = request.cookies.get(_cookie(request), "")
        is_known = len(token) >= _SHORTEST_TOKEN
        # A token that is wrong must be refused, and not pass for no token.
        if not who and "authorization" not in request.headers:
            if not is_known:
                token = request.scope[_NEXT_COOKIE] = secrets.token_urlsafe(32)
            return _guest(token)
        if is_known and isinstance(who, Principal) and not isinstance(who, Operator):
            await clerk.transfer(_guest(token).id, who)
            request.scope[_NEXT_COOKIE] = ""
        return who

    return identify


class GuestCookies:
    """Sends the cookie that `with_guests` chose. It lasts until the browser is closed."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start" and _NEXT_COOKIE in scope:
                header = _header(Request(scope), scope[_NEXT_COOKIE])
                message["headers"] = [*message.get("headers", ()), header]
            await send(message)

        await self._app(scope, receive, send_with_cookie)


def _header(request: Request, token: str) -> tuple[bytes, bytes]:
    (response := Response()).set_cookie(
        _cookie(request),
        token,
        max_age=None if token else 0,
        secure=request.url.scheme == "https",
        httponly=True,
        samesite="lax",
    )
    return response.raw_headers[-1]
