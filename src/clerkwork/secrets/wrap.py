"""The wrapper that keeps a secret out of sight."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from clerkwork.paths import is_flat, leaves, map_leaves

MASK = "********"
# A key such as `clientId` or `line2` names a field. Any other, such as an address, may be data.
FIELD_NAME = re.compile(r"[A-Za-z_]{0,24}\d?")


class Secret:
    """A JSON value that only a function may see. The journal seals it wherever it stands.

    `shown` is set for a value that merely holds something private, and is what others see of it.
    `holds` are secrets in such a value that whoever reads it may not know of yet.
    """

    __slots__ = ("holds", "shown", "value")

    def __init__(self, value: Any, shown: str | None = None, holds: Sequence[str] = ()) -> None:
        self.value = value
        self.shown = shown
        self.holds = holds

    def __repr__(self) -> str:
        return self.shown or MASK

    def __eq__(self, other: object) -> bool:
        return bool(self.value == (other.value if isinstance(other, Secret) else other))

    def __hash__(self) -> int:
        return hash(Secret)


def revealed(value: Any) -> Any:
    """Copy a value with its secrets in the clear."""
    if is_flat(value):
        return value.copy()
    return map_leaves(value, lambda leaf: revealed(leaf.value) if type(leaf) is Secret else leaf)


def masked(value: Any) -> Any:
    """Copy a value as it may be shown to a person or a model."""
    if is_flat(value):
        return value.copy()
    return map_leaves(value, lambda leaf: repr(leaf) if type(leaf) is Secret else leaf)


def secrets_in(value: Any) -> Iterator[str]:
    """The texts and whole numbers that the secrets in a value are made of."""
    for _, leaf in leaves(value):
        if type(leaf) is Secret:
            yield from _parts(revealed(leaf)) if leaf.shown is None else leaf.holds


def _parts(value: Any) -> Iterator[str]:
    if type(value) is dict:
        yield from (key for key in value if not FIELD_NAME.fullmatch(key))
        value = list(value.values())
    if type(value) is list:
        for item in value:
            yield from _parts(item)
    elif type(value) in (str, int) and (text := str(value).strip()):
        yield text
