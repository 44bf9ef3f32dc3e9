"""Hold given values against their schema: the defaults they omit, and the types they miss."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.schema.shapes import Shape, type_of
from clerkwork.contracts.values import attributes_of
from clerkwork.paths import ABSENT, Path, value_at
from clerkwork.secrets.wrap import revealed

_LARGEST_CONVERTED = Decimal("1e300")


def omitted_defaults(shape: Shape, value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The valid default of each field that a value leaves out, at any depth."""
    if type(value) not in (dict, list):
        return
    while shape.alternatives:
        plain = revealed(value)
        if not (fitting := [option for option in shape.alternatives if option.accepts(plain)]):
            return
        shape = fitting[0]
    for name in shape.names if type(value) is dict else ():
        if name not in value and (default := shape.child(name).default) is not ABSENT:
            yield (*path, name), default
    for key, item in value.items() if type(value) is dict else enumerate(value):
        if type(item) in (dict, list):
            yield from omitted_defaults(shape.child(key), item, (*path, key))


def with_exact_numbers(shape: Shape, given: Any, plain: Any) -> Any:
    """`plain` is the JSON of `given`. A `Decimal` in it becomes a number where text will not do."""
    if isinstance(given, Decimal):
        if shape.accepts(plain) or not given.is_finite() or given.copy_abs() > _LARGEST_CONVERTED:
            return plain
        if given == int(given) and ("number" not in shape.types or given == float(given)):
            return int(given) if "integer" in shape.types else plain
        is_exact = Decimal(repr(float(given))) == given
        return float(given) if is_exact and "number" in shape.types else plain
    if type(plain) is dict:
        parts = given if isinstance(given, Mapping) else attributes_of(given)
        return {k: _within(shape, k, parts.get(k), item) for k, item in plain.items()}
    if type(plain) is list and isinstance(given, list | tuple) and len(given) == len(plain):
        return [_within(shape, i, given[i], item) for i, item in enumerate(plain)]
    return plain


def _within(shape: Shape, key: str | int, given: Any, plain: Any) -> Any:
    is_same = given is plain or given is None
    return plain if is_same else with_exact_numbers(shape.at((key,)), given, plain)


def mistyped_paths(contract: Contract, values: dict[str, Any]) -> Iterator[Path]:
    """The places that hold another type than their field's. A null only counts as missing."""
    plain = revealed(values)
    for violation in contract.violations(values):
        value, shape = value_at(plain, violation.path), contract.shape.at(violation.path)
        if violation.keyword == "additionalProperties":
            # It may be a misspelling of any field beside it.
            yield violation.path[:-1]
        elif value is not None and type_of(value) not in shape.types:
            yield violation.path
