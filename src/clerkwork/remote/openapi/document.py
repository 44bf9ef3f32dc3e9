"""Read an OpenAPI document, and follow its references."""

import math
import re
from typing import Any
from urllib.parse import unquote

from pydantic_core import from_json

from clerkwork.errors import UsageError

LARGEST_SPEC = 64 * 1024 * 1024
DEEPEST = 128
# Counts each alias as what it stands for, so that a small file cannot unfold without end.
MOST_NODES = 5_000_000
_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(r"[-+]?(?:(\d{1,300})|(?:\d+\.\d*|\.?\d+)(?:[eE][-+]?\d+)?)", re.ASCII)


class Document:
    def __init__(self, data: bytes) -> None:
        if len(data) > LARGEST_SPEC:
            raise UsageError(f"It is larger than {LARGEST_SPEC >> 20} MiB. Split it.")
        self.root = root = _parsed(data)
        if isinstance(root, dict) and "swagger" in root:
            raise UsageError("It is Swagger 2.0. Convert it to OpenAPI 3.0 or 3.1.")
        version = str(root.get("openapi")) if isinstance(root, dict) else ""
        if not re.match(r"3\.[01](?!\d)", version):
            raise UsageError("It is not OpenAPI 3.0 or 3.1: its `openapi` key must say which.")
        self.is_3_0 = version.startswith("3.0")

    def target(self, reference: Any) -> Any:
        if not isinstance(reference, str) or not reference.startswith("#/"):
            raise UsageError(f"`{reference}` is outside the spec. Bundle the spec into one file.")
        node = self.root
        for word in unquote(reference[2:]).split("/"):
            try:
                part = word.replace("~1", "/").replace("~0", "~")
                node = node[int(part) if isinstance(node, list) else part]
            except (LookupError, TypeError, ValueError):
                raise UsageError(f"`{reference}` leads nowhere in the spec.") from None
        return node

    def resolved(self, node: Any) -> Any:
        """What a node refers to, under whatever it says beside its `$ref`."""
        for _ in range(DEEPEST):
            if not isinstance(node, dict) or "$ref" not in node:
                return node
            beside = {key: value for key, value in node.items() if key != "$ref"}
            node = self.target(node["$ref"])
            node = node | beside if isinstance(node, dict) else node
        raise UsageError("Its references go round in a circle.")


def _parsed(data: bytes) -> Any:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeError:
        raise UsageError("It is not UTF-8 text. Save it as that.") from None
    if not text.lstrip().startswith("{"):
        return _from_yaml(text)
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise UsageError(f"It is not valid JSON: {error}.") from None


def _from_yaml(text: str) -> Any:
    """OpenAPI asks for YAML 1.2, in which `no`, `on` and dates are text. PyYAML loads 1.1."""
    import yaml

    try:
        return _built(yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"It is not valid YAML: {error.problem}{line}.") from None
    except (yaml.YAMLError, KeyError, TypeError):
        raise UsageError(
            "It is not YAML that stands for JSON. Check its aliases and keys."
        ) from None


def _built(events: Any) -> Any:
    from yaml import AliasEvent, CollectionEndEvent, CollectionStartEvent, MappingStartEvent
    from yaml import ScalarEvent as Scalar

    anchors: dict[str, tuple[Any, int]] = {}
    outer: list[tuple[list[Any], bool, str | None, int]] = []
    items: list[Any] = []
    in_mapping, nodes = False, 0
    for event in events:
        if type(event) is Scalar:
            is_text = not event.implicit[0] or (in_mapping and len(items) % 2 == 0)
            value, anchor, size = event.value if is_text else _plain(event.value), event.anchor, 1
            nodes += 1
        elif isinstance(event, CollectionStartEvent):
            outer.append((items, in_mapping, event.anchor, nodes))
            items, in_mapping, nodes = [], type(event) is MappingStartEvent, nodes + 1
            if len(outer) > DEEPEST:
                raise UsageError(f"It is nested deeper than {DEEPEST} levels.")
            continue
        elif isinstance(event, CollectionEndEvent):
            value = _mapping(items) if in_mapping else items
            items, in_mapping, anchor, before = outer.pop()
            size = nodes - before
        elif type(event) is AliasEvent:
            (value, size), anchor = anchors[event.anchor or ""], None
            if (nodes := nodes + size) > MOST_NODES:
                raise UsageError(f"Its aliases unfold to more than {MOST_NODES:,} values.")
        else:
            continue
        items.append(value)
        if anchor:
            anchors[anchor] = value, size
    return items[0] if items else None


def _plain(text: str) -> Any:
    if number := _NUMBER.fullmatch(text):
        value = int(text) if number[1] else float(text)
        return value if math.isfinite(value) else text
    return _WORDS.get(text, text)


def _mapping(items: list[Any]) -> dict[str, Any]:
    mapping = dict(zip(items[::2], items[1::2], strict=True))
    if "<<" in mapping:
        merged = mapping.pop("<<")
        for base in merged if isinstance(merged, list) else [merged]:
            mapping = base | mapping
    return mapping
