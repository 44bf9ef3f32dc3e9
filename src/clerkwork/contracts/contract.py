"""A contract: what a function takes and gives."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import jsonschema_rs

from clerkwork.contracts.rules import Rule
from clerkwork.contracts.values import Path, Secret, dotted
from clerkwork.contracts.violations import Violation
from clerkwork.errors import ContractError

STATED_KEYWORD = "x-stated"


class Contract:
    """A JSON Schema for an object of inputs, and the rules that relate its fields."""

    def __init__(
        self,
        name: str,
        schema: Mapping[str, Any],
        rules: Iterable[Rule] = (),
        *,
        version: str | None = None,
        description: str = "",
        outputs: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name
        self.schema = dict(schema)
        self.rules = tuple(rules)
        self.version = version
        self.description = description
        self.outputs = None if outputs is None else dict(outputs)
        self.fields = {
            key: self._field(field) for key, field in schema.get("properties", {}).items()
        }
        for rule in self.rules:
            if unknown := [field for field in rule.fields if field not in self.fields]:
                raise ContractError(
                    f"A rule of `{name}` names `{unknown[0]}`, which is not one of its fields. "
                    f"Choose from {', '.join(self.fields)}."
                )
        self._validator = jsonschema_rs.validator_for(
            self.schema, validate_formats=True, offline=True, mask="the value"
        )

    @classmethod
    def of_value(cls, name: str, field: str, schema: Mapping[str, Any]) -> "Contract":
        """A contract for one required value, so that a form can ask for it."""
        inner = {key: value for key, value in schema.items() if key != "$defs"}
        wrapper = {"type": "object", "properties": {field: inner}, "required": [field]}
        return cls(name, {**wrapper, "$defs": schema.get("$defs", {})})

    def _field(self, schema: dict[str, Any]) -> dict[str, Any]:
        """A field's schema, seen through `$ref` and `| None`."""
        if "$ref" in schema:
            return {**self.schema["$defs"][schema["$ref"].rpartition("/")[2]], **schema}
        options = [option for option in schema.get("anyOf", []) if option.get("type") != "null"]
        return {**self._field(options[0]), **schema} if len(options) == 1 else schema

    def is_valid(self, values: Mapping[str, Any]) -> bool:
        return self._validator.is_valid(values) and not (self.rules and self._broken_rules(values))

    def violations(self, values: Mapping[str, Any]) -> list[Violation]:
        """Field violations in declared order or, once there are none, those of the rules."""
        if self._validator.is_valid(values):
            return self._broken_rules(values)
        found = [v for error in self._validator.iter_errors(values) for v in _explain(error)]
        order: dict[str | int, int] = {field: index for index, field in enumerate(self.fields)}
        return sorted(found, key=lambda v: order.get(v.path[0], len(order)) if v.path else -1)

    def _broken_rules(self, values: Mapping[str, Any]) -> list[Violation]:
        filled = self.with_defaults(values)
        return [violation for rule in self.rules if (violation := rule.violation(filled))]

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        return {k: f["default"] for k, f in self.fields.items() if f.get("default") is not None}

    def with_defaults(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values, and the default of each field that they leave out."""
        return {**values, **{k: v for k, v in self._defaults.items() if k not in values}}

    @cached_property
    def secret_fields(self) -> frozenset[str]:
        return frozenset(
            key
            for key, field in self.fields.items()
            if field.get("format") == "password" or field.get("writeOnly")
        )

    def concealed(self, values: dict[str, Any]) -> dict[str, Any]:
        """Wrap each secret in `Secret`. An unknown field may be a misspelt secret, so it is too."""
        if not self.secret_fields:
            return values
        return {
            key: Secret(value)
            if (key in self.secret_fields or key not in self.fields)
            and value is not None
            and type(value) is not Secret
            else value
            for key, value in values.items()
        }

    def stated_paths(self, values: Mapping[str, Any]) -> list[Path]:
        """The places in `values` that are marked `Stated`."""
        return [(k,) for k, f in self.fields.items() if f.get(STATED_KEYWORD) and k in values]

    @cached_property
    def model_schema(self) -> dict[str, Any]:
        """The schema that a model sees: no secrets, and nothing that it must make up."""
        properties = self.schema.get("properties", {})
        visible = {key: field for key, field in properties.items() if key not in self.secret_fields}
        return {k: v for k, v in self.schema.items() if k != "required"} | {"properties": visible}


def _explain(error: jsonschema_rs.ValidationError) -> list[Violation]:
    path: Path = tuple(error.instance_path)
    detail: Any = error.kind
    if detail.name == "required":
        path = (*path, detail.property)
        return [Violation(path, "required", f"`{dotted(path)}` is required.")]
    if detail.name == "additionalProperties":
        extras = [(*path, key) for key in detail.unexpected]
        return [Violation(p, detail.name, f"`{dotted(p)}` is not a field.") for p in extras]
    return [Violation(path, detail.name, f"`{dotted(path)}`: {error.message}.")]
