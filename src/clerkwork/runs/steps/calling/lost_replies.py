"""Whether an exception means that a request may have been carried out, and only its reply was lost.

Classes are known by name, so that no client library has to be imported or even installed.
"""

import json
import re
from collections.abc import Iterator
from urllib.error import HTTPError, URLError

from clerkwork.errors import ClerkworkError, OutcomeUnknown

# No connection was made, so nothing was sent.
_NEVER_SENT = re.compile(
    r"ConnectionRefusedError|gaierror|SSLCertVerificationError"
    r"|ConnectError|ConnectTimeout(Error)?|PoolTimeout|NewConnectionError"
    r"|ClientConnectorError|ConnectionTimeout(Error)?"
)
_LOST = re.compile(
    r"Time[dD]?[oO]ut|DeadlineExceeded|Disconnect|Connection(Error|Closed|Lost|Failure)"
    r"|IncompleteRead|^(Read|Write|RemoteProtocol|ChunkedEncoding|ClientPayload|SSLEOF)Error$"
)
# What database drivers and gRPC say, since they have one class for every kind of trouble.
_ONE_CLASS = re.compile(r"OperationalError|InterfaceError|RpcError")
_LOST_IN_WORDS = re.compile(
    r"closed the connection|lost connection|connection (is|was) (lost|closed)|gone away"
    r"|EOF detected|connection reset|socket closed|DEADLINE_EXCEEDED",
    re.IGNORECASE,
)
# A gateway gave up on the server behind it, which may have carried on.
_GATEWAY_STATUSES = (502, 504, 524)


def may_have_happened(error: BaseException) -> bool:
    """It also looks at the errors that were being handled, since a wrapper or a retry hides them."""
    seen: set[int] = set()
    failures = [error]
    for failure in failures:
        if id(failure) in seen:
            continue
        if isinstance(failure, BaseExceptionGroup):
            seen.add(id(failure))
            failures += failure.exceptions
            continue
        layers = list(_layers(failure, seen))
        if own := next((each for each in layers if isinstance(each, ClerkworkError)), None):
            # Clerkwork's own clients know how far their request got.
            if isinstance(own, OutcomeUnknown):
                return True
            continue
        if any(map(_is_lost, layers)) and not any(_is_a(each, _NEVER_SENT) for each in layers):
            return True
        failures += [each.__context__ for each in layers if each.__context__]
        failures += [
            e for each in layers if isinstance(each, ExceptionGroup) for e in each.exceptions
        ]
    return False


def _layers(error: BaseException, seen: set[int]) -> Iterator[BaseException]:
    """An exception and those that it wraps, which all tell of one failure."""
    seen.add(id(error))
    yield error
    reason = error.reason if isinstance(error, URLError) else vars(error).get("reason")
    for inner in (error.__cause__, reason, *error.args):
        if isinstance(inner, BaseException) and id(inner) not in seen:
            yield from _layers(inner, seen)


def _is_a(error: BaseException, names: re.Pattern[str]) -> bool:
    return any(names.fullmatch(cls.__name__) for cls in type(error).__mro__)


def _is_lost(error: BaseException) -> bool:
    if isinstance(error, json.JSONDecodeError):
        return _broke_off(error)
    names = [cls.__name__ for cls in type(error).__mro__]
    if any(map(_ONE_CLASS.search, names)):
        return bool(_LOST_IN_WORDS.search(str(error)))
    return any(map(_LOST.search, names)) or _status(error) in _GATEWAY_STATUSES


def _broke_off(error: json.JSONDecodeError) -> bool:
    """A reply that gives no length and is cut short shows only as JSON that does not end."""
    text = error.doc.strip()
    at_the_end = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
    return at_the_end or (text.startswith(("{", "[")) and not text.endswith(("}", "]")))


def _status(error: BaseException) -> object:
    if isinstance(error, HTTPError):
        return error.code
    response = vars(error).get("response")
    return getattr(response, "status_code", None) or vars(error).get("status")
