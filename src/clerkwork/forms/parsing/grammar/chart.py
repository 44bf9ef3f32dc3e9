"""A line's tokens, and all that each stretch of them can mean.

The vocabulary gives the first meanings. Each rule of the grammar looks for a pattern of kinds, such
as `day of? month year?`, and adds what it finds under a kind of its own, for later rules to use.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

from clerkwork.forms.parsing.grammar.vocabulary import Token, Vocabulary


class Certainty(IntEnum):
    SURE = 0
    # The values are the senses of the words, and the conversation can tell which was meant.
    SPOKEN = 1
    # Only the person can tell.
    DOUBTFUL = 2


@dataclass(frozen=True, slots=True)
class Senses:
    """What some words can mean. With no values, they are of the type but cannot be read."""

    values: tuple[Any, ...] = ()
    certainty: Certainty = Certainty.SURE
    free_standing: bool = True

    def at_best(self, certainty: Certainty, when: object = True) -> "Senses":
        return replace(self, certainty=max(self.certainty, certainty)) if when else self

    def doubted(self, when: object = True) -> "Senses":
        return self.at_best(Certainty.DOUBTFUL, when)

    def unlikely(self, when: object = True) -> "Senses":
        """The same, where the words are more likely to be about something else."""
        return replace(self.at_best(Certainty.SPOKEN), free_standing=False) if when else self

    def map(self, convert: Callable[[Any], Any]) -> "Senses":
        return replace(self, values=tuple(map(convert, self.values)))

    def bound(self, when: object = True) -> "Senses":
        """The same, as part of something else."""
        return replace(self.doubted(), free_standing=False) if when else self


def spoken(values: Iterable[Any]) -> Senses:
    """Senses that are sure where they come to one value."""
    distinct = tuple(dict.fromkeys(values))
    return Senses(distinct).at_best(Certainty.SPOKEN, len(distinct) > 1)


def merged(all_senses: Iterable[Senses]) -> Senses:
    """Several accounts of the same words. Where they disagree, none is sure."""
    accounts = list(all_senses)
    values = tuple(dict.fromkeys(value for each in accounts for value in each.values))
    certainty = max(each.certainty for each in accounts)
    senses = Senses(values, certainty, all(each.free_standing for each in accounts))
    is_disputed = all(len(each.values) < len(values) for each in accounts)
    return senses.doubted(is_disputed or not all(each.values for each in accounts))


class Span(NamedTuple):
    """From one token up to, and not including, another."""

    start: int
    end: int
    value: Any


@dataclass(frozen=True, slots=True)
class Match:
    start: int
    end: int
    parts: dict[str, Span]

    def __getitem__(self, name: str) -> Any:
        return self.parts[name].value if name in self.parts else None

    def __contains__(self, name: str) -> bool:
        return name in self.parts


class Chart:
    def __init__(self, line: str, tokens: list[Token], vocabulary: Vocabulary) -> None:
        self.line = line
        self.tokens = tokens
        self.vocabulary = vocabulary
        # The tokens that the vocabulary knows, and those of them within a phrase of several.
        self.known: set[int] = set()
        self.in_phrase: set[int] = set()
        self._starting: dict[str, dict[int, list[Span]]] = {}
        self._ending: dict[tuple[str, int], list[Span]] = {}
        self._look_up()

    def add(self, kind: str, where: Span | Match, value: Any) -> None:
        span = Span(where.start, where.end, value)
        spans = self._starting.setdefault(kind, {}).setdefault(span.start, [])
        if span not in spans:
            spans.append(span)
            self._ending.setdefault((kind, span.end), []).append(span)

    def all(self, *kinds: str) -> list[Span]:
        found = (spans for kind in kinds for spans in self._starting.get(kind, {}).values())
        return [span for spans in found for span in spans]

    def has(self, *kinds: str) -> bool:
        return any(kind in self._starting for kind in kinds)

    def is_a(self, kind: str, where: Span | Match) -> bool:
        return any(span.end == where.end for span in self.starting(where.start, kind))

    def starting(self, index: int, *kinds: str) -> list[Span]:
        return [span for kind in kinds for span in self._starting.get(kind, {}).get(index, ())]

    def ending(self, index: int, *kinds: str) -> list[Span]:
        return [span for kind in kinds for span in self._ending.get((kind, index), ())]

    def skip(self, index: int, *kinds: str) -> int:
        """The first place from `index` on that is past up to three words of these kinds."""
        for _ in range(3):
            index = max((span.end for span in self.starting(index, *kinds)), default=index)
        return index

    def skip_back(self, index: int, *kinds: str) -> int:
        for _ in range(3):
            index = min((span.start for span in self.ending(index, *kinds)), default=index)
        return index

    def word(self, index: int) -> str:
        return self.tokens[index].word if 0 <= index < len(self.tokens) else ""

    def text(self, where: Span | Match) -> str:
        return self.line[self.tokens[where.start].start : self.tokens[where.end - 1].end]

    def is_joined(self, index: int) -> bool:
        """Whether nothing stands between this token and the one before."""
        tokens = self.tokens
        return 0 < index < len(tokens) and tokens[index - 1].end == tokens[index].start

    def is_noun(self, index: int) -> bool:
        """Whether a number before this token may be counting it."""
        is_unknown = self.word(index).isalpha() and index not in self.known
        return is_unknown or bool(self.starting(index, "unit"))

    def is_weak(self, span: Span) -> bool:
        """Whether it is a word such as "may", without the capital that makes it a month."""
        return bool(self.starting(span.start, "weak")) and self.text(span).islower()

    def is_whole(self, where: Span | Match) -> bool:
        """Whether the line holds nothing else that matters."""
        start = self.skip_back(where.start, "on", "at", "the", "for", "please", ",", "\n")
        end = self.skip(where.end, "please", ",", ".", "!", "\n")
        return start == 0 and end == len(self.tokens)

    def written(self, pattern: re.Pattern[str]) -> Iterator[Span]:
        """Each match of a regular expression that is made of whole tokens."""
        if matches := list(pattern.finditer(self.line)):
            starts = {token.start: index for index, token in enumerate(self.tokens)}
            ends = {token.end: index + 1 for index, token in enumerate(self.tokens)}
            for match in matches:
                if match.start() in starts and match.end() in ends:
                    yield Span(starts[match.start()], ends[match.end()], match)

    def find(self, *patterns: str) -> list[Match]:
        """Each way to match a pattern. `a|b` is either kind, `a?` is optional, `n=a` is named."""
        return [match for pattern in patterns for match in self._matches(_items(pattern))]

    def widest(self, kind: str) -> list[Span]:
        """The spans of `Senses` that are no part of a longer one. Two that cross are in doubt."""
        places: dict[tuple[int, int], list[Senses]] = {}
        for span in self.all(kind):
            places.setdefault((span.start, span.end), []).append(span.value)
        kept: list[Span] = []
        for start, end in sorted(places, key=lambda place: (place[0], -place[1])):
            senses = merged(places[start, end])
            if not kept or kept[-1].end <= start:
                kept.append(Span(start, end, senses))
            elif kept[-1].end < end:
                kept[-1] = Span(kept[-1].start, end, merged([kept[-1].value, senses]).doubted())
        return kept

    def _matches(self, items: tuple["_Item", ...]) -> list[Match]:
        present = self._starting
        if not all(i.optional or self.has(*i.kinds) for i in items):
            return []
        matches: list[Match] = []
        may_begin = True
        for item in items:
            longer = [
                Match(match.start, span.end, match.parts | {item.name or kind: span})
                for kind in item.kinds
                if kind in present
                for match in matches
                for span in present[kind].get(match.end, ())
            ]
            if may_begin:
                longer += [
                    Match(span.start, span.end, {item.name or kind: span})
                    for kind in item.kinds
                    for span in self.all(kind)
                ]
            matches = matches + longer if item.optional else longer
            may_begin = may_begin and item.optional
        return matches

    def _look_up(self) -> None:
        words = [token.word for token in self.tokens]
        phrases, reach = self.vocabulary.phrases, self.vocabulary.reach
        start = 0
        while start < len(words):
            if not words[start].isalnum():
                self.add(words[start], Span(start, start + 1, None), True)
            ends = range(min(start + reach.get(words[start], 0), len(words)), start, -1)
            end = next((end for end in ends if tuple(words[start:end]) in phrases), start + 1)
            for kind, value in phrases.get(tuple(words[start:end]), ()):
                # The German "ten" of "5ten" is no word of its own.
                if kind != "ordinal_suffix" or self.is_joined(start):
                    self.add(kind, Span(start, end, None), value)
                    self.known.update(range(start, end))
            if end > start + 1:
                self.in_phrase.update(range(start, end))
            start = end


class _Item(NamedTuple):
    name: str
    kinds: tuple[str, ...]
    optional: bool


@cache
def _items(pattern: str) -> tuple[_Item, ...]:
    split = (item.removesuffix("?").rpartition("=") for item in pattern.split())
    return tuple(
        _Item(name, tuple(kinds.split("|")), item.endswith("?"))
        for (name, _, kinds), item in zip(split, pattern.split(), strict=True)
    )
