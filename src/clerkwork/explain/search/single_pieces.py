"""Two ways to a cause of one piece: try the likeliest, or look for a weak one in short prompts."""

from collections.abc import Iterator, Sequence

from clerkwork.explain.search.posterior import fluke_chance
from clerkwork.explain.search.ranking import chances
from clerkwork.explain.search.replays import (
    FRESH,
    IN_FULL_CONTEXT,
    Cause,
    Kept,
    Replays,
    Sample,
)

# How far a hint must be ahead of the next to be worth a try.
_AHEAD = 1.5
_GROUPS = 8
_QUIET_ROUNDS = 2
_MOST_PROOFS = 2
# The least chance of a wrong answer that is worth following up.
_SIGN = 0.05
# The level of Fisher's test at which a member of a set is worth a proof of its own.
_APART = 0.02


async def likeliest(replays: Replays, hints: Sequence[float], *, weak: bool) -> Cause | None:
    """Try the piece that the hints point to, alone and removed. The repeats find a warm cache."""
    order = sorted(range(len(hints)), key=lambda piece: -hints[piece])
    if len(order) < 2 or hints[order[0]] <= _AHEAD * hints[order[1]]:
        return None
    prompts = [Sample(frozenset(each)) for each in (order[:1], order[1:], order)]
    alone, rest, whole = await replays.filled(*((sample, 1) for sample in prompts))
    if rest.count.wrong:
        return None
    alone, rest, whole = await replays.filled((alone, 2), (rest, FRESH), (whole, FRESH))
    if rest.count.wrong:
        return None
    if whole.count.wrong > whole.count.right:
        is_enough = not alone.count.right or await _any_company_does(replays, alone.kept, order[1:])
        if is_enough and (cause := await replays.proof(whole, rest, IN_FULL_CONTEXT)):
            return cause
    return await replays.small_proof(alone.kept) if weak and alone.count.wrong else None


async def _any_company_does(replays: Replays, piece: Kept, others: list[int]) -> bool:
    """If it is wrong with either half of the others, it needs none of them in particular."""
    halves = [piece.union(others[start::2]) for start in (0, 1)]
    return not any(count.right for count in (await replays.round(halves * 2)).values())


async def weak_cause(replays: Replays, hints: Sequence[float]) -> Cause | None:
    """Replay small groups of pieces, smaller and more often the likelier they are."""
    pieces, proofs = range(len(hints)), 0
    for number in range(_QUIET_ROUNDS + len(hints).bit_length() if hints else 0):
        if number >= _QUIET_ROUNDS and all(result < _SIGN for _, result in replays.log):
            break
        await replays.round(_groups(chances(replays.log, hints)), gauged=True)
        alone = frozenset([max(pieces, key=chances(replays.log, hints).__getitem__)])
        if all(kept != alone or result < _SIGN for kept, result in replays.log):
            continue
        if cause := await replays.small_proof(alone):
            (rest,) = await replays.filled((Sample(frozenset(pieces) - alone), FRESH))
            return cause if rest.count.wrong < rest.count.right else None
        if (proofs := proofs + 1) == _MOST_PROOFS:
            break
    return None


async def member_alone(replays: Replays, pieces: Kept, base: Kept) -> Cause | None:
    """Where a cause is weak, its lucky replays can make a bystander look like its partner."""
    alone = {piece: base | {piece} for piece in sorted(pieces)}
    await replays.round(kept for kept in alone.values() if kept not in replays.seen)
    for piece in alone:
        if _acts_apart(replays, piece, pieces) and (
            cause := await replays.small_proof(frozenset([piece]), base)
        ):
            return cause
    return None


def _acts_apart(replays: Replays, piece: int, pieces: Kept) -> bool:
    """Whether prompts with this member but not all the others were wrong more than those without it."""
    apart = replays.total(lambda kept: piece in kept and not pieces <= kept)
    return fluke_chance(apart, replays.total(lambda kept: piece not in kept)) <= _APART


def _groups(likely: list[float]) -> Iterator[Kept]:
    """Each group holds a like share of the chance. A piece that has several shares is repeated."""
    share = sum(likely) / _GROUPS
    group, held = [], 0.0
    for piece in sorted(range(len(likely)), key=lambda piece: -likely[piece]):
        group.append(piece)
        held += likely[piece]
        if share and held >= share * 0.75:
            yield from [frozenset(group)] * round(held / share)
            group, held = [], 0.0
    if group:
        yield frozenset(group)
