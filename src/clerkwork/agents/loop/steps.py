"""The steps by which an agent carries out what its model asks for."""

from collections.abc import Callable
from typing import Any

from clerkwork.errors import CallFailed
from clerkwork.journal.events import (
    QuestionWithdrawn,
    StepCompleted,
)
from clerkwork.journal.queries import questions
from clerkwork.journal.step_record import StepRecord
from clerkwork.runs.guards.calls import GuardedCall, GuardedChild
from clerkwork.runs.guards.results import GuardedResult
from clerkwork.runs.steps.base import Step
from clerkwork.runs.steps.calling.later_messages import CallInChat, WaitsForMessages
from clerkwork.runs.steps.children import JoinStep


class _RedactedStep(GuardedResult):
    """A step whose result only a model will read, so that what `redact` removes is not kept."""

    keeps_exact = False

    def storable(self, result: Any) -> Any:
        return self.run.secrets.redact_value(result)


class FunctionCallStep(_RedactedStep, GuardedCall, CallInChat):
    pass


class CompositeCall(WaitsForMessages, GuardedCall):
    """The first step of a composite function, which settles its values."""

    def end_with(self, outcome: StepCompleted) -> None:
        if self._function.idempotent or not self.must_wait():
            super().end_with(outcome)


class WorkflowCall(WaitsForMessages, GuardedChild):
    def advance(self) -> None:
        if self._target.kind == "agent" or not self.must_wait():
            super().advance()


class ChildCall(_RedactedStep, WorkflowCall):
    def complete(self, result: Any = None) -> None:
        # What a sub-agent says is a model's words, and so no evidence for a stated value.
        by_model = self._target.kind == "agent"
        self.end_with(StepCompleted(result=result, values=self.replaced_values, by_model=by_model))


class InstantStep(Step):
    """Ends at once, with what `decide` returns or raises. It shares its neighbours' commit."""

    def __init__(
        self, kind: str, name: str, decide: Callable[[], Any], arguments: Any = None
    ) -> None:
        super().__init__(kind, name, arguments)
        self._decide = decide

    def advance(self) -> None:
        self.complete(self._decide())

    def storable(self, result: Any) -> Any:
        return self.run.secrets.wrap_quotes(result)


class CompoundStep(_RedactedStep):
    """The outcome of several steps that stand for one call."""

    def __init__(self, kind: str, name: str, arguments: Any, outcome: StepCompleted | Exception):
        super().__init__(kind, name, arguments)
        self._outcome = outcome

    @property
    def may_have_run(self) -> bool:
        return True

    def advance(self) -> None:
        if self.waits_for_guards():
            return
        if isinstance(self._outcome, Exception):
            self.fail(self._outcome)
        else:
            self.end_with(self._outcome)


class RecordedStep(_RedactedStep, JoinStep):
    """A step taken from the journal as it is. If it has not ended, its function has gone."""

    def __init__(self, recorded: StepRecord) -> None:
        super().__init__(*recorded.identity)

    def complete(self, result: Any = None) -> None:
        # Only a child ends this way, and it may have been a sub-agent.
        self.end_with(StepCompleted(result=result, by_model=True))

    def advance(self) -> None:
        if self.waits_for_guards():
            return
        if self.log.child:
            super().advance()
            return
        if asked := self.log.open_question:
            closing = QuestionWithdrawn(id=asked.id)
            self.run.in_commit(lambda tx: questions.close(tx, self.run.id, closing))
        fate = "Whether it took effect is not known." if self.log.has_begun else "It was not run."
        raise CallFailed(f"`{self.name}` is no longer available. {fate}", "NotFound")
