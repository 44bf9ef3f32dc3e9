"""A simple regular expression in words."""

import re

_PIECE = re.compile(
    r"(?:(?P<set>\[[^\]^][^\]]*\]|\\d|\\w)|(?P<literal>\\[^A-Za-z0-9]|[^\\()\[\]{}|?*+.^$]))"
    r"(?:(?P<repeat>[+*?]|\{\d+(?:,\d*)?\})\??)?"
)
_RANGES = {"0-9": "digit", "A-Z": "capital letter", "a-z": "small letter"}
_SHORTHANDS = {r"\d": "0-9", r"\w": "A-Za-z0-9_"}
_SIGNS = {"_": "underscore", "-": "hyphen", " ": "space", ".": "dot"}
_MOST_PIECES = 6


def in_words(pattern: str) -> str | None:
    """Such as `AC, then 32 hexadecimal digits`. None for a pattern that is not that simple."""
    if not (pattern.startswith("^") and pattern.endswith("$")) or len(pattern) > 200:
        return None
    body, position = pattern[1:-1], 0
    pieces: list[str] = []
    literal = ""
    while position < len(body):
        if not (piece := _PIECE.match(body, position)):
            return None
        position = piece.end()
        if piece["literal"] and not piece["repeat"]:
            literal += piece["literal"][-1]
            continue
        if not piece["set"] or not (words := _run_of(piece["set"], piece["repeat"] or "{1}")):
            return None
        pieces += [*_quoted(literal), words]
        literal = ""
    pieces += _quoted(literal)
    return ", then ".join(pieces) if 0 < len(pieces) <= _MOST_PIECES else None


def _quoted(literal: str) -> list[str]:
    return [f'"{literal}"'] if literal else []


def _run_of(characters: str, repeat: str) -> str | None:
    if not (kinds := _kinds(characters.removeprefix("[").removesuffix("]"))):
        return None
    count = {"+": "", "*": "any ", "?": "an optional "}.get(repeat)
    if count is None:
        low, comma, high = repeat[1:-1].partition(",")
        span = (
            f"{low} or more" if not high else f"up to {high}" if low == "0" else f"{low} to {high}"
        )
        count = f"{span if comma else low} "
    is_one = count in ("1 ", "an optional ")
    *most, last = [kind if is_one or len(kind) == 3 else f"{kind}s" for kind in kinds]
    return count + (f"{', '.join(most)} or {last}" if most else last)


def _kinds(members: str) -> list[str]:
    for shorthand, spelled in _SHORTHANDS.items():
        members = members.replace(shorthand, spelled)
    ranges = re.findall(r"[A-Za-z0-9]-[A-Za-z0-9]", members)
    rest = re.sub(r"[A-Za-z0-9]-[A-Za-z0-9]|\\(?=\W)", "", members)
    if not rest and set(ranges) in ({"0-9", "a-f", "A-F"}, {"0-9", "a-f"}):
        return ["hexadecimal digit"]
    if not set(ranges) <= _RANGES.keys() or re.search(r"[A-Za-z0-9\\]|.-.", rest):
        return []
    kinds = [_RANGES[each] for each in ranges]
    if {"A-Z", "a-z"} <= set(ranges):
        kinds = ["letter", *(kind for kind in kinds if "letter" not in kind)]
    return kinds + [_SIGNS.get(sign, f'"{sign}"') for sign in rest]
