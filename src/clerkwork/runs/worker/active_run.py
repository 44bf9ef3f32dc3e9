"""A run while a worker holds it: replay, then step by step until it ends or has to wait."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from time import monotonic
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from clerkwork.errors import JournalError, JournalUnavailable, RunStalled
from clerkwork.functions.calling import Principal
from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.encoding import StoredEvent, decode
from clerkwork.journal.events import (
    Event,
    Failure,
    RunCancelled,
    RunEnded,
    RunRenewed,
    StepCompleted,
    ValueNoted,
)
from clerkwork.journal.privacy import shared_secrets
from clerkwork.journal.privacy.shared_secrets import SharedSecrets
from clerkwork.journal.queries.leases import Append, Appended, WaitState
from clerkwork.journal.queries.tables import RunRow, get_run
from clerkwork.runs import failures
from clerkwork.runs.guards.lookup import guards_of
from clerkwork.runs.programs import Target
from clerkwork.runs.replay.history import RunHistory
from clerkwork.runs.replay.loop import current_branch
from clerkwork.runs.replay.replayer import Replay
from clerkwork.runs.steps.base import Step
from clerkwork.runs.steps.host import RunSettings
from clerkwork.runs.steps.runner import StepRunner
from clerkwork.runs.steps.timeouts import timer_step
from clerkwork.runs.worker.ending import Ending
from clerkwork.runs.worker.in_flight import WorkInFlight
from clerkwork.runs.worker.scheduler import Scheduler
from clerkwork.runs.worker.threads import Threads
from clerkwork.runs.worker.waits import Waits
from clerkwork.runs.worker.writer import EventWriter
from clerkwork.secrets.known import KnownSecrets

P = ParamSpec("P")
T = TypeVar("T")
E = TypeVar("E", bound=Event)

# Seconds in which a secret is hardly committed elsewhere and comes back through a function.
_TOO_QUICK_FOR_MAIL = 0.005

_BUSY = WaitState("running", 0, release=False)
_UNKNOWN = WaitState("", None, release=False)


class Host(Protocol):
    """What an active run needs from its worker."""

    database: Database
    settings: RunSettings
    threads: Threads
    context: contextvars.Context
    targets: dict[str, Target]
    draining: bool

    def soon(self, turn: Callable[[], None]) -> None: ...
    def remember_child(self, run_id: str, target: Target) -> None: ...
    async def target_of(self, row: RunRow) -> Target: ...
    def released(self, active: "ActiveRun", ending: RunEnded | None) -> None: ...
    def stalled(self, active: "ActiveRun", problem: str) -> None: ...


class ActiveRun:
    """It is the `StepHost` of its steps."""

    def __init__(
        self,
        host: Host,
        row: RunRow,
        recorded: list[Event],
        target: Target,
        *,
        sealed: bool,
        shared: SharedSecrets | None,
    ) -> None:
        self._host = host
        self.target = target
        self.database = host.database
        self.settings = host.settings
        self.row = row
        self.own_guards = guards_of(target)
        self.guards = None if row.lineage else self.own_guards
        self.id = row.id
        self.now = host.database.clock
        self.history = history = RunHistory(recorded)
        person = history.started.principal
        self.principal = Principal(**person) if person else None
        self.secrets = KnownSecrets(shared, host.settings.redact)
        self._shared = shared
        # Whether another process may have learnt a secret since `_shared` was read.
        self._shared_is_stale = False
        if sealed:
            self.secrets.learn([event.data for event in recorded])
        self.writer = EventWriter(host.database, history.seen, self)
        self.closed = False
        # Until it has, nothing about the run has changed behind this worker's back.
        self.had_mail = len(recorded) > 1
        self._real_loop = host.database.loop
        self._in_flight = WorkInFlight()
        self._woken = False
        self._check_mail = False
        self._wait_state: WaitState | None = None
        # Why the run will stall, once what has happened so far is on the record.
        self._problem: str | None = None
        self._start_code()

    def _start_code(self) -> None:
        steps = StepRunner(self)
        self.replay = Replay(self.history, self.wake, self._start_timer)
        self._ending = Ending(self, self.replay, steps, self._in_flight)
        self._waits = Waits(self.now, self.wake)
        self._scheduler = Scheduler(self.replay, self._ending, self._waits, self._in_flight)
        self.replay.start(steps.run_target(self.target), self._host.context.copy())

    # What steps may ask for

    @property
    def replaying(self) -> bool:
        return self.replay.replaying

    @property
    def is_busy(self) -> bool:
        return self._wait_state in (None, _BUSY, _UNKNOWN)

    @property
    def may_be_asking(self) -> bool:
        """Whether it, or a child, could have an open question."""
        waiting = (s for s in self.replay.open.values() if not s.ended and s not in self._in_flight)
        return self.history.has_children or any(step.log for step in waiting)

    @property
    def last_seq(self) -> int:
        return self.writer.seen

    def is_current(self) -> bool:
        return asyncio._get_running_loop() is self.replay.loop

    def is_listed(self, target: Target) -> bool:
        return self._host.targets.get(target.name) is target

    def remember_child(self, run_id: str, target: Target) -> None:
        self._host.remember_child(run_id, target)
        if self._shared is None:
            self._shared = shared_secrets.of_new_tree(self.database, self.row)
            self.secrets.share(self._shared)

    async def programs(self) -> list[Target]:
        above = [await self.read(get_run, id) for id in reversed(self.row.ancestors)]
        return [self.target, *[await self._host.target_of(row) for row in above]]

    async def target_of(self, row: RunRow) -> Target:
        return await self._host.target_of(row)

    def describe(self, error: BaseException) -> Failure:
        return failures.describe(error, self.secrets)

    async def learn_secrets(self, began: float = 0) -> None:
        if (shared := self._shared) is None:
            # A run on its own gets secrets only by mail, which it last read as the work began.
            if self.row.kind != "workflow" or monotonic() - began < _TOO_QUICK_FOR_MAIL:
                return
            shared = shared_secrets.of_new_tree(self.database, self.row)
        try:
            await _until_it_works(lambda: shared.bring_up_to_date(self.database))
        except asyncio.CancelledError:
            # The work is over, so it is too late to cut it off, and its outcome must be kept.
            await shared.bring_up_to_date(self.database)
        if shared and self._shared is None:
            self._shared = shared
            self.secrets.share(shared)

    def check_can_seal(self) -> None:
        if not self.database.sealer.can_make_key:
            self.database.sealer.check()

    def wait_until(self, step: Step, when: float) -> bool:
        return self._waits.until(step, when)

    def wait_for_mail(self, step: Step, key: Hashable) -> None:
        self._waits.for_mail(step, key)

    def record(self, event: E) -> E:
        event = self.writer.add(event, self.secrets)
        if not self._woken:
            self.wake()
        return event

    def in_commit(self, effect: Callable[[Transaction], object]) -> None:
        self.writer.effects.append(effect)
        self.wake()

    def noted(self, key: str, make: Callable[[], T]) -> T:
        noted = self.history.noted
        if key not in noted:
            noted[key] = make()
            self.record(ValueNoted(key=key, value=noted[key]))
        value: T = noted[key]
        return value

    def request(self, step: Step) -> asyncio.Future[StepCompleted]:
        step.run = self
        replay = self.replay
        return (
            replay.loop.unwatched(replay.request, step)
            if replay.loop.watch
            else replay.request(step)
        )

    def _start_timer(self, delay: float) -> asyncio.Future[Any]:
        step = timer_step(self.now() + delay)
        step.id = current_branch.get().next_id("t")
        self.request(step).add_done_callback(lambda _: self.schedule(step))
        return step.outcome

    def step_ended(self, step: Step) -> None:
        step.ended = True
        if outcome := step.log.outcome:
            self.history.outcomes.append(outcome)

    def schedule(self, step: Step) -> None:
        self._scheduler.ready.append(step)
        self.wake()

    def launch(self, step: Step, work: Callable[[], Awaitable[None]]) -> None:
        if self._shared_is_stale:
            work = partial(self._with_fresh_secrets, work)
        self._in_flight[step] = None
        if self.writer.entries or self.writer.busy or self.writer.pending_create:
            self.writer.afterwards.append(partial(self._start_work, step, work))
        else:
            self._start_work(step, work)

    def _start_work(self, step: Step, work: Callable[[], Awaitable[None]]) -> None:
        if self.history.cancel and not self.history.stopping:
            del self._in_flight[step]
            self._ending.forestalled.append(step)
        elif not self.closed:
            self._in_flight.start(step, work, self, self._real_loop, self._host.context.copy())
            if step.outcome.cancelled() or step.overdue or self._ending.is_near:
                # It was given up on while its intent was being written.
                self.schedule(step)

    async def _with_fresh_secrets(self, work: Callable[[], Awaitable[None]]) -> None:
        if (shared := self._shared) is not None:
            mail = self.writer.seen
            await _until_it_works(lambda: shared.bring_up_to_date(self.database))
            self._shared_is_stale = self.writer.seen != mail
        await work()

    def work_ended(self, step: Step) -> None:
        if not step.ended:
            self._scheduler.ready.append(step)
        self.wake()

    def work_raised(self, step: Step, error: BaseException) -> None:
        if isinstance(error, JournalError | RunStalled):
            self._stall(str(error))
        elif not self.closed:
            step.fail(error)

    def in_thread(self, work: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        return self._host.threads.run(work, *arguments)

    async def read(
        self, query: Callable[Concatenate[Transaction, P], T], *a: P.args, **k: P.kwargs
    ) -> T:
        return await _until_it_works(lambda: self.database.read(query, *a, **k))

    async def write(
        self, change: Callable[Concatenate[Transaction, P], T], *a: P.args, **k: P.kwargs
    ) -> T:
        return await _until_it_works(lambda: self.database.write(change, *a, **k))

    # What the worker and the writer tell it

    def dry_replay(self) -> None:
        """Replay, and do nothing more. Raises `RunStalled` if the code does not fit the journal."""
        self.closed = True
        try:
            self.replay.catch_up()
        finally:
            self.replay.close()

    def wake(self) -> None:
        if not self._woken:
            self._woken = True
            self._host.soon(self._turn)

    def has_mail(self) -> None:
        self._check_mail = True
        self.wake()

    def committed(self, append: Append, result: Appended) -> None:
        self.had_mail |= bool(result.mail)
        ending = self._ending.event
        if isinstance(ending, RunEnded) and append.ends:
            self._close(ending)
        elif self.closed:
            return
        elif isinstance(ending, RunRenewed) and not self.writer.has_work:
            self._start_over(ending)
        elif result.mail:
            # Unless the journal is told again, it may still say that the run is resting.
            self._wait_state = _UNKNOWN if self._wait_state else None
        elif append.wait_state and append.wait_state.release:
            self._close()
        elif self.writer.has_work or self._check_mail or not self._in_flight:
            self.wake()

    def _start_over(self, renewal: RunRenewed) -> None:
        self._stop_code()
        self.history.start_over(renewal)
        self._start_code()
        self._wait_state = _UNKNOWN
        self.wake()

    @property
    def running_calls(self) -> list[asyncio.Task[None]]:
        return self._in_flight.indispensable

    def lost(self) -> None:
        """The run was cancelled, or another worker holds it now."""
        self._close()

    def mail_came(self, entries: list[tuple[int, StoredEvent]]) -> None:
        try:
            mail = [decode(seq, entry, self.database.sealer) for seq, entry in entries]
        except JournalError as error:
            self._stall(str(error))
            return
        self._shared_is_stale = self._shared is not None
        for event in mail:
            self.secrets.learn(event.data)
            self.history.add(event)
            if isinstance(event, RunCancelled):
                self._close()
                return
            self._scheduler.mail_came(event)
        self._waits.active()
        self.wake()

    # One turn: let the code run, move its steps on, then commit

    def _turn(self) -> None:
        if self.closed:
            return
        if self.writer.pending_create and self.writer.busy:
            # Nothing may happen to a run before it exists. The commit wakes it again.
            self._woken, self._check_mail = False, True
            return
        try:
            if not self._problem:
                self._scheduler.make_progress(self, self._host.draining)
        except RunStalled as error:
            self._problem = str(error)
        except JournalError as error:
            self._stall(str(error))
        except Exception as error:
            kind = type(error).__name__
            self._stall(f"An event of this run cannot be followed ({kind}). Restore a backup.")
        self._woken = False
        if not self.closed and not self.writer.busy:
            self._commit()

    def _commit(self) -> None:
        writer = self.writer
        wait_state = None if self._ending.event or self._problem else self._next_wait()
        if writer.has_work or self._check_mail or wait_state != self._wait_state:
            self._check_mail, self._wait_state = False, wait_state
            writer.flush(self.row, wait_state)
        elif self._problem and not self._in_flight:
            self._stall(self._problem)

    def _next_wait(self) -> WaitState | None:
        """How the run waits, if it has nothing to do. Also sets the timer that wakes it."""
        next_check, leaving = self._ending.next_check, self._host.draining
        if not self._in_flight:
            waiting = [step for step in self.replay.open.values() if not step.ended]
            if leaving and (self._scheduler.held_back or not waiting):
                return WaitState("running", 0, release=True)
            if waiting:
                for_child = any(step.kind in ("child", "join") or step.queued for step in waiting)
                due, size = self._waits.due(next_check), self.writer.seen - self.history.begins
                return self._waits.wait_state(due, size, for_child=for_child, leaving=leaving)
        # Work is in flight, or the code waits for something that is no step, such as an Event.
        self._waits.busy(next_check)
        return _BUSY if self._wait_state else None

    def _stall(self, problem: str) -> None:
        if not self.closed:
            self._close()
            if not self.writer.pending_create:
                self._host.stalled(self, problem)

    def _close(self, ending: RunEnded | None = None) -> None:
        if self.closed:
            return
        self.closed = True
        # Without cycles, a run is freed at once and not by the garbage collector.
        self.writer.close()
        self._in_flight.cancel_disposable()
        self._stop_code()
        self._host.released(self, ending)

    def _stop_code(self) -> None:
        self._waits.close()
        self._ending.close()
        if self.replay.loop.is_finished:
            self.replay.close()
        else:
            # Unwinding runs workflow code, which cannot happen inside another task.
            self._real_loop.call_soon(self.replay.close)


async def _until_it_works(attempt: Callable[[], Awaitable[T]]) -> T:
    """A journal that is busy, full or restarting is no fault of the step."""
    while True:
        try:
            return await attempt()
        except JournalUnavailable:
            await asyncio.sleep(0.5)
