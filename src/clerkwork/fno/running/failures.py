"""Keep secrets out of what a failed call raises."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from clerkwork.contracts.values import jsonable
from clerkwork.errors import CallFailed, ClerkworkError
from clerkwork.fno.datatypes import constant_of
from clerkwork.fno.model import Description, Parameter
from clerkwork.paths import ABSENT
from clerkwork.secrets.known import KnownSecrets
from clerkwork.secrets.wrap import Secret


def secrets_among(values: Iterable[tuple[Parameter, Any]]) -> Iterator[Secret]:
    """Each secret value, as JSON writes it and as RDF does."""
    for port, value in values:
        if value is not ABSENT and (port.secret or hasattr(value, "get_secret_value")):
            with suppress(ClerkworkError):
                yield Secret(jsonable(value))
            if constant := constant_of(value):
                yield Secret(constant.text)


def redact_failure(error: ClerkworkError, calls: Iterable[tuple[Description, list[Any]]]) -> None:
    """Redact the message in place. A cause that quotes a secret is dropped, since it is printed."""
    secrets = KnownSecrets()
    for function, values in calls:
        secrets.learn(list(secrets_among(zip(function.parameters, values, strict=False))))
    if isinstance(error, CallFailed):
        error.args = (secrets.redact_error(str(error)),)
    cause: BaseException | None = error
    seen = set()
    while cause and (cause := cause.__cause__ or cause.__context__) and id(cause) not in seen:
        seen.add(id(cause))
        if secrets.redact_error(str(cause)) != str(cause):
            error.__cause__ = error.__context__ = None
            error.__suppress_context__ = True
