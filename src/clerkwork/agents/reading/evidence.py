"""Whether a value can be traced to what a person said or a function returned."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from clerkwork.agents.prompt.pieces import Piece
from clerkwork.paths import leaves

_FIGURE = re.compile(
    r"""
    (?<![\w.,]) (?<!\w-) (?<![0-9][:/])             # not the end of a code, date or time
    (?> (-?) ([0-9]{1,3}(?:[,\ \u00a0\u202f'][0-9]{3})+(?![0-9]) | [0-9]+) ([.,][0-9]+)? )
    (?! [-.,:/][0-9] | (?!(?:[cd]?m|ft|in)[23]\b)[a-z]+[0-9] | e[-+][0-9] )     # nor its start
    (?! (?:st|nd|rd|th)\b | \ ?(?:k|hundred|thousand|million|billion)\b )       # nor another figure
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NUMERAL = re.compile(r"-?[1-9][0-9]*(\.[0-9]+)?|-?0\.[0-9]+")


class Evidence:
    """Texts are read only as far as needed, newest first, and their figures only once."""

    def __init__(self) -> None:
        # Each text, with the model's own values that it may merely repeat.
        self._texts: list[tuple[str, Any]] = []
        self._unread: list[tuple[str, Any]] = []
        self._figures: set[Decimal] = set()
        self._found: set[str] = set()

    def add(self, texts: Iterable[str]) -> None:
        self._add([(text, None) for text in texts])

    def add_pieces(self, pieces: Iterable[Piece]) -> None:
        self._add([(piece.evidence, piece.unvouched) for piece in pieces if piece.evidence])

    def _add(self, texts: list[tuple[str, Any]]) -> None:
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
        if found := bool(words) and self._has_words(words):
            self._found.add(words)
        return found

    def _has_figure(self, figure: Decimal) -> bool:
        while figure not in self._figures and self._unread:
            text, unvouched = self._unread.pop()
            self._figures |= _figures_in(text) - _figures_in(_lines(unvouched))
        return figure in self._figures

    def _has_words(self, words: str) -> bool:
        before, after = r"(?<!\w)(?<!\w[-.,@])(?<![0-9][:/])", r"(?!\w|[-.,@]\w|[:/][0-9])"
        whole = re.compile(before + re.escape(words) + after)

        def are_in(text: str) -> bool:
            return words in (plain := _plain(text)) and bool(whole.search(plain))

        return any(are_in(text) and not are_in(_lines(own)) for text, own in reversed(self._texts))


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _lines(values: Any) -> str:
    return "\n".join(str(leaf) for _, leaf in leaves(values) if leaf is not None)


def _figures_in(text: str) -> set[Decimal]:
    return {
        Decimal(f"{sign}{re.sub('[^0-9]', '', whole)}.{fraction[1:]}")
        for sign, whole, fraction in _FIGURE.findall(text)
    }
