"""An operation's inputs as one flat contract, and where in the request each field goes."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from clerkwork.errors import UsageError
from clerkwork.remote.openapi.document import OpenApiDocument
from clerkwork.remote.openapi.schemas import Schemas

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
BODY = "body"
IDEMPOTENCY_KEY = "idempotency-key"
# OpenAPI says to ignore the first three. The others would change where and how a request goes.
_RESERVED_HEADERS = (
    "accept",
    "content-type",
    "authorization",
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "cookie",
)


@dataclass(frozen=True)
class OperationParameter:
    name: str
    place: str
    style: str
    explode: bool
    as_json: bool = False

    @classmethod
    def described(cls, name: str, place: str, spec: dict[str, Any]) -> "OperationParameter":
        style = spec.get("style", "simple" if place in ("path", "header") else "form")
        as_json = any(map(is_json, [*spec.get("content", ()), spec.get("contentType", "")]))
        return cls(name, place, style, spec.get("explode", style == "form"), as_json)


@dataclass
class Operation:
    method: str
    path: str
    # By the contract's name for each.
    parameters: dict[str, OperationParameter] = field(default_factory=dict)
    # The place and name of every parameter and credential.
    places: Collection[tuple[str, str]] = ()
    idempotency_header: str | None = None
    media_type: str | None = None
    encodings: dict[str, Any] = field(default_factory=dict)
    body_names: Collection[str] = ()
    files: Collection[str] = ()
    # The one field that is the whole body. None: every field that is no parameter is part of it.
    body_field: str | None = None
    body_required: bool = False


def is_json(media_type: str) -> bool:
    return bool(re.search(r"[/+]json\s*(;|$)", media_type, re.IGNORECASE))


class Inputs:
    """Builds an `Operation` and its schema. `supplied` has the (place, name) of each credential."""

    def __init__(
        self,
        document: OpenApiDocument,
        schemas: Schemas,
        operation: Operation,
        supplied: Collection[tuple[str, str]],
    ) -> None:
        self._document = document
        self._schemas = schemas
        self._operation = operation
        self._supplied = supplied
        self._references: set[str] = set()
        self._schema: dict[str, Any] = {"type": "object", "properties": {}, "required": []}

    def schema(self, parameters: list[Any], body: Any) -> dict[str, Any]:
        # An operation's own parameter replaces its path's of the same name.
        declared = {(p["in"], p["name"]): p for p in map(self._document.resolved, parameters)}
        self._operation.places = {*declared, *self._supplied}
        in_path = re.findall(r"\{([^{}]+)\}", self._operation.path)
        for name in in_path:
            self._add_parameter(name, "path", declared.get(("path", name), {}))
        for (place, name), spec in declared.items():
            if place in ("query", "header", "cookie"):
                self._add_parameter(name, place, spec)
        if body := self._document.resolved(body):
            self._add_body(body)
        if self._references:
            self._schema["$defs"] = self._schemas.definitions(self._references)
        return self._schema | {"additionalProperties": False}

    def _add_parameter(self, name: str, place: str, spec: dict[str, Any]) -> None:
        known_as = name.lower() if place == "header" else name
        if (place, known_as) in self._supplied:
            return
        if place == "header" and known_as in _RESERVED_HEADERS:
            return
        if place == "header" and known_as.removeprefix("x-") == IDEMPOTENCY_KEY:
            self._operation.idempotency_header = name
            return
        holder = next(iter(spec.get("content", {}).values()), spec)
        schema = holder.get("schema", {"type": "string"})
        required = place == "path" or spec.get("required") is True
        key = self._add_field(name, place, schema, spec, required=required)
        self._operation.parameters[key] = OperationParameter.described(name, place, spec)

    def _add_field(
        self, name: str, place: str, schema: Any, spec: dict[str, Any], *, required: bool
    ) -> str:
        properties = self._schema["properties"]
        # Model providers refuse names such as `$top` and `ids[]`.
        key = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII).strip("_")[:56] or place
        while key in properties:
            key += f"_{place}"
        converted = self._schemas.convert(schema, self._references)
        properties[key] = converted = converted if isinstance(converted, dict) else {}
        if isinstance(spec.get("description"), str):
            converted["description"] = spec["description"]
        if "example" in spec:
            converted["examples"] = [spec["example"]]
        if required:
            self._schema["required"].append(key)
        return key

    def _add_body(self, body: dict[str, Any]) -> None:
        operation, content = self._operation, body.get("content") or {}
        operation.body_required = required = body.get("required") is True
        if (media_type := _chosen(content)) is None:
            if content and (required or operation.method != "GET"):
                raise UsageError(f"Its body is {', '.join(content)}, not JSON, a form or text.")
            return
        operation.media_type = "application/json" if "*" in media_type else media_type
        media = content[media_type] or {}
        operation.encodings = media.get("encoding", {})
        schema = media.get("schema", {"type": "string"} if media_type.startswith("text/") else {})
        plain = self._schemas.plain_object(schema) or {"properties": {}}
        operation.body_names = list(plain["properties"])
        operation.files = [
            name
            for name, part in plain["properties"].items()
            if isinstance(part, dict)
            and (part.get("format") == "binary" or "contentMediaType" in part)
        ]
        if _can_flatten(plain, self._schema["properties"]):
            self._add_body_fields(self._schemas.convert(plain, self._references), required)
        else:
            operation.body_field = self._add_field(BODY, BODY, schema, body, required=required)

    def _add_body_fields(self, body: dict[str, Any], required: bool) -> None:
        self._schema["properties"] |= body["properties"]
        if required:
            self._schema["required"] += body["required"]
        elif needed := body["required"]:
            others = {name: [n for n in needed if n != name] for name in body["properties"]}
            self._schema["dependentRequired"] = {name: n for name, n in others.items() if n}


def _can_flatten(body: dict[str, Any], parameters: Collection[str]) -> bool:
    names = body["properties"]
    return (
        bool(names)
        and all(name in names for name in body["required"])
        and all(re.fullmatch(r"[\w.-]{1,64}", n, re.ASCII) and n not in parameters for n in names)
    )


def _chosen(content: Collection[str]) -> str | None:
    """The best media type that can be sent."""
    for start in ("application/json", "", FORM, MULTIPART, "*/*", "application/*", "text/"):
        for media_type in content:
            if media_type.lower().startswith(start) and (start or is_json(media_type)):
                return media_type
    return None
