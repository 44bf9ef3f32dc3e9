"""Steps that put a form to a person, one question at a time."""

import secrets
from dataclasses import replace
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.errors import Declined, Unanswered
from clerkwork.forms.form import Form
from clerkwork.forms.question import PERSON, Question
from clerkwork.journal.events import (
    QuestionAnswered,
    QuestionAsked,
    QuestionClosed,
    QuestionDeclined,
    QuestionExpired,
    QuestionWithdrawn,
    StepStarted,
)
from clerkwork.journal.queries import questions
from clerkwork.paths import Path
from clerkwork.runs.steps.base import Step
from clerkwork.runs.steps.decisions import Ask, filled, next_question, unanswered


class AskingStep(Step):
    def ask(self, ask: Ask) -> None:
        run = self.run
        if run.history.started.is_unattended:
            raise Unanswered(f"This run is unattended, and `{self.name}` asks: {ask.question.text}")
        question = replace(
            ask.question,
            id=f"q-{secrets.token_hex(6)}",
            run=run.id,
            function=self.name,
            deadline=None if ask.timeout is None else run.now() + ask.timeout,
        )
        if not self.log:
            self.record(StepStarted())
        form = ask.form and run.secrets.wrap(ask.form.snapshot())
        self.record(
            QuestionAsked(
                id=question.id, purpose=ask.purpose, question=question, form=form, values=ask.values
            )
        )
        run.in_commit(lambda tx: questions.open_question(tx, run.row, self.id, question))
        self.wait_for_reply(question)

    def wait_for_reply(self, question: Question) -> None:
        if question.deadline is not None and self.run.wait_until(self, question.deadline):
            self.close_question(QuestionExpired(id=question.id))

    def close_question(self, closing: QuestionClosed) -> None:
        """This takes the same path as a reply, so the database picks the one winner."""
        self.run.in_commit(lambda tx: questions.close(tx, self.run.id, closing))

    def abandon(self) -> None:
        super().abandon()
        if asked := self.log.open_question:
            self.close_question(QuestionWithdrawn(id=asked.id))


class AskStep(AskingStep):
    """Completes with values that satisfy a contract."""

    def __init__(
        self,
        contract: Contract,
        values: dict[str, Any],
        *,
        text: str = "",
        audience: str = PERSON,
        timeout: float | None = None,
        confirm: tuple[Path, ...] = (),
    ) -> None:
        super().__init__("ask", contract.name, contract.wrap_secrets(values))
        self._contract = contract
        self._text = text
        self._audience = audience
        self._confirm = confirm
        self._timeout = timeout

    def advance(self) -> None:
        asked = self.log.latest(QuestionAsked)
        if asked is None:
            self._begin()
            return
        match self.log.last:
            case QuestionAsked():
                self.wait_for_reply(asked.question)
            case QuestionAnswered() as answer:
                self._go_on(filled(self._contract, asked, answer))
            case QuestionDeclined(reason=reason):
                raise Declined(f"A question about `{self.name}` was declined. {reason}".strip())
            case _:
                raise unanswered(asked)

    def _begin(self) -> None:
        form = Form(self._contract, self.arguments, confirm=self._confirm)
        question = form.question
        if self._text and question and self._is_whole_value(question):
            question = replace(question, text=self._text, audience=self._audience)
            self.ask(Ask(question, "values", form, timeout=self._timeout))
        else:
            self._go_on(form)

    def _go_on(self, form: Form) -> None:
        if ask := next_question(form, "values", self._timeout, self._audience, self._text):
            self.ask(ask)
        else:
            self.complete(self._contract.wrap_secrets(form.values))

    def _is_whole_value(self, question: Question) -> bool:
        """Whether the asker's own words can stand in for the form's."""
        if len(question.path) != 1 or question.kind != "missing":
            return False
        return self._contract.fields[str(question.path[0])].get("type") != "array"
