"""What a run may store of the values that it is given."""

from typing import Any, TypeVar

from clerkwork.runs.programs import Target
from clerkwork.secrets.known import KnownSecrets

V = TypeVar("V", str, str | None)


def wrapped_arguments(
    target: Target, values: dict[str, Any], secrets: KnownSecrets
) -> dict[str, Any]:
    """Arguments with whatever is private in them wrapped. An agent's attachments are not text."""
    if target.kind != "agent":
        return secrets.wrap_fields(values)
    return {name: v if name == "attachments" else secrets.wrap(v) for name, v in values.items()}


def masked_attributes(changes: dict[str, V], secrets: KnownSecrets) -> dict[str, V]:
    """Attributes cannot be sealed, so a secret in one is masked for good. Keys with `$` are ours."""
    ours = {key: text for key, text in changes.items() if key.startswith("$")}
    theirs = ((key, text) for key, text in changes.items() if key not in ours)
    return {secrets.mask(key): text and secrets.mask(text) for key, text in theirs} | ours
