"""The code that runs need, and loading a run against it."""

import asyncio
import contextvars
import logging
from collections.abc import Callable

from clerkwork.errors import JournalError, RunStalled
from clerkwork.journal.database import Database
from clerkwork.journal.events import Event, RunEnded, RunRenewed, RunStarted, StepStarted
from clerkwork.journal.privacy import shared_secrets
from clerkwork.journal.queries.histories import end_of_history_with, read_history
from clerkwork.journal.queries.questions import calls_in_doubt_beside
from clerkwork.journal.queries.state import unfinished_page
from clerkwork.journal.queries.tables import LAST_SEQ, RunRow, get_run
from clerkwork.journal.step_record import StepRecord
from clerkwork.runs.guards.lookup import find_added_guards
from clerkwork.runs.programs import Target
from clerkwork.runs.replay.unheeded import left_behind_by
from clerkwork.runs.steps.host import RunSettings
from clerkwork.runs.worker.active_run import ActiveRun
from clerkwork.runs.worker.threads import Threads

_REMEMBERED_CHILDREN = 200_000


class Registry:
    """On its own it can replay a run without executing it. `Worker` adds the rest."""

    def __init__(self, database: Database, targets: dict[str, Target]) -> None:
        self.database = database
        self.targets = targets
        self.settings = RunSettings()
        self.threads = Threads()
        self.context = contextvars.copy_context()
        self.draining = False
        self._child_targets: dict[str, Target] = {}
        self._turns: list[Callable[[], None]] = []
        self._searches: dict[tuple[str, int], asyncio.Task[None]] = {}

    def released(self, active: ActiveRun, ending: RunEnded | None) -> None:
        """A dry replay holds nothing."""

    def stalled(self, active: ActiveRun, problem: str) -> None:
        """A dry replay raises instead."""

    def soon(self, turn: Callable[[], None]) -> None:
        """Like `call_soon`, with one callback of the event loop for all the runs that are ready."""
        if not self._turns:
            self.database.loop.call_soon(self.database.commit_after, self._take_turns)
        self._turns.append(turn)

    def _take_turns(self) -> None:
        turns, self._turns = self._turns, []
        for turn in turns:
            try:
                turn()
            except Exception:
                logging.getLogger("clerkwork").exception("A run's turn failed.")

    def remember_child(self, run_id: str, target: Target) -> None:
        """Remember the code of a child run, if nobody listed it."""
        if self.targets.get(target.name) is not target:
            if len(self._child_targets) > _REMEMBERED_CHILDREN:
                self._child_targets.clear()
            self._child_targets[run_id] = target

    async def load(self, row: RunRow, until: int = LAST_SEQ) -> ActiveRun:
        target = await self.target_of(row)
        try:
            recorded, sealed = await self.database.read(read_history, row.number, until)
            alone = not (row.lineage or row.conversation or any(map(_reaches_further, recorded)))
            shared = None if alone else await shared_secrets.of_run(self.database, row)
            doubts = await self._doubts_elsewhere(row, target, recorded[0])
            active = ActiveRun(self, row, recorded, target, sealed=sealed, shared=shared)
            for log in doubts:
                active.history.unheeded.add(log)
            await find_added_guards(active)
            return active
        except (LookupError, TypeError, ValueError):
            raise JournalError("An event of this run is damaged. Restore a backup.") from None

    async def _doubts_elsewhere(
        self, row: RunRow, target: Target, first: Event
    ) -> list[StepRecord]:
        """Calls that it must not repeat unasked. No run that has any is held from its start."""
        found = []
        if row.conversation or (row.lineage and target.speaks_for_a_model):
            found += await self.database.read(calls_in_doubt_beside, row)
        if isinstance(first, RunStarted) and first.follows:
            found += await self.database.read(left_behind_by, first.follows)
        return found

    async def dry_replay(self, row: RunRow, until: int = LAST_SEQ) -> None:
        """Replay a run, executing and writing nothing. Raises `RunStalled` if the code differs."""
        active = await self.load(row, until)
        done: asyncio.Future[None] = self.database.loop.create_future()

        def outside_any_task() -> None:
            try:
                active.dry_replay()
                done.set_result(None)
            except Exception as error:
                done.set_exception(error)

        self.database.loop.call_soon(outside_any_task)
        await done

    async def check_all(self) -> dict[str, str]:
        """Replay every unfinished run, and give the problem of each that would stall."""
        problems, after = {}, 0
        while rows := await self.database.read(unfinished_page, after):
            after = rows[-1].number
            for row in rows:
                try:
                    await self.dry_replay(row)
                except (RunStalled, JournalError) as error:
                    problems[row.id] = str(error)
        return problems

    async def target_of(self, row: RunRow) -> Target:
        known = self._child_targets
        if row.id not in known and row.needs == row.name and row.name in self.targets:
            return self.targets[row.name]
        if row.id not in known and (parent := row.parent):
            await self._search(await self.database.read(get_run, parent), row.id)
        if target := known.get(row.id):
            return target
        raise RunStalled(f"There is no function, workflow or agent `{row.name}`. Put it back.")

    async def _search(self, parent: RunRow, child: str) -> None:
        """Only the parent's code knows this target. One replay of it serves all its children."""
        until = await self.database.read(end_of_history_with, parent.number, child)
        if child in self._child_targets:
            return
        if (key := (parent.id, until)) not in self._searches:
            self._searches[key] = search = asyncio.create_task(self.dry_replay(parent, until))
            search.add_done_callback(lambda _: self._searches.pop(key))
        try:
            await asyncio.shield(self._searches[key])
        except RunStalled:
            # Code may have changed freely since a renewal, so long as it still starts the child.
            if until == LAST_SEQ or child not in self._child_targets:
                raise


def _reaches_further(event: Event) -> bool:
    """Whether the run may meet secrets that are not in the events that it replays."""
    if type(event) is StepStarted:
        return event.child is not None
    return type(event) is RunRenewed or (type(event) is RunStarted and event.fork_of is not None)
