"""YAML as the JSON that it looks like: `no`, `010`, `12:30` and `2027-01-05` are text.

PyYAML's own loaders read YAML 1.1, and take several times as long as its parser alone.
"""

import json
import math
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeAlias

import yaml

DEEPEST = 160
# Counts each alias as what it stands for, so that a small file cannot unfold without end.
MOST_NODES = 5_000_000
_NUMBER = re.compile(
    r"[-+]?(?:(0|[1-9][0-9_]{0,3999})|(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)\Z"
)
_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_TYPED = [f"tag:yaml.org,2002:{kind}" for kind in ("null", "bool", "int", "float")]
_TAGS = {None, "!", *_TYPED, *(f"tag:yaml.org,2002:{kind}" for kind in ("str", "seq", "map"))}
# Stands for an unquoted `<<` key, which no key that is text can equal.
_MERGE = ("<<",)

Build: TypeAlias = Callable[[Iterable[tuple[Any, Any]]], dict[Any, Any]]


def parsed(text: str, *, build: Build = dict, texts: Collection[str] = ()) -> Any:
    """Raises `ValueError`. `build` makes each mapping; the top-level `texts` are no numbers."""
    try:
        return _built(yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)), build, texts)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ValueError(f"{line}{error.problem}.") from None
    except yaml.YAMLError as error:
        raise ValueError(str(error).splitlines()[0]) from None
    except (KeyError, TypeError):
        raise ValueError("It does not stand for JSON. Check its aliases and keys.") from None


def _built(events: Iterable[Any], build: Build, texts: Collection[str]) -> Any:
    anchors: dict[str, tuple[Any, int]] = {}
    outer: list[tuple[list[Any], bool, str | None, int]] = []
    items: list[Any] = []
    in_mapping, nodes = False, 0
    value: Any
    for event in events:
        if getattr(event, "tag", None) not in _TAGS:
            raise ValueError(f"line {event.start_mark.line + 1}: JSON has no `{event.tag}`.")
        if type(event) is yaml.ScalarEvent:
            value, anchor, size, nodes = event.value, event.anchor, 1, nodes + 1
            if in_mapping and len(items) % 2 == 0:
                value = _MERGE if value == "<<" and event.implicit[0] else value
            elif event.implicit[0] or event.tag in _TYPED:
                as_text = len(outer) == 1 and in_mapping and items[-1] in texts
                value = _WORDS.get(value, value) if as_text else _plain(value)
        elif isinstance(event, yaml.CollectionStartEvent):
            outer.append((items, in_mapping, event.anchor, nodes))
            items, in_mapping, nodes = [], type(event) is yaml.MappingStartEvent, nodes + 1
            if len(outer) > DEEPEST:
                raise ValueError(f"It is nested deeper than {DEEPEST} levels.")
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            value = _mapping(items, build) if in_mapping else items
            items, in_mapping, anchor, before = outer.pop()
            size = nodes - before
        elif type(event) is yaml.AliasEvent:
            (value, size), anchor = anchors[event.anchor or ""], None
            if (nodes := nodes + size) > MOST_NODES:
                raise ValueError(f"Its aliases unfold to more than {MOST_NODES:,} values.")
        else:
            continue
        items.append(value)
        if anchor:
            anchors[anchor] = value, size
    if any(each is not None for each in items[1:]):
        raise ValueError("It holds several documents. Keep one.")
    return items[0] if items else None


def _plain(text: str) -> Any:
    if not (number := _NUMBER.match(text)):
        return _WORDS.get(text, text)
    if number[1]:
        return int(text.replace("_", ""))
    return value if math.isfinite(value := float(text)) else text


def _mapping(items: list[Any], build: Build) -> dict[Any, Any]:
    mapping = build(zip(items[::2], items[1::2], strict=True))
    if _MERGE in mapping:
        merged = mapping.pop(_MERGE)
        for base in merged if isinstance(merged, list) else [merged]:
            mapping = base | mapping
    return mapping


def written(data: Any) -> str:
    class Dumper(yaml.SafeDumper):
        """Also quotes text such as `1e3`, which is a number only since YAML 1.2."""

    Dumper.add_implicit_resolver("tag:yaml.org,2002:float", _NUMBER, None)
    # PyYAML writes a raw next-line character that it then reads as a space.
    readable = "\x85" not in json.dumps(data, ensure_ascii=False)
    text: str = yaml.dump(data, None, Dumper, sort_keys=False, allow_unicode=readable)
    return text
