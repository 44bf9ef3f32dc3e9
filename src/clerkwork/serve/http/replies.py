"""JSON replies, server-sent events, and the HTTP status of each error."""

from typing import Any

from pydantic_core import to_json
from sse_starlette import ServerSentEvent
from starlette.responses import Response

from clerkwork import errors


class Unauthenticated(errors.UsageError):
    """The request does not say who sent it."""


class TooLarge(errors.UsageError):
    """The request's body is over the limit."""


class TooManyRequests(errors.UsageError):
    """The caller is over a rate limit, for `retry_after` more seconds."""

    def __init__(self, problem: str, retry_after: int) -> None:
        super().__init__(f"{problem} Try again in {retry_after} s.")
        self.retry_after = retry_after


# The first that matches wins.
_STATUSES: list[tuple[type[errors.ClerkworkError], int]] = [
    (Unauthenticated, 401),
    (errors.NotAllowed, 403),
    (errors.NotFound, 404),
    (errors.Conflict, 409),
    (errors.RunExpired, 410),
    (TooLarge, 413),
    (TooManyRequests, 429),
    (errors.UsageError, 400),
    (errors.ModelError, 502),
    (errors.JournalUnavailable, 503),
]


def status_of(error: Exception) -> int:
    return next((status for kind, status in _STATUSES if isinstance(error, kind)), 500)


def json_reply(value: Any, status: int = 200) -> Response:
    return Response(to_json(value), status, media_type="application/json")


def event(name: str, data: Any = None, id: str | None = None) -> ServerSentEvent:
    return ServerSentEvent(to_json(data).decode(), event=name, id=id, sep="\n")
