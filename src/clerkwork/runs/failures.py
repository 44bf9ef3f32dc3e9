"""Exceptions as JSON and back. Only Clerkwork's own classes are ever rebuilt."""

from clerkwork import errors
from clerkwork.journal.events import Failure
from clerkwork.secrets.known import KnownSecrets

_LONGEST_MESSAGE = 8000
_REBUILT: dict[str, type[errors.ClerkworkError]] = {
    error.__name__: error
    for error in (
        errors.Blocked,
        errors.Declined,
        errors.ApprovalRefused,
        errors.Superseded,
        errors.Unanswered,
        errors.DeadlineExceeded,
        errors.ModelError,
        errors.AttributeValidationError,
    )
}


def describe(error: BaseException, secrets: KnownSecrets) -> Failure:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    kind, message = type(error).__name__, str(error)
    if isinstance(error, errors.CallFailed):
        kind = error.type
    elif not isinstance(error, errors.ClerkworkError):
        message = f"{kind}: {message}" if message else kind
    message = secrets.redact_error(message)[:_LONGEST_MESSAGE]
    return Failure(kind, message.encode(errors="replace").decode())


def rebuild(error: Failure) -> errors.ClerkworkError:
    if known := _REBUILT.get(error.type):
        return known(error.message)
    return errors.CallFailed(error.message, error.type)
