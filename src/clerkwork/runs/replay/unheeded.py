"""Calls that may have taken effect, though the code was given no result. It may well try again."""

import math
from typing import Any

from clerkwork.errors import Unanswered
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import (
    CancelRequested,
    QuestionAsked,
    RunCancelled,
    StepCompleted,
    StepFailed,
)
from clerkwork.journal.queries.tables import descendants, get_run, read_events, read_start
from clerkwork.journal.step_record import StepRecord, step_records

# How a call fails when nobody will say whether it happened, and when it did and has no result.
LEFT_IN_DOUBT, RESULT_MISSING = "LeftInDoubt", "ResultMissing"
# A child that ends in one of these ways may have left such a call behind.
_CUT_SHORT = (
    LEFT_IN_DOUBT,
    RESULT_MISSING,
    "Unanswered",
    "DeadlineExceeded",
    "RunCancelled",
    "Superseded",
)
_LATEST_CHILDREN = 10


class UnheededCalls:
    def __init__(self) -> None:
        self._calls: dict[str, list[StepRecord]] = {}
        self._children: dict[str, list[StepRecord]] = {}
        # The loop's orphaned tasks, and the steps that were open in them, each with its task.
        self.orphaned: set[str] = set()
        self._orphans: dict[str, dict[StepRecord, str]] = {}

    def add_if_orphaned(self, task: str, name: str, log: StepRecord) -> None:
        if self._is_orphaned(task):
            self._orphans.setdefault(name, {})[log] = task

    def _is_orphaned(self, task: str) -> bool:
        """A task's prefix begins with those of the tasks that made it."""
        return any(task[: at + 1] in self.orphaned for at, mark in enumerate(task) if mark == ".")

    def _orphans_called(self, name: str) -> list[StepRecord]:
        """The code may have gone back to waiting for some."""
        logs = self._orphans.get(name, {})
        return [log for log, task in logs.items() if log and self._is_orphaned(task)]

    def add(self, log: StepRecord) -> None:
        """The code stopped waiting for this step, or was told that it failed."""
        if log.kind == "call" and _may_have_happened(log):
            self._calls.setdefault(log.name, []).append(log)
        elif log.kind in ("child", "join") and log.child:
            failed = log.outcome
            if not isinstance(failed, StepFailed) or failed.error.type in _CUT_SHORT:
                self._children.setdefault(log.name, []).append(log)

    def children_like(self, name: str, arguments: Any = None) -> list[str]:
        """The ids of the latest such children of this name and, if given, these arguments."""
        logs = [
            log
            for log in (*self._children.get(name, ()), *self._orphans_called(name))
            if log.kind == "join" or arguments in (None, log.arguments)
        ]
        return [log.child for log in logs[-_LATEST_CHILDREN:] if log.child]

    def repeated_by(self, name: str, values: Any) -> StepRecord | None:
        if not (self._calls or self._orphans):
            return None
        for log in (*self._calls.get(name, ()), *self._orphans_called(name)):
            if values in (log.arguments, log.values) and _may_have_happened(log):
                return log
        return None

    def supersede(self, log: StepRecord) -> None:
        """A later call has given the code a result."""
        if not (self._calls or self._orphans):
            return
        orphans = self._orphans.get(log.name, {})
        is_heeded = not self._is_orphaned(orphans.get(log, ""))
        if is_heeded and (earlier := self.repeated_by(log.name, log.values)):
            orphans.pop(earlier, None)
            if earlier in self._calls.get(log.name, ()):
                self._calls[log.name].remove(earlier)


def left_behind_by(tx: Transaction, run_ids: list[str]) -> list[StepRecord]:
    """The calls in these runs and under them that were ever in doubt, or under way at a stop."""
    found = []
    for first in (get_run(tx, run_id) for run_id in run_ids):
        for run in (each for each in [first, *descendants(tx, first)] if not each.erased):
            recorded = read_events(tx, run.number, unseal=True)
            stops = [e.at for e in recorded if isinstance(e, CancelRequested | RunCancelled)]
            stop = min([*stops, read_start(tx, run).deadline or math.inf])
            for log in step_records(recorded).values():
                doubted = any(asked.purpose == "doubt" for asked in log.all(QuestionAsked))
                if doubted or not isinstance(log.outcome, StepCompleted) or log.outcome.at >= stop:
                    found.append(log)
    return [log for log in found if log.kind == "call"]


def _may_have_happened(log: StepRecord) -> bool:
    if isinstance(failed := log.outcome, StepFailed):
        unattended = failed.error.type == Unanswered.__name__ and log.is_attempted
        return unattended or failed.error.type in (LEFT_IN_DOUBT, RESULT_MISSING)
    return log.is_attempted
