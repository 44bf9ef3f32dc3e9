"""The steps by which an agent carries out what its model asks for."""

from collections.abc import Callable
from typing import Any

from clerkwork.errors import CallFailed
from clerkwork.journal import events
from clerkwork.journal.events import Event
from clerkwork.journal.queries import questions
from clerkwork.runs.steps.base import Step
from clerkwork.runs.steps.calls import CallStep
from clerkwork.runs.steps.children import JoinStep, SpawnStep
from clerkwork.secrets.redact import redact_error, redact_value


class _RedactedStep(Step):
    """A step whose result and errors a model will read. They are cleaned before they are stored."""

    def record(self, type: str, **data: Any) -> None:
        redact = self.run.host.redact
        if "result" in data and not data.get("expands"):
            data["result"] = redact_value(data["result"], redact)
        if error := data.get("error"):
            data["error"] = error | {"message": redact_error(error["message"], redact)}
        super().record(type, **data)


class FunctionCall(_RedactedStep, CallStep):
    pass


class ChildCall(_RedactedStep, SpawnStep):
    def complete(self, result: Any = None, **data: Any) -> None:
        # What a sub-agent says is a model's words, and so no evidence for a stated value.
        by_model = {"by_model": True} if self._target.kind == "agent" else {}
        super().complete(result, **data, **by_model)


class InstantStep(Step):
    """Ends at once, with what `decide` returns or raises. It shares its neighbours' commit."""

    def __init__(
        self, kind: str, name: str, decide: Callable[[], Any], arguments: Any = None
    ) -> None:
        super().__init__(kind, name, arguments)
        self._decide = decide

    def advance(self) -> None:
        self.complete(self._decide())


class CompoundStep(_RedactedStep):
    """The outcome of several steps that stand for one call."""

    def __init__(self, kind: str, name: str, arguments: Any, outcome: dict[str, Any] | Exception):
        super().__init__(kind, name, arguments)
        self._outcome = outcome

    def advance(self) -> None:
        if isinstance(self._outcome, Exception):
            self.fail(self._outcome)
        else:
            self.complete(**self._outcome)


class RecordedStep(_RedactedStep, JoinStep):
    """A step taken from the journal as it is. If it has not ended, its function has gone."""

    def __init__(self, first: Event) -> None:
        super().__init__(first.data["kind"], first.data["name"], first.data.get("arguments"))

    def complete(self, result: Any = None, **data: Any) -> None:
        # Only a child ends this way, and it may have been a sub-agent.
        super().complete(result, **data, by_model=True)

    def advance(self) -> None:
        if "child" in self.log[0].data:
            super().advance()
            return
        if (last := self.log[-1]).type == events.QUESTION_ASKED:
            closing = self.run.id, last.data["id"], events.QUESTION_WITHDRAWN
            self.run.in_commit(lambda tx: questions.close(tx, *closing, {}))
        begun = any("attempt" in event.data for event in self.log)
        fate = "Whether it took effect is not known." if begun else "It was not run."
        raise CallFailed(f"`{self.name}` is no longer available. {fate}", "NotFound")
