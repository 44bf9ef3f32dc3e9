"""The checks that every request passes before any route sees it."""

import inspect
import ipaddress
import re
from collections.abc import Awaitable, Callable, Iterable
from functools import lru_cache
from typing import Any, TypeAlias

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from clerkwork.clerk import links
from clerkwork.errors import ClerkworkError, NotAllowed
from clerkwork.serve.http import signin
from clerkwork.serve.http.rate_limits import RateLimits
from clerkwork.serve.http.replies import TooLarge, Unauthenticated

MAX_BODY = 4 * 2**20
# Unless another limit is set, a message may be this large, which holds the largest file in base64.
MAX_MESSAGE_BODY = 32 * 2**20
_TAKES_FILES = re.compile(r"/api/(conversations/[^/]+/messages|agents/[^/]+/(ai-sdk|ag-ui))$")
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    # `no-referrer` would make browsers send `Origin: null` with our own forms.
    (b"referrer-policy", b"same-origin"),
]
_NOT_STORED = [*_HEADERS, (b"cache-control", b"no-store")]
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")

Identify: TypeAlias = Callable[[Request], Any | Awaitable[Any]]


class _SignInEnded(BaseException):
    """Ends an open stream. The framework would take an `Exception` for a fault, and log it."""


class RequestChecks:
    """Checks Host, Origin, size, identity and rate, and puts the identity in `request.user`.

    `identify` returns who sent a request, or None. Paths that start with one of `public` need no
    identity. `refuse` makes the reply to a request that fails a check.
    """

    def __init__(
        self,
        app: ASGIApp,
        *,
        identify: Identify,
        refuse: Callable[[Request, Exception], Response],
        limits: RateLimits,
        sign_in: signin.SignIn | None = None,
        public: Iterable[str] = (),
        hosts: Iterable[str] = (),
        origins: Iterable[str] = (),
        max_body: int = MAX_BODY,
    ) -> None:
        self._app = app
        self._identify = identify
        self._refuse = refuse
        self._limits = limits
        self._sign_in = sign_in
        self._public = tuple(public)
        self._hosts = {"localhost", *(host_name(host.encode()) for host in hosts)}
        self._origins = {origin.encode() for origin in origins}
        self._max_body = max_body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})

        request, app = Request(scope, receive), self._app
        headers: dict[bytes, bytes] = dict(scope["headers"])
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        token = _token_in(scope, path, headers)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                if message["status"] == 401 and token is not None:
                    self._limits.count_wrong_token(request, token)
                given = list(message.get("headers", ()))
                cached = any(name == b"cache-control" for name, _ in given)
                message["headers"] = given + (_HEADERS if cached else _NOT_STORED)
            elif (
                message.get("more_body")
                and self._sign_in
                and await self._sign_in.has_ended(request)
            ):
                raise _SignInEnded
            await send(message)

        try:
            receive = await self._admit(request, path, headers, token)
        except ClerkworkError as error:
            app = self._refuse(request, error)
        except ClientDisconnect:
            return None
        try:
            await app(scope, receive, send_with_headers)
        except* _SignInEnded:
            await send({"type": "http.response.body"})

    async def _admit(
        self, request: Request, path: str, headers: dict[bytes, bytes], token: bytes | None
    ) -> Receive:
        scope = request.scope
        self._check_host(headers.get(b"host", b""))
        self._check_origin(scope["method"], headers)
        length = headers.get(b"content-length", b"")
        if length.isdigit():
            self._check_size(request, int(length.lstrip(b"0")[:20] or 0))
        scope["user"] = None
        receive = None
        if path == signin.PATH:
            # Many guesses could else pass the check together, and send their bodies afterwards.
            receive = await self._counted(request)
        if token is not None:
            self._limits.check_token(request, token)
        if not (is_public := path.startswith(self._public)):
            who = self._identify(request)
            scope["user"] = await who if inspect.isawaitable(who) else who
        self._limits.count_request(request)
        if not is_public and not scope["user"]:
            raise Unauthenticated("Sign in, or send `Authorization: Bearer TOKEN`.")
        if receive:
            return receive
        if length.isdigit() and b"transfer-encoding" not in headers:
            return request.receive
        return await self._counted(request)

    def _check_host(self, host: bytes) -> None:
        """A page elsewhere can point its own name at this server, but not an address."""
        name = host_name(host)
        if name not in self._hosts and not _is_address(name):
            raise NotAllowed(
                f"This server does not answer to the name {name!r:.80}. If that name is yours, "
                "add it with `--allow-host`, or with `hosts=` in Python."
            )

    def _check_origin(self, method: str, headers: dict[bytes, bytes]) -> None:
        site, origin = headers.get(b"sec-fetch-site"), headers.get(b"origin", b"").lower()
        if origin:
            fine = (
                origin.partition(b"://")[2] == headers[b"host"].lower() or origin in self._origins
            )
        else:
            by_program = site is None and (b"cookie" not in headers or b"authorization" in headers)
            fine = by_program or method in _SAFE_METHODS
        # Behind a proxy that rewrites Host, only the browser knows that the origins are one.
        if not fine and site != b"same-origin":
            raise NotAllowed("This request came from another site, or hides where it came from.")

    def _check_size(self, request: Request, size: int) -> None:
        if size <= (most := self._max_body):
            return
        if most == MAX_BODY and _TAKES_FILES.search(request.scope["path"]):
            most = MAX_MESSAGE_BODY
        if size > most:
            raise TooLarge(f"A request's body is {most:,} bytes at most. Send less.")

    async def _counted(self, request: Request) -> Receive:
        """Read a body of unstated length, up to the limit, and offer it again."""
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            self._check_size(request, len(body))
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        return receive


def _token_in(scope: Scope, path: str, headers: dict[bytes, bytes]) -> bytes | None:
    """What a request offers that could be a guess. It is empty where that is in the body."""
    if path == signin.PATH:
        return b"" if scope["method"] == "POST" else scope["query_string"] or None
    if path.startswith(links.PATH):
        return path.encode(errors="replace")
    return headers.get(b"authorization") or headers.get(b"x-api-key")


def host_name(host: bytes) -> str:
    """A Host header without its port and brackets."""
    text = host.decode("latin-1").lower()
    return text[1:].partition("]")[0] if text.startswith("[") else text.partition(":")[0]


@lru_cache(64)
def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
