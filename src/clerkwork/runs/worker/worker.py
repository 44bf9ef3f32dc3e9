"""The worker: claims runs that have work, and holds each until it ends or waits."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from itertools import filterfalse
from typing import Any

from clerkwork.errors import (
    ClerkworkError,
    JournalError,
    JournalUnavailable,
    RunStalled,
    UsageError,
)
from clerkwork.journal.database import Database, Transaction, settle
from clerkwork.journal.events import RunEnded, StepCompleted, StepFailed
from clerkwork.journal.privacy import shared_secrets
from clerkwork.journal.queries import leases, lifecycle, permits
from clerkwork.journal.queries.leases import Scope
from clerkwork.journal.queries.lifecycle import NewRun
from clerkwork.journal.queries.tables import RunRow, get_run
from clerkwork.runs.programs import Program, Target
from clerkwork.runs.worker.active_run import ActiveRun
from clerkwork.runs.worker.ending import GRACE
from clerkwork.runs.worker.heartbeat import Heartbeat
from clerkwork.runs.worker.registry import Registry
from clerkwork.runs.worker.writer import PendingCreate

# How often an idle worker looks for dead neighbours.
ROUND = 0.25

log = logging.getLogger("clerkwork")


class Worker(Registry):
    takes_at_start = True

    def __init__(
        self,
        database: Database,
        targets: dict[str, Target],
        *,
        on_ended: Callable[[ActiveRun, RunEnded], None],
        concurrency: int,
        lease: float,
        trees: list[str] | None = None,
    ) -> None:
        super().__init__(database, targets)
        self._on_ended = on_ended
        if type(concurrency) is not int or concurrency < 1 or not lease > 0:
            raise UsageError("`concurrency` is a whole number from 1 up, and `lease` is above 0.")
        self._concurrency = concurrency
        self._lease = lease
        # If set, only these runs and their descendants are taken.
        self._trees = trees
        self._held: dict[int, ActiveRun] = {}
        self._releases: dict[ActiveRun, list[asyncio.Future[None]]] = {}
        self._gave_up_on: set[str] = set()
        self._arriving = 0
        self._backlog = False
        self._changed = asyncio.Event()
        # Awaited on every round, for schedules and notices.
        self.periodic_tasks: list[Callable[[], Awaitable[None]]] = []
        self._spawned: set[asyncio.Task[None]] = set()

    @property
    def _scope(self) -> Scope:
        return Scope(list(self.targets), self._trees)

    async def start(self) -> None:
        if self.database.sealer.is_set_up and not self.database.sealer.can_make_key:
            self.database.sealer.check()
        await self._register()
        await self._heartbeat.dismiss_dead_workers()
        await self.database.write(leases.revive, self._scope)
        self.database.on_work = self._changed.set
        self._poll_task = asyncio.create_task(self._poll())

    async def _register(self) -> None:
        heartbeat = Heartbeat(self.database, self._lease, lambda: self.spawn(self._start_over()))
        await heartbeat.enter()
        self._heartbeat = heartbeat

    async def _start_over(self) -> None:
        """The others took this worker for dead. Its runs are theirs, and it needs a new name."""
        log.warning("This worker lost its lease, and others have taken over its runs.")
        for active in list(self._held.values()):
            active.lost()
        await self._heartbeat.leave()
        while not self.draining:
            with suppress(JournalUnavailable):
                await self._register()
                return
            await asyncio.sleep(ROUND)

    async def drive(self, root: str) -> None:
        """Add a run tree to those that a worker with `trees` takes."""
        if self._trees is not None and root not in self._trees:
            self._trees.append(root)
            await self.database.write(leases.revive, self._scope)
            self._changed.set()

    async def create(self, new: NewRun, target: Target) -> RunRow:
        """Create a run and, if there is room, hold it from its first commit."""
        full = self._backlog or len(self._held) + self._arriving >= self._concurrency
        if full or self.draining or not self.takes_at_start:
            return await self.database.write_bulk(lifecycle.create_all, new)
        new.row = new.row._replace(worker=self._heartbeat.id)
        created: asyncio.Future[RunRow] = self.database.loop.create_future()
        must_exist = isinstance(target, Program) and target.reads_its_stored_run
        early = None if must_exist else self._begin(new, new.row, target)

        # A callback, so that the run is held even if the caller is cancelled meanwhile.
        done = partial(self._created, new, target, early, created)
        self._arriving += 1
        if early:
            early.writer.pending_create = PendingCreate(new, done)
            early.has_mail()
        else:
            self.database.submit(lifecycle.create_all, new, done)
        return await created

    def _created(
        self,
        new: NewRun,
        target: Target,
        early: ActiveRun | None,
        created: asyncio.Future[RunRow],
        row: RunRow | Exception,
    ) -> None:
        self._arriving -= 1
        if isinstance(row, RunRow) and row.worker:
            if early:
                self._held[row.number] = early
            else:
                self._hold(self._begin(new, row, target))
        elif self.draining:
            self._changed.set()
        settle(created, row)

    def _begin(self, new: NewRun, row: RunRow, target: Target) -> ActiveRun:
        shared = shared_secrets.of_new_tree(self.database, row) if row.conversation else None
        sealed = new.entries[0].sealed is not None
        return ActiveRun(self, row, [new.started], target, sealed=sealed, shared=shared)

    def holds(self, number: int) -> bool:
        return number in self._held

    def release_of(self, number: int) -> asyncio.Future[None] | None:
        """If the run is held here: a future of the caller's own, done once it no longer is."""
        if (active := self._held.get(number)) is None or active.closed:
            return None
        release: asyncio.Future[None] = self.database.loop.create_future()
        others = self._releases.get(active, ())
        self._releases[active] = [release, *filterfalse(asyncio.Future.cancelled, others)]
        return release

    def is_working_on(self, number: int) -> bool:
        active = self._held.get(number)
        return active is not None and active.is_busy and not active.may_be_asking

    def _hold(self, active: ActiveRun) -> None:
        self._held[active.row.number] = active
        active.wake()

    def released(self, active: ActiveRun, ending: RunEnded | None) -> None:
        if (pending_create := active.writer.pending_create) and not active.writer.busy:
            # It stalled before its first commit. Whoever claims it will find that, and record it.
            pending_create.new.row = pending_create.new.row._replace(worker=None)
            self.database.submit(lifecycle.create_all, pending_create.new, pending_create.created)
        if ending:
            self._on_ended(active, ending)
            self._child_targets.pop(active.id, None)
        elif not pending_create and (active.running_calls or active.writer.entries):
            self.spawn(self._await_running_calls(active))
        if self._held.get(active.row.number) is active:
            del self._held[active.row.number]
        for release in self._releases.pop(active, ()):
            settle(release, None)
        self.database.changed(active.row.root)
        if self._backlog or self.draining:
            self._changed.set()

    async def _await_running_calls(self, active: ActiveRun) -> None:
        try:
            if active.running_calls:
                await asyncio.wait(active.running_calls, timeout=GRACE)
        finally:
            for task in active.running_calls:
                task.cancel()
        outcomes = (StepCompleted.type, StepFailed.type)
        if late := [entry for entry in active.writer.entries if entry.type in outcomes]:
            with suppress(JournalError):
                await self.database.write(lifecycle.add_late_outcomes, active.id, late)

    def stalled(self, active: ActiveRun, problem: str) -> None:
        self.spawn(self._stall(active.row, problem))

    async def _stall(self, row: RunRow, problem: str) -> None:
        problem = f"Run {row.id} has stalled. {problem}"
        log.error("%s", problem)
        self._gave_up_on.add(row.id)
        while True:
            with suppress(JournalUnavailable):
                return await self.database.write(leases.stall, row, problem)
            await asyncio.sleep(ROUND)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._spawned.add(task := self.database.loop.create_task(work))
        task.add_done_callback(self._spawned.discard)

    def time_moved(self) -> None:
        for active in self._held.values():
            active.wake()
        self._changed.set()

    async def _poll(self) -> None:
        clock, next_round = self.database.loop.time, 0.0
        while not self.draining or self._held or self._arriving:
            self._changed.clear()
            pause = ROUND
            try:
                if clock() >= next_round and not self.draining:
                    next_round = clock() + ROUND
                    await self._heartbeat.dismiss_dead_workers()
                    await self._retry_stalled()
                    await self._free_places()
                for task in () if self.draining else self.periodic_tasks:
                    try:
                        await task()
                    except ClerkworkError as error:
                        log.warning("%s", error)
                pause = await self._look()
            except ClerkworkError as error:
                log.warning("%s", error)
            except Exception:
                log.exception("The worker's round failed, and is tried again.")
            timer = self.database.loop.call_later(pause, self._changed.set)
            await self._changed.wait()
            timer.cancel()

    async def _retry_stalled(self) -> None:
        """In a rolling deploy an old worker stalls runs that this one's code fits. Try each once."""
        stalled = await self.database.read(leases.stalled_runs, self._scope)
        for run_id in stalled - self._gave_up_on:
            self._gave_up_on.add(run_id)
            with suppress(RunStalled, JournalError):
                await self.dry_replay(await self.database.read(get_run, run_id))
                await self.database.write(leases.revive_one, run_id)
                self._gave_up_on.discard(run_id)

    async def _free_places(self) -> None:
        """A call that timed out or was cancelled counts against its limit until it has ended."""
        worker = self._heartbeat.id
        for place, call in (await self.database.read(permits.left_with, worker)).items():
            if call not in self.settings.running:
                await self.database.write(permits.release_left, worker, place)

    async def _look(self) -> float:
        """Pass on mail and claim what is due. Returns how long there is nothing to do."""
        before = list(self._held.items())
        held, wait = await self.database.read(self._held_and_next_due)
        for number, active in before:
            if number not in held or held[number] > active.writer.seen:
                active.has_mail()
        return await self._find_work(wait)

    async def _find_work(self, wait: float) -> float:
        busy = sum(active.is_busy for active in self._held.values())
        room = self._concurrency - busy - self._arriving
        self._backlog = wait <= 0 and room <= 0
        if wait > 0 or room <= 0 or self.draining:
            return min(wait, ROUND) if wait > 0 else ROUND
        rows = await self.database.write(leases.claim, self._heartbeat.id, self._scope, room)
        for row in rows:
            self._arriving += 1
            self.spawn(self._resume(row))
        return 0.0 if rows else 0.01

    def _held_and_next_due(self, tx: Transaction) -> tuple[dict[int, int], float]:
        due = leases.next_due(tx, self._scope)
        return leases.held_by(tx, self._heartbeat.id), ROUND if due is None else due - tx.now

    async def _resume(self, row: RunRow) -> None:
        try:
            while True:
                with suppress(JournalUnavailable):
                    return self._hold(await self.load(row))
                await asyncio.sleep(ROUND)
        except (JournalError, RunStalled) as error:
            await self._stall(row, str(error))
        finally:
            self._arriving -= 1
            self._changed.set()

    async def stop(self) -> None:
        """Finish the calls in flight, record them, and hand every run back."""
        self.draining = True
        self.time_moved()
        try:
            while not (await asyncio.wait([self._poll_task], timeout=ROUND))[0]:
                self._drop_unrecordable()
            if self._spawned:
                await asyncio.wait(self._spawned, timeout=GRACE + 1)
        finally:
            for task in [self._poll_task, *self._spawned]:
                task.cancel()
            self.abort()
            await self._heartbeat.leave()
            self.threads.close()

    def abort(self) -> None:
        """Drop every run at once, recording nothing more, as a crash would."""
        self.draining = True
        for active in list(self._held.values()):
            active.lost()

    def _drop_unrecordable(self) -> None:
        """With the journal out of reach for good, leaving is no worse than a crash."""
        for active in list(self._held.values()):
            if active.writer.failures > 5:
                active.lost()
