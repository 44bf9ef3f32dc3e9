"""Keywords that are each fine, and together leave no value. Where in doubt, a value may exist."""

import math
from fractions import Fraction
from typing import Any

from clerkwork.contracts.schema import regexes
from clerkwork.contracts.schema.document import Node, as_node
from clerkwork.contracts.schema.shapes import NUMBERS, Shape

_MOST_TRIED = 300
_DEEPEST = 4
# By format: its shortest and longest text, and the punctuation that every one has.
_FORMATS: dict[str, tuple[int, float, str]] = {
    "date": (10, 10, "-"),
    "date-time": (20, math.inf, "-:"),
    "time": (9, math.inf, ":"),
    "duration": (3, math.inf, ""),
    "email": (3, math.inf, "@"),
    "uri": (2, math.inf, ":"),
    "uuid": (36, 36, "-"),
    "ipv4": (7, 15, "."),
    "ipv6": (2, 45, ":"),
}
_ALL_VALUES: dict[str, list[Any]] = {"null": [None], "boolean": [True, False]}
_NUMERIC = {"minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf"}
_BY_KIND = {
    "string": {"minLength", "maxLength", "pattern", "format"},
    "integer": _NUMERIC,
    "number": _NUMERIC,
    "array": {"minItems", "maxItems", "uniqueItems", "items", "prefixItems", "contains"},
    "object": {"minProperties", "maxProperties", "required", "properties", "additionalProperties"},
}
_IRREGULAR = frozenset({"not", "oneOf", "if", "multipleOf"})
# Most shapes have none of these, and are spared the rest.
_EXCLUDING = _IRREGULAR.union(
    ["pattern", "format", "contains", "uniqueItems", "propertyNames", "minProperties"]
)
_TYPED = frozenset().union(*_BY_KIND.values())
# These say nothing, or are seen through by `Shape.parts`.
_NEUTRAL = frozenset({"title", "description", "default", "examples", "$comment", "$ref", "allOf"})


def rules_out(shape: Shape, kind: str) -> bool:
    """Whether no value of this type fits a shape that has no alternatives left to choose."""
    if all(map(_EXCLUDING.isdisjoint, shape.parts)):
        return False
    is_irregular = not all(map(_IRREGULAR.isdisjoint, shape.parts))
    if is_irregular and (few := few_values(shape, kind)) is not None:
        return not few
    if is_irregular and any(_always_fits(shape, kind, node, 0) for node in _barred(shape)):
        return True
    if kind == "string":
        return _no_text_fits(shape)
    return _no_list_fits(shape) if kind == "array" else kind == "object" and _no_map_fits(shape)


def few_values(shape: Shape, kind: str) -> list[Any] | None:
    """Every valid value of this type, where there are few enough to try."""
    tried = _ALL_VALUES.get(kind)
    if kind == "string" and shape.get("maxLength") == 0:
        tried = [""]
    if kind in NUMBERS:
        tried = _few_numbers(shape, 1 if kind == "integer" else shape.get("multipleOf"))
    return None if tried is None else list(filter(shape.accepts, tried))


def _few_numbers(shape: Shape, multiple: float | None) -> list[Any] | None:
    low, high = _lowest(shape)[0], _highest(shape)[0]
    if low == -math.inf or high == math.inf:
        return None
    if multiple is None:
        return [low] if low == high else None
    step = Fraction(str(multiple))
    first, last = math.ceil(Fraction(str(low)) / step), math.floor(Fraction(str(high)) / step)
    if last - first > _MOST_TRIED:
        return None
    numbers = (n * step for n in range(first, last + 1))
    return [int(n) if n.denominator == 1 else float(n) for n in numbers]


def _lowest(shape: Shape) -> tuple[float, int]:
    """The lower bound, and 1 if it is exclusive, so that a tighter one compares as greater."""
    return max((shape.get("minimum", -math.inf), 0), (shape.get("exclusiveMinimum", -math.inf), 1))


def _highest(shape: Shape) -> tuple[float, int]:
    return min((shape.get("maximum", math.inf), 0), (shape.get("exclusiveMaximum", math.inf), -1))


def _no_text_fits(shape: Shape) -> bool:
    patterns = shape.all_of("pattern")
    formats = [_FORMATS[name] for name in set(shape.all_of("format")) if name in _FORMATS]
    own = (shape.get("minLength", 0), shape.get("maxLength", math.inf))
    if own == (0, math.inf) and len(patterns) + len(formats) < 2:
        return False
    spans = [own, *map(regexes.lengths, patterns), *(facts[:2] for facts in formats)]
    signs = [sign for _, _, punctuation in formats for sign in punctuation]
    return max(low for low, _ in spans) > min(high for _, high in spans) or any(
        regexes.bars(pattern, sign) for pattern in patterns for sign in signs
    )


def _no_list_fits(shape: Shape) -> bool:
    if shape.all_of("contains"):
        most = min(shape.get("maxItems", math.inf), shape.get("maxContains", math.inf))
        if len(shape.all_of("contains")) == 1 and shape.get("minContains", 1) > most:
            return True
    if not shape.get("uniqueItems") or shape.is_tuple or shape.get("minItems", 0) < 2:
        return False
    item = shape.child(0)
    found = [few_values(item, kind) for kind in item.types]
    distinct = {repr(value) for values in found for value in values or ()}
    return None not in found and len(distinct) < shape.get("minItems")


def _no_map_fits(shape: Shape) -> bool:
    if shape.all_of("propertyNames") and not all(
        map(shape.inner("propertyNames").accepts, shape.required)
    ):
        return True
    is_closed = False in shape.all_of("additionalProperties") and not shape.get("patternProperties")
    return is_closed and shape.get("minProperties", 0) > len(shape.names)


def _barred(shape: Shape) -> list[Any]:
    """What a value must not fit: each `not`, and the other branches of a `oneOf` that was taken."""
    others = [
        branch
        for branches in shape.all_of("oneOf")
        if any(branch is root for branch in branches for root in shape.roots)
        for branch in branches
        if not any(branch is root for root in shape.roots)
    ]
    return [*shape.all_of("not"), *others]


def _always_fits(shape: Shape, kind: str, schema: Any, depth: int) -> bool:
    """Whether every value of this type that fits the shape fits another schema too."""
    other = Shape(shape.document, [as_node(schema)])
    if shape.choices is not None:
        return all(map(other.accepts, shape.choices))
    return depth < _DEEPEST and all(
        _is_part_of(shape, part) or all(_implied(shape, kind, k, part[k], depth) for k in part)
        for part in other.parts
    )


def _is_part_of(shape: Shape, part: Node) -> bool:
    # To Python, 1 equals true.
    return any(own == part and repr(own) == repr(part) for own in shape.parts)


def _implied(shape: Shape, kind: str, keyword: str, value: Any, depth: int) -> bool:
    if keyword in _NEUTRAL or (keyword in _TYPED and keyword not in _BY_KIND.get(kind, ())):
        return True
    match keyword:
        case "type":
            named = {value} if isinstance(value, str) else set(value)
            return kind in named or (kind == "integer" and "number" in named)
        case "minimum" | "exclusiveMinimum":
            return _lowest(shape) >= (value, int(keyword != "minimum"))
        case "maximum" | "exclusiveMaximum":
            return _highest(shape) <= (value, -int(keyword != "maximum"))
        case "minLength" | "minItems" | "minProperties":
            return bool(shape.get(keyword, 0) >= value)
        case "maxLength" | "maxItems" | "maxProperties":
            return bool(shape.get(keyword, math.inf) <= value)
        case "multipleOf":
            step = shape.get("multipleOf", 1 if kind == "integer" else None)
            return step is not None and Fraction(str(step)) % Fraction(str(value)) == 0
        case "pattern" | "format" | "uniqueItems":
            return value in shape.all_of(keyword)
        case "required":
            return set(value) <= set(shape.required)
        case "properties":
            return all(
                _always_fits(shape.child(name), each, schema, depth + 1)
                for name, schema in value.items()
                for each in shape.child(name).own_types
            )
        case "anyOf":
            return any(_always_fits(shape, kind, branch, depth + 1) for branch in value)
    return False
