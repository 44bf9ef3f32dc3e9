"""How far a count of passes can be trusted."""

from math import comb, sqrt
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)


def wilson_interval(passes: int, tries: int) -> tuple[float, float]:
    """The 95% score interval, which keeps a width where every try passed or none did."""
    middle = (passes + _Z**2 / 2) / (tries + _Z**2)
    reach = _Z * sqrt(passes * (tries - passes) / tries + _Z**2 / 4) / (tries + _Z**2)
    return (middle - reach if passes else 0.0), (middle + reach if passes < tries else 1.0)


def fisher_p(passes: int, tries: int, other_passes: int, other_tries: int) -> float:
    """Fisher's exact test, two-sided: how often equal agents would differ at least this much."""
    total = passes + other_passes
    ways = [comb(tries, n) * comb(other_tries, total - n) for n in range(min(tries, total) + 1)]
    return sum(each for each in ways if each <= ways[passes]) / sum(ways)


def sign_p(better: int, worse: int) -> float:
    """The sign test, two-sided: how often equal agents would split the cases this unevenly."""
    changed = better + worse
    tail = sum(comb(changed, n) for n in range(min(better, worse) + 1))
    return min(1.0, 2 * tail / (1 << changed))
