"""What can be told of the texts that a pattern matches, by Python's own parser of patterns.

Schemas use another dialect, so a pattern that might be read differently tells nothing.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

# Flags, nested and empty sets, operations on sets, word edges and surrogates.
_OTHER_DIALECT = re.compile(r"\(\?[a-z-]|\[[^\]]*\[|\[\^?\]|&&|--|~~|\|\||\\[<>u]|\\b\{|\{,")
_CATEGORIES = {"DIGIT": "1", "SPACE": " ", "WORD": "a", "NOT_WORD": "-"}
_LONGEST_SAMPLE = 5000


def _parsed(pattern: str) -> Any:
    try:
        return None if _OTHER_DIALECT.search(pattern) else re._parser.parse(pattern)  # type: ignore[attr-defined]
    except (re.error, OverflowError, RecursionError):
        return None


def _is_anchored(tree: Any) -> bool:
    ends = [str(detail) for kind, detail in tree if str(kind) == "AT"]
    is_at_ends = len(tree) > 1 and str(tree[0][0]) == str(tree[-1][0]) == "AT"
    return is_at_ends and (ends[0], ends[-1]) == ("AT_BEGINNING", "AT_END")


def lengths(pattern: str) -> tuple[int, float]:
    """No text that the pattern is found in is shorter than the first, or longer than the second."""
    if (tree := _parsed(pattern)) is None:
        return 0, math.inf
    shortest, longest = tree.getwidth()
    return shortest, longest if _is_anchored(tree) else math.inf


def bars(pattern: str, sign: str) -> bool:
    """Whether no text that the pattern is found in can hold this punctuation mark."""
    tree = _parsed(pattern)
    return tree is not None and _is_anchored(tree) and not _may_hold(tree, ord(sign))


def _may_hold(tree: Any, sign: int) -> bool:
    for kind, detail in tree:
        match str(kind):
            case "AT" | "ASSERT" | "ASSERT_NOT":
                found = False
            case "LITERAL":
                found = detail == sign
            case "RANGE":
                found = detail[0] <= sign <= detail[1]
            case "CATEGORY":
                found = "NOT" in str(detail)
            case "IN":
                found = _may_hold(detail, sign)
            case "BRANCH":
                found = any(_may_hold(branch, sign) for branch in detail[1])
            case "SUBPATTERN" | "MAX_REPEAT" | "MIN_REPEAT":
                found = _may_hold(detail[-1], sign)
            case _:
                found = True
        if found:
            return True
    return False


def samples(pattern: str, length: int) -> Iterator[str]:
    """Texts that probably match, with repeats drawn out towards `length`."""
    if (tree := _parsed(pattern)) is not None and tree.getwidth()[0] <= _LONGEST_SAMPLE:
        missing = min(max(length - tree.getwidth()[0], 0), _LONGEST_SAMPLE)
        for extra in dict.fromkeys([0, 1, 2, missing // 3, missing // 2, missing]):
            yield _sample(tree, extra)


def _sample(tree: Any, extra: int) -> str:
    return "".join(_piece(str(kind), detail, extra) for kind, detail in tree)


def _piece(kind: str, detail: Any, extra: int) -> str:
    match kind:
        case "AT" | "ASSERT" | "ASSERT_NOT":
            return ""
        case "LITERAL":
            return chr(detail)
        case "RANGE":
            return chr(detail[0])
        case "CATEGORY":
            return _CATEGORIES.get(str(detail).removeprefix("CATEGORY_"), "a")
        case "IN":
            return _sample(detail[:1], 0)
        case "BRANCH":
            return _sample(detail[1][0], extra)
        case "SUBPATTERN":
            return _sample(detail[-1], extra)
        case "MAX_REPEAT" | "MIN_REPEAT":
            low, high, body = detail
            count: int = min(low + extra, high)
            return _sample(body, extra if high == 1 else 0) * count
    return "a"
