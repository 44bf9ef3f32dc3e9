"""A question for the person quotes a call's values, so reply guards see their text first."""

from collections.abc import Iterator
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.errors import Blocked, CallFailed
from clerkwork.forms.question import Question
from clerkwork.paths import leaves
from clerkwork.runs.guards.checking import (
    Check,
    as_text,
    knows_guards,
    verdict_on,
    verdict_so_far,
)
from clerkwork.runs.guards.lookup import guards_code, standing_at
from clerkwork.runs.replay.unheeded import LEFT_IN_DOUBT
from clerkwork.runs.steps.base import Step
from clerkwork.secrets.wrap import MASK, masked


def has_passed(
    step: Step, contract: Contract, question: Question, preface: str, *, is_answer: bool
) -> bool:
    """False while a guard is at work. Raises `Blocked`.

    The run's own guards have seen a typed answer already, as part of its reply.
    """
    run = step.run
    if not guards_code(run):
        return True
    if not knows_guards(step):
        return False
    guards = [g for g in standing_at(run, "reply") if not (is_answer and g in run.own_guards)]
    texts = [run.secrets.redact_text(preface), *_texts_in(contract, _proposed(step))]
    text = "\n".join(dict.fromkeys(each for each in texts if each.strip() and each != MASK))
    if not text:
        return True
    check = Check("reply", "question", text, step.name, question=question, accept=_unchanged)
    if (verdict := verdict_on(step, guards, check)) is None:
        return False
    if verdict.refusal is None:
        return True
    why = f"a question would show the person words that they may not see. {verdict.refusal}"
    if step.log.is_attempted:
        raise CallFailed(f"An earlier attempt may have taken effect, and {why}", LEFT_IN_DOUBT)
    raise Blocked(f"It was blocked, and was not made, because {why}")


def _proposed(step: Step) -> dict[str, Any]:
    """The arguments as call guards left them, without defaults or the person's own answers."""
    recorded = step.run.history.guards_ran.get(step.id, ())
    first = [ran for ran in recorded if (ran.on, ran.subject) == ("call", "1")]
    values = verdict_so_far(first, step.arguments).value
    return {name: value for name, value in masked(values).items() if name in step.arguments}


def _texts_in(contract: Contract, values: dict[str, Any]) -> Iterator[str]:
    """A key that the contract does not declare is the model's text too."""
    for path, leaf in leaves(values):
        for place, key in enumerate(path):
            if isinstance(key, str) and key not in contract.shape.at(path[:place]).loose.names:
                yield key
        if isinstance(leaf, str):
            yield leaf


def _unchanged(before: str, returned: Any) -> str:
    """Nobody may approve other words than those that run. An addition hides nothing, so it passes."""
    if before.strip() not in as_text(before, returned):
        raise Blocked("Use other words.")
    return before
