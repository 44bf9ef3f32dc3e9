"""A form: values on their way to satisfying a contract."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.values import Path, jsonable, revealed, with_value, without_value
from clerkwork.errors import UsageError
from clerkwork.forms.phrasing import confirmation, question_for
from clerkwork.forms.question import Question
from clerkwork.forms.replies import Unusable, interpret

_AGREEMENT = Question("confirm", "", schema={"type": "boolean"})


class Form:
    """Asks for what is missing or wrong. Immutable: `answer` returns a new form.

    `confirm` lists values that nobody has vouched for; each is put to the person.
    """

    def __init__(
        self,
        contract: Contract,
        values: Mapping[str, Any] | None = None,
        *,
        confirm: Iterable[Path] = (),
    ) -> None:
        self.contract = contract
        self.values: dict[str, Any] = revealed(jsonable(values or {}))
        self._unconfirmed = tuple(confirm)
        self._trouble: tuple[Path, str] | None = None

    @cached_property
    def questions(self) -> tuple[Question, ...]:
        """Every question that can be asked now, one for each field at most."""
        violations = self.contract.violations(self.values)
        asked = [question_for(self.contract, v, self.values) for v in violations if not v.rule]
        asked += [confirmation(self.contract, path, self.values) for path in self._unconfirmed]
        asked = asked or [question_for(self.contract, v, self.values) for v in violations]
        by_path: dict[Path, Question] = {}
        for question in asked:
            by_path.setdefault(question.path, question)
        if self._trouble and (path := self._trouble[0]) in by_path:
            by_path[path] = by_path[path].again(self._trouble[1])
        return tuple(by_path.values())

    @property
    def question(self) -> Question | None:
        """The next question, or None once the values are valid."""
        return self.questions[0] if self.questions else None

    def answer(self, reply: Any, to: Question | None = None) -> "Form":
        """Apply a reply to the next question, or to another of `questions`."""
        if (question := to or self.question) is None:
            raise UsageError("This form is complete. Read its `values`.")
        try:
            values = self._applied(question, revealed(jsonable(reply)))
        except Unusable as trouble:
            form = Form(self.contract, self.values, confirm=self._unconfirmed)
            form._trouble = question.path, str(trouble)
            return form
        unconfirmed = (path for path in self._unconfirmed if path != question.path)
        return Form(self.contract, values, confirm=unconfirmed)

    def _applied(self, question: Question, reply: Any) -> Any:
        if question.kind == "confirm":
            with suppress(Unusable):
                if (agrees := interpret(_AGREEMENT, reply)) is True:
                    return self.values
                if agrees is False:
                    return without_value(self.values, question.path)
        value = interpret(question, reply)
        if question.kind == "choose":
            dropped = set(question.choices) - {value}
            return {key: item for key, item in self.values.items() if key not in dropped}
        if question.path[0] not in self.contract.fields:
            return without_value(self.values, question.path) if value else self.values
        return with_value(self.values, question.path, value)

    def snapshot(self) -> dict[str, Any]:
        """The form as JSON, with secrets wrapped. Runs store it, so `resume` must always read it."""
        confirm = [list(path) for path in self._unconfirmed]
        return {"values": self.contract.concealed(self.values), "confirm": confirm}

    @classmethod
    def resume(cls, contract: Contract, snapshot: Mapping[str, Any]) -> "Form":
        """Go on from a snapshot, under a contract that may have changed since."""
        return cls(contract, snapshot["values"], confirm=map(tuple, snapshot["confirm"]))
