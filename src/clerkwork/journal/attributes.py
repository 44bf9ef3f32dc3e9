"""String labels on a run, and the one validator for them."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from pydantic_core import to_json

from clerkwork.errors import AttributeValidationError

Batch: TypeAlias = Mapping[str, str | None] | Iterable[tuple[str, str | None]]
Changes: TypeAlias = dict[str, str | None]

PARENT, ROOT, RETENTION, FORK = "$parentRunId", "$rootRunId", "$retention", "$forkOf"
# In a journal without a key, this is on each run whose code could receive a secret.
MESSAGES_NEED_KEY = "$messagesNeedKey"
MAX_KEY_UNITS = 256
MAX_VALUE_BYTES = 256
MAX_PER_RUN = 64
MAX_EVENT_BYTES = 8192


def checked(batch: Batch) -> Changes:
    """A user's batch as changes, where None removes a key."""
    if isinstance(batch, str | bytes) or not isinstance(batch, Iterable):
        raise AttributeValidationError("Attributes are a mapping or a list of (key, value) pairs.")
    changes: Changes = {}
    for pair in batch.items() if isinstance(batch, Mapping) else batch:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise AttributeValidationError("Each attribute in a list is a (key, value) pair.")
        key, value = pair
        _check_key(key)
        _check_value(key, value)
        if key in changes:
            raise AttributeValidationError(f"The attribute {key!r} is given twice. Give it once.")
        changes[key] = value
    return changes


def check_filter(wanted: Mapping[str, str]) -> None:
    for key, value in wanted.items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise AttributeValidationError(
                f"Attributes are strings, so {key!r} cannot be {value!r}."
            )
        _encoded(key + value, "utf-8")


def _check_key(key: Any) -> None:
    if not isinstance(key, str) or not key:
        raise AttributeValidationError(f"An attribute key is a non-empty string, not {key!r}.")
    if (units := len(_encoded(key, "utf-16-le")) // 2) > MAX_KEY_UNITS:
        raise AttributeValidationError(
            f"The attribute key {key[:20]!r}... has {units} UTF-16 code units. "
            f"Shorten it to {MAX_KEY_UNITS}."
        )
    if key.startswith("$"):
        raise AttributeValidationError(
            f"The attribute key {key!r} is reserved: keys that start with `$` are Clerkwork's own."
        )


def _check_value(key: str, value: Any) -> None:
    if value is None:
        return
    if not isinstance(value, str):
        raise AttributeValidationError(
            f"The attribute {key!r} must be a string, or None to remove it, "
            f"not a `{type(value).__name__}`."
        )
    if (size := len(_encoded(value, "utf-8"))) > MAX_VALUE_BYTES:
        raise AttributeValidationError(
            f"The attribute {key!r} has {size} UTF-8 bytes. Shorten it to {MAX_VALUE_BYTES}."
        )


def _encoded(text: str, encoding: str) -> bytes:
    try:
        return text.encode(encoding)
    except UnicodeEncodeError:
        raise AttributeValidationError(
            f"The attribute text {text[:20]!r} holds a lone surrogate, which is not valid Unicode."
        ) from None


def merged(current: Mapping[str, str], changes: Changes) -> dict[str, str]:
    result = {key: value for key, value in {**current, **changes}.items() if value is not None}
    # A stored run may be over the cap. It can still shrink or change.
    if len(result) > max(MAX_PER_RUN, len(current)):
        raise AttributeValidationError(
            f"A run has {MAX_PER_RUN} attributes at most, reserved ones included, and this would "
            f"make {len(result)}. Remove some by setting them to None."
        )
    return result


def check_event_size(data: dict[str, Any]) -> None:
    if (size := len(to_json(data))) > MAX_EVENT_BYTES:
        raise AttributeValidationError(
            f"This batch of attributes takes {size} bytes, and the limit is {MAX_EVENT_BYTES}. "
            "Split it."
        )
