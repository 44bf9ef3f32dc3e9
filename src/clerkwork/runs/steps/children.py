"""Steps that start a child run and wait for it."""

import hashlib
from collections.abc import Callable
from typing import Any

from clerkwork.contracts.python.codec import Exact, Kept
from clerkwork.errors import CallFailed, UsageError
from clerkwork.forms.reading.claims import Provenance
from clerkwork.journal import attributes
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import RunCancelled, RunCompleted, RunFailed, StepStarted
from clerkwork.journal.queries import cancelling, lifecycle
from clerkwork.journal.queries.tables import get_run, read_ending
from clerkwork.runs.failures import rebuild
from clerkwork.runs.guards.lookup import guards_code
from clerkwork.runs.programs import Target
from clerkwork.runs.starting import StartOptions, new_run
from clerkwork.runs.steps.base import Step

MAX_DEPTH = 100


class JoinStep(Step):
    """Ends as a child run does."""

    def __init__(self, kind: str, name: str, arguments: Any, child: str = "") -> None:
        super().__init__(kind, name, arguments)
        self._child = child

    def advance(self) -> None:
        if not self.log:
            self.record(StepStarted(child=self._child))
        if self.log.child in self.run.history.ended_children:
            self.run.launch(self, self._take_outcome)
        else:
            self.run.wait_for_mail(self, ("child", self.log.child))

    async def _take_outcome(self) -> None:
        self.complete(await self.run.read(_result_of, self.log.child or ""))


def _derived(seed: str, step: str) -> str:
    return hashlib.sha256(f"{seed}:{step}".encode()).hexdigest()


def _result_of(tx: Transaction, run_id: str) -> Any:
    run = get_run(tx, run_id)
    match None if run.erased else read_ending(tx, run, unseal=True):
        case RunCompleted(result=result, exact=exact):
            return Kept(result, exact)
        case RunFailed(error=error) | RunCancelled(error=error):
            raise rebuild(error)
    raise CallFailed("The child run's data has been erased.", "RunExpired")


def _create_child(tx: Transaction, new: lifecycle.NewRun) -> None:
    if new.started.under_conversation and new.row.principal:
        # A guest may have signed in since the turn began.
        new.row = new.row._replace(principal=get_run(tx, new.row.root).principal)
    lifecycle.create_all(tx, [new])


class SpawnStep(JoinStep):
    """Creates a child in the commit that records this step. Kind `start` does not wait for it."""

    def __init__(
        self,
        kind: str,
        target: Target,
        arguments: dict[str, Any],
        labels: attributes.Batch | None = None,
        trace: Callable[[], Provenance] | None = None,
        exact: Exact = None,
    ) -> None:
        super().__init__(kind, target.name, arguments)
        self._target = target
        # They differ from those that identify the step where a guard has replaced them.
        self.child_arguments = arguments
        self._labels = labels
        self._trace = trace
        self._exact = exact

    def advance(self) -> None:
        if not self.log:
            self._create()
        if self.kind == "start":
            self.complete(self.log.child)
        else:
            super().advance()

    def _create(self) -> None:
        run, started = self.run, self.run.history.started
        if len(run.row.ancestors) >= MAX_DEPTH:
            raise UsageError(
                f"Runs nest {MAX_DEPTH} deep at most. Use a loop in place of recursion."
            )
        self._child = "r-" + _derived(f"{run.id}/{started.seed}", self.id)[:19]
        options = StartOptions(
            id=self._child,
            attributes=self._labels,
            retention=0 if run.row.transient else "default",
            principal=run.principal,
            on_question=started.on_question or "ask",
            priority=run.row.priority,
            language=started.language,
            timezone=started.timezone,
        )
        # A model words its request anew each time.
        same = None if self._target.speaks_for_a_model else self.arguments
        follows = [*(started.follows or ()), *run.history.unheeded.children_like(self.name, same)]
        details = {
            "exact": self._exact,
            "repeats": started.repeats,
            "follows": follows or None,
            "guessed_language": run.history.guessed_language,
            "under_conversation": started.is_in_chat,
            "under_guards": guards_code(run),
            "sources": self._trace().sources if self._trace else None,
        }
        new = new_run(
            run.database,
            self._target,
            self.child_arguments,
            options,
            parent=run.row,
            needs=self.name if run.is_listed(self._target) else run.row.needs,
            seed=_derived(started.seed, self.id)[:24],
            details=details,
        )
        self.record(StepStarted(child=self._child))
        run.history.has_children = True
        run.in_commit(lambda tx: _create_child(tx, new))
        self.claimed()

    @property
    def outlasts_timeouts(self) -> bool:
        return self.kind == "child" and self.log.has_begun and not self.ended

    def time_out(self) -> None:
        self._stop_child()

    def abandon(self) -> None:
        super().abandon()
        self._stop_child()

    def _stop_child(self) -> None:
        if self.kind == "child" and (child := self.log.child):
            reason = "Its parent no longer waits for it."
            self.run.in_commit(lambda tx: cancelling.request(tx, child, reason, settle=True))

    def claimed(self) -> None:
        child = self.log.child
        # A dry replay may be looking for the code of an ended child's own children.
        if child and (self.run.closed or child not in self.run.history.ended_children):
            self.run.remember_child(child, self._target)
