"""The wrapper that keeps a secret out of sight, and masks in the text that quotes one."""

import re
from collections.abc import Collection
from typing import Any

from clerkwork.paths import is_flat, leaves, map_leaves

MASK = "********"
# Anything shorter turns up in ordinary text by chance.
SHORTEST_TRACED_SECRET = 4
_FIELD_NAME = re.compile(r"[a-z_]{1,20}")


class Secret:
    """A JSON value that only a function may see. The journal seals it wherever it stands.

    `shown` is set for text that merely quotes a secret, and is that text with the secret masked.
    """

    __slots__ = ("shown", "value")

    def __init__(self, value: Any, shown: str | None = None) -> None:
        self.value = value
        self.shown = shown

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
    return map_leaves(value, lambda leaf: repr(leaf) if type(leaf) is Secret else leaf)


def secrets_in(value: Any) -> set[str]:
    """The secret texts in a value that are long enough to be recognised elsewhere."""
    return {
        str(text)
        for _, leaf in leaves(value)
        if type(leaf) is Secret and leaf.shown is None
        for _, text in leaves(revealed(leaf))
        if type(text) in (str, int) and len(str(text)) >= SHORTEST_TRACED_SECRET
    }


def mask_secrets(text: str, secrets: Collection[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, MASK).replace(repr(secret)[1:-1], MASK)
    return text


def wrap_quotes(value: Any, secrets: Collection[str]) -> Any:
    """Wrap each text that quotes one of `secrets`, so that an echo leaks nothing.

    A mapping with such a key is wrapped whole. A secret that is a plain word does not count
    there, since fields have such names by chance.
    """
    unlike_names = [secret for secret in secrets if not _FIELD_NAME.fullmatch(secret)]

    def wrap(item: Any) -> Any:
        if type(item) is str:
            return item if (shown := mask_secrets(item, secrets)) == item else Secret(item, shown)
        if type(item) is list:
            return list(map(wrap, item))
        if type(item) is not dict:
            return item
        if unlike_names and mask_secrets(keys := "\n".join(item), unlike_names) != keys:
            return Secret(revealed(item))
        return {key: wrap(field) for key, field in item.items()}

    return wrap(value) if secrets else value
