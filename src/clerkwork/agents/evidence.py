"""Whether a value can be traced to what a person said or a function returned."""

import re
from decimal import Decimal
from typing import Any

from clerkwork.contracts.values import leaves

# A figure that is not part of a longer word or code, with or without thousands separators.
_FIGURE = re.compile(
    r"(?<![\w.,])(?<!\w-)(-?)([0-9]{1,3}(?:[, \u00a0\u202f'][0-9]{3})+(?![0-9])|[0-9]+)([.,][0-9]+)?"
)


class Evidence:
    def __init__(self) -> None:
        self._unread: list[str] = []
        self._texts: list[str] = []
        self._figures: set[Decimal] = set()

    def add(self, text: str) -> None:
        self._unread.append(text)

    def supports(self, value: Any) -> bool:
        for text in self._unread:
            self._texts.append(" ".join(text.casefold().split()))
            self._figures.update(map(_figure, _FIGURE.finditer(text)))
        self._unread.clear()
        return all(self._has(leaf) for _, leaf in leaves(value))

    def _has(self, leaf: Any) -> bool:
        if leaf is None:
            return True
        if type(leaf) in (int, float):
            return Decimal(str(leaf)) in self._figures
        words = " ".join(str(leaf).casefold().split())
        if (
            re.fullmatch(r"-?[1-9][0-9]*(\.[0-9]+)?|-?0\.[0-9]+", words)
            and Decimal(words) in self._figures
        ):
            return True
        whole = re.compile(rf"(?<!\w)(?<!\w[-.,@]){re.escape(words)}(?!\w|[-.,@]\w)")
        return any(whole.search(text) for text in reversed(self._texts))


def _figure(match: re.Match[str]) -> Decimal:
    sign, whole, fraction = match.groups("")
    return Decimal(f"{sign}{re.sub('[^0-9]', '', whole)}.{fraction[1:]}")
