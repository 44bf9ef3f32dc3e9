"""Schemas made from a contract's own: marked, shown to a model, moved, and exported."""

from collections.abc import Iterable
from typing import Any

from clerkwork.contracts.rules import AtLeastOne, MutuallyExclusive, Requires, Rule
from clerkwork.contracts.schema.document import (
    DEFINITIONS,
    Node,
    SchemaDocument,
    as_node,
    copied,
    subschemas,
)
from clerkwork.contracts.schema.shapes import STATED_KEYWORD, Shape
from clerkwork.paths import ABSENT, Path, pointer_to, with_value

_IDENTITY = ("$id", "$anchor", "$dynamicAnchor", "$schema", *DEFINITIONS)
_SAME_PLACE = ("allOf", "anyOf", "oneOf", "then", "else", "dependentSchemas", "dependencies")
_DEMANDS = (
    *("required", "minProperties", "dependentRequired", "dependentSchemas", "dependencies"),
    *("not", "if", "then", "else", "discriminator", STATED_KEYWORD),
)


def marked(document: SchemaDocument, path: Path, marks: Node) -> Node:
    """The schema with `marks` on the field at `path`, and not on others that share its `$ref`."""

    def mark(node: Node, path: Path, inside: tuple[int, ...]) -> Node:
        if not path:
            return node | marks
        result = node
        for keys, child in subschemas(node):
            if keys[0] in _SAME_PLACE:
                result = with_value(result, keys, mark(child, path, inside))
            elif path[0] == 0 and keys[0] in ("items", "prefixItems"):
                result = with_value(result, keys, mark(child, path[1:], ()))
        if path[0] in node.get("properties", ()):
            field = mark(as_node(node["properties"][path[0]]), path[1:], ())
            result = with_value(result, ("properties", path[0]), field)
        elif path[0] in node.get("required", ()) and not path[1:]:
            result = with_value(result, ("properties", path[0]), dict(marks))
        target = document.target(node)
        if target is None or id(target) in inside:
            return result
        inlined = mark(target, path, (*inside, id(target)))
        result = {key: value for key, value in result.items() if key != "$ref"}
        inlined = {key: value for key, value in inlined.items() if key not in _IDENTITY}
        if result.keys() <= {"title", "description", "default", "examples"}:
            return inlined | result
        return result | {"allOf": [*result.get("allOf", ()), inlined]}

    return mark(document.root, path, ())


def for_model(schema: Node) -> Node:
    """The schema without secrets, read-only fields, and anything that demands a value."""
    document = SchemaDocument(schema)
    hidden = [
        (part, name)
        for node in document.nodes
        for shape in [Shape(document, [node], loose=True)]
        for name in shape.names
        if _is_hidden(shape.child(name))
        for part in shape.parts
    ]
    for part, name in hidden:
        part.get("properties", {}).pop(name, None)
    for node in reversed(document.nodes):
        _relax(node)
    used = {
        document.pointer(n) for n in document.reachable(document.root) if n and n != {"not": {}}
    }
    used |= {document.pointer(n) for n in document.nodes if not n}
    root = document.root
    for keyword in DEFINITIONS:
        for name, node in list(root.get(keyword, {}).items()):
            prefix = document.pointer(node) + "/" if isinstance(node, dict) else ""
            if not any(f"{pointer}/".startswith(prefix) for pointer in used):
                del root[keyword][name]
        if root.get(keyword) == {}:
            del root[keyword]
    return {"type": "object", "properties": {}} | root


def _is_hidden(shape: Shape) -> bool:
    inner = (shape, shape.child(0), shape.child("\0"))
    return shape.get("readOnly") is True or any(each.is_secret for each in inner)


def _relax(node: Node) -> None:
    conditional = [node.get("then"), node.get("else"), *node.get("dependentSchemas", {}).values()]
    for outcome in conditional:
        for name, field in as_node(outcome).get("properties", {}).items():
            node.setdefault("properties", {}).setdefault(name, field)
    for keyword in _DEMANDS:
        node.pop(keyword, None)
    # With nothing required, a value can fit several alternatives.
    if "oneOf" in node and "anyOf" in node:
        node.setdefault("allOf", []).append({"anyOf": node.pop("oneOf")})
    elif "oneOf" in node:
        node["anyOf"] = node.pop("oneOf")
    if {} in node.get("anyOf", ()):
        del node["anyOf"]


def nested(schema: Node, keys: tuple[str, str]) -> Node:
    """A schema that holds `schema` under `keys`, with its references still leading right."""
    document = SchemaDocument(schema)
    inner = document.root
    outer = {k: inner.pop(k) for k in ("$schema", "$id", *DEFINITIONS) if k in inner}
    for node in document.nodes:
        reference = node.get("$ref", "")
        steps = reference.split("/")
        if steps[0] == "#" and not set(steps[1:2]).intersection(DEFINITIONS):
            node["$ref"] = f"#{pointer_to(keys)}{reference[1:]}"
    result: Node = with_value(outer, keys, inner)
    return result


def exported(document: SchemaDocument, rules: Iterable[Rule]) -> Node:
    """The schema with its rules in standard keywords. Those that have none go in `x-rules`."""
    schema = copied(document.root)
    said = [(rule, _as_schema(rule)) for rule in rules]
    if standard := [form for _, form in said if form]:
        # Rules are about the top alone, even where the schema refers back to it.
        if "$ref" in schema or any(document.target(n) is document.root for n in document.nodes):
            schema = nested(schema, ("$defs", "input")) | {"allOf": [{"$ref": "#/$defs/input"}]}
        schema["allOf"] = [*schema.get("allOf", ()), *standard]
    if others := [rule.to_data() for rule, form in said if not form]:
        schema["x-rules"] = others
    return schema


def _as_schema(rule: Rule) -> Node | None:
    given = [_having(path, {"not": {"enum": [None, False]}}) for path in rule.paths]
    if isinstance(rule, Requires):
        trigger = given[0] if rule.when is ABSENT else _having(rule.paths[0], {"const": rule.when})
        needed = [_having(path, {"not": {"type": "null"}}) for path in rule.paths[1:]]
        return {"if": trigger, "then": needed[0] if len(needed) == 1 else {"allOf": needed}}
    if isinstance(rule, MutuallyExclusive):
        return {"oneOf": [*given, {"not": {"anyOf": given}}]}
    return {"anyOf": given} if isinstance(rule, AtLeastOne) else None


def _having(path: Path, leaf: Node) -> Node:
    schema: dict[str, Any] = leaf
    for key in reversed(path):
        schema = {"type": "object", "required": [key], "properties": {key: schema}}
    return schema


def without_read_only_demands(document: SchemaDocument) -> Node:
    """The schema with no read-only field required, since a caller cannot give one."""
    for node in document.nodes:
        shape = Shape(document, [node])
        owned = {name for name in shape.required if shape.child(name).get("readOnly") is True}
        for part in shape.parts if owned else ():
            if "required" in part:
                part["required"] = [name for name in part["required"] if name not in owned]
    return document.root
