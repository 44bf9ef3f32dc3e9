"""Replays of a prompt with some of its numbered pieces, sent in rounds, and what they prove."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from clerkwork.explain.search.posterior import Count, fluke_chance

Kept: TypeAlias = frozenset[int]
# Replays the call with only these pieces, and says whether the answer was wrong.
Probe: TypeAlias = Callable[[Kept], Awaitable[bool]]
# The same, but gives 1 for a wrong answer, and for another the chance that it had of being wrong.
Gauge: TypeAlias = Callable[[Kept], Awaitable[float]]

NOTHING: Kept = frozenset()
FRESH = 3
MOST_AT_ONCE = 6


@dataclass(frozen=True)
class Sample:
    """Replays of one prompt that were made after the claim which they test was chosen."""

    kept: Kept
    count: Count = Count()  # noqa: RUF009 - a tuple


@dataclass(frozen=True)
class Cause:
    """`with_it` and `without_it` differ in `pieces` alone. Both lack every other cause."""

    pieces: Kept
    with_it: Sample
    without_it: Sample
    # Pieces that the others need, but for which some other piece of the prompt would do as well.
    replaceable: Kept = NOTHING


class Standard(NamedTuple):
    """What it takes to prove a cause."""

    # The level of Fisher's test.
    fluke: float
    # Replays of each prompt: the most, and the most while there is no sign of a difference.
    most: int
    patience: int


IN_FULL_CONTEXT = Standard(0.05, 12, 6)
# Short prompts are cheap. The level is stricter, since no search has vouched for the piece.
IN_SMALL_CONTEXT = Standard(0.02, 30, 12)
# Where the model also errs without the piece, some piece will in time pass by luck.
_STRAY_FLUKE = 0.001
_NO_SIGN = 0.3


class Replays:
    def __init__(self, probe: Probe, gauge: Gauge | None = None) -> None:
        self._probe = probe
        self._gauge = gauge
        # What the search goes by, and may forget.
        self.seen: dict[Kept, Count] = {}
        # Every replay, with how wrong it was from 0 to 1.
        self.log: list[tuple[Kept, float]] = []
        self.rounds = 0

    async def round(self, prompts: Iterable[Kept], *, gauged: bool = False) -> dict[Kept, Count]:
        """Send these together. Those that begin alike go side by side, for a provider's cache."""
        ordered = sorted(prompts, key=sorted)
        probe = (gauged and self._gauge) or self._probe
        self.rounds += math.ceil(len(ordered) / MOST_AT_ONCE)
        # One that fails does not cancel the others, which are already paid for.
        results = await asyncio.gather(*map(probe, ordered), return_exceptions=True)
        counts: dict[Kept, Count] = {}
        for kept, result in zip(ordered, results, strict=True):
            if not isinstance(result, BaseException):
                self.log.append((kept, result))
                for tally in (counts, self.seen):
                    tally[kept] = tally.get(kept, Count()).plus(Count(result == 1, result < 1))
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return counts

    def total(self, chosen: Callable[[Kept], bool]) -> Count:
        """Over all the replays so far of the chosen prompts."""
        results = [result == 1 for kept, result in self.log if chosen(kept)]
        return Count(sum(results), len(results) - sum(results))

    async def filled(self, *wanted: tuple[Sample, int]) -> list[Sample]:
        """Samples of different prompts, each brought up to a number of replays in one round."""
        counts = await self.round(s.kept for s, size in wanted for _ in range(size - sum(s.count)))
        return [Sample(s.kept, s.count.plus(counts.get(s.kept, Count()))) for s, _ in wanted]

    async def proof(self, with_it: Sample, without: Sample, standard: Standard) -> Cause | None:
        """Replay both until the first is shown to be wrong more often, or is given up."""
        while True:
            sizes = _enough(with_it.count, without.count, standard)
            if sizes == (sum(with_it.count), sum(without.count)):
                return Cause(with_it.kept - without.kept, with_it, without)
            is_level = fluke_chance(with_it.count, without.count) > _NO_SIGN
            if not sizes or (is_level and sum(with_it.count) >= standard.patience):
                return None
            with_it, without = await self.filled((with_it, sizes[0]), (without, sizes[1]))

    async def small_proof(self, pieces: Kept, base: Kept = NOTHING) -> Cause | None:
        """A cause often sways a short prompt far more than the whole one."""
        cause = await self.proof(Sample(base | pieces), Sample(base), IN_SMALL_CONTEXT)
        absent = self.total(lambda kept: base <= kept and not pieces <= kept)
        if cause and absent.wrong and fluke_chance(cause.with_it.count, absent) > _STRAY_FLUKE:
            return None
        return cause


def _enough(with_it: Count, without: Count, standard: Standard) -> tuple[int, int] | None:
    """The fewest replays of each that could make a proof, if all the new ones go its way."""
    first, second = max(sum(with_it), FRESH), max(sum(without), FRESH)
    while first <= standard.most:
        hoped = Count(first - with_it.right, with_it.right)
        if fluke_chance(hoped, Count(without.wrong, second - without.wrong)) <= standard.fluke:
            return first, second
        first, second = (first + 1, second) if first <= second else (first, second + 1)
    return None
