"""How often `why` names exactly the planted cause, and how many model calls that takes.

    python benchmarks/why.py [TRIALS] [SEED]

The model is simulated: a rule over the pieces that it is shown, with each reply flipped by chance.
Trials run the search with its defaults and no hints, and count every call, fresh counts included.
A round is up to six calls that are sent together.
The first trials of each row are repeated through `Clerk.why` on a real journal and a scripted
model, and must give the same causes in the same number of calls.

Both baselines are given the recorded wrong answer for nothing. Leave-one-out blames each piece
whose removal changes the answer. Random masks keep each piece with chance 1/2, and blame a piece
whose effect is significant at 5% after a Bonferroni correction, largest first, each on what the
ones before leave unexplained. That stands in for ContextCite's Lasso, which needs log-probabilities
and gives a ranking. Neither baseline says how pieces combine, so only their pieces are scored.
"""

import asyncio
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from math import sqrt
from statistics import NormalDist
from typing import NamedTuple

import clerkwork as cw
from clerkwork.explain.search.minimal_sets import Search, Stopped
from clerkwork.explain.why import DEFAULT_BUDGET
from clerkwork.testing import ScriptedModel

SIZES = (16, 64, 256)
MASKS = 64
REPEATED = 3


class Case(NamedTuple):
    name: str
    noise: float
    # From whether pieces a and b are shown, whether the answer is wrong.
    rule: Callable[[bool, bool], bool]
    causes: list[str]
    right: float
    calls: int


CASES = [
    Case("one cause, no noise", 0.0, lambda a, b: a, ["a"], 1.0, 26),
    Case("one cause", 0.1, lambda a, b: a, ["a"], 0.98, 36),
    Case("two together", 0.1, lambda a, b: a and b, ["ab"], 0.97, 64),
    Case("two that each suffice", 0.1, lambda a, b: a or b, ["a", "b"], 0.97, 64),
    Case("no cause in the context", 0.1, lambda a, b: True, [], 0.98, 36),
    Case("a piece overrides a correcting piece", 0.1, lambda a, b: a or not b, ["a"], 0.95, 64),
]


class Trial:
    def __init__(self, case, size, seed):
        self.case, self.size, self.calls, self.rounds = case, size, 0, 0
        self.chance = random.Random(f"{seed} {case.name} {size}")
        self.a, self.b = self.chance.sample(range(size), 2)
        self.causes = {frozenset(getattr(self, name) for name in each) for each in case.causes}
        self.guilty = set().union(*self.causes)

    def is_wrong(self, kept):
        self.calls += 1
        flipped = self.chance.random() < self.case.noise
        return self.case.rule(self.a in kept, self.b in kept) != flipped


async def searched(trial):
    async def probe(kept):
        if trial.calls == DEFAULT_BUDGET:
            raise Stopped
        return trial.is_wrong(kept)

    search = Search(probe, [0.0] * trial.size)
    outcome = await search.run(weak=True)
    trial.rounds = search.replays.rounds
    return outcome.verdict, {cause.pieces - cause.replaceable for cause in outcome.causes}


async def through_a_clerk(trial):
    def script(prompt):
        kept = {int(piece.id[6:]) for piece in prompt.pieces if piece.kind == "fact"}
        return "Approved." if model.calls == 1 or trial.is_wrong(kept) else "Refused."

    model = ScriptedModel(script)
    agent = cw.Agent("desk", model=model, facts={f"f{n}": f"Fact {n}." for n in range(trial.size)})
    with tempfile.TemporaryDirectory() as folder:
        async with cw.Clerk(f"{folder}/journal.db", [agent]) as clerk:
            run = await clerk.start(agent, "May I have a refund?")
            await run.result()
            report = await clerk.why(run.id, wrong="approved")
    assert report.model_calls == model.calls - 1
    return report.verdict, {frozenset(int(p.id[6:]) for p in cause) for cause in report.causes}


def leave_one_out(trial):
    pieces = set(range(trial.size))
    trial.is_wrong(pieces)
    return {piece for piece in range(trial.size) if not trial.is_wrong(pieces - {piece})}


def random_masks(trial):
    shown = [trial.chance.getrandbits(MASKS) for _ in range(trial.size)]
    wrong = sum(
        trial.is_wrong({piece for piece in (trial.a, trial.b) if shown[piece] >> mask & 1}) << mask
        for mask in range(MASKS)
    )
    threshold = NormalDist().inv_cdf(1 - 0.05 / trial.size)
    blamed, groups = set(), [2**MASKS - 1]
    while True:
        scores = [effect(masks, wrong, groups) for masks in shown]
        if max(scores) < threshold:
            return blamed
        blamed.add(piece := scores.index(max(scores)))
        groups = [part for g in groups for part in (g & shown[piece], g & ~shown[piece]) if part]


def effect(shown, wrong, groups):
    """The Mantel-Haenszel z score of a piece, over groups of masks. All are sets of bits."""
    excess = variance = 0.0
    for group in groups:
        size, kept, bad = (
            group.bit_count(),
            (group & shown).bit_count(),
            (group & wrong).bit_count(),
        )
        excess += (group & shown & wrong).bit_count() - kept * bad / size
        variance += kept * (size - kept) * bad * (size - bad) / size**2 / max(size - 1, 1)
    return excess / sqrt(variance) if variance else 0.0


async def measure(case, size, trials, seed):
    total = Counter()
    for number in range(trials):
        trial, twin, second, third = (Trial(case, size, f"{seed} {number}") for _ in range(4))
        verdict, causes = await searched(trial)
        if number < REPEATED:
            assert (*await through_a_clerk(twin), twin.calls) == (verdict, causes, trial.calls)
        total["right"] += causes == trial.causes and verdict == ("caused" if causes else "model")
        total["innocent"] += bool(set().union(*causes) - trial.guilty)
        total["calls"] += trial.calls
        total["rounds"] += trial.rounds
        total["one out"] += leave_one_out(second) == trial.guilty
        total["masks"] += random_masks(third) == trial.guilty
    return {name: count / trials for name, count in total.items()}


async def main(trials=1000, seed="benchmark"):
    print(f"{trials} trials a row, with seed {seed!r}. Noise is 0.1 unless stated.\n")
    print(f"| Work | Measured | Target | Leave-one-out | {MASKS} random masks |")
    print("|---|---|---|---|---|")
    missed = False
    for case in CASES:
        for size in SIZES:
            mean = await measure(case, size, int(trials), seed)
            missed |= mean["right"] < case.right or mean["calls"] > case.calls
            missed |= mean["innocent"] > 0.01
            print(
                f"| why: {case.name}, {size} pieces "
                f"| {mean['right']:.1%} right in {mean['calls']:.1f} calls "
                f"and {mean['rounds']:.1f} rounds, "
                f"{mean['innocent']:.1%} innocent | {case.right:.0%} in {case.calls}, 1% "
                f"| {mean['one out']:.1%} in {size + 1} | {mean['masks']:.1%} in {MASKS} |",
                flush=True,
            )
    return missed


if __name__ == "__main__":
    sys.exit("A target was missed." if asyncio.run(main(*sys.argv[1:])) else 0)
