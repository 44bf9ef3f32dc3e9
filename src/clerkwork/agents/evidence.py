"""Whether a value can be traced to what a person said or a function returned."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from clerkwork.contracts.values import leaves

# A figure that is not part of a longer word or code, with or without thousands separators.
_FIGURE = re.compile(
    r"(?<![\w.,])(?<!\w-)(-?)([0-9]{1,3}(?:[, \u00a0\u202f'][0-9]{3})+(?![0-9])|[0-9]+)([.,][0-9]+)?"
)
_NUMERAL = re.compile(r"-?[1-9][0-9]*(\.[0-9]+)?|-?0\.[0-9]+")


class Evidence:
    """Texts are read only as far as needed, newest first, and their figures only once."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._unread: list[str] = []
        self._figures: set[Decimal] = set()
        self._found: set[str] = set()

    def add(self, texts: Iterable[str]) -> None:
        texts = list(texts)
        self._texts += texts
        self._unread += texts

    def supports(self, value: Any) -> bool:
        return all(self._has(leaf) for _, leaf in leaves(value))

    def _has(self, leaf: Any) -> bool:
        if leaf is None:
            return True
        if type(leaf) in (int, float):
            return self._has_figure(Decimal(str(leaf)))
        words = _plain(str(leaf))
        if words in self._found or (_NUMERAL.fullmatch(words) and self._has_figure(Decimal(words))):
            return True
        if found := bool(words) and _has_words(words, self._texts):
            self._found.add(words)
        return found

    def _has_figure(self, figure: Decimal) -> bool:
        while figure not in self._figures and self._unread:
            self._figures.update(map(_figure, _FIGURE.finditer(self._unread.pop())))
        return figure in self._figures


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _has_words(words: str, texts: Sequence[str]) -> bool:
    whole = re.compile(rf"(?<!\w)(?<!\w[-.,@]){re.escape(words)}(?!\w|[-.,@]\w)")
    return any(words in text and whole.search(text) for text in map(_plain, reversed(texts)))


def _figure(match: re.Match[str]) -> Decimal:
    sign, whole, fraction = match.groups("")
    return Decimal(f"{sign}{re.sub('[^0-9]', '', whole)}.{fraction[1:]}")
