"""Bearer tokens for programs, and the sign-in page that trades one for a browser's session."""

import secrets
import time
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, urlencode

from starlette.requests import Request
from starlette.responses import Response

from clerkwork.clerk.signing import id_of, sign, verified
from clerkwork.journal.queries.grants import Grant
from clerkwork.serve.http.pages import Pages, redirect
from clerkwork.serve.http.sessions import Sessions

PATH = "/sign-in"
SESSION_SECONDS = 12 * 3600
LONGEST_NAME = 60


class Visitor(NamedTuple):
    """`subject` says which token they hold. `name` is what they typed when they signed in."""

    subject: str
    name: str = ""


class SignIn:
    """`subject_of(token)` names a good token's holder, and is None for any other.

    A session holds that subject, signed with `key`, and never the token. It ends early once
    `sessions` says so.
    """

    def __init__(
        self,
        key: bytes | Callable[[], bytes],
        subject_of: Callable[[str], str | None],
        *,
        sessions: Sessions | None = None,
        asks_name: bool = False,
    ) -> None:
        self._key = key if callable(key) else lambda: key
        self._subject_of = subject_of
        self._sessions = sessions or Sessions()
        self._asks_name = asks_name

    async def identify(self, request: Request) -> Visitor | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            subject = self._subject_of(token.strip())
            return None if subject is None else Visitor(subject)
        note = request.cookies.get(_cookie(request))
        session = note and verified(self._key(), note, time.time())
        if not note or not session or await self._sessions.has_ended(_session(note).id):
            return None
        return Visitor(*session[:2])

    async def has_ended(self, request: Request) -> bool:
        """Whether the session that let a request in has ended since."""
        by_cookie = "authorization" not in request.headers and _cookie(request) in request.cookies
        return by_cookie and bool(request.user) and await self.identify(request) is None

    def page(self, pages: Pages, request: Request, after: str, problem: str = "") -> Response:
        context = {"after": after, "problem": problem, "asks_name": self._asks_name}
        return pages.render(request, "sign_in.html", context, status=401)

    async def enter(self, pages: Pages, request: Request) -> Response:
        """Take the token from a link or from the form."""
        posted = request.method == "POST"
        given = dict(await form_fields(request) if posted else request.query_params.items())
        after = local_path(given.get("after", ""))
        if (subject := self._subject_of(given.get("token", "").strip())) is None:
            problem = "That token is not right, or is no longer in use." if given else ""
            return self.page(pages, request, after, problem)
        name = "".join(filter(str.isprintable, given.get("name", ""))).strip()[:LONGEST_NAME]
        # Two sign-ins at one instant must differ, so that each can end alone.
        visitor = [subject, name, secrets.token_hex(4)]
        note = sign(self._key(), visitor, time.time() + SESSION_SECONDS)
        await self._sessions.begin(_session(note, name))
        response = redirect(request, after)
        response.set_cookie(
            _cookie(request),
            note,
            max_age=SESSION_SECONDS,
            secure=request.url.scheme == "https",
            httponly=True,
            samesite="lax",
        )
        return response

    async def leave(self, request: Request) -> Response:
        """End the session itself, so that a copy of the cookie is of no use either."""
        note = request.cookies.get(_cookie(request))
        if note and verified(self._key(), note, time.time()):
            await self._sessions.end(_session(note))
        response = redirect(request, PATH)
        response.delete_cookie(_cookie(request))
        return response


def _session(note: str, name: str = "") -> Grant:
    now = time.time()
    return Grant(f"s-{id_of(note)}", "sign-in", now, now + SESSION_SECONDS, name or None)


def sign_in_link(url: str, token: str) -> str:
    return f"{url}{PATH}?{urlencode({'token': token})}"


def local_path(path: str) -> str:
    """Where to go after a form: a path on this server, whatever the form said."""
    path = quote(path, safe="/?=&%:+#", errors="replace")
    return path if path.startswith("/") and not path.startswith("//") else "/"


async def form_fields(request: Request) -> list[tuple[str, str]]:
    return parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True)


def _cookie(request: Request) -> str:
    """Browsers share cookies between ports, so each server on a machine needs its own name."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"clerkwork-{port}" if port.isascii() and port.isdigit() else "clerkwork"
