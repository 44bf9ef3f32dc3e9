"""A contract: what a function takes and gives."""

import copy
import os
import pathlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, Protocol

from clerkwork.contracts import declarations
from clerkwork.contracts.limits import admitted
from clerkwork.contracts.rules import Check, Rule, rules_from_data
from clerkwork.contracts.schema import marked_fields, rewriting
from clerkwork.contracts.schema.document import Node, SchemaDocument, copied
from clerkwork.contracts.schema.shapes import STATED_KEYWORD, Shape
from clerkwork.contracts.values import NotJson, jsonable
from clerkwork.contracts.violations import Violation, explained
from clerkwork.errors import ContractError, ContractViolation
from clerkwork.paths import ABSENT, Path

MOST_VIOLATIONS = 100
_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_SCHEMA_SIGNS = {"type", "properties", "required", "$ref", "$schema", "allOf", "anyOf", "oneOf"}
_FILE_KEYS = ("name", "version", "description", "inputs", "outputs", "rules")


class SomeValues(dict[str, Any]):
    """Values for a loader, among which required ones may still be lacking."""


class Loader(Protocol):
    def __call__(self, values: Any, /) -> dict[str, Any]:
        """Turn JSON values into Python types, or raise `ContractViolation`."""


class Contract:
    """A JSON Schema for an object of inputs, and the rules that relate its fields.

    A contract drawn from a signature has a `loader`, which may refuse more than the schema does.
    """

    def __init__(
        self,
        name: str,
        schema: Mapping[str, Any],
        rules: Iterable[Rule] = (),
        *,
        version: str | None = None,
        description: str = "",
        outputs: Mapping[str, Any] | None = None,
        loader: Loader | None = None,
    ) -> None:
        self.name = name
        self.version = version
        self.description = description
        self.loader = loader
        try:
            self._declare(schema, rules, outputs)
        except ContractError as error:
            raise ContractError(f"In the contract of `{name}`: {error}") from None

    def _declare(self, schema: Any, rules: Iterable[Rule], outputs: Any) -> None:
        if not isinstance(self.name, str) or not isinstance(self.version, str | None):
            raise ContractError('Its name and version are text, such as `version="1.0.0"`.')
        if not isinstance(rules, Iterable):
            raise ContractError("`rules` must be a list, with one entry for each rule.")
        if not isinstance(schema, Mapping) or not isinstance(outputs, Mapping | None):
            raise ContractError("Inputs and outputs are each a JSON Schema, given as a mapping.")
        self.schema = copied(schema)
        self.outputs = None if outputs is None else copied(outputs)
        document = SchemaDocument(self.schema)
        documents = [document, *([SchemaDocument(self.outputs)] if self.outputs else [])]
        # pydantic's schemas need no checking, so the validator's import can wait for a call.
        for each in documents if self.loader is None else ():
            each.validator(each.root)
        if any(node.get("readOnly") for node in document.nodes):
            document = SchemaDocument(rewriting.without_read_only_demands(document))
        self.shape = Shape(document, [document.root])
        if "object" not in self.shape.own_types:
            raise ContractError("Inputs are named, so their schema must have `type: object`.")
        declarations.check_bounds(document)
        self.rules = tuple(declarations.bound(rule, self.shape, self.loader) for rule in rules)
        declarations.check_together(self.rules, self.shape)

    def __repr__(self) -> str:
        return f"<contract {self.name}{f' {self.version}' if self.version else ''}>"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Contract):
            return NotImplemented
        return self.to_data() == other.to_data() and self.rules == other.rules

    def __hash__(self) -> int:
        return hash((self.name, self.version))

    # Other ways to make one

    @classmethod
    def of_value(cls, name: str, field: str, schema: Mapping[str, Any]) -> "Contract":
        """A contract for one required value, so that a form can ask for it."""
        wrapper = rewriting.nested(dict(schema), ("properties", field))
        return cls(name, {"type": "object", **wrapper, "required": [field]})

    def overlaid(
        self,
        *,
        rules: Iterable[Rule | Mapping[str, Any]] = (),
        secrets: Iterable[str] = (),
        stated: Iterable[str] = (),
    ) -> "Contract":
        """This contract with more rules, and with fields marked by their dotted paths."""
        schema = self.schema
        for names, marks in ((secrets, {"writeOnly": True}), (stated, {STATED_KEYWORD: True})):
            for name in [names] if isinstance(names, str) else names:
                try:
                    path = declarations.path_to(self.shape, name, through_lists=True)
                except ContractError as error:
                    raise ContractError(f"In the contract of `{self.name}`: {error}") from None
                schema = rewriting.marked(SchemaDocument(schema), path, marks)
        return self._remade(schema, [*self.rules, *rules_from_data(list(rules))], self.loader)

    def with_loader(self, loader: Loader) -> "Contract":
        return self._remade(self.schema, self.rules, loader)

    def loading_with(self, loader: Loader) -> "Contract":
        """A quick copy for one call, whose loader takes the same values as this one's."""
        changed = copy.copy(self)
        changed.loader = loader
        changed.rules = tuple(
            replace(rule, typed=loader) if isinstance(rule, Check) else rule for rule in self.rules
        )
        return changed

    def _remade(self, schema: Node, rules: Iterable[Rule], loader: Loader | None) -> "Contract":
        return Contract(
            self.name,
            schema,
            rules,
            version=self.version,
            description=self.description,
            outputs=self.outputs,
            loader=loader,
        )

    # As data

    def to_data(self) -> dict[str, Any]:
        """The contract as JSON, as a file holds it. It is the same in every process."""
        data = {
            "name": self.name,
            "version": self.version,
            "description": self.description or None,
            "inputs": copied(self.schema),
            "outputs": None if self.outputs is None else copied(self.outputs),
            "rules": [rule.to_data() for rule in self.rules] or None,
        }
        return {key: value for key, value in data.items() if value is not None}

    @classmethod
    def from_data(cls, data: Any) -> "Contract":
        keys = ", ".join(_FILE_KEYS)
        if not isinstance(data, Mapping):
            raise ContractError(f"A contract is a mapping with {keys}.")
        if unknown := [key for key in data if key not in _FILE_KEYS]:
            raise ContractError(f"A contract has no `{unknown[0]}`. It holds {keys}.")
        if not data.get("name") or data.get("inputs") is None:
            raise ContractError("A contract needs a `name`, and a JSON Schema as its `inputs`.")
        if (
            isinstance(inputs := data["inputs"], Mapping)
            and inputs
            and not _SCHEMA_SIGNS & inputs.keys()
        ):
            raise ContractError("`inputs` is a JSON Schema, so its fields go under `properties`.")
        for key in _FILE_KEYS[:3]:
            if not isinstance(data.get(key), str | None):
                raise ContractError(f"The `{key}` of a contract is text. Put it in quotes.")
        return cls(
            data["name"],
            data["inputs"],
            rules_from_data(data.get("rules") or []),
            version=data.get("version"),
            description=data.get("description") or "",
            outputs=data.get("outputs"),
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Contract":
        """Read a contract file: YAML, JSON or TOML, by its suffix."""
        from clerkwork.contracts import files

        return contract_in(path, files.read(path))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a contract file, which `load` reads back as an equal contract."""
        from clerkwork.contracts import files

        data = self.to_data()
        rules_from_data(data.get("rules", []))
        files.write(path, data)

    def json_schema(self) -> dict[str, Any]:
        """The inputs as standard JSON Schema, with every rule that it can express."""
        heading = {"$schema": _DIALECT, "title": self.name}
        heading |= {"description": self.description} if self.description else {}
        return heading | rewriting.exported(self.shape.document, self.rules)

    @cached_property
    def model_schema(self) -> dict[str, Any]:
        """The schema that a model sees: no secrets, and nothing that it must make up."""
        return rewriting.for_model(self.schema)

    @cached_property
    def fields(self) -> dict[str, Node]:
        """The schema of each field at the top, seen through `$ref`, `allOf` and `| None`."""
        shapes = {name: self.shape.at((name,)).present for name in self.shape.loose.names}
        return {
            name: {k: v for part in reversed(shape.parts) for k, v in part.items()}
            for name, shape in shapes.items()
        }

    # Validation

    @cached_property
    def _fits_schema(self) -> Any:
        return self.shape.document.accepts(self.shape.document.root)

    def admitted(self, values: Mapping[str, Any]) -> Any:
        """The values as JSON, if they are within the limits. Raises `ContractViolation`."""
        try:
            return admitted(values)
        except NotJson as error:
            raise ContractViolation(
                self.name, [Violation(error.path, "type", str(error))]
            ) from None

    def loaded(self, values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The values as JSON and as their declared types. Raises `ContractViolation`."""
        plain = self.admitted(values)
        if not self._fits_schema(plain):
            raise ContractViolation(self.name, self._field_violations(plain))
        typed = plain if self.loader is None else self.loader(plain)
        for rule in self.rules:
            if not rule.holds(plain):
                raise ContractViolation(self.name, self.broken_rules(plain))
        return plain, typed

    def violations(self, values: Mapping[str, Any]) -> list[Violation]:
        """Field violations in declared order or, once there are none, those of the rules."""
        try:
            self.loaded(values)
        except ContractViolation as error:
            return error.violations
        return []

    def is_valid(self, values: Mapping[str, Any]) -> bool:
        try:
            self.loaded(values)
        except ContractViolation:
            return False
        return True

    def _field_violations(self, values: Any) -> list[Violation]:
        if not isinstance(values, dict):
            return [Violation((), "type", "The values must be a mapping from field to value.")]
        errors = self.shape.document.validator(self.shape.document.root).iter_errors(values)
        found = (v for error in errors for v in explained(error, self.shape, values))
        return sorted(islice(found, MOST_VIOLATIONS), key=lambda v: self.position(v.path))

    def broken_rules(self, values: Mapping[str, Any]) -> list[Violation]:
        """The violations of rules, by JSON values whose fields are each valid."""
        return [violation for rule in self.rules for violation in rule.violations(values)]

    @cached_property
    def _positions(self) -> dict[str | int, int]:
        return {name: index for index, name in enumerate(self.shape.loose.names)}

    def position(self, path: Path) -> int:
        """Where a path's field comes in the declared order."""
        return self._positions.get(path[0], len(self._positions)) if path else -1

    # Values

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        defaults = {name: self.shape.child(name).default for name in self.shape.names}
        return {k: v for k, v in defaults.items() if v is not None and v is not ABSENT}

    def with_defaults(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values, and the valid default of each field at the top that they leave out."""
        return {**values, **{k: jsonable(v) for k, v in self._defaults.items() if k not in values}}

    @cached_property
    def secret_fields(self) -> frozenset[str]:
        """The fields at the top that are secret as a whole."""
        loose = self.shape.loose
        return frozenset(name for name in loose.names if loose.child(name).is_secret)

    def wrap_secrets(self, values: dict[str, Any]) -> dict[str, Any]:
        """Wrap each secret in `Secret`. An unknown field may be a misspelt secret, so it is too."""
        loose = self.shape.loose
        if not loose.holds_secrets or not isinstance(values, dict):
            return values
        return {key: marked_fields.wrapped_in(loose, key, item) for key, item in values.items()}

    def without_secrets(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values without those of secret fields. A model sees none, so it made them up."""
        kept: dict[str, Any] = marked_fields.without_secrets(self.shape.loose, dict(values))
        return kept

    def stated_by(self, path: Path) -> str | None:
        """`person` or `result:NAME`, if only that source may give the value at a place."""
        return marked_fields.stated_by(self.shape.loose, path)

    def stated_paths(self, values: Mapping[str, Any]) -> list[Path]:
        """The places in `values` that are marked `Stated`, in declared order."""
        return sorted(marked_fields.stated_paths(self.shape.loose, dict(values)), key=self.position)


def contract_in(path: str | os.PathLike[str], data: Any) -> Contract:
    """The contract that a file's data declares. Without a `name`, it takes the file's."""
    name = pathlib.Path(path).stem
    try:
        return Contract.from_data({"name": name} | data if type(data) is dict else data)
    except ContractError as error:
        raise ContractError(f"{path}: {error}") from None
