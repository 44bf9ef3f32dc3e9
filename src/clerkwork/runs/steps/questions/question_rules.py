"""What to ask next, and what a reply does to a form. Nothing here acts."""

from dataclasses import dataclass, replace
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.schema.shapes import BY_RESULT
from clerkwork.errors import ClerkworkError, Declined, Superseded, Unanswered
from clerkwork.forms.form import Form
from clerkwork.forms.locale import UNKNOWN, Locale
from clerkwork.forms.question import OPERATOR, PERSON, Question
from clerkwork.forms.reading.fields import fields_of
from clerkwork.forms.reading.pointing import takes_free_text
from clerkwork.forms.reading.understanding import OpenQuestion, needs_reading
from clerkwork.forms.talk import is_doubtful
from clerkwork.forms.wording.calls import call_label
from clerkwork.forms.wording.messages import say
from clerkwork.journal.events import (
    Purpose,
    QuestionAnswered,
    QuestionAsked,
    QuestionDeclined,
    ReplyRead,
)
from clerkwork.journal.step_record import StepRecord
from clerkwork.paths import Path
from clerkwork.runs.steps.decisions import Ask, AskAgain, Read
from clerkwork.secrets.wrap import revealed

MOST_ASKED_AT_ONCE = 4


@dataclass(slots=True)
class Asking:
    """How a step puts its questions."""

    log: StepRecord
    locale: Locale = UNKNOWN
    in_chat: bool = False
    timeout: float | None = None
    audience: str = PERSON
    # Whether the values are the model's to find, so that the person is asked only for secrets.
    is_models_job: bool = False

    @property
    def current_locale(self) -> Locale:
        """The run's, with what this step's replies have added to it."""
        locale = self.locale
        for event in self.log.events:
            if isinstance(event, QuestionAnswered):
                language, zone = (
                    event.language or locale.language,
                    event.timezone or locale.timezone,
                )
                locale = Locale(language, locale.guessed, zone, event.at)
            elif isinstance(event, ReplyRead) and event.language:
                locale = replace(locale, guessed=event.language)
        return locale

    def form(self, contract: Contract, values: Any = None, confirm: tuple[Path, ...] = ()) -> Form:
        return Form(contract, values, confirm=confirm).under(self.current_locale)

    def is_the_persons(self, contract: Contract, path: Path) -> bool:
        return not (self.is_models_job or (contract.stated_by(path) or "").startswith(BY_RESULT))

    def next_question(self, form: Form, purpose: Purpose, preface: str = "") -> Ask | None:
        if form.question is None:
            return None
        first, *others = (
            replace(question, audience=self._audience(form.contract, question))
            for question in form.questions
        )
        question = replace(first, upcoming=tuple(q for q in others if q.audience == first.audience))
        question = question.again(preface) if preface else question
        if self.in_chat and question.audience == PERSON:
            question = _for_a_chat(question, form)
        return Ask(question, purpose, form, timeout=self.timeout)

    def _audience(self, contract: Contract, question: Question) -> str:
        is_theirs = question.secret or self.is_the_persons(contract, question.path)
        return self.audience if is_theirs else OPERATOR

    def after_reply(self, contract: Contract) -> Form | Read | AskAgain:
        """The form once the last reply has been applied, or what must happen first."""
        asked, answer = self.log.all(QuestionAsked)[-1], self.log.all(QuestionAnswered)[-1]
        form = Form.resume(contract, asked.form).under(self.current_locale)
        if isinstance(read := self.log.last, ReplyRead):
            return _with_line(form, asked, answer, read)
        if _still_asked(form, asked.question) and is_to_be_read(asked, answer, form.locale):
            return self.reading(form, asked.question, answer)
        if self._is_doubtful_secret(asked, answer) and (
            again := _still_asked(form, asked.question)
        ):
            return form.ask_again(say("reply.no_secret", form.locale), again)
        also = [(asked.question.upcoming[index], each) for index, each in answer.also or ()]
        for shown, given in [(asked.question, answer.reply), *also]:
            # A reply to something that the contract no longer asks is dropped.
            if question := _still_asked(form, shown):
                form = form.answer(revealed(given), question)
        return form

    def _is_doubtful_secret(self, asked: QuestionAsked, answer: QuestionAnswered) -> bool:
        """No model may see it, in case it is the secret. Typed twice running, it is taken for that."""
        if not (asked.question.secret and answer.in_chat):
            return False
        line, *before = (revealed(each.reply) for each in self.log.all(QuestionAnswered)[:-3:-1])
        return isinstance(line, str) and is_doubtful(line) and line not in before

    def reading(self, form: Form, question: Question, answer: QuestionAnswered) -> Read:
        fields = fields_of(form)
        locked = frozenset(path for path in fields if not self.is_the_persons(form.contract, path))
        says_back = form.says_back(question.path)
        return Read(
            OpenQuestion(question, fields, form.values, form.locale, says_back, locked), answer
        )


def is_to_be_read(asked: QuestionAsked, answer: QuestionAnswered, locale: Locale) -> bool:
    reply = revealed(answer.reply)
    return answer.contested or needs_reading(asked.question, reply, locale, in_chat=answer.in_chat)


def _still_asked(form: Form, shown: Question) -> Question | None:
    return next((q for q in form.questions if (q.kind, q.path) == (shown.kind, shown.path)), None)


def _for_a_chat(question: Question, form: Form) -> Question:
    """One message asks for all the plain values that are missing, and says what call it is about."""
    if form.contract.description:
        question = replace(question, about=call_label(form.contract, form.values, form.locale))
    together = [question, *question.upcoming][:MOST_ASKED_AT_ONCE]
    plain = [each for each in together if each.kind == "missing" and not each.secret]
    if len(plain) < 2 or plain[0] is not question:
        return question
    return replace(question, text=" ".join(each.text for each in plain), own_text=question.text)


def with_given(form: Form, read: ReplyRead) -> Form:
    """The form with the values that a line gave, and its doubts."""
    asking = {
        q.path: q for q in form.questions if q.kind != "confirm" and not form.says_back(q.path)
    }
    for path, value in revealed(read.given or []):
        question = asking.get(tuple(path))
        is_asked = question is not None and _still_asked(form, question) is not None
        is_text = question is not None and takes_free_text(question.schema)
        form = (
            form.answer(value, question)
            if is_asked and not is_text
            else form.give(tuple(path), value)
        )
    for path, readings in read.doubts or ():
        form = form.doubt(tuple(path), readings)
    return form


def _with_line(
    form: Form, asked: QuestionAsked, answer: QuestionAnswered, read: ReplyRead
) -> Form | AskAgain:
    if read.verdict == "withdraw":
        raise Declined(f"A question about `{asked.question.function}` was declined. {answer.reply}")
    question = _still_asked(form, asked.question)
    wants_a_yes = question is not None and (
        question.kind == "confirm"
        or form.says_back(question.path)
        or question.schema.get("type") == "boolean"
    )
    if read.verdict and wants_a_yes:
        form = form.answer(read.verdict == "yes", question)
    elif not (read.given or read.doubts):
        return AskAgain(asked) if read.aside else _not_understood(form, question, answer)
    return with_given(form, read)


def _not_understood(form: Form, question: Question | None, answer: QuestionAnswered) -> Form:
    if question is None:
        return form
    if answer.contested:
        return form.ask_again(say("reply.to_be_sure", form.locale), question)
    if (
        question.kind == "confirm"
        or form.says_back(question.path)
        or takes_free_text(question.schema)
    ):
        return form.ask_again(say("reply.unclear", form.locale), question)
    # The form cannot take it either, and says what it needs.
    return form.answer(revealed(answer.reply), question)


def declined(name: str, closing: QuestionDeclined) -> ClerkworkError:
    if closing.cause == "superseded":
        return Superseded(f"The person withdrew the call of `{name}` in a later message.")
    return Declined(f"A question about `{name}` was declined. {closing.reason}".strip())


def unanswered(asked: QuestionAsked) -> Unanswered:
    return Unanswered(f"Nobody answered in time: {asked.question.text}")
