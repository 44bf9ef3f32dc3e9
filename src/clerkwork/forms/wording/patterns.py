"""A simple regular expression in words."""

import re
from functools import reduce

from clerkwork.forms.locale import Locale
from clerkwork.forms.wording.messages import listed, say

_PIECE = re.compile(
    r"(?:(?P<set>\[[^\]^][^\]]*\]|\\d|\\w)|(?P<literal>\\[^A-Za-z0-9]|[^\\()\[\]{}|?*+.^$]))"
    r"(?:(?P<repeat>[+*?]|\{\d+(?:,\d*)?\})\??)?"
)
_RANGES = {"0-9": "digit", "A-Z": "capital", "a-z": "small"}
_SHORTHANDS = {r"\d": "0-9", r"\w": "A-Za-z0-9_"}
_SIGNS = {"_": "underscore", "-": "hyphen", " ": "space", ".": "dot"}
_OPEN_REPEATS = {"+": "pattern.some", "*": "pattern.any", "?": "pattern.optional"}
_MOST_PIECES = 6


def in_words(pattern: str, locale: Locale) -> str | None:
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
        words = piece["set"] and _run_of(piece["set"], piece["repeat"] or "{1}", locale)
        if not words:
            return None
        pieces += [*_quoted(literal), words]
        literal = ""
    pieces += _quoted(literal)
    if not 0 < len(pieces) <= _MOST_PIECES:
        return None
    return reduce(lambda one, other: say("pattern.then", locale, first=one, second=other), pieces)


def _quoted(literal: str) -> list[str]:
    return [f'"{literal}"'] if literal else []


def _run_of(characters: str, repeat: str, locale: Locale) -> str | None:
    if not (kinds := _kinds(characters.removeprefix("[").removesuffix("]"))):
        return None
    low, comma, high = repeat[1:-1].partition(",")
    count = 1 if repeat in ("?", "{1}") else max(2, int(high or low or 0))
    names = [k if k[0] == '"' else say(f"pattern.{k}", locale, count=count) for k in kinds]
    if repeat in _OPEN_REPEATS:
        return say(_OPEN_REPEATS[repeat], locale, kinds=listed(names, locale))
    code = "span.or_more" if not high else "span.up_to" if low == "0" else "span.between"
    span = say(code, locale, least=low, most=high) if comma else low
    return say("pattern.counted", locale, span=span, kinds=listed(names, locale))


def _kinds(members: str) -> list[str]:
    for shorthand, spelled in _SHORTHANDS.items():
        members = members.replace(shorthand, spelled)
    ranges = re.findall(r"[A-Za-z0-9]-[A-Za-z0-9]", members)
    rest = re.sub(r"[A-Za-z0-9]-[A-Za-z0-9]|\\(?=\W)", "", members)
    if not rest and set(ranges) in ({"0-9", "a-f", "A-F"}, {"0-9", "a-f"}):
        return ["hexadecimal"]
    if not set(ranges) <= _RANGES.keys() or re.search(r"[A-Za-z0-9\\]|.-.", rest):
        return []
    kinds = [_RANGES[each] for each in ranges]
    if {"A-Z", "a-z"} <= set(ranges):
        kinds = ["letter", *(kind for kind in kinds if kind == "digit")]
    return kinds + [_SIGNS.get(sign, f'"{sign}"') for sign in rest]
