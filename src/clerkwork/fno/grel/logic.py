"""GREL's boolean, control and other functions."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import Any

from clerkwork.fno.datatypes import to_boolean
from clerkwork.fno.grel.registry import builtin

_TYPE_NAMES: dict[type, str] = {
    bool: "boolean",
    int: "integer",
    float: "double",
    Decimal: "decimal",
    str: "string",
    date: "date",
    list: "array",
    type(None): "undefined",
}


def flattened(values: tuple[Any, ...]) -> list[Any]:
    """Documents give repeated arguments as one list, or as a parameter each."""
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def _truths(*values: Any) -> list[bool]:
    try:
        return [to_boolean(value) for value in flattened(values)]
    except ValueError:
        raise ValueError("Each item must be true or false.") from None


builtin("boolean_and", "booleans >boolean")(lambda first, *more: all(_truths(first, *more)))
builtin("boolean_or", "booleans >boolean")(lambda first, *more: any(_truths(first, *more)))
builtin("boolean_xor", "booleans >boolean")(
    lambda first, *more: sum(_truths(first, *more)) % 2 == 1
)
builtin("boolean_not", "boolean >boolean")(lambda truth: not to_boolean(truth))


@builtin("controls_if controls_ifThenElse", "boolean if-true if-false >value")
def if_then_else(condition: Any, if_true: Any, if_false: Any = None) -> Any:
    return if_true if to_boolean(condition) else if_false


@builtin("other_type", "value >text")
def type_name(value: Any) -> str:
    return next((name for kind, name in _TYPE_NAMES.items() if isinstance(value, kind)), "object")


@builtin("other_hasField", "value field >boolean")
def has_field(value: Any, field: str) -> bool:
    """The keys of a mapping are its fields. Nothing else has any."""
    return isinstance(value, Mapping) and field in value


@builtin("other_coalesce", "values >value")
def coalesce(*values: Any) -> Any:
    return next((value for value in flattened(values) if value is not None), None)
