"""What a `redact` function puts in place of a text, so that no function is called with that."""

import html
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import groupby
from urllib.parse import unquote

from clerkwork.secrets.wrap import MASK

_LONGEST = 60
# As in `[email]`, `<PERSON_2>` and `a***@example.com`.
_MARK = re.compile(r"\[[^\[\]]{1,58}\]|<[^<>]{1,58}>|\{[^{}]{1,58}\}|[*#•█]{2,}|X{3,}|x{3,}")
# A counter, a hash or the last digits of a card. These differ each time, and are not kept.
_VARYING = re.compile(r"(?<![^\W_])(?=[^\W_]*\d)[^\W_]+")
# A loose pattern may take punctuation or a label with it, which is no part of the value.
_ONE_VALUE = re.compile(r"\+?\w[\w.@+ -]*\w")
_PUNCTUATION = ".,;:!?()\"'"


def placeholders_in(redacted: str, original: str) -> set[str]:
    """The marks that redacting has added or, if there are none, the words."""
    marks = Counter(map(_mark, _MARK.findall(redacted)))
    added = marks - Counter(map(_mark, _MARK.findall(original)))
    found = map(_shape, added or _new_phrases(redacted, original))
    return {each for each in found if 0 < len(each) <= _LONGEST}


def _mark(found: str) -> str:
    return found[:3] if len(set(found)) == 1 else found


def _new_phrases(redacted: str, original: str) -> Iterable[str]:
    def words(text: str) -> list[str]:
        return [word.strip(_PUNCTUATION) for word in re.split(r"[\s=]+", text)]

    before = set(words(original))
    runs = groupby(words(redacted), lambda word: word not in before)
    phrases = (" ".join(run) for is_new, run in runs if is_new)
    # A figure such as 555-1234 is a value like any other, but 000-0000 is not.
    return (
        phrase
        for phrase in phrases
        if len(set(re.sub(r"\W", "", phrase))) == 1 or _is_worded(phrase)
    )


def _is_worded(text: str) -> bool:
    return any(map(str.isalpha, _VARYING.sub("", text)))


def _shape(placeholder: str) -> str:
    varies = _is_worded(placeholder) or placeholder[:1] in "[<{"
    return _VARYING.sub("0", placeholder) if varies else placeholder


def originals(
    text: str, redact: Callable[[str], str], placeholders: frozenset[str]
) -> dict[str, str]:
    """What each placeholder in the redacted text stands for, where that is plainly one value."""
    if not placeholders or (redacted := redact(text)) == text:
        return {}
    pattern = _pattern(placeholders)
    kept, marks = pattern.split(redacted), pattern.findall(redacted)
    removed = _gaps(text, kept)
    # If lining the two up from the other end differs, there is no telling where a value stops.
    from_the_end = _gaps(text[::-1], [each[::-1] for each in reversed(kept)])
    if not removed or removed != [each[::-1] for each in reversed(from_the_end)]:
        return {}
    return {
        mark: value
        for mark, value in zip(marks, removed, strict=True)
        if _ONE_VALUE.fullmatch(value) and redact(value) == mark
    }


def _gaps(text: str, kept: list[str]) -> list[str]:
    """What lies between these parts of a text, each taken as early as it can be."""
    if len(kept) < 2 or not (text.startswith(kept[0]) and text.endswith(kept[-1])):
        return []
    gaps, start, stop = [], len(kept[0]), len(text) - len(kept[-1])
    for part in kept[1:-1]:
        if (end := text.find(part, start + 1, stop)) < 0:
            return []
        gaps.append(text[start:end])
        start = end + len(part)
    return [*gaps, text[start:stop]]


def mask_placeholders(
    text: str, placeholders: frozenset[str], real: Mapping[str, str] | None = None
) -> str:
    """Those that have a `real` value get that instead."""
    if not placeholders:
        return text
    return _pattern(placeholders).sub(lambda mark: (real or {}).get(mark[0], MASK), text)


def respelt_in(text: str, placeholders: frozenset[str]) -> frozenset[str]:
    """Those that a text holds escaped or in other brackets, or that it is without their brackets."""
    text = html.unescape(unquote(text)).replace("\\", "")
    names = [*(mark[1:-1] for mark in _MARK.findall(text)), *([text] * (len(text) <= _LONGEST))]
    if not (given := set(map(_name, names)) - {""}):
        return frozenset()
    return frozenset(each for each in placeholders if each[0] in "[<{" and _name(each) in given)


def _name(placeholder: str) -> str:
    return re.sub(r"[\W_]", "", _VARYING.sub("0", placeholder)).casefold()


@lru_cache(4)
def _pattern(placeholders: frozenset[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(_pattern_of, sorted(placeholders, key=len, reverse=True))))


def _pattern_of(placeholder: str) -> str:
    pattern = re.escape(placeholder)
    if _is_worded(placeholder) or placeholder[:1] in "[<{":
        pattern = pattern.replace("0", _VARYING.pattern)
    if _MARK.fullmatch(placeholder):
        return f"(?i:{pattern})" if len(set(placeholder)) > 1 else f"{pattern}+"
    # An everyday word, such as `someone`, counts only as the whole of a value.
    is_everyday = placeholder.isalpha() and placeholder.islower()
    return rf"\A{pattern}\Z" if is_everyday else rf"(?<!\w){pattern}(?!\w)"
