"""Tie rules to a schema, and refuse a declaration that plainly cannot be met."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import combinations
from typing import Any

from clerkwork.contracts.rules import (
    AtLeastOne,
    Check,
    MutuallyExclusive,
    Ordered,
    Requires,
    Rule,
    SumAtMost,
    exact,
    is_given,
    total,
)
from clerkwork.contracts.schema.document import ANYTHING, Node, SchemaDocument
from clerkwork.contracts.schema.exclusions import rules_out
from clerkwork.contracts.schema.shapes import NUMBERS, UPPER_BOUNDS, Shape, per_shape
from clerkwork.contracts.values import MAX_DEPTH
from clerkwork.errors import ContractError
from clerkwork.paths import ABSENT, Path, dotted, value_at
from clerkwork.suggestions import nearest

_COUNTS = {"string": "Length", "array": "Items", "object": "Properties"}


def path_to(root: Shape, name: str, *, through_lists: bool = False) -> Path:
    """The path that a dotted name means. A field's own name may hold dots too."""
    shape, rest = root.loose, name
    path: list[str | int] = []
    while True:
        key = max((k for k in shape.names if f"{rest}.".startswith(f"{k}.")), key=len, default=None)
        if key is None and path and "array" in shape.all_of("type"):
            if not through_lists:
                raise ContractError(
                    f"`{name}` is inside a list, which a rule cannot reach. "
                    f"Use a `check` on `{dotted(tuple(path))}`."
                )
            if len(path) > len(name):
                break
            shape, rest = shape.child(0), rest.removeprefix("*.")
            path.append(0)
        elif key is None:
            break
        elif key == rest:
            return (*path, key)
        else:
            shape, rest = shape.child(key), rest[len(key) + 1 :]
            path.append(key)
    close = nearest(rest.partition(".")[0], shape.names)
    known = f"Choose from {', '.join(shape.names)}." if shape.names else "Declare it first."
    advice = f"Did you mean `{dotted((*path, close))}`?" if close else known
    raise ContractError(f"`{name}` is not one of its fields. {advice}")


def bound(rule: Rule, root: Shape, typed: Callable[[Any], Any] | None) -> Rule:
    """The rule with its fields found in the schema."""
    if not isinstance(rule, Rule):
        raise ContractError(f"{rule!r} is not a rule. Use `cw.requires(...)` and its like.")
    paths = tuple(path_to(root, name) for name in rule.fields)
    rule = replace(rule, paths=paths, defaults=tuple(_default(root, path) for path in paths))
    shapes = {name: root.at(path) for name, path in zip(rule.fields, paths, strict=True)}
    if isinstance(rule, Check):
        return replace(rule, typed=typed)
    if isinstance(rule, Ordered):
        return replace(rule, is_numeric=_are_numbers(shapes))
    if isinstance(rule, SumAtMost):
        _check_sum(rule, root)
    if isinstance(rule, AtLeastOne) and not any(map(can_be_given, shapes.values())):
        raise ContractError(f"{rule} That cannot be met: none takes more than null or false.")
    if isinstance(rule, Requires) and rule.when is not ABSENT:
        declared = root.loose.at(paths[0]).roots
        if not any(root.document.accepts(node)(rule.when) for node in declared or [ANYTHING]):
            raise ContractError(f"`{rule.fields[0]}` can never be the value that `when=` names.")
    return rule


def can_be_given(shape: Shape) -> bool:
    return is_satisfiable(shape) and (shape.choices is None or any(map(is_given, shape.choices)))


def _default(root: Shape, path: Path) -> Any:
    for depth in range(len(path), 0, -1):
        shape = root.at(path[:depth])
        if shape.get("default") is not None and shape.default is not ABSENT:
            return value_at(shape.default, path[depth:])
    return None


def _is_number(shape: Shape) -> bool:
    return shape.is_decimal or bool(shape.types & NUMBERS and shape.types <= {*NUMBERS, "null"})


def _are_numbers(shapes: dict[str, Shape]) -> bool:
    if all(map(_is_number, shapes.values())):
        return True
    formats = {str(s.loose.get("format")).removesuffix("-local") for s in shapes.values()}
    is_mixed = "time" in formats and formats & {"date", "date-time"}
    if not is_mixed and all(
        not _is_number(s) and s.types <= {"string", "null"} for s in shapes.values()
    ):
        return False
    raise ContractError(
        f"`{'`, `'.join(shapes)}` cannot be put in order. "
        "They must all be numbers, all dates, all times or all text."
    )


def _check_sum(rule: SumAtMost, root: Shape) -> None:
    for name, path in zip(rule.fields, rule.paths, strict=True):
        if not _is_number(root.at(path)):
            raise ContractError(f"`sum_lte` cannot add `{name}`, which is not declared a number.")
    least, is_open = [], False
    for path, default in zip(rule.paths, rule.defaults, strict=True):
        shape = root.at(path)
        if shape.least is None:
            return
        if is_required(root, path) and "null" not in shape.types:
            least.append(shape.least)
            is_open |= exact(shape.numeric.get("exclusiveMinimum")) == shape.least
        else:
            least.append(min(shape.least, exact(default) or Decimal()))
    if total(least) > rule.limit or (is_open and total(least) == rule.limit):
        raise ContractError(f"{rule} That cannot be met: their own lower bounds add up to more.")


def is_required(root: Shape, path: Path) -> bool:
    return all(key in root.at(path[:depth]).required for depth, key in enumerate(path)) and not any(
        "null" in root.at(path[:depth]).types for depth in range(1, len(path))
    )


def check_together(rules: Sequence[Rule], root: Shape) -> None:
    """Refuse rules that contradict each other or the schema."""
    mentioned = {path for rule in rules for path in rule.paths}
    never_blank = {p for p in mentioned if not root.at(p).types & {"null", "boolean"}}
    always = _demanded({p for p in never_blank if is_required(root, p)}, rules, never_blank)
    if clash := _clash(always, rules):
        raise ContractError(f"{clash} That cannot be met: both always need a value.")
    for rule in rules:
        if isinstance(rule, Requires) and is_given(rule.when):
            needed = {rule.paths[0], *(p for p in rule.paths if "boolean" not in root.at(p).types)}
            if clash := _clash(needed, rules):
                raise ContractError(f"{rule} {clash} Both cannot be met.")
        elif isinstance(rule, AtLeastOne):
            if all(_clash(always | {path}, rules) for path in rule.paths):
                raise ContractError(f"{rule} That cannot be met: other rules exclude each of them.")
        elif isinstance(rule, Ordered) and rule.is_numeric:
            _check_order(rule, root)


def _demanded(given: set[Path], rules: Sequence[Rule], never_blank: set[Path]) -> set[Path]:
    unconditional = [r for r in rules if isinstance(r, Requires) and r.when is ABSENT]
    more = {p for rule in unconditional if rule.paths[0] in given for p in rule.paths} & never_blank
    return given if more <= given else _demanded(given | more, rules, never_blank)


def _clash(given: set[Path], rules: Iterable[Rule]) -> Rule | None:
    exclusive = (rule for rule in rules if isinstance(rule, MutuallyExclusive))
    return next((rule for rule in exclusive if len(given.intersection(rule.paths)) > 1), None)


def _check_order(rule: Ordered, root: Shape) -> None:
    for early, late in combinations(rule.paths, 2):
        if _is_above(root.at(early), root.at(late).numeric):
            raise ContractError(f"{rule} That cannot be met within their own bounds.")


def contradiction(shape: Shape, kind: str) -> str | None:
    """How the bounds of a shape rule out every value of one type, if they do."""
    if kind in _COUNTS:
        low, high = f"min{_COUNTS[kind]}", f"max{_COUNTS[kind]}"
        crossed = shape.get(low, 0) > shape.get(high, float("inf"))
        return f"`{low}` is above `{high}`" if crossed else None
    is_empty = kind in NUMBERS and _is_above(shape, shape)
    return "no value lies between its minimum and its maximum" if is_empty else None


def _is_above(one: Shape, other: Shape) -> bool:
    """Whether the lower bound of `one` is beyond the upper bound of `other`."""
    if (least := one.least) is None:
        return False
    most, below = exact(other.get("maximum")), exact(other.get("exclusiveMaximum"))
    is_open = exact(one.numeric.get("exclusiveMinimum")) == least
    if most is not None and (least > most or (is_open and least == most)):
        return True
    return below is not None and least >= below


def check_bounds(document: SchemaDocument) -> None:
    for node in document.nodes:
        if any(type(node.get(key)) is bool for key in ("exclusiveMinimum", "exclusiveMaximum")):
            raise ContractError(
                "An exclusive bound that is true or false is draft-04. Use draft-07 or 2020-12, "
                "and write the bound itself, as in `exclusiveMinimum: 0`."
            )
        if _has_upper_bound(node) and "enum" not in node and "const" not in node:
            shape = Shape(document, [node])
            for kind in ("number", *_COUNTS):
                if reason := contradiction(shape, kind):
                    where = document.pointer(node).replace("/properties/", ".").lstrip("./")
                    raise ContractError(f"The bounds of `{where}` cannot be met: {reason}.")


def _has_upper_bound(node: Node) -> bool:
    return not node.keys().isdisjoint(UPPER_BOUNDS)


@per_shape
def is_satisfiable(shape: Shape) -> bool:
    """False where it is plain that no value fits. What cannot be decided is taken on trust."""
    return _can_be_met(shape, frozenset())


def _can_be_met(shape: Shape, inside: frozenset[Shape]) -> bool:
    if shape in inside or len(inside) > 2 * MAX_DEPTH:
        return False
    if _can_be_met not in shape.memo:
        inside |= {shape}
        if shape.alternatives:
            found = any(_can_be_met(option, inside) for option in shape.alternatives)
        elif shape.choices is not None:
            found = bool(shape.choices)
        else:
            found = any(_has_value(shape, kind, inside) for kind in sorted(shape.types))
        # A failure may be due only to the shapes that this one was reached through.
        if not found:
            return False
        shape.memo[_can_be_met] = True
    return True


def _has_value(shape: Shape, kind: str, inside: frozenset[Shape]) -> bool:
    if contradiction(shape, kind) or rules_out(shape, kind):
        return False
    if kind == "object":
        fit = len(shape.required) <= shape.get("maxProperties", len(shape.required))
        return fit and all(_can_be_met(shape.child(name), inside) for name in shape.required)
    if kind == "array" and (sought := shape.all_of("contains")) and not shape.is_tuple:
        is_needed = shape.get("minContains", 1) > 0
        if is_needed and not _can_be_met(shape.child(0).joined(sought[0]), inside):
            return False
    if kind == "array" and (fewest := shape.get("minItems", 0)):
        choices = shape.child(fewest).choices if shape.get("uniqueItems") else None
        if choices is not None and len(choices) < fewest and not shape.is_tuple:
            return False
        return all(_can_be_met(shape.child(index), inside) for index in range(min(fewest, 16)))
    return True
