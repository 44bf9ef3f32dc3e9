"""Read an OpenAPI document, and follow its references."""

import re
from typing import Any
from urllib.parse import unquote

from pydantic_core import from_json

from clerkwork.errors import UsageError
from clerkwork.paths import at_pointer

LARGEST_SPEC = 64 * 1024 * 1024
_LONGEST_CHAIN = 128


class OpenApiDocument:
    def __init__(self, data: bytes) -> None:
        if len(data) > LARGEST_SPEC:
            raise UsageError(f"It is larger than {LARGEST_SPEC >> 20} MiB. Split it.")
        self.root = root = _parsed(data)
        if isinstance(root, dict) and "swagger" in root:
            raise UsageError("It is Swagger 2.0. Convert it to OpenAPI 3.0 or 3.1.")
        version = str(root.get("openapi")) if isinstance(root, dict) else ""
        if not re.match(r"3\.[01](?!\d)", version):
            raise UsageError("It is not OpenAPI 3.0 or 3.1: its `openapi` key must say which.")
        self.is_3_0 = version.startswith("3.0")

    def target(self, reference: Any) -> Any:
        if not isinstance(reference, str) or not reference.startswith("#/"):
            raise UsageError(f"`{reference}` is outside the spec. Bundle the spec into one file.")
        try:
            return at_pointer(self.root, unquote(reference[1:]))
        except LookupError:
            raise UsageError(f"`{reference}` leads nowhere in the spec.") from None

    def resolved(self, node: Any) -> Any:
        """What a node refers to, under whatever it says beside its `$ref`."""
        for _ in range(_LONGEST_CHAIN):
            if not isinstance(node, dict) or "$ref" not in node:
                return node
            beside = {key: value for key, value in node.items() if key != "$ref"}
            node = self.target(node["$ref"])
            node = node | beside if isinstance(node, dict) else node
        raise UsageError("Its references go round in a circle.")


def _parsed(data: bytes) -> Any:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeError:
        raise UsageError("It is not UTF-8 text. Save it as that.") from None
    if not text.lstrip().startswith("{"):
        return _from_yaml(text)
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise UsageError(f"It is not valid JSON: {error}.") from None


def _from_yaml(text: str) -> Any:
    from clerkwork.contracts.yaml_data import parsed

    try:
        return parsed(text)
    except ValueError as error:
        raise UsageError(f"It is not valid YAML: {error}") from None
