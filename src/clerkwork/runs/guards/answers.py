"""What a person says at a question reaches a reader and a model, so message guards see it first."""

from typing import Any, NamedTuple

from clerkwork.forms.question import PERSON
from clerkwork.forms.verdicts import plain_verdict
from clerkwork.journal.events import (
    QuestionAnswered,
    QuestionAsked,
    QuestionClosed,
    QuestionDeclined,
)
from clerkwork.journal.guard_events import AnswerReplaced
from clerkwork.paths import Path, leaves, with_value
from clerkwork.runs.guards.checking import REFUSAL, Check, knows_guards, verdict_on
from clerkwork.runs.guards.lookup import standing_at
from clerkwork.runs.steps.base import Step
from clerkwork.secrets.wrap import MASK, Secret


class AnswerVerdict(NamedTuple):
    # Set if the answer is blocked, so that its question is to be asked again.
    refusal: str | None = None


def verdict_on_answer(step: Step) -> AnswerVerdict | None:
    """None while a guard is at work. Afterwards the step's record holds only what has passed."""
    said = {} if step.run.guards == () else _what_was_said(step)
    if not (texts := _texts_in(said)):
        return AnswerVerdict()
    if not knows_guards(step):
        return None
    guards, question = standing_at(step.run, "message"), step.log.all(QuestionAsked)[-1].question
    number, passed = len(step.log.all(QuestionClosed)), said
    for place, (path, text) in enumerate(texts):
        check = Check("message", f"answer {number}.{place}", text, question=question)
        if (verdict := verdict_on(step, guards, check)) is None:
            return None
        # A replacement would put a mask where the function expects the private part of the line.
        loses_secret = type(text) is Secret and verdict.value != text
        if verdict.refusal or loses_secret:
            _replace(step, {"reason": ""} if "reason" in said else {"reply": MASK, "also": None})
            return AnswerVerdict(None if "reason" in said else verdict.refusal or REFUSAL)
        passed = with_value(passed, path, verdict.value)
    if passed != said:
        _replace(step, passed)
    return AnswerVerdict()


def _what_was_said(step: Step) -> dict[str, Any]:
    closed = step.log.last
    if not isinstance(closed, QuestionAnswered | QuestionDeclined):
        return {}
    if step.log.all(QuestionAsked)[-1].question.audience != PERSON and not _is_withdrawal(closed):
        return {}
    if isinstance(closed, QuestionDeclined):
        return {"reason": closed.reason}
    return {"reply": closed.reply, "also": closed.also}


def _is_withdrawal(closed: QuestionClosed) -> bool:
    return isinstance(closed, QuestionDeclined) and closed.cause == "withdrawn"


def _texts_in(said: dict[str, Any]) -> list[tuple[Path, Any]]:
    """Neither a secret nor a plain yes or no, which a guard on topics would take for off topic."""
    found = []
    for path, leaf in leaves(said):
        text = leaf.shown if type(leaf) is Secret else leaf
        if isinstance(text, str) and text.strip() and text != MASK and not plain_verdict(text):
            found.append((path, leaf))
    return found


def _replace(step: Step, fields: dict[str, Any]) -> None:
    step.log.replace_answer(step.run.record(AnswerReplaced(step=step.id, fields=fields)))
