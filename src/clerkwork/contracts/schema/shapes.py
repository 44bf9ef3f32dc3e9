"""A shape: all that a schema says about one place in the values."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, reduce, wraps
from typing import Any, TypeVar

from clerkwork.contracts.schema.document import ANYTHING, NOTHING, Node, SchemaDocument, as_node
from clerkwork.paths import ABSENT, Path

T = TypeVar("T")

STATED_KEYWORD = "x-stated"
# Its value is true, or says who alone may state the field: the person, or a function by its name.
BY_PERSON, BY_RESULT = "person", "result:"
TYPES = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})
NUMBERS = frozenset({"integer", "number"})
COMPOSITES = frozenset({"array", "object"})
LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")

_UNIONS = ("oneOf", "anyOf")
_ANNOTATIONS = frozenset(
    {"title", "description", "default", "examples", "readOnly", "writeOnly", STATED_KEYWORD}
)
_TYPE_NAMES = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}


def type_of(value: Any) -> str:
    if type(value) is float:
        return "integer" if value.is_integer() else "number"
    return _TYPE_NAMES.get(type(value), "null")


def same(one: Any, other: Any) -> bool:
    """Equality as JSON has it, where true is not 1."""
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def marks_secret(node: Node) -> bool:
    return node.get("format") == "password" or node.get("writeOnly") is True


def per_shape(work: Callable[["Shape"], T]) -> Callable[["Shape"], T]:
    """Remember what a function finds out about each shape."""

    @wraps(work)
    def remembered(shape: "Shape") -> T:
        if work not in shape.memo:
            shape.memo[work] = work(shape)
        found: T = shape.memo[work]
        return found

    return remembered


class Shape:
    """The schemas that all apply at one place, seen through `$ref` and `allOf`.

    A `loose` shape also takes in every alternative and condition: it holds what *may* apply.
    """

    def __init__(
        self,
        document: SchemaDocument,
        roots: Iterable[Node],
        *,
        decided: frozenset[tuple[int, str]] = frozenset(),
        loose: bool = False,
    ) -> None:
        self.document = document
        self.roots = tuple(roots)
        self._decided = decided
        self._is_loose = loose
        # For what other modules work out about a shape.
        self.memo: dict[Any, Any] = {}

    @classmethod
    def of(cls, schema: Mapping[str, Any]) -> "Shape":
        """The top of a whole schema."""
        document = SchemaDocument(schema)
        return cls(document, [document.root])

    @cached_property
    def parts(self) -> tuple[Node, ...]:
        found: dict[int, Node] = {}
        waiting = list(reversed(self.roots))
        while waiting:
            if id(node := waiting.pop()) in found:
                continue
            target = self.document.target(node)
            inner = [] if target is None else [target]
            if inner and self.document.is_legacy and not self._is_loose:
                found[id(node)] = {k: v for k, v in node.items() if k in _ANNOTATIONS}
            else:
                found[id(node)] = node
                inner += node.get("allOf", ())
                inner += _possible(node) if self._is_loose else ()
            waiting += map(as_node, reversed(inner))
        return tuple(found.values())

    @cached_property
    def loose(self) -> "Shape":
        return self if self._is_loose else Shape(self.document, self.roots, loose=True)

    def all_of(self, keyword: str) -> list[Any]:
        return [part[keyword] for part in self.parts if keyword in part]

    def get(self, keyword: str, default: Any = None) -> Any:
        """The tightest value of a bound, or the nearest value of any other keyword."""
        if not (found := self.all_of(keyword)):
            return default
        if keyword in LOWER_BOUNDS:
            return max(found)
        if keyword == "multipleOf":
            return reduce(_common_multiple, found)
        return min(found) if keyword in UPPER_BOUNDS else found[0]

    # Validity

    @cached_property
    def _tests(self) -> list[Callable[[Any], bool]]:
        return [self.document.accepts(root) for root in self.roots]

    def accepts(self, value: Any) -> bool:
        tests = self._tests
        return tests[0](value) if len(tests) == 1 else all(test(value) for test in tests)

    @cached_property
    def own_types(self) -> frozenset[str]:
        """The types that are allowed, whichever alternative is taken."""
        types = TYPES
        for part in self.parts:
            if "type" in part:
                named = {part["type"]} if isinstance(part["type"], str) else set(part["type"])
                types &= named | NUMBERS if "number" in named else named
            if (listed := _listed(part)) is not None:
                types &= set(map(type_of, listed))
            if part.get("not") in (ANYTHING, True):
                return frozenset()
        return types

    @cached_property
    def types(self) -> frozenset[str]:
        """The types of value that are meant. A schema with `properties` means an object."""
        return self._types({})

    def _types(self, known: dict["Shape", frozenset[str]]) -> frozenset[str]:
        if self not in known:
            # A union that holds itself gains nothing by it.
            known[self] = frozenset()
            types = self.own_types
            for part, keyword in self._unions:
                branches = (self._relative((as_node(b),), frozenset()) for b in part[keyword])
                types &= frozenset().union(*(branch._types(known) for branch in branches))
            if types == TYPES and self.names:
                types = frozenset({"object"})
            elif types == TYPES and (self.all_of("items") or self.all_of("prefixItems")):
                types = frozenset({"array"})
            known[self] = types
        return known[self]

    @cached_property
    def listed(self) -> list[Any] | None:
        """The values of its nearest `enum` or `const`, valid or not."""
        return next((found for part in self.parts if (found := _listed(part)) is not None), None)

    @cached_property
    def choices(self) -> tuple[Any, ...] | None:
        """The valid values, where the schema lists them."""
        listed = [None] if self.own_types == {"null"} else self.listed
        if listed is None:
            options = [o for o in self.alternatives if o.types != {"null"}]
            if not options or any(option.choices is None for option in options):
                return None
            listed = [choice for option in options for choice in option.choices or ()]
            listed += [None] if None not in listed else []
        return tuple(filter(self.accepts, listed))

    @cached_property
    def default(self) -> Any:
        """The default if it is valid, or else `ABSENT`."""
        default = self.get("default", ABSENT)
        return default if default is not ABSENT and self.accepts(default) else ABSENT

    @cached_property
    def is_decimal(self) -> bool:
        """A number that may be written as text, so that it stays exact."""
        return self.loose.get("format") == "decimal" and "string" in self.types

    # Alternatives and conditions

    @cached_property
    def _unions(self) -> list[tuple[Node, str]]:
        found = [(part, keyword) for part in self.parts for keyword in _UNIONS if keyword in part]
        return [
            (part, keyword) for part, keyword in found if (id(part), keyword) not in self._decided
        ]

    @cached_property
    def alternatives(self) -> tuple["Shape", ...]:
        """This shape narrowed to each branch of its first undecided `oneOf` or `anyOf`."""
        if not self._unions:
            return ()
        part, keyword = self._unions[0]
        decided = self._decided | {(id(part), keyword)}
        return tuple(self._relative((*self.roots, as_node(b)), decided) for b in part[keyword])

    @cached_property
    def branch(self) -> "Shape":
        """What an alternative adds to the shape that it came from."""
        return Shape(self.document, self.roots[-1:])

    @cached_property
    def present(self) -> "Shape":
        """The shape seen through `| None`."""
        options = [option for option in self.alternatives if option.types - {"null"}]
        return options[0].present if len(options) == 1 else self

    def under_conditions(self, value: Any) -> "Shape":
        """The shape with the `then`, `else` and dependent schemas that `value` sets off."""
        added = [
            node
            for part in self.parts
            for node in self._consequences(part, value)
            if not any(node is root for root in self.roots)
        ]
        return self.joined(*added).under_conditions(value) if added else self

    def _consequences(self, part: Node, value: Any) -> Iterator[Node]:
        if "if" in part and not self._awaits(as_node(part["if"]), value):
            outcome = "then" if self.document.accepts(as_node(part["if"]))(value) else "else"
            if outcome in part:
                yield as_node(part[outcome])
        for key, dependent in _dependents(part):
            if not isinstance(dependent, list) and isinstance(value, dict) and key in value:
                yield as_node(dependent)

    def _awaits(self, condition: Node, value: Any) -> bool:
        """Whether a condition tests a field that is still to be given or corrected."""
        return isinstance(value, dict) and any(
            not self.child(name).accepts(value[name]) if name in value else name in self.required
            for name in self._relative((condition,), frozenset()).loose.names
        )

    def dependencies(self, value: dict[str, Any]) -> dict[str, str]:
        """Each field that `dependentRequired` demands, and the field that is the reason."""
        return {
            name: key
            for part in self.parts
            for key, names in _dependents(part)
            if isinstance(names, list) and key in value
            for name in names
        }

    # Fields and items

    @cached_property
    def required(self) -> tuple[str, ...]:
        return tuple({name: None for names in self.all_of("required") for name in names})

    @cached_property
    def names(self) -> dict[str, None]:
        """The declared fields, in order."""
        declared = [name for fields in self.all_of("properties") for name in fields]
        return dict.fromkeys([*declared, *self.required])

    def child(self, key: str | int) -> "Shape":
        find = _field_nodes if isinstance(key, str) else _item_nodes
        nodes = [as_node(node) for part in self.parts for node in find(part, key)]  # type: ignore[arg-type]
        if not nodes and isinstance(key, str) and key not in self.loose.names:
            nodes = [as_node(node) for node in self.all_of("unevaluatedProperties")]
        return self._relative(tuple(nodes), frozenset())

    def _relative(self, roots: tuple[Node, ...], decided: frozenset[tuple[int, str]]) -> "Shape":
        """Shapes are shared, so that a recursive schema has only so many."""
        key, known = (*map(id, roots), decided, self._is_loose), self.document.shapes
        if key not in known:
            known[key] = Shape(self.document, roots, decided=decided, loose=self._is_loose)
        shape: Shape = known[key]
        return shape

    def joined(self, *schemas: Any) -> "Shape":
        """This shape, narrowed by more schemas of its document."""
        return self._relative((*self.roots, *map(as_node, schemas)), self._decided)

    def inner(self, keyword: str) -> "Shape":
        """The shape that a keyword such as `contains` holds."""
        return self._relative(tuple(map(as_node, self.all_of(keyword))), frozenset())

    def at(self, path: Path) -> "Shape":
        """The shape at a path. Where alternatives differ, it is the first to declare the field."""
        return self._declaring(path[0]).child(path[0]).at(path[1:]) if path else self

    def _declaring(self, key: str | int) -> "Shape":
        if key in self.present.names or key not in self.loose.names:
            return self.present
        homes = (part for part in self.loose.parts if key in part.get("properties", ()))
        return self._relative((next(homes, ANYTHING),), frozenset())

    @property
    def is_tuple(self) -> bool:
        return bool(self.get("prefixItems")) or isinstance(self.get("items"), list)

    @property
    def is_forbidden(self) -> bool:
        return any(root is NOTHING for root in self.roots)

    # Marks

    @cached_property
    def is_secret(self) -> bool:
        return any(map(marks_secret, self.loose.parts))

    @cached_property
    def holds_secrets(self) -> bool:
        """Whether it is a secret, or there can be one anywhere inside it."""
        return any(map(marks_secret, self.document.reachable(*self.roots)))

    @cached_property
    def holds_stated(self) -> bool:
        return any(node.get(STATED_KEYWORD) for node in self.document.reachable(*self.roots))

    # Numbers

    @cached_property
    def step(self) -> Decimal | None:
        """What every valid number is a multiple of, if anything."""
        if (multiple := self.get("multipleOf")) is not None:
            return Decimal(str(multiple))
        return None if "number" in self.own_types else Decimal(1)

    @cached_property
    def numeric(self) -> "Shape":
        """The alternative that is a number."""
        options = [option for option in self.alternatives if option.types & NUMBERS]
        return options[0].numeric if len(options) == 1 else self

    @cached_property
    def least(self) -> Decimal | None:
        """The lower bound of a number. Where the bound is exclusive, it may not be valid itself."""
        shape = self.numeric
        if numbers := [c for c in shape.choices or () if type_of(c) in NUMBERS]:
            return Decimal(str(min(numbers)))
        bounds = shape.all_of("minimum") + shape.all_of("exclusiveMinimum")
        if not bounds:
            return None
        least = Decimal(str(max(bounds)))
        if (step := shape.step) is None:
            return least
        if max(bounds) in shape.all_of("exclusiveMinimum"):
            return (math.floor(least / step) + 1) * step
        return math.ceil(least / step) * step


def _common_multiple(one: float, other: float) -> float:
    step = Fraction(str(one))
    multiple = step * (Fraction(str(other)) / step).numerator
    return int(multiple) if multiple.denominator == 1 else float(multiple)


def _listed(part: Node) -> list[Any] | None:
    return [part["const"]] if "const" in part else part.get("enum")


def _dependents(part: Node) -> Iterator[tuple[str, Any]]:
    for keyword in ("dependentRequired", "dependentSchemas", "dependencies"):
        if keyword in part:
            yield from part[keyword].items()


def _possible(node: Node) -> list[Any]:
    branches = [branch for keyword in _UNIONS for branch in node.get(keyword, ())]
    outcomes = [node[keyword] for keyword in ("then", "else") if keyword in node]
    return branches + outcomes + [d for _, d in _dependents(node) if isinstance(d, dict)]


def _field_nodes(part: Node, key: str) -> list[Any]:
    found = [part["properties"][key]] if key in part.get("properties", ()) else []
    if "patternProperties" in part:
        from clerkwork.contracts.schema.validator import matches

        found += [s for pattern, s in part["patternProperties"].items() if matches(pattern, key)]
    return found or ([part["additionalProperties"]] if "additionalProperties" in part else [])


def _item_nodes(part: Node, index: int) -> list[Any]:
    first, rest = part.get("prefixItems", ()), part.get("items")
    if isinstance(rest, list):
        first, rest = rest, part.get("additionalItems")
    return [first[index]] if index < len(first) else [] if rest is None else [rest]
