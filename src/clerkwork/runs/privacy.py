"""What a run may store of the values that it is given."""

from typing import Any

from clerkwork.runs.programs import Target
from clerkwork.secrets.known import KnownSecrets


def wrapped_arguments(
    target: Target, values: dict[str, Any], secrets: KnownSecrets
) -> dict[str, Any]:
    """Arguments with whatever is private in them wrapped. An agent's attachments are not text."""
    if target.kind != "agent":
        return secrets.wrap_fields(values)
    return {name: v if name == "attachments" else secrets.wrap(v) for name, v in values.items()}
