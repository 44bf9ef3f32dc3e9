"""GREL's string functions. Positions count code points."""

import hashlib
import html
import html.entities
import itertools
import json
import os.path
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from decimal import ROUND_HALF_UP, localcontext
from typing import Any
from urllib.parse import quote, unquote_plus

from clerkwork.fno.datatypes import lexical, to_integer
from clerkwork.fno.grel import patterns
from clerkwork.fno.grel.dates import formatted
from clerkwork.fno.grel.logic import flattened
from clerkwork.fno.grel.numbers import exactly, to_number
from clerkwork.fno.grel.registry import builtin

builtin("string_length", "text >integer")(lambda text: len(text))
builtin("string_startsWith", "text part >boolean")(lambda text, part: text.startswith(part))
builtin("string_endsWith", "text part >boolean")(lambda text, part: text.endswith(part))
builtin("string_contains", "text part >boolean")(lambda text, part: part in text)
builtin("string_indexOf", "text part >integer")(lambda text, part: text.find(part))
builtin("string_lastIndexOf", "text part >integer")(lambda text, part: text.rfind(part))
builtin("toLowerCase string_toLowercase", "text >text")(lambda text: text.lower())
builtin("toUpperCase string_toUppercase", "text >text")(lambda text: text.upper())
builtin("string_trim string_strip", "text >text")(lambda text: text.strip())
builtin("string_chomp", "text separator >text")(lambda text, end: text.removesuffix(end))
builtin("string_unicode", "text >array")(lambda text: [ord(character) for character in text])


@builtin("string_toTitlecase", "text >text")
def title_case(text: str) -> str:
    return re.sub(r"\S+", lambda word: word[0].capitalize(), text)


@builtin("string_substring string_slice string_get", "text from to >text")
def substring(text: str, start: int, end: int | None = None) -> str:
    return text[start : None if end is None else int(end)]


@builtin("string_diff", "text text2 >text")
def difference(first: str, second: str) -> str:
    return second[len(os.path.commonprefix([first, second])) :]  # noqa: RUF071


@builtin("string_md5", "text >text")
def md5(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


@builtin("string_sha1", "text >text")
def sha1(text: str) -> str:
    return hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()


@builtin("string_reinterpret", "text target source >text")
def reinterpret(text: str, target: str, source: str = "iso-8859-1") -> str:
    return text.encode(source).decode(target)


@builtin("string_toString date_toString", "value format >text")
def to_string(value: Any, format: str | None = None) -> str:
    """`format` is a Java date pattern for a date, and a Java format string for anything else."""
    if format is not None and isinstance(value, date):
        return formatted(value, format)
    if format is not None and value is not None:
        return re.sub(
            r"%([-+0, ]*)(\d{0,4})(?:\.(\d{1,4}))?(.?)", lambda m: _field(value, m), format
        )
    if isinstance(value, list):
        return f"[{', '.join(map(to_string, value))}]"
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, default=to_string)
    return "null" if value is None else lexical(value)


def _field(value: Any, mark: re.Match[str]) -> str:
    flags, width, precision, kind = mark.groups()
    if kind in ("%", "n"):
        return "%" if kind == "%" else "\n"
    if kind in ("s", "S", "b"):
        text = format(
            to_string(value), f"{'<' if '-' in flags else '>'}{width}.{precision or 10**9}"
        )
        return text.upper() if kind == "S" else text
    start = ("<" if "-" in flags else "") + "".join(flag for flag in "+ 0" if flag in flags)
    start += width + ("," if "," in flags else "")
    if kind in ("d", "x", "X", "o"):
        return format(to_integer(value), start + kind)
    if kind in ("e", "E"):
        return format(float(to_number(value)), f"{start}.{precision or 6}{kind}")
    if kind != "f":
        raise ValueError(f"`{mark[0]}` is not a supported format. Use s, d, f, e, x or o.")
    with localcontext(rounding=ROUND_HALF_UP):
        return format(exactly(to_number(value)), f"{start}.{precision or 6}f")


# Finding and splitting


@builtin("string_replace", "text find replacement >text")
def replace(text: str, find: str, replacement: str) -> str:
    pattern = patterns.slashed(find)
    return (
        patterns.substituted(pattern, replacement, text)
        if pattern
        else text.replace(find, replacement)
    )


@builtin("string_replaceChars", "text find replacement >text")
def replace_characters(text: str, find: str, replacement: str) -> str:
    if len(find) != len(replacement):
        raise ValueError("Give as many replacement characters as characters to find.")
    return text.translate(str.maketrans(find, replacement))


@builtin("string_match", "text regex >array")
def match(text: str, source: str) -> list[str] | None:
    pattern = patterns.slashed(source) or patterns.compiled(source)
    found = pattern.fullmatch(text, timeout=patterns.SECONDS)
    return list(found.groups()) if found else None


def _separator(text: str) -> Any:
    """Java takes any separator as a pattern, and GREL only one in slashes.

    Mappings are written for both, so a bare one is a pattern only where that makes sense of it:
    `\\|` and `[,;]` are patterns, while `.`, `||` and `(` are text.
    """
    if pattern := patterns.slashed(text):
        return pattern
    with suppress(ValueError):
        pattern = patterns.compiled(text)
        if text.strip(".") and len(text) > 1 and not pattern.match("", timeout=patterns.SECONDS):
            return pattern
    return patterns.compiled(re.escape(text))


@builtin("string_split", "text separator >array")
def split(text: str, separator: str) -> list[str]:
    return patterns.split(_separator(separator), text)


@builtin("string_smartSplit", "text any-separator >array")
def smart_split(text: str, separator: str | None = None) -> list[str]:
    separator = separator or ("," if text.count(",") > text.count("\t") else "\t")
    if pattern := patterns.slashed(separator):
        return patterns.split(pattern, text)
    return [piece for piece in text.split(separator) if piece]


@builtin("string_splitByLengths", "text integer integer2 integers >array")
def split_by_lengths(
    text: str, first: int, second: int | None = None, rest: Any = None
) -> list[str]:
    lengths = [to_integer(n) for n in flattened((first, second, rest)) if n is not None]
    return [text[a:b] for a, b in itertools.pairwise(itertools.accumulate(lengths, initial=0))]


@builtin("string_splitByCharType", "text >array")
def split_by_type(text: str) -> list[str]:
    return ["".join(run) for _, run in itertools.groupby(text, unicodedata.category)]


def _around(text: str, fragment: str, omit: bool, *, last: bool) -> list[str]:
    if pattern := patterns.slashed(fragment):
        spans = [found.span() for found in pattern.finditer(text, timeout=patterns.SECONDS)]
    else:
        at = text.rfind(fragment) if last else text.find(fragment)
        spans = [(at, at + len(fragment))] if at >= 0 else []
    start, end = spans[-1 if last else 0] if spans else (len(text), len(text))
    return [text[:start], text[end:]] if omit else [text[:start], text[start:end], text[end:]]


@builtin("string_partition", "text fragment omit >array")
def partition(text: str, fragment: str, omit: bool = False) -> list[str]:
    return _around(text, fragment, omit, last=False)


@builtin("string_rpartition", "text fragment omit >array")
def rpartition(text: str, fragment: str, omit: bool = False) -> list[str]:
    return _around(text, fragment, omit, last=True)


# Encodings

_HTML = {code: f"&{name};" for code, name in html.entities.codepoint2name.items()}
_XML = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&apos;"}
_CONTROLS = {"b": "\b", "t": "\t", "n": "\n", "f": "\f", "r": "\r"}


def _from_javascript(text: str) -> str:
    def character(mark: re.Match[str]) -> str:
        return chr(int(mark[1], 16)) if mark[1] else _CONTROLS.get(mark[2], mark[2])

    units = re.sub(r"(?s)\\u([0-9a-fA-F]{4})|\\(.)", character, text)
    return units.encode("utf-16", "surrogatepass").decode("utf-16")


def _from_entities(names: str) -> Callable[[str], str]:
    entity = rf"&({names}|#\d{{1,7}}|#[xX][0-9a-fA-F]{{1,6}});"
    return lambda text: re.sub(entity, lambda found: _entity(found[0]), text)


def _entity(text: str) -> str:
    return html.unescape(text) if text[1] == "#" else html.entities.html5.get(text[1:], text)


_ESCAPES: dict[str, tuple[Callable[[str], str], Callable[[str], str]]] = {
    "html": (lambda text: text.translate(_HTML), _from_entities(r"\w+")),
    "xml": (
        lambda text: text.translate(str.maketrans(_XML)),
        _from_entities("amp|lt|gt|quot|apos"),
    ),
    "csv": (
        lambda text: '"' + text.replace('"', '""') + '"' if re.search('[",\r\n]', text) else text,
        lambda text: text[1:-1].replace('""', '"') if re.fullmatch('(?s)".*"', text) else text,
    ),
    "url": (lambda text: quote(text, safe="!*'()"), unquote_plus),
    "javascript": (
        lambda text: re.sub("['/]", r"\\\g<0>", json.dumps(text)[1:-1]),
        _from_javascript,
    ),
}


def _escaping(mode: str) -> tuple[Callable[[str], str], Callable[[str], str]]:
    if mode.lower() not in _ESCAPES:
        raise ValueError(f"The mode is one of {', '.join(_ESCAPES)}.")
    return _ESCAPES[mode.lower()]


builtin("escape string_escape", "text mode >text")(lambda text, mode: _escaping(mode)[0](text))
builtin("string_unescape", "text mode >text")(lambda text, mode: _escaping(mode)[1](text))


@builtin("string_phonetic", "text encoding >text")
def phonetic(text: str, encoding: str) -> str:
    import jellyfish
    from cologne_phonetics import encode  # type: ignore[import-untyped,unused-ignore]
    from metaphone import doublemetaphone  # type: ignore[import-untyped,unused-ignore]

    letters = "".join(filter(str.isalpha, text))
    match encoding.lower():
        case "metaphone" | "metaphone3":
            return jellyfish.metaphone(text).replace(" ", "")
        case "doublemetaphone":
            return str(doublemetaphone(text)[0])
        case "soundex":
            return jellyfish.soundex(letters)
        case "cologne" | "cologne-phonetic":
            return "".join(code for _, code in encode(letters))
    raise ValueError("The encoding is metaphone, doublemetaphone, soundex or cologne.")
