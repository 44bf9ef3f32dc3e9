"""The schema of a reply: small, and whole without the contract that it came from."""

from typing import Any

from clerkwork.contracts.shapes import LOWER_BOUNDS, UPPER_BOUNDS, Shape, per_shape, type_of
from clerkwork.contracts.values import ABSENT
from clerkwork.forms.alternatives import is_untyped
from clerkwork.forms.phrasing import choice_titles, examples, scalar_options
from clerkwork.forms.replies import EXACT_KEYWORD

_CONSTRAINTS = (*LOWER_BOUNDS, *UPPER_BOUNDS, "multipleOf", "format", "pattern", "uniqueItems")
# These would give a secret away, or a good guess at it.
REVEALING = ("default", "examples", "enum", "oneOf")


@per_shape
def reply_schema(shape: Shape) -> dict[str, Any]:
    schema = _constraints(shape)
    for keyword in ("title", "description"):
        if text := shape.present.get(keyword):
            schema[keyword] = text
    if shape.default is not ABSENT and shape.default is not None:
        schema["default"] = shape.default
    return schema | ({"examples": examples(shape)} if examples(shape) else {})


def choice_schema(choices: list[Any]) -> dict[str, Any]:
    kinds = set(map(type_of, choices))
    kinds = {"number"} if kinds == {"integer", "number"} else kinds
    return ({"type": kinds.pop()} if len(kinds) == 1 else {}) | {"enum": choices}


def _constraints(shape: Shape) -> dict[str, Any]:
    if shape.choices is not None:
        schema = choice_schema([choice for choice in shape.choices if choice is not None] or [None])
        titled = [{"const": choice, "title": title} for choice, title in choice_titles(shape)]
        return schema | ({"oneOf": titled} if len(titled) == len(schema["enum"]) else {})
    if shape.is_decimal:
        return _own(shape.numeric, "number") | {EXACT_KEYWORD: True}
    if is_untyped(shape):
        return _own(shape, "string" if shape.get("pattern") or shape.get("format") else None)
    if not (options := scalar_options(shape)):
        return _own(shape.present, "array") | {"items": _constraints(shape.present.child(0))}
    forms = [form for option in options for form in _forms(option)]
    if len(forms) == 1:
        return forms[0]
    return ({"type": "string"} if all(f.get("type") == "string" for f in forms) else {}) | {
        "anyOf": forms
    }


def _forms(shape: Shape) -> list[dict[str, Any]]:
    if shape.choices is not None or is_untyped(shape):
        return [_constraints(shape)]
    kinds = shape.types - ({"integer"} if "number" in shape.types else set())
    return [
        _own(shape, kind) for kind in ("string", "integer", "number", "boolean") if kind in kinds
    ]


def _own(shape: Shape, kind: str | None) -> dict[str, Any]:
    schema = {
        keyword: found for keyword in _CONSTRAINTS if (found := shape.get(keyword)) is not None
    }
    if more := shape.all_of("pattern")[1:]:
        schema["allOf"] = [{"pattern": pattern} for pattern in more]
    return ({"type": kind} if kind else {}) | schema
