"""What a step can decide to do next."""

from typing import Any, NamedTuple, TypeAlias

from clerkwork.forms.form import Form
from clerkwork.forms.question import Question
from clerkwork.forms.reading.understanding import OpenQuestion
from clerkwork.journal.events import Purpose, QuestionAnswered, QuestionAsked, Values


class Ask(NamedTuple):
    question: Question
    purpose: Purpose
    form: Form | None = None
    # The call that is to be approved, or is in doubt.
    values: Values | None = None
    # How long the question stays open, or else until when.
    timeout: float | None = None
    until: float | None = None


class AskAgain(NamedTuple):
    """The line was about something else, so the very same question is open again."""

    asked: QuestionAsked


class Read(NamedTuple):
    """Work out what a line means, with a reader if there is one."""

    asked: OpenQuestion
    answer: QuestionAnswered


class WaitForReply(NamedTuple):
    question: Question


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


class WaitUntil(NamedTuple):
    time: float


class WaitForPermit:
    pass


QuestionMove: TypeAlias = Ask | AskAgain | Read | WaitForReply
Decision: TypeAlias = QuestionMove | Attempt | Expand | Complete | WaitUntil | WaitForPermit
