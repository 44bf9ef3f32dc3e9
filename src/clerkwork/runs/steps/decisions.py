"""What a step can decide to do next, and the rules that all questions share. Nothing here acts."""

from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from clerkwork.contracts.contract import Contract
from clerkwork.errors import Unanswered
from clerkwork.forms.form import Form
from clerkwork.forms.question import PERSON, Question
from clerkwork.journal.events import Purpose, QuestionAnswered, QuestionAsked, Values
from clerkwork.secrets.wrap import revealed


class Ask(NamedTuple):
    question: Question
    purpose: Purpose
    form: Form | None = None
    # The call that is to be approved, or is in doubt.
    values: Values | None = None
    # How long the question stays open.
    timeout: float | None = None


class Attempt(NamedTuple):
    """Call the function, once its concurrency limit has room."""

    values: Values
    # The state of an `InputNeeded`, and the values given for it or None.
    answered: list[Any] | None = None


class Expand(NamedTuple):
    """Let the workflow call a composite function's parts, each as a step of its own."""

    values: Values


class Complete(NamedTuple):
    result: Any


class WaitForReply(NamedTuple):
    question: Question


class WaitUntil(NamedTuple):
    time: float


class WaitForPermit:
    pass


Decision: TypeAlias = Ask | Attempt | Expand | Complete | WaitForReply | WaitUntil | WaitForPermit


def next_question(
    form: Form, purpose: Purpose, timeout: float | None, audience: str = PERSON, preface: str = ""
) -> Ask | None:
    if form.question is None:
        return None
    question = replace(form.question, audience=audience, upcoming=tuple(form.questions[1:]))
    return Ask(question.again(preface) if preface else question, purpose, form, timeout=timeout)


def filled(contract: Contract, asked: QuestionAsked, answer: QuestionAnswered) -> Form:
    """The form after a reply. A reply to something that the contract no longer asks is dropped."""
    form, question = Form.resume(contract, asked.form), asked.question
    also = [(question.upcoming[index], reply) for index, reply in answer.also or ()]
    for shown, reply in [(question, answer.reply), *also]:
        if same := [q for q in form.questions if (q.kind, q.path) == (shown.kind, shown.path)]:
            form = form.answer(revealed(reply), same[0])
    return form


def unanswered(asked: QuestionAsked) -> Unanswered:
    return Unanswered(f"Nobody answered in time: {asked.question.text}")
