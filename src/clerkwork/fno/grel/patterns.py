"""Java's regular expressions, as GREL uses them, with a limit on the time that one may take."""

import re
from functools import lru_cache
from typing import Any

SECONDS = 5.0

# Java keeps these classes to ASCII.
_CLASSES = {"d": "0-9", "w": "a-zA-Z0-9_", "s": r" \t\n\x0b\f\r"}


def _translated(escape: re.Match[str]) -> str:
    if (quoted := escape[1]) is not None:
        return re.escape(quoted)
    if members := _CLASSES.get(escape[2].lower()):
        return f"[{'^' * escape[2].isupper()}{members}]"
    return r"\Z" if escape[2] == "z" else escape[0]


@lru_cache(maxsize=256)
def compiled(source: str) -> Any:
    import regex  # type: ignore[import-untyped,unused-ignore]

    # The compiler unrolls counted repeats, outside the time limit.
    repeats = 1
    for count in (
        re.findall(r"\)\{(\d+)", source) + sorted(re.findall(r"\{(\d+)", source), key=int)[-1:]
    ):
        repeats *= max(int(count), 1)
    if repeats > 1_000_000:
        raise ValueError("The regular expression repeats too often. Use `+` or `*`.")
    try:
        return regex.compile(re.sub(r"(?s)\\Q(.*?)(?:\\E|$)|\\(.)", _translated, source), regex.V1)
    except regex.error as error:
        raise ValueError(f"The regular expression is not valid: {error}.") from None


def slashed(text: str) -> Any:
    """The pattern in `/.../` or `/.../i`, or None for plain text."""
    if found := re.fullmatch(r"(?s)/(.+)/(i?)", text):
        return compiled(f"(?i){found[1]}" if found[2] else found[1])
    return None


def substituted(pattern: Any, replacement: str, text: str) -> str:
    """`$1` and `${name}` are groups, and a backslash quotes the next character."""
    numbers = "|".join(map(str, range(max(pattern.groups, 9), -1, -1)))
    marks = re.compile(rf"(?s)\\(.)|\$\{{(\w+)\}}|\$({numbers})")

    def filled(match: Any) -> str:
        def piece(mark: re.Match[str]) -> str:
            return mark[1] or match[mark[2] or int(mark[3])] or ""

        return marks.sub(piece, replacement)

    return str(pattern.sub(filled, text, timeout=SECONDS))


def split(pattern: Any, text: str) -> list[str]:
    """As Java does it: groups are not kept, and nor are empty pieces at the end."""
    pieces, start = [], 0
    for match in pattern.finditer(text, timeout=SECONDS):
        if match.end():
            pieces.append(text[start : match.start()])
            start = match.end()
    pieces.append(text[start:])
    while text and pieces and not pieces[-1]:
        pieces.pop()
    return pieces
