"""How a run's code comes to an end: it returns, raises or renews, is cancelled, or runs out of time."""

import logging
from typing import Protocol

from clerkwork.contracts.python.codec import Kept
from clerkwork.errors import (
    ApprovalRefused,
    CallFailed,
    ClerkworkError,
    DeadlineExceeded,
    Declined,
    JournalError,
    UsageError,
)
from clerkwork.journal.events import (
    Failure,
    QuestionAsked,
    RunCancelled,
    RunCompleted,
    RunEnded,
    RunFailed,
    RunRenewed,
    RunStopping,
    StepAttempted,
)
from clerkwork.journal.queries import cancelling
from clerkwork.runs.programs import Target
from clerkwork.runs.replay.replayer import Replay
from clerkwork.runs.steps.base import Step
from clerkwork.runs.steps.host import StepHost
from clerkwork.runs.steps.runner import Renewal, StepRunner
from clerkwork.runs.worker.in_flight import WorkInFlight, WorkListener

# How long a call that must not be cut off may go on past a cancel or a deadline.
GRACE = 5.0

_OVERDUE = Failure(DeadlineExceeded.__name__, "The run passed its deadline.")
# Nothing is lost when a task that waits for one of these is left behind.
_MERE_WAITS = ("sleep", "timer", "receive", "join")


class EndingRun(StepHost, WorkListener, Protocol):
    target: Target


class Ending:
    """Stops the code of one history, and records how it ended."""

    def __init__(
        self, run: EndingRun, replay: Replay, steps: StepRunner, in_flight: WorkInFlight
    ) -> None:
        self._run = run
        self._history = run.history
        self._replay = replay
        self._steps = steps
        self._in_flight = in_flight
        self.event: RunEnded | RunRenewed | None = None
        # Steps whose intent was being written when the cancel came. Their work never began.
        self.forestalled: list[Step] = []
        self._children_cancelled = False

    def close(self) -> None:
        del self._run, self._steps

    @property
    def stops_at(self) -> float | None:
        """When the code is to be stopped, or was to be. None once that has happened."""
        history = self._history
        if history.stopping:
            return None
        return history.cancel.at if history.cancel else history.started.deadline

    @property
    def next_check(self) -> float | None:
        """When to look again, if nothing else happens."""
        when = self.stops_at
        if when is None or not self._must_stop():
            return when
        if self._in_flight:
            return when + GRACE if self._run.now() < when + GRACE else None
        return None if self._is_settling else when

    @property
    def is_near(self) -> bool:
        history = self._history
        if history.cancel is None and history.started.deadline is None:
            return self._replay.main.done() and self._replay.has_ended
        return self._must_stop() or self._replay.has_ended

    def _must_stop(self) -> bool:
        when = self.stops_at
        return when is not None and (self._history.cancel is not None or self._run.now() >= when)

    def waits_for(self, step: Step) -> bool:
        """Whether the step has to reach an outcome even if the code no longer waits for it.

        Otherwise whoever started this run would take its failure to mean that nothing happened.
        Only a person's cancel leaves a call in doubt.
        """
        cancel = self._history.cancel
        if cancel and (not cancel.settle or step in self.forestalled):
            return False
        # A workflow waits for its children as it cleans up.
        for_child = step.kind == "child" and self._run.row.kind != "workflow" and self._must_stop()
        if for_child:
            return step.outlasts_timeouts
        return step.is_unsettled or self._is_left_in_doubt(step)

    def _is_left_in_doubt(self, step: Step) -> bool:
        """Whether the code has returned, while a call that it left running waits for the operator."""
        if step.ended or step.outcome.cancelled() or not self._replay.main.done():
            return False
        is_doubted = any(asked.purpose == "doubt" for asked in step.log.all(QuestionAsked))
        return is_doubted and self._replay.error is None and not self._history.stopping

    @property
    def _is_settling(self) -> bool:
        return any(map(self.waits_for, self._replay.open.values()))

    def holds_steps_back(self) -> bool:
        """End or stop the code if it is time to, once the calls that must not be cut off are over."""
        if not self.is_near:
            return False
        for step in self._in_flight:
            if self._is_to_be_cut_off(step):
                self._in_flight.cut_off(step, self._run)
        if self._in_flight or (self._replay.open and self._is_settling):
            if self._must_stop():
                self._cancel_children()
            return True
        if self._replay.has_ended or self._run.row.kind != "workflow":
            self._end()
            return True
        self._stop()
        return self.holds_steps_back()

    def _is_to_be_cut_off(self, step: Step) -> bool:
        if step.disposable:
            return not self.waits_for(step)
        if (when := self.stops_at) is None or self._run.now() < when + GRACE:
            return False
        # An attempt that began later is the operator's `retry`.
        attempt = step.log.latest(StepAttempted)
        return attempt is None or attempt.at < when or not self.waits_for(step)

    def _reason_to_stop(self) -> Failure | None:
        if stopping := self._history.stopping:
            return stopping.error
        if (cancel := self._history.cancel) and not (cancel.settle and self._replay.has_ended):
            return Failure(cancel.error_type, cancel.reason)
        return None if self._replay.has_ended else _OVERDUE

    def _stop(self) -> None:
        """Cancel a workflow's tasks, at a place among its outcomes that every replay finds again."""
        run, history = self._run, self._history
        history.stopping = run.record(RunStopping(error=self._reason_to_stop() or _OVERDUE))
        history.outcomes.append(history.stopping)
        self._cancel_children()
        self._fail_forestalled()
        self._replay.catch_up()

    def _fail_forestalled(self) -> None:
        while self.forestalled:
            step, why = self.forestalled.pop(), "The run was cancelled before this began."
            if step.id in self._history.held:
                why = "This was carried out, but the run was cancelled before its guards had run."
            step.fail(CallFailed(why, "RunCancelled"))

    def _cancel_children(self) -> None:
        """A cancel has reached them already."""
        if self._history.cancel or self._children_cancelled:
            return
        self._children_cancelled = True
        row, reason = self._run.row, "Its parent passed its deadline."
        self._run.in_commit(lambda tx: cancelling.request_for_children(tx, row, reason))

    def _end(self) -> None:
        self._fail_forestalled()
        unfinished = [step for step in self._replay.open.values() if not step.ended]
        for step in unfinished:
            step.abandon()
        if reason := self._reason_to_stop():
            self._end_stopped(reason)
            return
        error = self._replay.error
        if error is None or isinstance(error, Renewal):
            try:
                self._check_all_ran(unfinished)
                self.event = self._run.record(self._success(error))
                return
            except JournalError:
                raise
            except ClerkworkError as refusal:
                error = refusal
        declined = isinstance(error, Declined) and not isinstance(error, ApprovalRefused)
        ending = RunCancelled if declined else RunFailed
        self.event = self._run.record(ending(error=self._run.describe(error)))

    def _success(self, renewal: Renewal | None) -> RunCompleted | RunRenewed:
        run = self._run
        if renewal:
            values = run.secrets.wrap_fields(renewal.arguments.plain)
            return self._history.next_renewal(values, renewal.arguments.exact, run.last_seq)
        if unread := [topic for topic, queue in self._history.messages.items() if queue]:
            logging.getLogger("clerkwork").warning(
                "Run %s ends with unread messages on %s.", run.id, run.secrets.mask(repr(unread))
            )
        # An agent's answer is made of what its model saw, which was redacted then.
        wrap = run.secrets.wrap_quotes if run.target.speaks_for_a_model else run.secrets.wrap
        kept = result if type(result := self._replay.result) is Kept else Kept(result)
        return RunCompleted(result=wrap(kept.plain), exact=kept.exact)

    def _check_all_ran(self, unfinished: list[Step]) -> None:
        for step in self._steps.unawaited() or filter(_is_left_behind, unfinished):
            raise UsageError(
                f"The workflow ended before step {step.id}, {step.title}, had run. "
                "Await every step, or cancel the task that holds it."
            )
        if self._replay.loop.forgotten:
            self._replay.loop.refuse_forgotten()

    def _end_stopped(self, reason: Failure) -> None:
        run, notes = self._run, [reason.message]
        if reason is _OVERDUE and not self._history.stopping:
            self._cancel_children()
        for step in self._replay.open.values():
            if not step.disposable and step.log.has_begun and not step.log.outcome:
                notes.append(f"Check whether `{step.name}` took effect.")
        if self._history.stopping and isinstance(error := self._replay.error, Exception):
            notes.append(f"Its cleanup failed. {run.describe(error).message}")
        ending = RunFailed if reason.type == _OVERDUE.type else RunCancelled
        self.event = run.record(ending(error=Failure(reason.type, " ".join(notes).strip())))


def _is_left_behind(step: Step) -> bool:
    return not _has_run(step) and not step.outcome.cancelled()


def _has_run(step: Step) -> bool:
    if step.kind == "call":
        return step.log.has_begun
    return bool(step.log) or step.kind in _MERE_WAITS
