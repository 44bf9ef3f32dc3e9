"""The schema of a reply: small, and whole without the contract that it came from."""

from itertools import combinations
from typing import Any

from clerkwork.contracts.schema.document import Node
from clerkwork.contracts.schema.shapes import LOWER_BOUNDS, UPPER_BOUNDS, Shape, per_shape, type_of
from clerkwork.forms.parsing.replies import EXACT_KEYWORD
from clerkwork.forms.planning.alternatives import is_untyped
from clerkwork.forms.wording.phrasing import (
    choice_titles,
    examples,
    is_only_decimal,
    scalar_options,
)
from clerkwork.paths import ABSENT

_CONSTRAINTS = (*LOWER_BOUNDS, *UPPER_BOUNDS, "multipleOf", "format", "pattern", "uniqueItems")
# These would give a secret away, or a good guess at it.
_REVEALING = ("default", "examples", "enum", "oneOf", "allOf", "not")
# Constraints that are passed on as they stand, each group together.
_CONDITIONS = (("not",), ("if", "then", "else"), ("contains", "minContains", "maxContains"))


@per_shape
def reply_schema(shape: Shape) -> dict[str, Any]:
    schema = _constraints(shape)
    for keyword in ("title", "description"):
        if text := shape.present.get(keyword):
            schema[keyword] = text
    if shape.default is not ABSENT and shape.default is not None:
        schema["default"] = shape.default
    return schema | ({"examples": examples(shape)} if examples(shape) else {})


def discreet(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema of a reply that is a secret."""
    kept = {key: value for key, value in schema.items() if key not in _REVEALING}
    if "items" in kept:
        kept["items"] = discreet(kept["items"])
    return kept | ({"anyOf": list(map(discreet, kept["anyOf"]))} if "anyOf" in kept else {})


def choice_schema(choices: list[Any]) -> dict[str, Any]:
    kinds = set(map(type_of, choices))
    kinds = {"number"} if kinds == {"integer", "number"} else kinds
    return ({"type": kinds.pop()} if len(kinds) == 1 else {}) | {"enum": choices}


def _constraints(shape: Shape) -> dict[str, Any]:
    if shape.choices is not None:
        choices = [choice for choice in shape.choices if choice is not None] or [None]
        # Yes comes first, since `1` means both it and the first choice.
        schema = choice_schema(sorted(choices, reverse=True) if _is_flag(shape) else choices)
        titled = [{"const": choice, "title": title} for choice, title in choice_titles(shape)]
        return schema | ({"oneOf": titled} if len(titled) == len(schema["enum"]) else {})
    if is_only_decimal(shape):
        return _own(shape.numeric, "number") | {EXACT_KEYWORD: True}
    if is_untyped(shape):
        return _own(shape, "string" if shape.get("pattern") or shape.get("format") else None)
    if not (options := scalar_options(shape)):
        return _own(shape.present, "array") | {"items": _constraints(shape.present.child(0))}
    forms = [form for option in options for form in _forms(option)]
    if len(forms) == 1:
        return forms[0]
    kinds = [str(form.get("type")).replace("integer", "number") for form in forms]
    schema = {"type": "string"} if set(kinds) == {"string"} else {}
    if shape.get("oneOf") and len(forms) == len(options) and len(set(kinds)) < len(kinds):
        schema["not"] = {"anyOf": [{"allOf": list(pair)} for pair in combinations(forms[:8], 2)]}
    return schema | {"anyOf": forms}


def _is_flag(shape: Shape) -> bool:
    return shape.types - {"null"} == {"boolean"}


def _forms(shape: Shape) -> list[dict[str, Any]]:
    if shape.choices is not None or is_only_decimal(shape) or is_untyped(shape):
        return [_constraints(shape)]
    kinds = shape.types - ({"integer"} if "number" in shape.types else set())
    return [
        _own(shape, kind) for kind in ("string", "integer", "number", "boolean") if kind in kinds
    ]


def _own(shape: Shape, kind: str | None) -> dict[str, Any]:
    schema = {
        keyword: found for keyword in _CONSTRAINTS if (found := shape.get(keyword)) is not None
    }
    if kind == "string" and {"pattern", "minLength"} & schema.keys() and shape.get("maxLength", 1):
        # A blank reply is no answer, though the field would take it.
        schema["minLength"] = max(schema.get("minLength", 0), 1)
    more = [{"pattern": pattern} for pattern in shape.all_of("pattern")[1:]]
    for part in shape.parts:
        groups = ({k: part[k] for k in keys if k in part} for keys in _CONDITIONS)
        more += [group for group in groups if group and _stands_alone(shape, group)]
    return ({"type": kind} if kind else {}) | schema | ({"allOf": more} if more else {})


def _stands_alone(shape: Shape, node: Node) -> bool:
    return all(shape.document.target(each) is None for each in shape.document.reachable(node))
