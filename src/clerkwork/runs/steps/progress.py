"""Word of how a step is getting on, for whoever follows its run.

It is recorded, so that a reader in another process, or one who comes late, gets it too.
"""

import asyncio
from dataclasses import replace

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
        self._latest: ProgressReported | None = None
        self._pause: asyncio.TimerHandle | None = None

    def report(self, text: str, completed: float | None, total: float | None) -> None:
        """A function's thread may call this."""
        loop = self._step.run.database.loop
        report = ProgressReported(text=text, completed=completed, total=total)
        if asyncio._get_running_loop() is loop:
            self._take(report)
        elif not loop.is_closed():
            loop.call_soon_threadsafe(self._take, report)

    def _take(self, report: ProgressReported) -> None:
        self._latest = report
        if self._pause is None:
            self.flush()

    def flush(self) -> None:
        if self._pause:
            self._pause.cancel()
        report, self._latest, self._pause = self._latest, None, None
        if report is None:
            return
        run = self._step.run
        report.text = run.secrets.redact_text(report.text)[:LONGEST_TEXT]
        publish(self._step, report)
        self._count += 1
        if self._count >= _AT_ONCE:
            self._pause = run.database.loop.call_later(self._count * _PAUSE_PER_REPORT, self.flush)
