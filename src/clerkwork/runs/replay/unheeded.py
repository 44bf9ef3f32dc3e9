"""Calls that may have taken effect, though the code was given no result. It may well try again."""

from typing import Any

from clerkwork.errors import Unanswered
from clerkwork.journal.events import StepFailed
from clerkwork.journal.step_record import StepRecord

# How a call fails when nobody will say whether it happened, and when it did and has no result.
LEFT_IN_DOUBT, RESULT_MISSING = "LeftInDoubt", "ResultMissing"


class UnheededCalls:
    def __init__(self) -> None:
        self._calls: dict[str, list[StepRecord]] = {}

    def add(self, log: StepRecord) -> None:
        """The code stopped waiting for this step, or was told that it failed."""
        if log.kind == "call" and _may_have_happened(log):
            self._calls.setdefault(log.name, []).append(log)

    def repeated_by(self, name: str, values: Any) -> StepRecord | None:
        for log in self._calls.get(name, ()):
            if values in (log.arguments, log.values) and _may_have_happened(log):
                return log
        return None

    def supersede(self, log: StepRecord) -> None:
        """A later call has given the code a result."""
        if self._calls and (earlier := self.repeated_by(log.name, log.values)):
            self._calls[log.name].remove(earlier)


def _may_have_happened(log: StepRecord) -> bool:
    if isinstance(failed := log.outcome, StepFailed):
        unattended = failed.error.type == Unanswered.__name__ and log.is_attempted
        return unattended or failed.error.type in (LEFT_IN_DOUBT, RESULT_MISSING)
    return log.is_attempted
