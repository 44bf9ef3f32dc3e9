"""How likely each piece is to be the cause, by every replay so far. It proves nothing."""

import math
from collections.abc import Sequence

from clerkwork.explain.search.replays import Kept

# The share of a prior that hints may move. A misleading hint then costs less than one bit.
_HINTED = 0.4
_NO_CAUSE = 0.2
# The chance of a wrong answer with the cause and without it. All pairs are as likely.
_RATES = [(0.98, 0.01), (0.9, 0.1), (0.6, 0.01), (0.3, 0.005), (0.1, 0.002), (0.03, 0.0005)]
_RATES_WITHOUT_CAUSE = [0.002, 0.1, 0.3, 0.6, 0.9, 0.99]


def spread(hints: Sequence[float], mass: float) -> list[float]:
    """A prior for each piece, which sum to `mass`."""
    if not (total := sum(hints)):
        return [mass / len(hints) for _ in hints]
    return [mass * ((1 - _HINTED) / len(hints) + _HINTED * hint / total) for hint in hints]


def chances(log: Sequence[tuple[Kept, float]], hints: Sequence[float]) -> list[float]:
    """For each piece, supposing one cause at most. A replay that was nearly wrong counts in part."""
    shown, wrong = [0] * len(hints), [0.0] * len(hints)
    for kept, result in log:
        for piece in kept:
            shown[piece] += 1
            wrong[piece] += result
    all_wrong = sum(result for _, result in log)
    fits = [
        [_fit(w, n, hit) + _fit(all_wrong - w, len(log) - n, stray) for hit, stray in _RATES]
        for w, n in zip(wrong, shown, strict=True)
    ]
    fits.append([_fit(all_wrong, len(log), rate) for rate in _RATES_WITHOUT_CAUSE])
    best = max(map(max, fits))
    weights = [
        prior * sum(math.exp(fit - best) for fit in row)
        for prior, row in zip([*spread(hints, 1 - _NO_CAUSE), _NO_CAUSE], fits, strict=True)
    ]
    total = sum(weights)
    return [weight / total for weight in weights[:-1]]


def _fit(wrong: float, replays: int, rate: float) -> float:
    return wrong * math.log(rate) + (replays - wrong) * math.log1p(-rate)
