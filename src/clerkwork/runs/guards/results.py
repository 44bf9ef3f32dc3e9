"""Guards on what a call returns or raises."""

from dataclasses import replace
from typing import Any

from clerkwork.contracts.python.codec import Kept
from clerkwork.errors import CallFailed
from clerkwork.journal.encoding import dumps
from clerkwork.journal.events import CallExpanded, StepCompleted, StepFailed, Values
from clerkwork.runs.guards.checking import (
    Check,
    Verdict,
    as_json,
    knows_guards,
    verdict_on,
)
from clerkwork.runs.guards.holding import Held, held_for, hold
from clerkwork.runs.guards.lookup import standing_at
from clerkwork.runs.replay.unheeded import LEFT_IN_DOUBT
from clerkwork.runs.steps.base import Step
from clerkwork.secrets.wrap import masked

# These end a call in Clerkwork's own words, which the model must get as they are.
_STOPS = {
    *("RunCancelled", "Superseded", "Unanswered", LEFT_IN_DOUBT),
    *("Blocked", "Declined", "ApprovalRefused"),
}


class GuardedResult(Step):
    """It completes only with what its guards have let through."""

    def advance(self) -> None:
        if not self.waits_for_guards():
            super().advance()  # type: ignore[safe-super]

    def waits_for_guards(self) -> bool:
        """If so, they see to the rest of the step."""
        if self.run.guards is None:
            return not knows_guards(self)
        if held := self.run.history.held and held_for(self):
            self._release(held)
        return bool(held)

    def end_with(self, outcome: StepCompleted) -> None:
        if self.run.history.guards_ran:
            outcome.by_guard = self._has_replaced_values()
        is_guarded = self.run.guards and standing_at(self.run, "result", self.name)
        if not is_guarded or isinstance(outcome, CallExpanded):
            super().end_with(outcome)
            return
        result = outcome.result.plain if type(outcome.result) is Kept else outcome.result
        hold(self, replace(outcome, result=self.storable(result)))

    def fail(self, error: BaseException) -> None:
        """The text of an error comes from outside, and goes to the model, as a result does."""
        is_guarded = self.may_have_run and standing_at(self.run, "result", self.name)
        failure = self.run.describe(error) if is_guarded and not held_for(self) else None
        if failure and failure.type not in _STOPS:
            hold(self, StepFailed(error=failure))
        else:
            super().fail(error)

    @property
    def may_have_run(self) -> bool:
        return self.log.has_begun

    def _has_replaced_values(self) -> bool:
        """A call that takes several steps is guarded in the first or the second of them."""
        recorded = self.run.history.guards_ran
        steps = (recorded.get(id, ()) for id in (self.id, f"{self.id}.1", f"{self.id}.2"))
        return any(ran.on == "call" and ran.status == "replaced" for each in steps for ran in each)

    def _release(self, held: Held) -> None:
        match held.outcome:
            case StepCompleted() as done if verdict := self._verdict(
                held, done.result, done.values
            ):
                withheld = f"The call was made, but its result is withheld. {verdict.refusal}"
                done.blocked = verdict.refusal is not None
                done.result = withheld if done.blocked else verdict.value
                super().end_with(done)
            case StepFailed(error=(kind, message)) if verdict := self._verdict(held, message):
                withheld = f"The text of its error is withheld. {verdict.refusal}"
                text = withheld if verdict.refusal else masked(verdict.value)
                super().fail(CallFailed(text if isinstance(text, str) else dumps(text), kind))

    def _verdict(self, held: Held, value: Any, used: Values | None = None) -> Verdict | None:
        values, is_error = (
            used or self.log.values or self.arguments,
            type(held.outcome) is StepFailed,
        )
        check = Check(
            "result", held.subject, value, self.name, values, accept=as_json, is_error=is_error
        )
        return verdict_on(self, standing_at(self.run, "result", self.name), check)
