"""A function's schema, rewritten into what a provider accepts.

The rewritten schema may allow more than the contract does. The contract still checks each call.
"""

import re
import warnings
from typing import Any

from clerkwork.agents.models.dialects import FUNCTION_NAME, Dialect, acceptable
from clerkwork.contracts.schema.document import (
    DEFINITIONS,
    REFERENCES,
    Node,
    SchemaDocument,
    as_node,
    copied,
    subschemas,
)
from clerkwork.contracts.schema.shapes import Shape

# They say which draft a schema is in and what its references mean, and neither holds afterwards.
_IDENTIFIERS = ("$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$comment", "$vocabulary")
# OpenAI and Anthropic refuse a union, a negation or a list of values at the top.
_KEPT_AT_THE_TOP = ("description", "required", "additionalProperties", "patternProperties", "$defs")
_ESCAPE = re.compile(r"\\(?:(0)(?![0-7])|.)")


def rewritten(schema: Node, dialect: Dialect) -> tuple[Node, dict[str, str]]:
    """The schema to send, and the new name of each field that needed one."""
    root = _with_plain_references(schema)
    root = {key: root[key] for key in _KEPT_AT_THE_TOP if key in root} | _as_one_object(root)
    nodes = _nodes(root := copied(root))
    declared = {name: None for node in nodes for name in node.get("properties", ())}
    names: dict[str, str] = {}
    for name in declared:
        if (new := acceptable(name, dialect.field_name, {*declared, *names.values()})) != name:
            names[name] = new
    for node in reversed(nodes):
        _complete_array(node)
        _drop_foreign_pattern(node)
        _rename_fields(node, names)
    for node in reversed(nodes) if dialect.plain_schemas else ():
        _make_plain(node, root.get("$defs", {}))
    return root, names


def _nodes(node: Node) -> list[Node]:
    return [node, *(each for _, inner in subschemas(node) for each in _nodes(inner))]


def _with_plain_references(schema: Node) -> Node:
    """Every reference names an entry of `$defs`, so that any other part can be moved or renamed."""
    document, names = SchemaDocument(schema), dict[int, str]()
    root, definitions = document.root, dict[str, Node]()
    for node in list(document.reachable(root)):
        if (target := document.target(node)) is None:
            continue
        if target is not root and id(target) not in names:
            last = document.pointer(target).rpartition("/")[2] if target else "any"
            name = acceptable(last, FUNCTION_NAME)
            names[id(target)] = name = f"{name}_{len(names)}" if name in definitions else name
            definitions[name] = target
        for keyword in REFERENCES:
            node.pop(keyword, None)
        node["$ref"] = "#" if target is root else f"#/$defs/{names[id(target)]}"
    for node in document.nodes:
        for keyword in (*_IDENTIFIERS, *DEFINITIONS):
            node.pop(keyword, None)
        _modernise_tuple(node)
    return root | {"$defs": definitions} if definitions else root


def _modernise_tuple(node: Node) -> None:
    """Anthropic checks a schema against draft 2020-12, where `items` is never a list."""
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
        if "additionalItems" in node:
            node["items"] = node.pop("additionalItems")


def _as_one_object(root: Node) -> Node:
    """The fields of all its parts and alternatives. Which of them go together is said in words."""
    shape, found = Shape.of(root), dict[str, list[Any]]()
    for part in shape.loose.parts:
        for name, field in part.get("properties", {}).items():
            variants = found.setdefault(name, [])
            variants += [] if field is False or as_node(field) in variants else [as_node(field)]
    fields = {}
    for name, variants in found.items():
        if name in shape.names:
            variants = [v for v in variants if any(v == own for own in shape.child(name).roots)]
            fields[name] = variants[0] if len(variants) == 1 else {"allOf": variants}
        else:
            fields[name] = variants[0] if len(variants) == 1 else {"anyOf": variants}
    whole = {
        "type": "object",
        "properties": {
            k: v for k, v in fields.items() if [] not in (v.get("allOf"), v.get("anyOf"))
        },
    }
    groups = {", ".join(option.branch.loose.names): None for option in shape.alternatives}
    if len(groups) > 1 and all(groups):
        rule = f"Give the fields of one of these groups: {'; '.join(groups)}."
        whole["description"] = f"{root.get('description', '')} {rule}".strip()
    return whole


def _complete_array(node: Node) -> None:
    """OpenAI refuses an array without `items`, which is how a tuple is written."""
    kind = node.get("type")
    if "array" not in (kind if isinstance(kind, list) else [kind]):
        return
    if not isinstance(rest := node.get("items"), dict):
        members = [as_node(member) for member in node.get("prefixItems", ())]
        distinct = [member for at, member in enumerate(members) if member not in members[:at]]
        if rest is False:
            node.setdefault("maxItems", len(members))
        node["items"] = {"anyOf": distinct} if len(distinct) > 1 else (distinct or [{}])[0]


def _drop_foreign_pattern(node: Node) -> None:
    """OpenAI refuses a pattern that Python cannot compile, such as one with `\\p{L}`.

    Some servers also refuse `\\0`, and take it as `\\x00`.
    """
    if isinstance(pattern := node.get("pattern"), str):
        try:
            with warnings.catch_warnings(action="ignore"):
                re.compile(pattern)
            node["pattern"] = _ESCAPE.sub(lambda m: r"\x00" if m[1] else m[0], pattern)
        except re.error:
            _describe(node, f"It matches {node.pop('pattern')}")


def _rename_fields(node: Node, names: dict[str, str]) -> None:
    if not (fields := node.get("properties")) or names.keys().isdisjoint(fields):
        return
    for name in names.keys() & fields.keys():
        fields[name] = _describe(dict(as_node(fields[name])), f"Also called `{name}`.")
    node["properties"] = {names.get(name, name): field for name, field in fields.items()}
    if "required" in node:
        node["required"] = [names.get(name, name) for name in node["required"]]


def _make_plain(node: Node, definitions: dict[str, Node]) -> None:
    """Merge in the parts of its `allOf`, and what a `$ref` that does not stand alone leads to."""
    if len(parts := node.get("allOf", ())) == 1 and as_node(parts[0]).keys() == {"$ref"}:
        node.setdefault("$ref", node.pop("allOf")[0]["$ref"])
    if "$ref" in node and node.keys().isdisjoint({"allOf", "properties"}):
        target = definitions.get(node["$ref"].rpartition("/")[2])
        # Writing out a large definition at each use, for the sake of a description, multiplies it.
        if len(node) == 1 or target is None or any(subschemas(target)):
            _keep_only(node, node["$ref"])
            return
    waiting, followed = [node], set[str]()
    while waiting:
        part = waiting.pop(0)
        waiting += map(as_node, part.get("allOf", ()))
        if (name := part.get("$ref", "").rpartition("/")[2]) in definitions.keys() - followed:
            followed.add(name)
            waiting.append(definitions[name])
        fields = part.get("properties", {}) | node.get("properties", {})
        node.update({key: value for key, value in part.items() if key not in node})
        node.update({"properties": fields} if fields else {})
    node.pop("allOf", None)
    reference = node.pop("$ref", None)
    # A schema that holds itself cannot be written out, so only the reference is kept.
    if reference == "#" or (reference and _holds(node, node)):
        _keep_only(node, reference)


def _keep_only(node: Node, reference: str) -> None:
    node.clear()
    node["$ref"] = reference


def _holds(outer: Node, node: Node) -> bool:
    return any(inner is node or _holds(inner, node) for _, inner in subschemas(outer))


def _describe(node: Node, sentence: str) -> Node:
    node["description"] = f"{node.get('description', '')} {sentence}".strip()
    return node
