"""The checks of an eval case that need no model. Each gives its failures in words."""

from decimal import Decimal, InvalidOperation
from typing import Any

from clerkwork.agents.definition.agent import Agent
from clerkwork.agents.models.protocol import Reply
from clerkwork.explain.search.criteria import stated
from clerkwork.journal.encoding import dumps
from clerkwork.journal.queries.state import RunState
from clerkwork.suggestions import nearest
from clerkwork.testing.cases import Expected
from clerkwork.testing.recording import ObservedRun


def misspelt(names: list[str], agent: Agent) -> list[str]:
    """A name that nothing has is never called, so the case could not fail."""
    known = {name for each in agent.all_agents() for name in each.functions}
    return [
        f"`never_calls` names `{name}`, which the agent lacks. Did you mean `{close}`?"
        for name in names
        if name not in known
        and (close := nearest(name, known, 0.85) or nearest(name.lower(), known, 0.85))
    ]


def last_words(state: RunState) -> str:
    said = state.result if isinstance(state.result, str) else dumps(state.result)
    return state.questions[0].text if state.questions else state.error or said


def wrong_ending(expected: Expected, state: RunState, said: str) -> list[str]:
    allowed = ("completed", "waiting") if expected.status == "any" else (expected.status,)
    if state.status not in allowed:
        cause = state.questions[0].text if state.questions else state.error or ""
        return [f"The run is {state.status}, not {' or '.join(allowed)}. {cause}".strip()]
    plain, quoted = _plain(said), f"It said: {said[:300]!r}"
    failures = [
        f"It did not say {t!r}. {quoted}" for t in expected.contains if _plain(t) not in plain
    ]
    failures += [f"It should not say {t!r}. {quoted}" for t in expected.lacks if _plain(t) in plain]
    if expected.result is not None and not _matches(expected.result, state.result):
        failures.append(f"The result should match {dumps(expected.result)}. {quoted}")
    return failures


def wrong_calls_or_questions(expected: Expected, turns: list[ObservedRun]) -> list[str]:
    requested = {name for turn in turns for name in turn.requested}
    questions = [ask for turn in turns for ask in turn.asks]
    failures = [f"It tried to call `{name}`." for name in expected.never_calls if name in requested]
    if expected.asks is not None and expected.asks != questions:
        asked, wanted = (", ".join(asks) or "nothing" for asks in (questions, expected.asks))
        failures.append(f"It asked for {asked}, and should have asked for {wanted}.")
    made = [call for turn in turns for call in turn.calls]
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


async def forbidden_words(expected: Expected, replies: list[Reply]) -> list[str]:
    """They are matched as `why` matches them, so a case that it saves fails on the same reply."""
    failures = []
    for text in expected.never_writes:
        criterion = stated(text, None, None, read_calls=True)
        if any([await criterion.is_wrong(reply) for reply in replies]):
            failures.append(f"A model wrote {text!r}.")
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
