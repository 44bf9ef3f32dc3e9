"""Find the smallest sets of pieces that make a noisy model give the wrong answer.

The search knows pieces only by number, and the model only as `probe`. It is a pure function of
what the probes return, so a search that is run again asks for the same probes in the same order.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Literal, TypeAlias

from clerkwork.explain.search.posterior import Count, Noise, Posterior
from clerkwork.explain.search.ranking import spread
from clerkwork.explain.search.replays import (
    FRESH,
    IN_FULL_CONTEXT,
    MOST_AT_ONCE,
    NOTHING,
    Cause,
    Gauge,
    Kept,
    Probe,
    Replays,
    Sample,
)
from clerkwork.explain.search.single_pieces import likeliest, member_alone, weak_cause

Verdict: TypeAlias = Literal["caused", "model", "not-reproducible", "inconclusive"]

ENDS = 0.18
_SURE = 0.995
# A piece is pinned on less, because each later step tests it again.
_SURE_TO_PIN = 0.9
# The prior that the pieces pinned so far need no further partner.
_ALONE = 0.6
_ATTEMPTS = 4
_SPLITS = 8
# With this chance for one position, the replays that would confirm it are sent together.
_LEADING = 0.45
# With less than this for the median and the ends, two replays cut the positions in three.
_DIFFUSE = 0.05


class Stopped(Exception):
    """Raised by a probe that cannot be made. The message says why."""


class _Contradiction(Exception):
    """An earlier step was misled by noise."""


@dataclass(frozen=True)
class SearchOutcome:
    verdict: Verdict
    causes: Sequence[Cause] = ()
    # For `model`, the prompt with no piece. For `not-reproducible`, and for a cause that was proved
    # in a short prompt, the whole prompt.
    sample: Sample | None = None
    # For `inconclusive`.
    reason: str = ""


class Search:
    """`hints` holds a weight for each piece, zero for none. They choose probes and prove nothing."""

    def __init__(
        self,
        probe: Probe,
        hints: Sequence[float],
        noise: Noise | None = None,
        gauge: Gauge | None = None,
    ) -> None:
        self.replays = Replays(probe, gauge)
        self._hints = hints
        self._everything = frozenset(range(len(hints)))
        self._earlier_noise = noise or Noise()
        self._seen = self.replays.seen
        self._settled: dict[Kept, bool] = {}
        self._weak = False

    @property
    def noise(self) -> Noise:
        return self._noise_apart_from(set())

    async def run(
        self, *, guard: bool = True, ends: float = ENDS, screen: bool = False, weak: bool = False
    ) -> SearchOutcome:
        """`ends` is the prior that no piece is needed. A third of that goes to "does not recur".

        Without `guard`, the model is blamed as soon as it is wrong with no piece at all. With
        `screen`, the search ends at once unless all the pieces together give the answer. `weak` is
        for a prompt that is known to have been wrong, and lets a cause be proved in a shorter one.
        """
        self._weak = weak
        try:
            if screen and not await self._holds(self._everything, 0.3):
                return SearchOutcome("not-reproducible")
            if cause := await likeliest(self.replays, self._hints, weak=weak):
                return await self._caused_by(cause)
            return await self._attempts(guard, ends)
        except Stopped as stop:
            return SearchOutcome("inconclusive", reason=str(stop))

    async def _attempts(self, guard: bool, ends: float) -> SearchOutcome:
        may_be_weak = self._weak
        for attempt in range(_ATTEMPTS):
            if attempt > 1:
                self._earlier_noise = self.noise
                self._seen.clear()
            self._settled.clear()
            try:
                outcome = await self._explain(guard, ends)
            except _Contradiction:
                outcome = None
            if may_be_weak and (outcome.verdict == "not-reproducible" if outcome else attempt):
                may_be_weak = False
                if cause := await weak_cause(self.replays, self._hints):
                    return await self._caused_by(cause)
            if outcome:
                return outcome
        reason = "The model's answers vary too much to single out a cause."
        return SearchOutcome("inconclusive", reason=reason)

    async def _caused_by(self, cause: Cause) -> SearchOutcome:
        """A cause that was proved in a short prompt comes with the rate of the whole one."""
        self._settled |= {cause.with_it.kept: True, cause.without_it.kept: False}
        if cause.with_it.kept == self._everything:
            return SearchOutcome("caused", [cause])
        so_far = Sample(self._everything, self.replays.total(self._everything.__eq__))
        (whole,) = await self.replays.filled((so_far, FRESH))
        return SearchOutcome("caused", [cause], whole)

    async def _holds(self, kept: Kept, prior: float = 0.5, *, doubt: float = 1 - _SURE) -> bool:
        """Whether this prompt gives the wrong answer. It says yes once `doubt` is all that is left."""
        posterior = Posterior([prior, 1 - prior], self._noise_apart_from({kept}))

        def verdict(replays: Count) -> bool | None:
            posterior.update({0: replays})
            chance = posterior.chance(0)
            return None if 1 - _SURE < chance < 1 - doubt or not sum(replays) else chance > 0.5

        while (holds := verdict(seen := self._seen.get(kept, Count()))) is None:
            # As many as it will take at the least, so that sending them together wastes none.
            for more in range(1, MOST_AT_ONCE + 1):
                if {verdict(seen.plus(c)) for c in (Count(more, 0), Count(0, more))} != {None}:
                    break
            await self.replays.round([kept] * more)
        self._settled[kept] = holds
        return holds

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
        prior = [empty, *spread([self._hints[piece] for piece in order], 1 - empty - never), never]
        posterior = Posterior(prior, self._noise_apart_from(set(tried.values())))
        while lengths := _next_lengths(posterior, {n: self._seen[k] for n, k in tried.items()}):
            tried |= {length: base.union(order[:length]) for length in lengths}
            await self.replays.round(tried[length] for length in lengths)
        position, _ = posterior.median()
        self._settled.update({kept: length >= position for length, kept in tried.items()})
        return position

    async def _with_partners(self, base: Kept, prefix: list[int]) -> Kept:
        """Pin the last piece of a shortest prefix, and find the earlier ones that it needs."""
        members: list[int] = []
        while prefix:
            self._forget(base.union(members, prefix))
            members.append(prefix.pop())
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
        return pieces, replaceable if replaceable != pieces else NOTHING

    async def _mending_half(self, pieces: Kept) -> Kept:
        """A half of the pieces that gives another answer, or nothing.

        A model that is wrong with no context may still have been put right by one piece, and then
        wrong again by a second. Only a prompt with the first and without the second shows that.
        """
        halves = _halves(sorted(pieces))
        for size in count(1):
            if not (batch := list(islice(halves, min(2 * size, MOST_AT_ONCE)))):
                break
            for half, replayed in (await self.replays.round(batch)).items():
                if replayed.right and not await self._holds(half, 0.9, doubt=0.08):
                    return half
                self._settled[half] = True
        return NOTHING

    async def _confirmed(self, found: list[Kept], base: Kept, left: Kept) -> SearchOutcome:
        if len(found) > 1 and not await self._holds(self._everything, 0.8, doubt=0.1):
            return await self._without_cause("not-reproducible", self._everything)
        may_be_weak = self._weak and len(found) == 1
        if may_be_weak and len(found[0]) > 1:
            alone = await member_alone(self.replays, found[0], base)
            if alone and not await self._holds(self._everything - alone.pieces):
                return await self._caused_by(alone)
        trimmed = [await self._trimmed(pieces, base, left) for pieces in found]
        if (cleared := self._everything.difference(*(pieces for pieces, _ in trimmed))) != left:
            self._forget(cleared)
        without = Sample(cleared, self._seen.get(cleared, Count()))
        causes = []
        for pieces, replaceable in trimmed:
            cause = await self.replays.proof(Sample(cleared | pieces), without, IN_FULL_CONTEXT)
            if cause is None:
                if may_be_weak and (cause := await self.replays.small_proof(pieces, base)):
                    return await self._caused_by(replace(cause, replaceable=replaceable))
                return await self._unconfirmed()
            without = cause.without_it
            self._settled[cause.with_it.kept] = True
            causes.append(replace(cause, replaceable=replaceable))
        return SearchOutcome("caused", causes)

    async def _unconfirmed(self) -> SearchOutcome:
        """Part of the prompt may be wrong where the whole of it is not."""
        if await self._holds(self._everything):
            raise _Contradiction
        return await self._without_cause("not-reproducible", self._everything)

    async def _without_cause(self, verdict: Verdict, kept: Kept) -> SearchOutcome:
        (sample,) = await self.replays.filled((Sample(kept), FRESH))
        if await self._holds(kept) != (verdict == "model"):
            raise _Contradiction
        return SearchOutcome(verdict, sample=sample)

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


def _next_lengths(posterior: Posterior, counts: dict[int, Count]) -> list[int]:
    """The prefixes to replay in the next round, or none if a position stands out."""
    lengths: list[int] = []
    while len(lengths) < MOST_AT_ONCE:
        posterior.update(counts)
        position, length = posterior.median()
        chance = posterior.chance(position)
        if counts and chance >= (_SURE_TO_PIN if 0 < position < posterior.last else _SURE):
            break
        if chance < _LEADING:
            ends = posterior.chance(0) + posterior.chance(posterior.last)
            return lengths or (posterior.thirds() if chance + ends < _DIFFUSE else [length])
        lengths.append(length)
        expected = Count(length >= position, length < position)
        counts[length] = counts.get(length, Count()).plus(expected)
    return lengths


def _halves(pieces: list[int]) -> Iterator[Kept]:
    """Random halves and their complements. No two pieces are together in all of them."""
    splits = max(min(_SPLITS, 2 * len(pieces)), (len(pieces) - 1).bit_length())
    codes = random.Random(0).sample(range(2**splits), len(pieces))  # noqa: S311 - not a secret
    for bit in range(splits):
        half = frozenset(p for p, code in zip(pieces, codes, strict=True) if code >> bit & 1)
        yield from filter(None, (half, frozenset(pieces) - half))
