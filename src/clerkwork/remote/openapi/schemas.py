"""A spec's Schema Objects as JSON Schema 2020-12 for a request, each converted once."""

import re
from typing import Any

from clerkwork.remote.openapi.document import OpenApiDocument

_ONE = (
    "items",
    "not",
    "if",
    "then",
    "else",
    "contains",
    "propertyNames",
    "additionalProperties",
    "unevaluatedItems",
    "unevaluatedProperties",
)
_MANY = ("allOf", "anyOf", "oneOf", "prefixItems")
_NAMED = ("properties", "patternProperties", "dependentSchemas")
_DROPPED = ("$id", "$schema", "$defs", "xml", "externalDocs", "nullable", "example")
_ANNOTATIONS = ("title", "description", "examples", "deprecated")


class Schemas:
    def __init__(self, document: OpenApiDocument) -> None:
        self._document = document
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()
        # Each referenced schema, and the references in it.
        self._converted: dict[str, tuple[Any, set[str]]] = {}

    def convert(self, schema: Any, references: set[str]) -> Any:
        """Adds each `$ref` that it meets to `references`, for `definitions`."""
        if not isinstance(schema, dict):
            return schema
        if self._document.is_3_0 and "$ref" in schema:
            # 3.0 ignores what stands beside a reference, but authors mean these.
            schema = {k: v for k, v in schema.items() if k in ("$ref", "nullable", *_ANNOTATIONS)}
        result: dict[str, Any] = {}
        for key, value in schema.items():
            if key in _NAMED:
                result[key] = {k: self.convert(each, references) for k, each in value.items()}
            elif key in _ONE:
                result[key] = self.convert(value, references)
            elif key in _MANY:
                result[key] = [self.convert(each, references) for each in value]
            elif key == "$ref":
                references.add(value)
                result[key] = f"#/$defs/{self._name(value)}"
            elif key == "discriminator":
                result[key] = {"propertyName": value["propertyName"]}
            elif key not in _DROPPED and not key.startswith("x-"):
                result[key] = value
        self._drop_read_only(schema, result)
        return _modernised(schema, result)

    def _drop_read_only(self, schema: dict[str, Any], result: dict[str, Any]) -> None:
        """The service sets these, so a request neither needs nor takes them."""
        for name, field in schema.get("properties", {}).items():
            if isinstance(field := self._document.resolved(field), dict) and field.get("readOnly"):
                del result["properties"][name]
                if "required" in result:
                    result["required"] = [each for each in result["required"] if each != name]

    def _name(self, reference: str) -> str:
        if reference not in self._names:
            name = re.sub(r"[^\w.-]", "_", reference.rpartition("/")[2], flags=re.ASCII)
            self._names[reference] = name = (
                f"{name}_{len(self._names)}" if name in self._taken else name
            )
            self._taken.add(name)
        return self._names[reference]

    def definitions(self, references: set[str]) -> dict[str, Any]:
        """The `$defs` that these references need, and no others."""
        found: dict[str, Any] = {}
        waiting = sorted(references)
        for reference in waiting:
            if (name := self._name(reference)) in found:
                continue
            if reference not in self._converted:
                inner: set[str] = set()
                converted = self.convert(self._document.target(reference), inner)
                self._converted[reference] = converted, inner
            found[name], inner = self._converted[reference]
            waiting += sorted(inner)
        return found

    def plain_object(self, schema: Any, depth: int = 0) -> dict[str, Any] | None:
        """The schema as one object that is no more than its properties, if it is such a one."""
        schema = self._document.resolved(schema)
        if not isinstance(schema, dict) or schema.get("type", "object") != "object" or depth > 16:
            return None
        plain = {"type", "properties", "required", "allOf", *_ANNOTATIONS, *_DROPPED}
        if any(
            key not in plain and not key.startswith("x-") and schema[key] is not False
            for key in schema
        ):
            return None
        properties, required = dict(schema.get("properties", {})), list(schema.get("required", ()))
        for part in schema.get("allOf", ()):
            inner = self.plain_object(part, depth + 1)
            if inner is None or properties.keys() & inner["properties"].keys():
                return None
            properties |= inner["properties"]
            required += inner["required"]
        return {"properties": properties, "required": list(dict.fromkeys(required))}


def _modernised(schema: dict[str, Any], result: dict[str, Any]) -> dict[str, Any]:
    """3.0's own keywords. Many 3.1 specs still have them, with the same meaning."""
    if "example" in schema and "examples" not in result:
        result["examples"] = [schema["example"]]
    if not isinstance(result.get("examples", []), list):
        del result["examples"]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(result.get(exclusive), bool) and result.pop(exclusive) and bound in result:
            result[exclusive] = result.pop(bound)
    if schema.get("nullable") is not True:
        return result
    if isinstance(result.get("type"), str):
        return result | {"type": [result["type"], "null"]}
    notes = {key: result.pop(key) for key in _ANNOTATIONS if key in result}
    return notes | {"anyOf": [result, {"type": "null"}]}
