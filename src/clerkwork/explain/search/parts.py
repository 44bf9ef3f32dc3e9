"""Cut a piece's text into sentences and JSON fields, and put it together with some left out."""

import json
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_DEEPEST = 40
_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"\s*")
_STOP = r"[.!?](?:[\"')\]\u201d\u2019]|\\\")*"
_BREAK = re.compile(rf"(?:{_STOP}\s|[\u3002\uff01\uff1f]|\n)\s*")
# Inside a JSON string a line ends in an escape. Other escapes are matched so as to step over them.
_QUOTED_BREAK = re.compile(rf"(?:{_STOP} |[\u3002\uff01\uff1f]|\\n)(?: |\\[nrt])*|(?P<escape>\\.)")
_ABBREVIATION = re.compile(r"\b(?:[A-Za-z]\.[A-Za-z]|Mrs?|Ms|Dr|St|No|vs|approx|incl)\.\s$")
# A heading, a list number or a label says nothing alone, and stays with what follows it.
# Two words do, and so does one with a stop after it or a bullet before it.
_SAYS_SOMETHING = re.compile(
    r"[^\W\d_][\W\d_]+[^\W\d_]|[\u3002\uff01\uff1f]|[^\W\d_]{2}[\W\d_]*[.!?]$|[-*] \w"
)


class Part(NamedTuple):
    start: int
    end: int
    # The path of the JSON field that it is, or is in.
    field: str = ""


@dataclass
class _Node:
    """`text[start:end]`: one part, or else its children with whatever encloses them."""

    start: int
    end: int
    part: int | None = None
    children: list["_Node"] = field(default_factory=list)
    separator: str = ""


class TextParts:
    def __init__(self, text: str) -> None:
        self.text = text
        self.parts: list[Part] = []
        nodes = self._leading_json()
        nodes += self._sentences(nodes[0].end if nodes else 0, len(text), _BREAK)
        self._root = _Node(0, len(text), children=nodes)

    def without(self, hidden: Container[int]) -> str:
        """The text less the parts with these numbers. JSON stays valid."""
        return self._render(self._root, hidden) or ""

    def _render(self, node: _Node, hidden: Container[int]) -> str | None:
        if not node.children:
            return None if node.part in hidden else self.text[node.start : node.end]
        shown = [text for c in node.children if (text := self._render(c, hidden)) is not None]
        if not shown:
            return None
        head = self.text[node.start : node.children[0].start]
        return head + node.separator.join(shown) + self.text[node.children[-1].end : node.end]

    def _leaf(self, start: int, end: int, path: str = "") -> _Node:
        text = self.text[start:end]
        spaces = len(text) - len(text.lstrip())
        self.parts.append(Part(start + spaces, start + len(text.rstrip()), path))
        return _Node(start, end, len(self.parts) - 1)

    def _sentences(
        self, start: int, end: int, breaks: re.Pattern[str], path: str = ""
    ) -> list[_Node]:
        return [self._leaf(*span, path) for span in _sentence_spans(self.text, start, end, breaks)]

    def _leading_json(self) -> list[_Node]:
        start = self._skip(0)
        if not self.text.startswith(("{", "[", '"'), start):
            return []
        try:
            end = _DECODER.raw_decode(self.text, start)[1]
        except (ValueError, RecursionError):
            return []
        if self.text[end:].partition("\n")[0].strip():
            return []
        return [self._value(0, start, "", 0)]

    def _value(self, start: int, at: int, path: str, depth: int) -> _Node:
        """The member that starts at `start`, and whose value starts at `at`."""
        opener = self.text[at]
        if opener in "{[" and depth < _DEEPEST and self.text[self._skip(at + 1)] not in "}]":
            children = self._members(at, path, depth + 1)
            return _Node(start, children[-1].end + 1, children=children, separator=",")
        end = _DECODER.raw_decode(self.text, at)[1]
        if opener == '"' and list(_sentence_spans(self.text, at + 1, end - 1, _QUOTED_BREAK))[1:]:
            return _Node(start, end, children=self._sentences(at + 1, end - 1, _QUOTED_BREAK, path))
        return self._leaf(start, end, path)

    def _members(self, opener: int, path: str, depth: int) -> list[_Node]:
        members: list[_Node] = []
        end = opener
        while not members or self.text[end] == ",":
            at = self._skip(end + 1)
            if self.text[opener] == "{":
                key, after = _DECODER.raw_decode(self.text, at)
                inner, at = f"{path}.{key}" if path else key, self._skip(self._skip(after) + 1)
            else:
                inner = f"{path}[{len(members)}]"
            members.append(self._value(end + 1, at, inner, depth))
            end = members[-1].end = self._skip(members[-1].end)
        return members

    def _skip(self, at: int) -> int:
        spaces = _SPACE.match(self.text, at)
        return spaces.end() if spaces else at


def _sentence_spans(
    text: str, start: int, end: int, breaks: re.Pattern[str]
) -> Iterator[tuple[int, int]]:
    """Spans that together cover the range, unless it is blank."""
    searched = start
    for match in breaks.finditer(text, start, end):
        cut = match.end()
        if match.lastgroup or cut == end or _ABBREVIATION.search(text, max(cut - 9, 0), cut):
            continue
        if _SAYS_SOMETHING.search(text, searched, match.start() + 1):
            yield start, cut
            start = cut
        searched = cut
    if text[start:end].strip():
        yield start, end
