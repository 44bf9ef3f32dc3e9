"""Try an eval case once, and say what came of it."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Any

from clerkwork.agents.definition.agent import Agent
from clerkwork.agents.definition.limits import LimitReached
from clerkwork.agents.models.protocol import Model
from clerkwork.agents.models.usage import NO_USAGE, Usage, usage_under
from clerkwork.errors import ClerkworkError
from clerkwork.explain.sources.recorded import calls_under
from clerkwork.journal.queries.state import RunState
from clerkwork.testing import expectations
from clerkwork.testing.cases import Case
from clerkwork.testing.customer import play_customer
from clerkwork.testing.helper_model import HelperModel, model_for
from clerkwork.testing.judge import Judge, Ruling
from clerkwork.testing.playing import EvalClerk
from clerkwork.testing.recording import ObservedRun, observe
from clerkwork.views.dialogue import breakdown

TIMEOUT = 600.0


@dataclass
class Outcome:
    """Of one try. Secrets are masked."""

    name: str
    failures: list[str] = field(default_factory=list)
    result: Any = None
    # The agent's own, and that of the judge and the customer.
    usage: Usage = NO_USAGE
    eval_usage: Usage = NO_USAGE
    # Whether the try broke down, as when a model cannot be reached. `failures` says how.
    is_error: bool = False
    rulings: list[Ruling] = field(default_factory=list)
    # Each line is `{"person": text}` or `{"agent": text}`.
    transcript: list[dict[str, str]] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def passed(self) -> bool:
        return not self.failures


async def run_case(
    agent: Agent,
    case: Case,
    name: str = "",
    *,
    judge: Any = None,
    customer: Any = None,
    timeout: float = TIMEOUT,
    **options: Any,
) -> Outcome:
    """One try, whatever the case's `repeat`. `judge` and `customer` default to the agent's model.

    `options` go to the `Clerk`, such as the `deps` that live functions need.
    """
    helpers = Helpers.needed_by([case], agent, judge, customer)
    return await CaseTry(agent, case, name, helpers, options).run(timeout)


@dataclass(frozen=True)
class Helpers:
    judge: Judge | None
    customer: Model | None

    @classmethod
    def needed_by(cls, cases: list[Case], agent: Agent, judge: Any, customer: Any) -> "Helpers":
        is_judged = any(case.expect.rubric for case in cases)
        has_customer = any(case.customer for case in cases)
        return cls(
            Judge(model_for("judge", judge, agent)) if is_judged else None,
            model_for("customer", customer, agent) if has_customer else None,
        )

    @property
    def names(self) -> dict[str, str]:
        models = {"judge": self.judge and self.judge.model, "customer": self.customer}
        return {role: model.name for role, model in models.items() if model}


class CaseTry:
    def __init__(
        self, agent: Agent, case: Case, name: str, helpers: Helpers, options: dict[str, Any]
    ) -> None:
        self._agent = agent
        self._case = case
        self._helpers = helpers
        self._clerk = EvalClerk(agent, case, **options)
        self._outcome = Outcome(name)
        self._models: list[HelperModel] = []

    async def run(self, seconds: float) -> Outcome:
        outcome, began = self._outcome, time.monotonic()
        async with self._clerk as clerk:
            try:
                async with asyncio.timeout(seconds):
                    await self._play_and_check()
            except TimeoutError:
                self._broke_down(f"It had not ended after {seconds:g} s. Raise `--timeout`.")
            except ClerkworkError as error:
                self._broke_down(str(error))
            for turn in await clerk.turns():
                outcome.usage += await clerk.database.read(usage_under, turn.id)
            outcome.transcript = await self._lines()
            # A failure may quote what the case expects, and that may have been given as a secret.
            outcome.failures = await clerk.screened(outcome.failures)
        outcome.eval_usage = sum((model.usage for model in self._models), NO_USAGE)
        outcome.seconds = time.monotonic() - began
        return outcome

    def _broke_down(self, cause: str) -> None:
        self._outcome.is_error = True
        self._outcome.failures.append(cause)

    def _helper(self, role: str, model: Model, **settings: Any) -> HelperModel:
        self._models.append(helper := HelperModel(role, model, self._agent, **settings))
        return helper

    async def _lines(self) -> list[dict[str, str]]:
        return [{line.role: line.text} for line in await self._clerk.transcript()]

    async def _play_and_check(self) -> None:
        clerk = self._clerk
        for exchange in self._case.earlier:
            await clerk.play(exchange)
        earlier = len(await clerk.turns())
        state = await self._play()
        self._outcome.result = state.result
        observed = {t.id: await clerk.database.read(observe, t.id) for t in await clerk.turns()}
        await self._check(state, dict([*observed.items()][earlier:]))
        if await self._has_lost_its_model(state):
            self._outcome.is_error = True
        elif self._helpers.judge:
            await self._judge(self._helpers.judge, [*observed.values()])

    async def _check(self, state: RunState, turns: dict[str, ObservedRun]) -> None:
        clerk, expected, failures = self._clerk, self._case.expect, self._outcome.failures
        said = expectations.last_words(state)
        if self._case.customer:
            lines = [line for line in await clerk.transcript() if line.run in turns]
            said = "\n".join(line.text for line in lines if line.role == "agent")
        failures += [
            f"It called `{function}`, for which the case has no result and which is not `live`."
            for function in clerk.unscripted
        ]
        failures += expectations.misspelt(expected.never_calls, self._agent)
        failures += expectations.wrong_ending(expected, state, said)
        failures += expectations.wrong_calls_or_questions(expected, [*turns.values()])
        if expected.never_writes:
            calls = [call for id in turns for call in await clerk.database.read(calls_under, id)]
            failures += await expectations.forbidden_words(expected, [c.reply for c in calls])

    async def _play(self) -> RunState:
        clerk, case = self._clerk, self._case
        if not (case.customer and self._helpers.customer):
            return await clerk.play(case)
        clerk.prepare(case)
        model = self._helper("customer", self._helpers.customer)
        return await play_customer(clerk, model, case.customer, case.message)

    async def _has_lost_its_model(self, state: RunState) -> bool:
        if state.status != "failed" or self._case.expect.status == "failed":
            return False
        if state.error_type == LimitReached.__name__:
            return False
        return (await self._clerk.database.read(breakdown, state.id)).is_the_models_fault

    async def _judge(self, judge: Judge, turns: list[ObservedRun]) -> None:
        if not self._case.expect.rubric:
            return
        done = {
            "calls": [call.model_dump() for turn in turns for call in turn.calls],
            "results": [r.model_dump(exclude_none=True) for turn in turns for r in turn.results],
        }
        record = {"conversation": await self._lines()}
        record |= {key: await self._clerk.screened(each) for key, each in done.items() if each}
        model = self._helper("judge", judge.model, temperature=0)
        for statement in self._case.expect.rubric:
            self._outcome.rulings.append(ruling := await judge.rule(model, statement, record))
            if not ruling.holds:
                failure = f"The judge found {statement!r} untrue. {ruling.reason}"
                self._outcome.failures.append(failure.strip())
