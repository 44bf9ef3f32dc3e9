"""Bearer tokens for programs, and the sign-in page that trades one for a browser's session."""

import time
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, urlencode

from starlette.requests import Request
from starlette.responses import Response

from clerkwork.serve.http.pages import Pages, redirect
from clerkwork.serve.http.signing import sign, verified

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
    `is_current(subject)` is false.
    """

    def __init__(
        self,
        key: bytes | Callable[[], bytes],
        subject_of: Callable[[str], str | None],
        *,
        is_current: Callable[[str], bool] = lambda subject: True,
        asks_name: bool = False,
    ) -> None:
        self._key = key if callable(key) else lambda: key
        self._subject_of = subject_of
        self._is_current = is_current
        self._asks_name = asks_name

    def identify(self, request: Request) -> Visitor | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            subject = self._subject_of(token.strip())
            return None if subject is None else Visitor(subject)
        note = request.cookies.get(_cookie(request))
        session = note and verified(self._key(), note, time.time())
        return Visitor(*session) if session and self._is_current(session[0]) else None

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
        response = redirect(request, after)
        response.set_cookie(
            _cookie(request),
            sign(self._key(), [subject, name], time.time() + SESSION_SECONDS),
            max_age=SESSION_SECONDS,
            secure=request.url.scheme == "https",
            httponly=True,
            samesite="lax",
        )
        return response

    async def leave(self, request: Request) -> Response:
        response = redirect(request, PATH)
        response.delete_cookie(_cookie(request))
        return response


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
