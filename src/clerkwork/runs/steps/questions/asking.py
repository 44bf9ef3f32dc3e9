"""Steps that put a form to a person, one question at a time."""

import secrets
from dataclasses import replace
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.errors import Superseded, Unanswered
from clerkwork.forms.form import Form
from clerkwork.forms.question import PERSON, Question
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import (
    QuestionAnswered,
    QuestionAsked,
    QuestionClosed,
    QuestionDeclined,
    QuestionEscalated,
    QuestionExpired,
    QuestionWithdrawn,
    ReplyRead,
    StepStarted,
)
from clerkwork.journal.queries import holders, lifecycle, questions
from clerkwork.journal.queries.tables import get_run
from clerkwork.paths import Path
from clerkwork.runs.guards.answers import verdict_on_answer
from clerkwork.runs.guards.questions import has_passed
from clerkwork.runs.mistyped import sparing_the_person
from clerkwork.runs.privacy import redacted_question
from clerkwork.runs.starting import follow_up_run
from clerkwork.runs.steps.base import Step
from clerkwork.runs.steps.decisions import Ask, AskAgain, QuestionMove, Read, WaitForReply
from clerkwork.runs.steps.questions.question_rules import Asking, declined, unanswered
from clerkwork.runs.steps.questions.reading import read_reply, shown_line


def _new_question_id() -> str:
    return f"q-{secrets.token_hex(6)}"


def _start_follow_up(tx: Transaction, new: lifecycle.NewRun, root: str) -> None:
    # A guest may have signed in since they typed the line.
    tx.lock(f"conversation:{new.row.conversation}")
    row = new.row._replace(principal=get_run(tx, root).principal)
    lifecycle.create_all(tx, [replace(new, row=row)])


class AskingStep(Step):
    _contract: Contract
    # The asker's own words, which come before the form's.
    _text = ""
    # Whether it asks about a model's typed answer.
    is_about_answer = False
    _has_looked_for_staff = False

    def move(self, move: QuestionMove) -> None:
        match move:
            case Ask():
                self._ask(move)
            case AskAgain(asked):
                self._open(replace(asked, opens=None), again=True)
            case Read():
                self.run.launch(self, lambda: self._read(move))
            case WaitForReply(question):
                self._wait_for_reply(question)

    def has_cleared_answer(self) -> bool:
        """False while guards check what the person last said, and if they have blocked it."""
        if (verdict := verdict_on_answer(self)) is None:
            return False
        if refusal := verdict.refusal:
            asked, id = self.log.all(QuestionAsked)[-1], _new_question_id()
            text = f"{refusal} {asked.question.text.removeprefix(f'{refusal} ')}"
            question = replace(asked.question, id=id, text=text, asked=self.run.now())
            self._open(replace(asked, opens=None, id=id, question=question))
        return not refusal

    def _ask(self, ask: Ask) -> None:
        run = self.run
        if run.history.started.is_unattended:
            raise Unanswered(f"This run is unattended, and `{self.name}` asks: {ask.question.text}")
        if not self._may_show(ask):
            return
        question = replace(
            ask.question,
            id=_new_question_id(),
            run=run.id,
            function=self.name,
            asked=run.now(),
            deadline=ask.until if ask.timeout is None else run.now() + ask.timeout,
        )
        if not self.log:
            self.record(StepStarted())
        form = ask.form and run.secrets.wrap(ask.form.snapshot())
        if ask.form:
            question = redacted_question(question, ask.form, form, run.secrets)
        self._open(
            QuestionAsked(
                id=question.id, purpose=ask.purpose, question=question, form=form, values=ask.values
            )
        )

    def _may_show(self, ask: Ask) -> bool:
        """If not yet, the step is advanced again."""
        run, question = self.run, ask.question
        if question.audience != PERSON or ask.purpose not in ("values", "approval"):
            return True
        is_unsure = run.history.may_be_with_staff and run.history.started.is_in_chat
        if is_unsure and not (self.log or self._has_looked_for_staff):
            run.launch(self, self._look_for_staff)
            return False
        return run.guards == () or has_passed(
            self, self._contract, question, self._text, is_answer=self.is_about_answer
        )

    async def _look_for_staff(self) -> None:
        if await self.run.read(holders.silences, self.run.row):
            raise Superseded("Staff had the conversation, so the person could not be asked.")
        self._has_looked_for_staff = True

    def _open(self, asked: QuestionAsked, *, again: bool = False) -> None:
        run, question = self.run, asked.question
        is_in_chat = question.audience == PERSON and run.history.started.is_in_chat

        def store(tx: Transaction) -> None:
            questions.open_question(tx, run.row, self.id, question, again=again)
            # The person's lines now go to staff, so nothing could answer it.
            if is_in_chat and holders.silences(tx, run.row):
                questions.close(tx, run.id, QuestionDeclined(id=question.id, cause="superseded"))

        self.record(asked)
        run.in_commit(store)
        self._wait_for_reply(question)

    async def _read(self, read: Read) -> None:
        run, event = self.run, await read_reply(self.run, read)
        self.record(event)
        if event.aside and read.answer.follow_up:
            message, asker = shown_line(run, read.answer), [run.id, self.id]
            new = follow_up_run(run.database, read.answer.follow_up, message, asker, event.language)
            run.in_commit(lambda tx: _start_follow_up(tx, new, run.row.root))

    def _wait_for_reply(self, question: Question) -> None:
        """After downtime, only the latest of what has come due still happens."""
        run = self.run
        if question.deadline is not None and run.wait_until(self, question.deadline):
            self._close(QuestionExpired(id=question.id))
        elif question.escalate_at is not None and run.wait_until(self, question.escalate_at):
            self._close(QuestionEscalated(id=question.id))
        elif due := sum(run.wait_until(self, time) for time in question.remind_at):
            run.in_commit(lambda tx: questions.remind(tx, run.id, question.id, due))

    def _close(self, closing: QuestionClosed) -> None:
        """This takes the same path as a reply, so the database picks the one winner."""
        self.run.in_commit(lambda tx: questions.close(tx, self.run.id, closing))

    def abandon(self) -> None:
        super().abandon()
        if asked := self.log.open_question:
            self._close(QuestionWithdrawn(id=asked.id))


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
        if not self.has_cleared_answer():
            return
        history = self.run.history
        locale, in_chat = history.locale(self.run.settings.locale), history.started.is_in_chat
        asking = Asking(self.log, locale, in_chat, self._timeout, self._audience)
        if self.is_from_code:
            asking = sparing_the_person(asking, self._contract, self.arguments)
        match self.log.last:
            case QuestionAsked(question=question):
                self.move(WaitForReply(question))
            case QuestionAnswered() | ReplyRead():
                after = asking.after_reply(self._contract)
                self._go_on(asking, after) if isinstance(after, Form) else self.move(after)
            case QuestionDeclined() as closing:
                raise declined(self.name, closing)
            case QuestionClosed():
                raise unanswered(self.log.all(QuestionAsked)[-1])
            case _:
                self._begin(asking)

    def _begin(self, asking: Asking) -> None:
        form = asking.form(self._contract, self.arguments, self._confirm)
        question = form.question
        if self._text and question and self._is_whole_value(question):
            question = replace(question, text=self._text, audience=self._audience)
            self.move(Ask(question, "values", form, timeout=self._timeout))
        else:
            self._go_on(asking, form)

    def _go_on(self, asking: Asking, form: Form) -> None:
        if ask := asking.next_question(form, "values", self._text):
            self.move(ask)
        else:
            self.complete(self._contract.wrap_secrets(form.values))

    def _is_whole_value(self, question: Question) -> bool:
        """Whether the asker's own words can stand in for the form's."""
        if len(question.path) != 1 or question.kind != "missing":
            return False
        return self._contract.fields[str(question.path[0])].get("type") != "array"
