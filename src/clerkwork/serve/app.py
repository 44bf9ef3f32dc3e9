"""The whole app: the API, the console and MCP, behind one guard."""

import hashlib
import hmac
import os
import secrets
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, TypeAlias

from fastapi import FastAPI, Request
from starlette.routing import Route

from clerkwork.clerk import links
from clerkwork.clerk.access import Allow, default_policy
from clerkwork.clerk.clerk import Clerk
from clerkwork.clerk.service import RunService
from clerkwork.errors import SealError, UsageError
from clerkwork.functions.calling import Operator, Principal
from clerkwork.serve.a2a import endpoint as a2a
from clerkwork.serve.api import access, bodies, conversations, handoffs, inbox, runs
from clerkwork.serve.api import channels as channel_api
from clerkwork.serve.console import site
from clerkwork.serve.frontends import routes as frontends
from clerkwork.serve.http.guests import GuestCookies, with_guests
from clerkwork.serve.http.rate_limits import RATE_LIMIT
from clerkwork.serve.http.request_checks import MAX_BODY
from clerkwork.serve.http.sessions import JournalSessions
from clerkwork.serve.http.signin import SignIn
from clerkwork.serve.http.web import guarded_app
from clerkwork.serve.mcp.endpoint import McpEndpoint

if TYPE_CHECKING:
    from clerkwork.channels import Channels

TOKEN_VARIABLE = "CLERKWORK_TOKEN"  # noqa: S105

Authenticate: TypeAlias = Callable[[Request], Principal | Awaitable[Principal | None] | None]


def create_app(
    clerk: Clerk,
    *,
    authenticate: Authenticate | None = None,
    allow: Allow = default_policy,
    token: str | None = None,
    channels: "Channels | None" = None,
    hosts: Iterable[str] = (),
    origins: Iterable[str] = (),
    max_body: int = MAX_BODY,
    rate_limit: float = RATE_LIMIT,
    guests: bool = False,
) -> FastAPI:
    """An ASGI app to serve or to mount. The clerk must be open while it takes requests.

    `authenticate` turns a request into a principal, or None. Without it, the holder of `token` or
    of `CLERKWORK_TOKEN` is the operator. `allow` decides each action. `rate_limit` is requests a
    second from one caller, or 0 for any number. With `guests`, anyone else may chat too.
    """
    sign_in = None
    if authenticate is None:
        sign_in = _operators_sign_in(clerk, token or configured_token())
        authenticate = _operator_by(sign_in)
    elif token:
        raise UsageError("Give `authenticate` or `token`, not both.")
    pages = site.console_pages()
    if isinstance(token, GeneratedToken):
        pages.environment.globals["sign_in_help"] = (
            "Enter your token, or open the link that the server printed when it started."
        )
    app = guarded_app(
        pages,
        identify=with_guests(clerk, authenticate) if guests else authenticate,
        sign_in=sign_in,
        public=[links.PATH, *([channel_api.PATH] if channels else [])],
        hosts=[*hosts, channels.host] if channels else hosts,
        origins=origins,
        max_body=max_body,
        rate_limit=rate_limit,
        title="Clerkwork",
        version=version("clerkwork"),
        openapi_url="/openapi.json",
        generate_unique_id_function=lambda route: route.name,
    )
    if guests:
        app.add_middleware(GuestCookies)
    app.state.service, app.state.pages = RunService(clerk, allow), pages
    if channels:
        app.router.routes.append(channel_api.route(channels))
        if allow is not default_policy:
            channels.service = app.state.service
    for router in (
        runs.router,
        conversations.router,
        frontends.router,
        inbox.router,
        handoffs.router,
        access.router,
    ):
        app.include_router(router, responses={"4XX": {"model": bodies.Problem}})
    for router in site.routers():
        app.include_router(router, include_in_schema=False)
    app.include_router(a2a.router)
    app.router.routes.append(Route("/mcp", McpEndpoint(app.state.service)))
    if sign_in:
        _declare_bearer_token(app)
    return app


def configured_token() -> str | None:
    return os.environ.get(TOKEN_VARIABLE, "").strip() or None


def _operators_sign_in(clerk: Clerk, token: str | None) -> SignIn:
    if not token:
        raise UsageError(
            f"The app is never open to all. Set {TOKEN_VARIABLE}, or give `authenticate`."
        )
    digest = hashlib.sha256(token.encode(errors="replace")).digest()

    def subject_of(given: str) -> str | None:
        matches = hmac.compare_digest(
            hashlib.sha256(given.encode(errors="replace")).digest(), digest
        )
        return "operator" if matches else None

    def key() -> bytes:
        """Sessions outlive a restart, but not a change of a token that somebody chose."""
        with suppress(SealError):
            chosen = "" if isinstance(token, GeneratedToken) else digest.hex()
            return clerk.database.sealer.derive(f"sessions:{chosen}")
        return hmac.digest(digest, b"sessions", hashlib.sha256)

    return SignIn(key, subject_of, sessions=JournalSessions(clerk), asks_name=True)


class GeneratedToken(str):
    """A token that lasts as long as this process."""

    @classmethod
    def new(cls) -> "GeneratedToken":
        return cls(secrets.token_urlsafe(24))


def _operator_by(sign_in: SignIn) -> Authenticate:
    unnamed = Operator()

    async def authenticate(request: Request) -> Operator | None:
        if (visitor := await sign_in.identify(request)) is None:
            return None
        return Operator(f"{unnamed.id}:{visitor.name}") if visitor.name else unnamed

    return authenticate


def _declare_bearer_token(app: FastAPI) -> None:
    """The guard checks the token, so FastAPI cannot know of it."""
    describe = app.openapi

    def openapi() -> dict[str, Any]:
        document = describe()
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return document | {"security": [{"token": []}]}

    app.openapi = openapi  # type: ignore[method-assign]
