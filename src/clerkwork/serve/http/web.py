"""An empty, guarded web app. The console and the fleet hub each add their routes to one."""

import logging
from collections.abc import Iterable
from functools import partial
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.telemetry import TelemetryConfig
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from clerkwork.errors import ClerkworkError, JournalError, NotAllowed, UsageError
from clerkwork.functions.calling import Operator
from clerkwork.serve.http import signin
from clerkwork.serve.http.pages import Pages, here, static_file
from clerkwork.serve.http.rate_limits import RATE_LIMIT, RateLimits
from clerkwork.serve.http.replies import TooManyRequests, json_reply, status_of
from clerkwork.serve.http.request_checks import MAX_BODY, Identify, RequestChecks
from clerkwork.serve.http.signin import SignIn


def guarded_app(
    pages: Pages,
    *,
    identify: Identify,
    sign_in: SignIn | None = None,
    public: Iterable[str] = (),
    hosts: Iterable[str] = (),
    origins: Iterable[str] = (),
    max_body: int = MAX_BODY,
    rate_limit: float = RATE_LIMIT,
    **fastapi_options: Any,
) -> FastAPI:
    """A `ClerkworkError` from a route becomes JSON or, for a browser, a page."""
    fastapi_options.setdefault("openapi_url", None)
    # FastAPI's documentation pages load scripts from other sites, and its telemetry would record
    # the secrets in sign-in and answer links.
    silent: TelemetryConfig = {
        "tracing": False,
        "metrics": False,
        "logs": False,
        "auto_configure": False,
    }
    app = FastAPI(docs_url=None, redoc_url=None, telemetry=silent, **fastapi_options)
    refuse = partial(_refusal, pages, sign_in)
    origins = [origin.rstrip("/").lower() for origin in origins if origin != "*"]

    async def handle(request: Request, error: Exception) -> Response:
        return refuse(request, error)

    for kind in (ClerkworkError, HTTPException, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, handle)
    app.add_middleware(
        RequestChecks,
        identify=identify,
        refuse=refuse,
        public=["/static/", *([signin.PATH] if sign_in else []), *public],
        hosts=hosts,
        origins=origins,
        max_body=max_body,
        limits=RateLimits(rate_limit),
        sign_in=sign_in,
    )
    if origins:
        # Outside the checks: a preflight has no credentials, and a page must be able to read a refusal.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_credentials=True,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["retry-after"],
        )
    app.add_route("/static/{name}", static_file, include_in_schema=False)
    pages.environment.globals["can_sign_out"] = sign_in is not None
    if sign_in:
        enter = partial(sign_in.enter, pages)
        app.add_route(signin.PATH, enter, ["GET", "POST"], include_in_schema=False)
        app.add_route("/sign-out", sign_in.leave, ["POST"], include_in_schema=False)
    return app


def _refusal(pages: Pages, sign_in: SignIn | None, request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = UsageError(" ".join(map(_explained, error.errors()[:5])))
    status, message, kind = status_of(error), str(error), type(error).__name__
    headers = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}.get(status, {})
    if isinstance(error, TooManyRequests):
        headers = {"retry-after": str(error.retry_after)}
    if isinstance(error, HTTPException):
        status, headers = error.status_code, dict(error.headers or {})
        message, kind = f"{error.detail}: {request.method} {here(request):.200}", "HTTPError"
    if isinstance(error, JournalError) and not isinstance(request.scope.get("user"), Operator):
        # Its words name files and hosts, which are the operator's business.
        logging.getLogger("clerkwork").error("A request failed. %s", error)
        message = "The journal cannot be used just now. The server's log says why."
    message = message.encode(errors="replace").decode()
    if "text/html" not in request.headers.get("accept", ""):
        response = json_reply({"error": message, "error_type": kind}, status)
    elif status == 401 and sign_in and request.scope.get("route") is None:
        query = request.scope["query_string"].decode("latin-1")
        after = f"{here(request)}?{query}".rstrip("?") if request.method == "GET" else "/"
        response = sign_in.page(pages, request, after)
    else:
        if isinstance(error, NotAllowed):
            message = error.for_people or message
        context = {"status": status, "message": message}
        response = pages.render(request, "error.html", context, status)
    response.headers.update(headers)
    return response


def _explained(problem: dict[str, Any]) -> str:
    """Pydantic's finding, without the input that it would quote: that may be a secret."""
    if problem["type"] == "json_invalid":
        return f"The body is not valid JSON: {problem['ctx']['error']}."
    if tuple(problem["loc"]) == ("body",):
        return "The body must be a JSON object, sent with `Content-Type: application/json`."
    return f"`{'.'.join(map(str, problem['loc'][1:])):.80}`: {problem['msg']}."
