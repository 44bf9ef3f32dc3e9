"""What noisy replays say about the shortest prefix of some pieces that gives the wrong answer.

A position is the length of that prefix. Position 0 means that no piece is needed, and the position
after the last that no prefix will do. The model's noise is unknown, and is summed over.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple


class Count(NamedTuple):
    """How the replays of one prompt came out."""

    wrong: int = 0
    right: int = 0

    def plus(self, other: "Count") -> "Count":
        return Count(self.wrong + other.wrong, self.right + other.right)


class Noise(NamedTuple):
    """Replays so far of prompts that are taken to cause the wrong answer, and of those that are not."""

    with_cause: Count = Count()
    without_cause: Count = Count()

    def plus(self, count: Count, caused: bool) -> "Noise":
        if caused:
            return Noise(self.with_cause.plus(count), self.without_cause)
        return Noise(self.with_cause, self.without_cause.plus(count))

    @property
    def rate(self) -> float:
        """The share of replays that went against their prompt."""
        flipped = self.with_cause.right + self.without_cause.wrong
        return flipped / max(sum(self.with_cause) + sum(self.without_cause), 1)


# The chance of a right answer with the cause, of a wrong one without it, and the prior of the pair.
# Lopsided pairs stand for a model that only sometimes follows a bad piece.
_NOISE_LEVELS = [
    (0.01, 0.01, 0.15),
    (0.10, 0.10, 0.55),
    (0.22, 0.22, 0.10),
    (0.15, 0.01, 0.08),
    (0.40, 0.02, 0.08),
    (0.02, 0.25, 0.04),
]
_LOGS = [tuple(map(math.log, (prior, 1 - a, a, b, 1 - b))) for a, b, prior in _NOISE_LEVELS]


class Posterior:
    """Between two prefixes that were tried it keeps the prior's shape, so it is held by stretch."""

    def __init__(self, prior: Sequence[float], noise: Noise) -> None:
        self._prior = prior
        self.last = len(prior) - 1
        self._below = [0.0, *accumulate(prior)]
        self._noise = noise
        self.update({})

    def update(self, counts: Mapping[int, Count]) -> None:
        """Take all the replays so far, by the length of their prefix."""
        cuts = sorted(counts)
        self._starts = [0, *(cut + 1 for cut in cuts), len(self._prior)]
        (hit, missed), (stray, clear) = self._noise
        hit += sum(count.wrong for count in counts.values())
        missed += sum(count.right for count in counts.values())
        logs = []
        for wrong, right in [Count(), *(counts[cut] for cut in cuts)]:
            hit, missed, stray, clear = hit - wrong, missed - right, stray + wrong, clear + right
            logs.append(
                [p + hit * a + missed * b + stray * c + clear * d for p, a, b, c, d in _LOGS]
            )
        top = max(map(max, logs))
        heights = [sum([math.exp(log - top) for log in row]) for row in logs]
        edges = [self._below[start] for start in self._starts]
        masses = [height * (edges[i + 1] - edges[i]) for i, height in enumerate(heights)]
        total = sum(masses)
        self._heights = [height / total for height in heights]
        self._before = [0.0, *(mass / total for mass in accumulate(masses))]

    def chance(self, position: int) -> float:
        return self._prior[position] * self._heights[bisect_left(self._starts, position + 1) - 1]

    def median(self) -> tuple[int, int]:
        """The median position, and the prefix whose replay splits the posterior most evenly."""
        return self._quantile(0.5)

    def thirds(self) -> list[int]:
        """Two prefixes whose replays split the posterior in three."""
        return [self._quantile(share)[1] for share in (1 / 3, 2 / 3)]

    def _quantile(self, share: float) -> tuple[int, int]:
        stretch = bisect_left(self._before, share) - 1
        start, end = self._starts[stretch : stretch + 2]
        height, before = self._heights[stretch], self._before[stretch]
        wanted = self._below[start] + (share - before) / height
        position = bisect_left(self._below, wanted, start + 1, end) - 1
        left = before + (self._below[position] - self._below[start]) * height
        is_nearer = share - left < left + self.chance(position) - share
        shorter = position == self.last or (position > 0 and is_nearer)
        return position, position - shorter


def fluke_chance(with_it: Count, without_it: Count) -> float:
    """Fisher's exact test: how often a piece with no effect would show counts this far apart."""
    tried, others, wrong = sum(with_it), sum(without_it), with_it.wrong + without_it.wrong
    ways = sum(
        math.comb(tried, k) * math.comb(others, wrong - k) for k in range(with_it.wrong, wrong + 1)
    )
    return ways / math.comb(tried + others, wrong)
