"""A Python signature as a contract, and the way between its types and JSON."""

import inspect
import typing
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Annotated, Any, NotRequired

from pydantic import ConfigDict, Field, SecretStr, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from clerkwork.contracts.contract import STATED_KEYWORD, Contract
from clerkwork.contracts.rules import Rule
from clerkwork.contracts.values import Secret, dotted, jsonable, map_leaves, revealed
from clerkwork.contracts.violations import Violation
from clerkwork.errors import CallFailed, ContractError, ContractViolation

Stated = Field(json_schema_extra={STATED_KEYWORD: True})
"""Marks a value that a model may not make up: `Annotated[float, cw.Stated]`."""


class Codec:
    """Carries values of one Python type to JSON and back."""

    def __init__(self, annotation: Any = Any) -> None:
        self.annotation = annotation

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.annotation)

    @property
    def schema(self) -> dict[str, Any]:
        return {} if self.annotation is Any else self._adapter.json_schema()

    def dump(self, value: Any) -> Any:
        if self.annotation is Any or type(value) is self.annotation:
            return jsonable(value)
        return jsonable(self._validated(value))

    def load(self, value: Any) -> Any:
        """Build a fresh typed value from JSON that may hold `Secret`s."""
        if self.annotation is Any:
            return map_leaves(value, _untyped_leaf)
        return self._validated(revealed(value))

    def _validated(self, value: Any) -> Any:
        try:
            return self._adapter.validate_python(value)
        except ValidationError as error:
            problems = " ".join(violation.message for violation in _violations(error))
            raise CallFailed(f"The result does not fit its declared type. {problems}") from None


def _untyped_leaf(leaf: Any) -> Any:
    if type(leaf) is not Secret:
        return leaf
    return SecretStr(leaf.value) if leaf.shown is None and type(leaf.value) is str else leaf.value


def _violations(error: ValidationError) -> list[Violation]:
    return [
        Violation(e["loc"], e["type"], f"`{dotted(e['loc']) or 'result'}`: {e['msg']}.")
        for e in error.errors(include_input=False)
    ]


class Signature:
    """The contract of a callable. A parameter of type `context_type` is left out of it."""

    def __init__(
        self,
        body: Callable[..., Any],
        name: str,
        *,
        context_type: type,
        rules: Iterable[Rule] = (),
        version: str | None = None,
    ) -> None:
        hints = typing.get_type_hints(body, include_extras=True)
        self.parameters = inspect.signature(body).parameters
        self.context_parameter: str | None = None
        fields: dict[str, Any] = {}
        for key, parameter in self.parameters.items():
            if key not in hints:
                raise ContractError(
                    f"Parameter `{key}` of `{name}` has no type, so it cannot be asked for. "
                    f"Annotate it, for example `{key}: str`."
                )
            if (typing.get_origin(hints[key]) or hints[key]) is context_type:
                self.context_parameter = key
            elif parameter.default is parameter.empty:
                fields[key] = hints[key]
            else:
                fields[key] = NotRequired[Annotated[hints[key], Field(default=parameter.default)]]
        arguments = typing.cast("Any", TypedDict)(name, fields)
        arguments.__pydantic_config__ = ConfigDict(extra="forbid")
        self._arguments: TypeAdapter[dict[str, Any]] = TypeAdapter(arguments)
        self.result = Codec(hints.get("return", Any))
        self.contract = Contract(
            name,
            self._arguments.json_schema(),
            rules,
            version=version,
            description=inspect.getdoc(body) or "",
            outputs=self.result.schema,
        )

    def load(self, values: dict[str, Any]) -> dict[str, Any]:
        """Turn valid JSON values into keyword arguments of the declared types."""
        try:
            return self._arguments.validate_python(values)
        except ValidationError as error:
            raise ContractViolation(self.contract.name, _violations(error)) from None
