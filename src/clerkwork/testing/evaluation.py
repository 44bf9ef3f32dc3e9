"""Run many cases, each as often as it asks, side by side."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from typing import Any

from clerkwork.agents.definition.agent import Agent
from clerkwork.agents.models.usage import NO_USAGE, Usage
from clerkwork.errors import UsageError
from clerkwork.testing.cases import MOST_REPEATS, Case, as_share
from clerkwork.testing.evals import TIMEOUT, CaseTry, Helpers, Outcome
from clerkwork.testing.judge import Ruling
from clerkwork.testing.rates import wilson_interval

CONCURRENCY, MOST_AT_ONCE = 4, 64


@dataclass(frozen=True)
class CaseResult:
    name: str
    tries: list[Outcome]
    # The share of the tries that must pass.
    required_rate: float = 1.0

    @property
    def passes(self) -> int:
        return sum(each.passed for each in self.tries)

    @property
    def errors(self) -> int:
        return sum(each.is_error for each in self.tries)

    @property
    def rate(self) -> float:
        return self.passes / len(self.tries)

    @property
    def interval(self) -> tuple[float, float]:
        return wilson_interval(self.passes, len(self.tries))

    @property
    def passed(self) -> bool:
        # 7 of 100 is 7%, whatever the rounding.
        return round(self.rate, 12) >= round(self.required_rate, 12) and self.passes > 0

    @property
    def failures(self) -> Counter[str]:
        """Each failure, with the number of tries that had it."""
        return Counter(text for each in self.tries for text in dict.fromkeys(each.failures))

    @property
    def usage(self) -> Usage:
        return sum((each.usage for each in self.tries), NO_USAGE)

    @property
    def rate_in_words(self) -> str:
        low, high = self.interval
        return f"{self.passes}/{len(self.tries)}, {self.rate:.0%} ({low:.0%} to {high:.0%})"

    def to_json(self) -> dict[str, Any]:
        counts = ("name", "passed", "passes", "errors", "rate", "required_rate")
        return {name: getattr(self, name) for name in counts} | {
            "interval": list(self.interval),
            "failures": list(self.failures),
            "result": self.tries[-1].result,
            "usage": asdict(self.usage),
            "tries": [asdict(each) | {"passed": each.passed} for each in self.tries],
        }


@dataclass(frozen=True)
class Evaluation:
    # What was evaluated: the agent and its model.
    name: str
    cases: dict[str, CaseResult]

    @property
    def passed(self) -> bool:
        return all(case.passed for case in self.cases.values())

    @property
    def usage(self) -> Usage:
        return sum((case.usage for case in self.cases.values()), NO_USAGE)

    @property
    def eval_usage(self) -> Usage:
        """What the judge and the customer used."""
        return sum((t.eval_usage for case in self.cases.values() for t in case.tries), NO_USAGE)

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "passed": sum(case.passed for case in self.cases.values()),
            "usage": asdict(self.usage),
            "eval_usage": asdict(self.eval_usage),
            "cases": [case.to_json() for case in self.cases.values()],
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Evaluation":
        cases = [
            CaseResult(case["name"], [*map(_outcome_from, case["tries"])], case["required_rate"])
            for case in data["cases"]
        ]
        return cls(data["name"], {case.name: case for case in cases})


def _outcome_from(data: dict[str, Any]) -> Outcome:
    fields = {name: value for name, value in data.items() if name != "passed"}
    fields |= {name: Usage(**data[name]) for name in ("usage", "eval_usage")}
    fields["rulings"] = [Ruling(**ruling) for ruling in data["rulings"]]
    return Outcome(**fields)


async def evaluate(
    agent: Agent,
    cases: Mapping[str, Case],
    *,
    repeat: int | None = None,
    pass_rate: float | str | None = None,
    judge: Any = None,
    customer: Any = None,
    concurrency: int | None = None,
    timeout: float = TIMEOUT,
    progress: Callable[[Outcome, int, int], None] | None = None,
    **options: Any,
) -> Evaluation:
    """`repeat` and `pass_rate` take the place of each case's own. `options` go to each `Clerk`.

    `progress` is given each try as it ends, the number that have ended, and the number in all.
    """
    if not isinstance(cases, Mapping) or not cases:
        raise UsageError("`cases` maps a name to each `Case`, and needs at least one.")
    required = checked_options(repeat, pass_rate, concurrency, timeout)
    helpers = Helpers.needed_by([*cases.values()], agent, judge, customer)
    names = [name for name, case in cases.items() for _ in range(repeat or case.repeat)]
    slots, ended = asyncio.Semaphore(concurrency or CONCURRENCY), 0
    # Live functions may share a database, so they overlap only where that was asked for.
    one_live_try = nullcontext() if concurrency else asyncio.Lock()

    async def try_once(name: str) -> Outcome:
        nonlocal ended
        async with one_live_try if cases[name].live else nullcontext(), slots:
            outcome = await CaseTry(agent, cases[name], name, helpers, options).run(timeout)
        ended += 1
        if progress:
            progress(outcome, ended, len(names))
        return outcome

    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(try_once(name)) for name in names]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    results = {n: CaseResult(n, [], required or case.pass_rate) for n, case in cases.items()}
    for name, task in zip(names, tasks, strict=True):
        results[name].tries.append(task.result())
    return Evaluation(_name_of(agent), results)


def checked_options(
    repeat: int | None, pass_rate: float | str | None, concurrency: int | None, timeout: float
) -> float | None:
    """Refuses what cannot be run, and gives `pass_rate` as a share."""
    limited = ("repeat", repeat, MOST_REPEATS), ("concurrency", concurrency, MOST_AT_ONCE)
    for name, count, most in limited:
        if count is not None and (type(count) is not int or not 1 <= count <= most):
            raise UsageError(f"`{name}` is a whole number from 1 to {most:,}, not {count!r}.")
    if not (isinstance(timeout, int | float) and timeout > 0):
        raise UsageError(f"`timeout` is a number of seconds above 0, not {timeout!r}.")
    try:
        return None if pass_rate is None else as_share(pass_rate)
    except ValueError as error:
        raise UsageError(f"The pass rate cannot be used. {error}") from None


def _name_of(agent: Agent) -> str:
    return agent.name if agent.chooses_model else f"{agent.name} on {agent.model.name}"
