"""A JSON Schema as a whole: its subschemas, where its references lead, and its validators."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import unquote, urldefrag, urljoin

from clerkwork.contracts.values import MAX_DEPTH, jsonable
from clerkwork.errors import ContractError, UsageError
from clerkwork.paths import at_pointer, pointer_to

if TYPE_CHECKING:
    from jsonschema_rs import Registry, Validator

Node: TypeAlias = dict[str, Any]

ANYTHING: Node = {}
NOTHING: Node = {"not": {}}
DEFINITIONS = ("$defs", "definitions")
REFERENCES = ("$ref", "$dynamicRef")
_BY_NAME = frozenset(
    {*DEFINITIONS, "properties", "patternProperties", "dependentSchemas", "dependencies"}
)
_IN_PLACE = frozenset(
    {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "propertyNames", "contains"}
    | {"items", "prefixItems", "additionalItems", "unevaluatedItems"}
    | {"additionalProperties", "unevaluatedProperties"}
)
_COMBINERS = ("allOf", "anyOf", "oneOf")
MOST_WAYS = 10_000
# A name for the schema that nothing can ever answer to.
_BASE = "https://contract.invalid/"
_DRAFT_07 = "http://json-schema.org/draft-07/schema#"


def as_node(schema: Any) -> Node:
    return schema if isinstance(schema, dict) else NOTHING if schema is False else ANYTHING


def subschemas(node: Node) -> Iterator[tuple[tuple[str | int, ...], Node]]:
    """Each schema object directly inside `node`, with the keys that lead to it."""
    for keyword, value in node.items():
        if keyword in _BY_NAME and isinstance(value, dict):
            yield from (((keyword, k), v) for k, v in value.items() if isinstance(v, dict))
        elif keyword in _IN_PLACE and isinstance(value, list):
            yield from (((keyword, i), v) for i, v in enumerate(value) if isinstance(v, dict))
        elif keyword in _IN_PLACE and isinstance(value, dict):
            yield (keyword,), value


def copied(schema: Mapping[str, Any]) -> Node:
    # A schema takes two levels, `properties` and a name, for each level of its values.
    try:
        copy: Node = jsonable(schema, -MAX_DEPTH - 4)
    except UsageError as error:
        raise ContractError(f"The schema cannot be used. {error}") from None
    return copy


class SchemaDocument:
    """Holds its own copy of a schema. Nothing outside that schema is ever read."""

    def __init__(self, schema: Mapping[str, Any]) -> None:
        self.root = copied(schema)
        self.nodes: list[Node] = []
        self.shapes: dict[Any, Any] = {}
        self._pointers: dict[int, str] = {}
        self._bases: dict[int, str] = {}
        self._named: dict[str, Node] = {_BASE: self.root}
        self._targets: dict[int, Node] = {}
        self._validators: dict[int, Validator] = {}
        self._index(self.root, "", _BASE)
        for node in self.nodes:
            for keyword in REFERENCES:
                if isinstance(reference := node.get(keyword), str):
                    self._targets[id(node)] = self._resolved(reference, self._bases[id(node)])
        if self._targets:
            self._refuse_runaway_unions()
        if any(isinstance(node.get("items"), list) for node in self.nodes):
            # Tuples were last written so in draft-07, and tools often name no draft.
            self.root.setdefault("$schema", _DRAFT_07)
        # Before 2019-09, a reference silences the keywords beside it.
        self.is_legacy = "/draft-0" in str(self.root.get("$schema"))

    def _index(self, node: Node, pointer: str, base: str) -> None:
        if id(node) in self._pointers:
            return
        if isinstance(name := node.get("$id"), str):
            address, anchor = urldefrag(_joined(base, name))
            base = address
            self._named[f"{address}#{anchor}" if anchor else address] = node
        for keyword in ("$anchor", "$dynamicAnchor"):
            if keyword in node:
                self._named[f"{base}#{node[keyword]}"] = node
        self.nodes.append(node)
        self._pointers[id(node)], self._bases[id(node)] = pointer, base
        for keys, child in subschemas(node):
            self._index(child, pointer + pointer_to(keys), base)

    def _refuse_runaway_unions(self) -> None:
        """References let a short schema have more ways to describe one value than can be walked."""
        ways: dict[int, int] = {}
        waiting = [(node, False) for node in self.nodes]
        while waiting:
            node, counted = waiting.pop()
            if counted:
                ways[id(node)] = 1 + sum(ways[id(part)] for part in self._same_value(node))
                if ways[id(node)] > MOST_WAYS:
                    raise ContractError(
                        f"The unions at #{self.pointer(node)} describe one value in over "
                        f"{MOST_WAYS:,} ways. Flatten them."
                    )
            elif id(node) not in ways:
                ways[id(node)] = 1
                if parts := self._same_value(node):
                    waiting += [(node, True), *((part, False) for part in parts)]

    def _same_value(self, node: Node) -> list[Node]:
        lists = [node[keyword] for keyword in _COMBINERS if isinstance(node.get(keyword), list)]
        parts = [self.target(node), *(part for each in lists for part in each)]
        return [part for part in parts if isinstance(part, dict)]

    def _resolved(self, reference: str, base: str) -> Node:
        address, fragment = urldefrag(_joined(base, reference))
        if (resource := self._named.get(address)) is None:
            raise ContractError(
                f"The `$ref` {reference} points to a file or URL, and those are never read. "
                "Copy that schema into `$defs` and refer to it as `#/$defs/NAME`."
            )
        pointer = unquote(fragment)
        try:
            if pointer and not pointer.startswith("/"):
                return self._named[f"{address}#{fragment}"]
            target = at_pointer(resource, pointer)
        except LookupError:
            raise ContractError(f"The `$ref` {reference} leads nowhere in its schema.") from None
        if isinstance(target, dict):
            self._index(target, self.pointer(resource) + pointer, address)
        return as_node(target)

    def pointer(self, node: Node) -> str:
        return self._pointers[id(node)]

    def target(self, node: Node) -> Node | None:
        """Where the node's `$ref` leads, if it has one."""
        return self._targets.get(id(node))

    def reachable(self, *starts: Node) -> Iterator[Node]:
        """The nodes that can apply to a value of `starts`, or to anything inside it."""
        seen, waiting = set(), list(starts)
        while waiting:
            if id(node := waiting.pop()) not in seen:
                seen.add(id(node))
                yield node
                waiting += (child for keys, child in subschemas(node) if keys[0] not in DEFINITIONS)
                if (target := self.target(node)) is not None:
                    waiting.append(target)

    def accepts(self, node: Node) -> Callable[[Any], bool]:
        if node is ANYTHING or node is NOTHING:
            return lambda _: node is ANYTHING
        return self.validator(node).is_valid

    def validator(self, node: Node) -> "Validator":
        if id(node) not in self._validators:
            self._validators[id(node)] = self._compiled(node)
        return self._validators[id(node)]

    def _compiled(self, node: Node) -> "Validator":
        import jsonschema_rs

        try:
            if node is self.root:
                return jsonschema_rs.validator_for(node, **self._options)
            return jsonschema_rs.validator_at(
                _BASE, self.pointer(node), registry=self._registry, **self._options
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            where = "/".join(map(str, getattr(error, "instance_path", ()))) or "its top"
            problem = getattr(error, "message", error)
            if where.rpartition("/")[2] == "type":
                problem = 'a type is string, number, integer, boolean, array, object or "null"'
            raise ContractError(f"This is not valid JSON Schema, at {where}: {problem}.") from None

    @cached_property
    def _registry(self) -> "Registry":
        import jsonschema_rs

        return jsonschema_rs.Registry([(_BASE, self.root)])

    @cached_property
    def _options(self) -> dict[str, Any]:
        from clerkwork.contracts.schema.validator import options_for

        return options_for(self.nodes)


def _joined(base: str, reference: str) -> str:
    try:
        # `urljoin` drops a base whose scheme it does not know, such as `urn:`.
        return base + reference if reference.startswith("#") else urljoin(base, reference)
    except ValueError:
        raise ContractError(f"{reference} is not a valid `$ref` or `$id`.") from None
