"""A call as one line of text."""

from typing import Any

from pydantic_core import to_json


def call_text(name: str, arguments: dict[str, Any] | str) -> str:
    """`name(key=value, ...)`, with each value as JSON. Mask secrets first."""
    if not isinstance(arguments, str):
        arguments = ", ".join(f"{key}={to_json(v).decode()}" for key, v in arguments.items())
    return f"{name}({arguments})"
