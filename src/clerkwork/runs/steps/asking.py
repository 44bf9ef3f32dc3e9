"""Steps that put a form to a person, one question at a time."""

import secrets
from abc import abstractmethod
from dataclasses import replace
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.errors import Declined, Unanswered
from clerkwork.forms.form import Form
from clerkwork.forms.question import PERSON, Question
from clerkwork.journal import events
from clerkwork.journal.events import Event
from clerkwork.journal.queries import questions
from clerkwork.paths import Path
from clerkwork.runs.steps.base import Step
from clerkwork.secrets.wrap import revealed


class AskingStep(Step):
    """Each question's event holds the form as it stood, so any process can take the reply."""

    # How long each question stays open.
    timeout: float | None = None

    def ask(self, question: Question, purpose: str, **data: Any) -> None:
        if self.run.history.started.get("on_question") == "fail":
            raise Unanswered(f"This run is unattended, and `{self.name}` asks: {question.text}")
        timeout = data.pop("timeout", self.timeout)
        question = replace(
            question,
            id=f"q-{secrets.token_hex(6)}",
            run=self.run.id,
            function=self.name,
            deadline=None if timeout is None else self.run.now() + timeout,
        )
        if not self.log:
            self.record(events.STEP_STARTED)
        data |= {"id": question.id, "purpose": purpose, "question": question.to_json()}
        self.record(events.QUESTION_ASKED, **data)
        self.run.in_commit(lambda tx: questions.open_question(tx, self.run.row, self.id, question))
        self._keep_waiting(self.log[-1].data)

    def ask_form(
        self, form: Form, purpose: str, audience: str = PERSON, preface: str = "", **data: Any
    ) -> bool:
        """Ask the form's next question. False if it has none."""
        if form.question is None:
            return False
        upcoming = tuple(form.questions[1:])
        question = replace(form.question, audience=audience, upcoming=upcoming)
        question = question.again(preface) if preface else question
        self.ask(question, purpose, form=self.run.wrap_quotes(form.snapshot()), **data)
        return True

    def follow_question(self) -> None:
        """Go on from a question, which is the last thing that happened in this step."""
        last = self.log[-1]
        if last.type == events.QUESTION_ASKED:
            self._keep_waiting(last.data)
            return
        asked = next(e for e in reversed(self.log) if e.type == events.QUESTION_ASKED).data
        if last.type == events.QUESTION_ANSWERED:
            self.answered(asked, last.data)
        elif last.type == events.QUESTION_DECLINED:
            self.declined(asked, last.data.get("reason") or "")
        else:
            raise Unanswered(f"Nobody answered in time: {asked['question']['text']}")

    @abstractmethod
    def answered(self, asked: dict[str, Any], answer: dict[str, Any]) -> None: ...

    def declined(self, asked: dict[str, Any], reason: str) -> None:
        raise Declined(f"A question about `{self.name}` was declined. {reason}".strip())

    def _keep_waiting(self, asked: dict[str, Any]) -> None:
        deadline = asked["question"]["deadline"]
        if deadline is not None and self.run.waits.until(self, deadline):
            self._close(asked["id"], events.QUESTION_EXPIRED)

    def _close(self, question_id: str, type: str) -> None:
        """This takes the same path as a reply, so the database picks the one winner."""
        self.run.in_commit(lambda tx: questions.close(tx, self.run.id, question_id, type, {}))

    def abandon(self) -> None:
        super().abandon()
        if self.log and self.log[-1].type == events.QUESTION_ASKED:
            self._close(self.log[-1].data["id"], events.QUESTION_WITHDRAWN)


def filled(contract: Contract, asked: dict[str, Any], answer: dict[str, Any]) -> Form:
    """The form after a reply. A reply to something that the contract no longer asks is dropped."""
    form, question = Form.resume(contract, asked["form"]), asked["question"]
    also = [(question["upcoming"][index], reply) for index, reply in answer.get("also", ())]
    for shown, reply in [(question, answer["reply"]), *also]:
        wanted = (shown["kind"], tuple(shown["path"]))
        if same := [q for q in form.questions if (q.kind, q.path) == wanted]:
            form = form.answer(revealed(reply), same[0])
    return form


def is_about_question(event: Event) -> bool:
    return event.type.startswith("question.")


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
        self.timeout = timeout

    def advance(self) -> None:
        if self.log and is_about_question(self.log[-1]):
            self.follow_question()
            return
        form = Form(self._contract, self.arguments, confirm=self._confirm)
        question = form.question
        if self._text and question and self._is_whole_value(question):
            question = replace(question, text=self._text, audience=self._audience)
            self.ask(question, "values", form=form.snapshot())
        else:
            self._go_on(form)

    def answered(self, asked: dict[str, Any], answer: dict[str, Any]) -> None:
        self._go_on(filled(self._contract, asked, answer))

    def _go_on(self, form: Form) -> None:
        if not self.ask_form(form, "values", self._audience, preface=self._text):
            self.complete(self._contract.wrap_secrets(form.values))

    def _is_whole_value(self, question: Question) -> bool:
        """Whether the asker's own words can stand in for the form's."""
        if len(question.path) != 1 or question.kind != "missing":
            return False
        return self._contract.fields[str(question.path[0])].get("type") != "array"
