"""Find the smallest sets of pieces that make a noisy model give the wrong answer.

The search knows pieces only by number, and the model only as `probe`. It is a pure function of
what the probes return, so a search that is run again asks for the same probes in the same order.
"""

import random
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from clerkwork.explain.search.posterior import Count, Noise, Posterior, fluke_chance

Kept: TypeAlias = frozenset[int]
# Replays the call with only these pieces, and says whether the answer was wrong.
Probe: TypeAlias = Callable[[Kept], Awaitable[bool]]
Verdict: TypeAlias = Literal["caused", "model", "not-reproducible", "inconclusive"]

NOTHING: Kept = frozenset()
FRESH = 3
ENDS = 0.18
_MOST_FRESH = 12
_FLUKE = 0.05
_SURE = 0.995
# A piece is pinned on less, because each later step tests it again.
_SURE_TO_PIN = 0.9
# The prior that the pieces pinned so far need no further partner.
_ALONE = 0.6
_ATTEMPTS = 4
_SPLITS = 8
# The share of the prior that hints may move. A misleading hint then costs less than one bit.
_HINTED = 0.4


class Stopped(Exception):
    """Raised by a probe that cannot be made. The message says why."""


class _Contradiction(Exception):
    """An earlier step was misled by noise."""


@dataclass(frozen=True)
class Sample:
    """Replays of one prompt that were made after the claim which they test was chosen."""

    kept: Kept
    count: Count


@dataclass(frozen=True)
class Cause:
    """`with_it` and `without_it` differ in `pieces` alone. Both lack every other cause."""

    pieces: Kept
    with_it: Sample
    without_it: Sample
    # Pieces that the others need, but for which some other piece of the prompt would do as well.
    replaceable: Kept = NOTHING


@dataclass(frozen=True)
class SearchOutcome:
    verdict: Verdict
    causes: Sequence[Cause] = ()
    # For `model`, the prompt with no piece; for `not-reproducible`, the whole prompt.
    sample: Sample | None = None
    # For `inconclusive`: why, and the chance that each of the likeliest pieces is a cause.
    reason: str = ""
    suspects: dict[int, float] = field(default_factory=dict)


class Search:
    """`hints` holds a weight for each piece, zero for none. They choose probes and prove nothing."""

    def __init__(self, probe: Probe, hints: Sequence[float], noise: Noise | None = None) -> None:
        self._probe = probe
        self._hints = hints
        self._everything = frozenset(range(len(hints)))
        self._earlier_noise = noise or Noise()
        self._seen: dict[Kept, Count] = {}
        self._settled: dict[Kept, bool] = {}
        self._pinned: set[int] = set()
        self._open: tuple[Posterior, Sequence[int]] | None = None

    @property
    def noise(self) -> Noise:
        return self._noise_apart_from(set())

    async def run(
        self, *, guard: bool = True, ends: float = ENDS, screen: bool = False
    ) -> SearchOutcome:
        """`ends` is the prior that no piece is needed. A third of that goes to "does not recur".

        Without `guard`, the model is blamed as soon as it is wrong with no piece at all. With
        `screen`, the search ends at once unless all the pieces together give the answer.
        """
        reason = "The model's answers vary too much to single out a cause."
        for attempt in range(_ATTEMPTS):
            if attempt > 1:
                self._earlier_noise = self.noise
                self._seen.clear()
            self._settled.clear()
            self._pinned.clear()
            try:
                if screen and not await self._holds(self._everything, 0.3):
                    return SearchOutcome("not-reproducible")
                return await self._explain(guard, ends)
            except _Contradiction:
                continue
            except Stopped as stop:
                reason = str(stop)
                break
        return SearchOutcome("inconclusive", reason=reason, suspects=self._suspects())

    async def _holds(self, kept: Kept, prior: float = 0.5, *, doubt: float = 1 - _SURE) -> bool:
        """Whether this prompt gives the wrong answer. It says yes once `doubt` is all that is left."""
        posterior = Posterior([prior, 1 - prior], self._noise_apart_from({kept}))
        while True:
            if kept in self._seen:
                posterior.update({0: self._seen[kept]})
                if not 1 - _SURE < (chance := posterior.chance(0)) < 1 - doubt:
                    self._settled[kept] = chance > 0.5
                    return chance > 0.5
            await self._replay(kept)

    async def _explain(self, guard: bool, ends: float) -> SearchOutcome:
        found: list[Kept] = []
        base, left, empty, never = NOTHING, self._everything, ends, ends / 3
        while True:
            order = sorted(left - base)
            position = await self._shortest(base, order, empty, never)
            if position > len(order):
                if found:
                    self._forget(left)
                    return await self._confirmed(found, base, left)
                return await self._without_cause("not-reproducible", left)
            if position == 0:
                if base:
                    raise _Contradiction
                if not guard or not (base := await self._mending_half(left)):
                    return await self._without_cause("model", NOTHING)
                empty = 1 - _SURE
                continue
            found.append(await self._with_partners(base, order[:position]))
            left -= found[-1]
            self._forget(left)
            if not await self._holds(left, 0.4, doubt=1 - _SURE_TO_PIN):
                return await self._confirmed(found, base, left)
            # Where the base is wrong by itself, every piece in turn would pass for a cause.
            if len(found) == 2 and await self._holds(base):
                raise _Contradiction
            empty, never = 1 - _SURE, 1 - _SURE_TO_PIN

    async def _shortest(self, base: Kept, order: list[int], empty: float, never: float) -> int:
        """The length of the shortest prefix of `order` that is wrong on top of `base`."""
        tried = {
            length: kept
            for kept in self._seen
            if (length := len(kept) - len(base)) >= 0 and kept == base.union(order[:length])
        }
        prior = [empty, *self._spread(order, 1 - empty - never), never]
        posterior = Posterior(prior, self._noise_apart_from(set(tried.values())))
        self._open = posterior, order
        while True:
            posterior.update({length: self._seen[kept] for length, kept in tried.items()})
            position, length = posterior.median()
            is_piece = 0 < position <= len(order)
            if tried and posterior.chance(position) >= (_SURE_TO_PIN if is_piece else _SURE):
                break
            tried[length] = base.union(order[:length])
            await self._replay(tried[length])
        self._open = None
        self._settled.update({kept: length >= position for length, kept in tried.items()})
        return position

    def _spread(self, order: list[int], mass: float) -> list[float]:
        total = sum(self._hints[piece] for piece in order)
        if not total:
            return [mass / len(order) for _ in order]
        even = (1 - _HINTED) / len(order)
        return [mass * (even + _HINTED * self._hints[piece] / total) for piece in order]

    async def _with_partners(self, base: Kept, prefix: list[int]) -> Kept:
        """Pin the last piece of a shortest prefix, and find the earlier ones that it needs."""
        members: list[int] = []
        while prefix:
            self._forget(base.union(members, prefix))
            members.append(prefix.pop())
            self._pinned.add(members[-1])
            position = await self._shortest(base.union(members), prefix, _ALONE, 1 - _SURE_TO_PIN)
            if position > len(prefix):
                raise _Contradiction
            del prefix[position:]
        return frozenset(members)

    async def _spare(self, pieces: Kept, context: Kept) -> Kept:
        """The pieces without which, one at a time, the rest are still wrong in this context."""
        spare = set()
        for piece in sorted(pieces) if len(pieces) > 1 else ():
            self._forget(others := context | pieces - {piece})
            if await self._holds(others, 0.7, doubt=0.001):
                spare.add(piece)
        return frozenset(spare)

    async def _trimmed(self, pieces: Kept, base: Kept, left: Kept) -> tuple[Kept, Kept]:
        """A cause less any piece that noise put in it, and those for which others can stand in."""
        replaceable = await self._spare(pieces, left)
        while replaceable and (needless := await self._spare(pieces, base)):
            pieces -= {min(needless)}
            replaceable &= pieces
            self._pinned.discard(min(needless))
        return pieces, replaceable if replaceable != pieces else NOTHING

    async def _mending_half(self, pieces: Kept) -> Kept:
        """A half of the pieces that gives another answer, or nothing.

        A model that is wrong with no context may still have been put right by one piece, and then
        wrong again by a second. Only a prompt with the first and without the second shows that.
        """
        for half in _halves(sorted(pieces)):
            if not await self._replay(half) and not await self._holds(half, 0.9, doubt=0.08):
                return half
            self._settled[half] = True
        return NOTHING

    async def _confirmed(self, found: list[Kept], base: Kept, left: Kept) -> SearchOutcome:
        if len(found) > 1 and not await self._holds(self._everything, 0.8, doubt=0.1):
            return await self._without_cause("not-reproducible", self._everything)
        trimmed = [await self._trimmed(pieces, base, left) for pieces in found]
        if (cleared := self._everything.difference(*(pieces for pieces, _ in trimmed))) != left:
            self._forget(cleared)
        without = await self._sample(cleared, self._seen.get(cleared))
        causes = []
        for pieces, replaceable in trimmed:
            with_it = await self._sample(without.kept | pieces)
            while fluke_chance(with_it.count, without.count) > _FLUKE:
                if sum(with_it.count) >= _MOST_FRESH:
                    return await self._unconfirmed()
                if sum(with_it.count) <= sum(without.count):
                    with_it = await self._extended(with_it)
                else:
                    without = await self._extended(without)
            self._settled[with_it.kept] = True
            causes.append(Cause(pieces, with_it, without, replaceable))
        return SearchOutcome("caused", causes)

    async def _unconfirmed(self) -> SearchOutcome:
        """Part of the prompt may be wrong where the whole of it is not."""
        if await self._holds(self._everything):
            raise _Contradiction
        return await self._without_cause("not-reproducible", self._everything)

    async def _without_cause(self, verdict: Verdict, kept: Kept) -> SearchOutcome:
        sample = await self._sample(kept)
        if await self._holds(kept) != (verdict == "model"):
            raise _Contradiction
        return SearchOutcome(verdict, sample=sample)

    async def _sample(self, kept: Kept, begun: Count | None = None) -> Sample:
        sample = Sample(kept, begun or Count())
        while sum(sample.count) < FRESH:
            sample = await self._extended(sample)
        return sample

    async def _extended(self, sample: Sample) -> Sample:
        wrong = await self._replay(sample.kept)
        return Sample(sample.kept, sample.count.plus(Count(wrong, not wrong)))

    async def _replay(self, kept: Kept) -> bool:
        wrong = await self._probe(kept)
        self._seen[kept] = self._seen.get(kept, Count()).plus(Count(wrong, not wrong))
        return wrong

    def _forget(self, kept: Kept) -> None:
        """Test a claim on new replays alone: the old ones may be what misled the search to it."""
        if kept in self._settled:
            count, caused = self._seen[kept], self._settled.pop(kept)
            self._earlier_noise = self._earlier_noise.plus(count, caused)
        self._seen.pop(kept, None)

    def _noise_apart_from(self, in_question: set[Kept]) -> Noise:
        noise = self._earlier_noise
        for kept, caused in self._settled.items():
            if kept not in in_question:
                noise = noise.plus(self._seen[kept], caused)
        return noise

    def _suspects(self) -> dict[int, float]:
        suspects = dict.fromkeys(sorted(self._pinned), _SURE_TO_PIN)
        if self._open and self._seen:
            posterior, order = self._open
            chances = {piece: posterior.chance(place + 1) for place, piece in enumerate(order)}
            likeliest = sorted(order, key=lambda piece: -chances[piece])[:5]
            suspects |= {piece: chances[piece] for piece in likeliest if chances[piece] >= 0.01}
        return suspects


def _halves(pieces: list[int]) -> Iterator[Kept]:
    """Random halves and their complements. No two pieces are together in all of them."""
    splits = max(min(_SPLITS, 2 * len(pieces)), (len(pieces) - 1).bit_length())
    codes = random.Random(0).sample(range(2**splits), len(pieces))  # noqa: S311 - not a secret
    for bit in range(splits):
        half = frozenset(p for p, code in zip(pieces, codes, strict=True) if code >> bit & 1)
        yield from filter(None, (half, frozenset(pieces) - half))
