"""Run an eval case: the real agent and model, a throwaway journal, and functions that stand in."""

from collections import defaultdict, deque
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

from clerkwork.agents.definition.agent import Agent
from clerkwork.agents.models.usage import Usage
from clerkwork.clerk.service import RunService
from clerkwork.errors import CallFailed
from clerkwork.functions.calling import Principal
from clerkwork.journal.encoding import dumps
from clerkwork.journal.queries.state import RunState
from clerkwork.runs.middleware import FunctionCall, Proceed
from clerkwork.suggestions import nearest
from clerkwork.testing.cases import Case, Exchange, Expected, Result
from clerkwork.testing.recording import ObservedRun, observe
from clerkwork.testing.scratch import ScratchClerk
from clerkwork.views.timeline import timeline

_LONGEST_SLEEP = 120.0


@dataclass(frozen=True)
class Outcome:
    name: str
    failures: list[str]
    result: Any
    usage: Usage

    @property
    def passed(self) -> bool:
        return not self.failures


class _EvalRun(ScratchClerk):
    """No function runs unless the case lists it as `live`: an eval must not pay out a refund."""

    def __init__(self, agent: Agent, case: Case, **options: Any) -> None:
        super().__init__([agent], **options)
        self.unscripted: dict[str, None] = {}
        self._agent = agent
        self._case = case
        self._results: dict[str, deque[Result]] = {}

    async def around_call(self, call: FunctionCall, proceed: Proceed[Any]) -> Any:
        if (name := call.function.name) in self._case.live:
            return await proceed()
        if not (results := self._results.get(name)):
            self.unscripted[name] = None
            raise CallFailed("This function is not available now.")
        given = results.popleft() if len(results) > 1 else results[0]
        if given.error is not None:
            raise CallFailed(given.error)
        return given.result

    async def play(self, exchange: Exchange) -> RunState:
        self._results = defaultdict(deque)
        for result in exchange.results:
            self._results[result.function].append(result)
        person = Principal(**dict(self._case.principal)) if self._case.principal else None
        run = await self.start(self._agent, exchange.message, conversation="eval", principal=person)
        replies = deque(exchange.replies)

        async def respond(state: RunState) -> bool:
            if not replies:
                return False
            if isinstance(reply := replies.popleft(), dict) and list(reply) == ["decline"]:
                await run.decline(state.questions[0], str(reply["decline"] or ""))
            else:
                await run.answer(state.questions[0], reply)
            return True

        return await RunService(self).converse(run, respond, through_sleep=_LONGEST_SLEEP)


async def run_case(agent: Agent, case: Case, name: str = "", **options: Any) -> Outcome:
    """`options` go to the `Clerk`, such as the `deps` that live functions need."""
    usage = Usage()
    async with _EvalRun(agent, case, **options) as clerk:
        for exchange in [*case.earlier, case]:
            state = await clerk.play(exchange)
            usage += (await clerk.database.read(timeline, state.id)).usage
        observed = await clerk.database.read(observe, state.id)
    failures = [
        f"It called `{function}`, for which the case has no result and which is not `live`."
        for function in clerk.unscripted
    ]
    failures += _misspelt(case.expect.never_calls, agent)
    failures += _wrong_ending(case.expect, state) + _wrong_calls_or_questions(case.expect, observed)
    return Outcome(name, failures, state.result, usage)


def _misspelt(names: list[str], agent: Agent) -> list[str]:
    """A name that nothing has is never called, so the case could not fail."""
    known = {name for each in agent.all_agents() for name in each.functions}
    return [
        f"`never_calls` names `{name}`, which the agent lacks. Did you mean `{close}`?"
        for name in names
        if name not in known and (close := nearest(name, known, 0.85))
    ]


def _wrong_ending(expected: Expected, state: RunState) -> list[str]:
    if state.status != expected.status:
        cause = state.questions[0].text if state.questions else state.error or ""
        return [f"The run is {state.status}, not {expected.status}. {cause}".strip()]
    said = state.result if isinstance(state.result, str) else dumps(state.result)
    said = state.questions[0].text if state.questions else state.error or said
    plain, quoted = _plain(said), f"It said: {said[:300]!r}"
    failures = [
        f"It did not say {t!r}. {quoted}" for t in expected.contains if _plain(t) not in plain
    ]
    failures += [f"It should not say {t!r}. {quoted}" for t in expected.lacks if _plain(t) in plain]
    if expected.result is not None and not _matches(expected.result, state.result):
        failures.append(f"The result should match {dumps(expected.result)}. {quoted}")
    return failures


def _wrong_calls_or_questions(expected: Expected, observed: ObservedRun) -> list[str]:
    failures = [
        f"It tried to call `{name}`." for name in expected.never_calls if name in observed.requested
    ]
    if expected.asks is not None and expected.asks != observed.asks:
        asked, wanted = (", ".join(asks) or "nothing" for asks in (observed.asks, expected.asks))
        failures.append(f"It asked for {asked}, and should have asked for {wanted}.")
    made = list(observed.calls)
    for call in expected.calls:
        namesakes = [each for each in made if each.function == call.function]
        if fitting := [each for each in namesakes if _matches(call.arguments, each.arguments)]:
            made.remove(fitting[0])
        else:
            instead = f" It gave {dumps(namesakes[0].arguments)}." if namesakes else ""
            failures.append(
                f"It did not call `{call.function}` with {dumps(call.arguments)}.{instead}"
            )
    return failures


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _matches(expected: Any, actual: Any) -> bool:
    """Objects may have more fields, and 40, 40.0 and "40.00" are one amount."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return all(
            key in actual and _matches(value, actual[key]) for key, value in expected.items()
        )
    if isinstance(expected, list) and isinstance(actual, list):
        return len(expected) == len(actual) and all(map(_matches, expected, actual))
    if {type(expected), type(actual)} & {int, float}:
        try:
            return Decimal(str(expected)) == Decimal(str(actual))
        except InvalidOperation:
            return False
    return bool(expected == actual)
