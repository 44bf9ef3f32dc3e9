"""The search against simulated models: a rule over the kept pieces, and seeded noise."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clerkwork.agents.models.protocol import TokenChoice
from clerkwork.explain.search.minimal_sets import Search, Stopped
from clerkwork.explain.search.near_misses import chance_of
from clerkwork.explain.search.posterior import Count, Noise, Posterior, fluke_chance
from clerkwork.explain.search.ranking import chances


async def search(rule, size, noise=0.0, seed=0, hints=None, budget=400):
    chance, calls = random.Random(seed), []

    async def probe(kept):
        if len(calls) == budget:
            raise Stopped("No more calls.")
        calls.append(kept)
        return bool(rule(kept)) != (chance.random() < noise)

    return await Search(probe, hints or [0] * size).run(), len(calls)


def causes_in(outcome):
    return sorted(sorted(cause.pieces) for cause in outcome.causes)


@given(st.permutations(range(24)), st.lists(st.integers(1, 3), min_size=1, max_size=4))
async def test_any_separate_causes_are_found_exactly(shuffled, sizes):
    pieces = iter(shuffled)
    causes = [{next(pieces) for _ in range(size)} for size in sizes]
    outcome, _ = await search(lambda kept: any(cause <= kept for cause in causes), 24)
    assert causes_in(outcome) == sorted(map(sorted, causes))
    for cause in outcome.causes:
        assert (cause.with_it.count, cause.without_it.count) == (Count(3, 0), Count(0, 3))
        assert cause.with_it.kept == cause.without_it.kept | cause.pieces


@given(st.integers(2, 300).flatmap(lambda n: st.tuples(st.just(n), st.permutations(range(n)))))
async def test_a_piece_that_overrides_a_correction_is_found(drawn):
    size, (overriding, correcting, *_) = drawn
    outcome, _ = await search(lambda kept: overriding in kept or correcting not in kept, size)
    assert causes_in(outcome) == [[overriding]]


@given(st.integers(0, 5).flatmap(lambda n: st.lists(st.booleans(), min_size=2**n, max_size=2**n)))
async def test_whatever_a_steady_model_does_the_verdict_is_true(table):
    size = len(table).bit_length() - 1

    def rule(kept):
        return table[sum(1 << piece for piece in kept)]

    outcome, _ = await search(rule, size)
    for cause in outcome.causes:
        assert rule(cause.with_it.kept) and not rule(cause.without_it.kept)
    assert outcome.verdict != "model" or rule(())
    assert outcome.verdict != "not-reproducible" or not rule(range(size))
    assert outcome.verdict != "caused" or rule(range(size))


@pytest.mark.parametrize("size", [0, 1, 2, 40])
@pytest.mark.parametrize(("wrong", "verdict"), [(True, "model"), (False, "not-reproducible")])
async def test_no_piece_is_blamed_where_none_matters(size, wrong, verdict):
    outcome, _ = await search(lambda kept: wrong, size)
    assert (outcome.verdict, outcome.sample.count) == (verdict, Count(3 * wrong, 3 * (not wrong)))


@pytest.mark.parametrize(
    ("rule", "causes", "most_calls"),
    [
        (lambda kept: 41 in kept, [[41]], 36),
        (lambda kept: {9, 41} <= kept, [[9, 41]], 64),
        (lambda kept: {9, 41} & kept, [[9], [41]], 64),
        (lambda kept: True, [], 36),
        (lambda kept: 9 in kept or 41 not in kept, [[9]], 64),
    ],
)
async def test_noise_is_seen_through(rule, causes, most_calls):
    trials = [await search(rule, 64, 0.1, seed) for seed in range(100)]
    assert sum(causes_in(o) == causes and o.verdict != "inconclusive" for o, _ in trials) >= 96
    assert sum(calls for _, calls in trials) <= 100 * most_calls


async def test_hints_change_the_cost_and_never_the_cause():
    def hinting_at(piece):
        return search(lambda kept: 200 in kept, 256, hints=[n == piece for n in range(256)])

    (good, fewer), (bad, more) = await hinting_at(200), await hinting_at(7)
    assert causes_in(good) == causes_in(bad) == [[200]]
    assert fewer < more


async def test_a_hinted_piece_that_needs_company_is_named_with_a_partner_only_if_none_other_does():
    hints = [n == 3 for n in range(16)]
    anyone, calls = await search(lambda kept: 3 in kept and len(kept) > 1, 16, hints=hints)
    partner, _ = await search(lambda kept: {3, 9} <= kept, 16, hints=hints)
    assert (causes_in(anyone), calls, causes_in(partner)) == ([[3]], 12, [[3, 9]])


async def weak_search(rate, size, seed, hints=None):
    chance = random.Random(seed)

    async def probe(kept):
        return chance.random() < rate(kept)

    return await Search(probe, hints or [0] * size).run(weak=True)


@pytest.mark.parametrize("hints", [None, [0, 0, 0, 0, 0, 1, 0, 0], [1, 0, 0, 0, 0, 0, 0, 0]])
@pytest.mark.parametrize(("long", "short"), [(0.1, 0.9), (0.6, 0.6)])
async def test_a_weak_cause_is_found_with_no_bystander(hints, long, short):
    def rate(kept):
        return (5 in kept) * (short if len(kept) <= 2 else long)

    outcomes = [await weak_search(rate, 8, seed, hints) for seed in range(30)]
    found = [[cause.pieces - cause.replaceable for cause in each.causes] for each in outcomes]
    assert found.count([{5}]) >= 27


async def test_a_model_that_errs_at_random_seldom_has_a_piece_blamed():
    outcomes = [await weak_search(lambda kept: 0.15, 8, seed) for seed in range(30)]
    assert sum(each.verdict == "caused" for each in outcomes) <= 1


@given(st.lists(st.tuples(st.frozensets(st.integers(0, 5)), st.floats(0, 1)), max_size=300))
def test_chances_are_chances_whatever_was_replayed(log):
    likely = chances(log, [0, 0, 3, 0, 0, 1])
    assert min(likely) >= 0 and sum(likely) <= 1 + 1e-9


@pytest.mark.parametrize(
    ("words", "chance"), [("1830", 0.5 * 0.8 * 0.25), ("paris", 0.1), ("2001", 0), ("Rome", 0)]
)
def test_the_chance_of_words_is_read_along_the_reply(words, chance):
    places = [{"In": 1}, {" 1": 0.5, " 2": 0.3, " Par": 0.1}, {"8": 0.8}, {"5": 0.7, "3": 0.25}]
    tokens = [TokenChoice(next(iter(p)), {t: math.log(c) for t, c in p.items()}) for p in places]
    assert chance_of(words, tokens) == pytest.approx(chance)


async def test_a_search_that_is_stopped_says_why():
    outcome, _ = await search(lambda kept: 41 in kept, 64, budget=9)
    assert (outcome.verdict, outcome.reason) == ("inconclusive", "No more calls.")


@given(
    st.lists(st.floats(0.01, 1), min_size=2, max_size=12),
    st.dictionaries(st.integers(0, 10), st.builds(Count, st.integers(0, 400), st.integers(0, 400))),
)
def test_the_posterior_sums_to_one_and_has_its_median(prior, counts):
    posterior = Posterior(prior, Noise())
    posterior.update({length: c for length, c in counts.items() if length < len(prior) - 1})
    chances = [posterior.chance(position) for position in range(len(prior))]
    position, length = posterior.median()
    assert sum(chances) == pytest.approx(1)
    assert sum(chances[:position]) - 1e-9 <= 0.5 <= sum(chances[: position + 1]) + 1e-9
    assert 0 <= length < len(prior) - 1


def test_fishers_test_gives_the_textbook_values():
    assert fluke_chance(Count(3, 0), Count(0, 3)) == 1 / 20
    assert fluke_chance(Count(3, 1), Count(1, 3)) == 17 / 70
