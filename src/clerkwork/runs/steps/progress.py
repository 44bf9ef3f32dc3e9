"""Word of how a step is getting on, for whoever follows its run.

It is recorded, so that a reader in another process, or one who comes late, gets it too.
"""

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import replace

from clerkwork.errors import ClerkworkError
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import ProgressReported
from clerkwork.journal.queries.tables import get_run, post
from clerkwork.runs.steps.base import Step

LONGEST_TEXT = 500
# Each report costs a commit. After this many the pause between two grows, so an hour has 850.
_AT_ONCE, _PAUSE_PER_REPORT = 50, 0.01


def publish(step: Step, report: ProgressReported) -> None:
    """A stream follows one run's events, so a report from deeper down is posted to the root too."""
    run = step.run
    if run.closed or step.ended:
        return
    report.name = report.name or step.name
    report.step = step.id
    if run.row.lineage:
        copy = replace(report, step=f"{run.id}:{step.id}")
        run.in_commit(lambda tx: _post_to(tx, run.row.root, copy))
    if report.offset is None:
        run.record(report)


def _post_to(tx: Transaction, root_id: str, report: ProgressReported) -> None:
    if not (root := get_run(tx, root_id, lock=True)).ending:
        post(tx, root, report, wake=False)


class CallProgress:
    """One call's reports. Of those that come too quickly, only the latest is kept."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._count = 0
        self._new: deque[ProgressReported] = deque(maxlen=_AT_ONCE)
        # Those that wait to be screened for secrets.
        self._taken: list[ProgressReported] = []
        self._is_woken = False
        self._task: asyncio.Task[None] | None = None

    def report(self, text: str, completed: float | None, total: float | None) -> None:
        """A function's thread may call this, even after the loop has closed."""
        self._new.append(ProgressReported(text=text, completed=completed, total=total))
        if not self._is_woken:
            self._is_woken = True
            with suppress(RuntimeError):
                self._step.run.database.loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        self._is_woken = False
        if self._new and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._keep_publishing())

    async def _keep_publishing(self) -> None:
        run = self._step.run
        with suppress(ClerkworkError):
            while self._new and not (run.closed or self._step.ended):
                if self._count >= _AT_ONCE:
                    await asyncio.sleep(self._count * _PAUSE_PER_REPORT)
                self._take()
                await run.learn_secrets()
                self._publish()

    def flush(self) -> None:
        """For the end of an attempt, when the run has just learnt any new secrets."""
        if self._task:
            self._task.cancel()
        self._take()
        self._publish()

    def _take(self) -> None:
        self._taken += [self._new.popleft() for _ in range(len(self._new))]

    def _publish(self) -> None:
        reports, self._taken = self._taken[-max(_AT_ONCE - self._count, 1) :], []
        self._count += len(reports)
        for report in reports:
            report.text = self._step.run.secrets.redact_error(report.text)[:LONGEST_TEXT]
            publish(self._step, report)
