"""A run while a worker holds it: replay, then step by step until it ends or has to wait."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from clerkwork.errors import (
    ApprovalRefused,
    ClerkworkError,
    DeadlineExceeded,
    Declined,
    JournalError,
    JournalUnavailable,
    RunStalled,
)
from clerkwork.functions.calling import Principal
from clerkwork.functions.function import Function
from clerkwork.journal import events
from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.events import Event
from clerkwork.journal.queries import lifecycle
from clerkwork.journal.queries.leases import Append, Appended, WaitState
from clerkwork.journal.queries.tables import RunRow, descendants
from clerkwork.paths import leaves
from clerkwork.runs import failures
from clerkwork.runs.context import Context, run_target
from clerkwork.runs.programs import Target
from clerkwork.runs.replay.history import RunHistory
from clerkwork.runs.replay.loop import current_branch
from clerkwork.runs.replay.replayer import Replay
from clerkwork.runs.steps.base import SleepStep, Step
from clerkwork.runs.worker.waits import Waits
from clerkwork.runs.worker.writer import EventWriter
from clerkwork.secrets.wrap import Secret, mask_secrets, secrets_in, wrap_quotes

P = ParamSpec("P")
T = TypeVar("T")

# How long a call that must not be cut off may go on past a cancel or a deadline.
GRACE = 5.0

_BUSY = WaitState("running", 0, release=False)
_UNKNOWN = WaitState("", None, release=False)


class Host(Protocol):
    """What an execution needs from its worker."""

    database: Database
    deps: Any
    redact: Callable[[str], str] | None
    threads: Executor
    context: contextvars.Context
    targets: dict[str, Target]
    stand_in: Callable[[Function], Function] | None
    draining: bool

    def soon(self, turn: Callable[[], None]) -> None: ...
    def remember_child(self, run_id: str, target: Target) -> None: ...
    def released(self, execution: "ActiveRun", ending: Event | None) -> None: ...
    def stalled(self, execution: "ActiveRun", problem: str) -> None: ...


class ActiveRun:
    def __init__(
        self, host: Host, row: RunRow, recorded: list[Event], target: Target, *, sealed: bool
    ) -> None:
        self.host = host
        self.row = row
        self.id = row.id
        self.now = host.database.clock
        self.history = history = RunHistory(recorded)
        person = history.started.get("principal")
        self.principal = Principal(**person) if person else None
        self.secrets = set[str]()
        if sealed:
            self._learn([event.data for event in recorded])
        self.writer = EventWriter(host.database, history.seen, self)
        self.closed = False
        # Until it has, nothing about the run has changed behind this worker's back.
        self.had_mail = len(recorded) > 1
        self._real_loop = host.database.loop
        self._replay = Replay(history, self.wake, self._start_timer)
        self.loop = self._replay.loop
        self.waits = Waits(self.now, self.wake)
        self._deadline: float | None = history.started.get("deadline")
        self._in_flight: dict[Step, asyncio.Task[None] | None] = {}
        self._scheduled: list[Step] = []
        self._woken = False
        self._check_mail = False
        self._wait_state: WaitState | None = None
        self._ending: Event | None = None
        self._overdue = False
        self._held_back = False
        self._replay.start(run_target(Context(self), target), host.context.copy())

    # What steps and the context may ask for

    @property
    def replaying(self) -> bool:
        return self._replay.replaying

    @property
    def is_busy(self) -> bool:
        return self._wait_state in (None, _BUSY, _UNKNOWN)

    @property
    def may_be_asking(self) -> bool:
        """Whether it, or a child, could have an open question."""
        waiting = (
            s for s in self._replay.open.values() if not s.ended and s not in self._in_flight
        )
        return self.history.has_children or any(step.log for step in waiting)

    def wrap_quotes(self, value: T) -> T:
        """Wrap any text in a JSON value that quotes a secret which this run has seen."""
        return wrap_quotes(value, self.secrets) if self.secrets else value

    def describe(self, error: BaseException) -> dict[str, str]:
        return failures.describe(error, self.secrets)

    def record(self, type: str, data: dict[str, Any]) -> Event:
        """Journal an event with the next commit."""
        sealer, at = self.host.database.sealer, self.now()
        entry = events.encode(type, at, data, sealer)
        if entry.sealed and self._learn(data):
            data = {key: self._wrap_part(key, part) for key, part in data.items()}
            entry = events.encode(type, at, data, sealer)
        self.writer.entries.append(entry)
        self.wake()
        return Event(0, type, at, data)

    def _learn(self, value: Any) -> bool:
        """Note the secrets in a value. True if any is new."""
        known = len(self.secrets)
        self.secrets |= secrets_in(value)
        for _, leaf in leaves(value):
            # Text from another run may quote a secret that only that run knows. All of it is one.
            if (
                type(leaf) is Secret
                and leaf.shown
                and mask_secrets(leaf.value, self.secrets) == leaf.value
            ):
                self.secrets.add(leaf.value)
        return len(self.secrets) > known

    def _wrap_part(self, key: str, part: Any) -> Any:
        return self.wrap_quotes(part) if key in ("arguments", "values", "result") else part

    def in_commit(self, effect: Callable[[Transaction], object]) -> None:
        """Change the journal's tables in the same commit as the events recorded so far."""
        self.writer.effects.append(effect)
        self.wake()

    def noted(self, key: str, make: Callable[[], T]) -> T:
        """A JSON value that is made once and then read back on every replay."""
        noted = self.history.noted
        if key not in noted:
            noted[key] = make()
            self.record(events.VALUE_NOTED, {"key": key, "value": noted[key]})
        value: T = noted[key]
        return value

    def request(self, step: Step) -> asyncio.Future[dict[str, Any]]:
        step.run = self
        return self._replay.request(step)

    def _start_timer(self, delay: float) -> asyncio.Future[Any]:
        step = SleepStep("timer", self.now() + delay)
        step.id = current_branch.get().next_id("t")
        self.request(step).add_done_callback(lambda _: self.schedule(step))
        return step.outcome

    def step_ended(self, step: Step) -> None:
        step.ended = True
        self.history.outcomes.append(step.log[-1])

    def schedule(self, step: Step) -> None:
        self._scheduled.append(step)
        self.wake()

    def launch(self, step: Step, work: Callable[[], Awaitable[None]]) -> None:
        """Do a step's real work in a task, once all that has been recorded is durable."""

        def start() -> None:
            if not self.closed:
                coroutine, context = self._work(step, work), self.host.context.copy()
                self._in_flight[step] = self._real_loop.create_task(coroutine, context=context)
                if step.outcome.cancelled() or self._is_closing:
                    # It was given up on while its intent was being written.
                    self.schedule(step)

        self._in_flight[step] = None
        if self.writer.entries or self.writer.busy or self.writer.pending_create:
            self.writer.afterwards.append(start)
        else:
            start()

    async def _work(self, step: Step, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except Exception as error:
            self._step_raised(step, error)
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            self._step_raised(step, error)
        self._work_ended(step)

    def _work_ended(self, step: Step) -> None:
        self._in_flight.pop(step, None)
        if not step.ended:
            self._scheduled.append(step)
        self.wake()

    def _cut_off(self, step: Step) -> None:
        if (task := self._in_flight[step]) and not task.cancelling():
            task.cancel()
            task.add_done_callback(lambda _: self._work_ended(step))

    def _step_raised(self, step: Step, error: BaseException) -> None:
        if isinstance(error, JournalError):
            self._stall(str(error))
        elif not self.closed:
            step.fail(error)

    def in_thread(self, work: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        return self._real_loop.run_in_executor(self.host.threads, work, *arguments)

    async def read(
        self, query: Callable[Concatenate[Transaction, P], T], *a: P.args, **k: P.kwargs
    ) -> T:
        return await _until_it_works(lambda: self.host.database.read(query, *a, **k))

    async def write(
        self, change: Callable[Concatenate[Transaction, P], T], *a: P.args, **k: P.kwargs
    ) -> T:
        return await _until_it_works(lambda: self.host.database.write(change, *a, **k))

    # What the worker and the recorder tell it

    def dry_replay(self) -> None:
        """Replay, and do nothing more. Raises `RunStalled` if the code does not fit the journal."""
        self.closed = True
        try:
            self._replay.catch_up()
        finally:
            self._replay.close()

    def wake(self) -> None:
        if not self._woken:
            self._woken = True
            self.host.soon(self._turn)

    def has_mail(self) -> None:
        self._check_mail = True
        self.wake()

    def committed(self, append: Append, result: Appended) -> None:
        self.had_mail |= bool(result.mail)
        if append.ends:
            self._close(self._ending)
        elif result.mail:
            # Unless the journal is told again, it may still say that the run is resting.
            self._wait_state = _UNKNOWN if self._wait_state else None
            self._read_mail(result)
        elif append.wait_state and append.wait_state.release:
            self._close()
        elif self.writer.has_work or self._check_mail or not self._in_flight:
            self.wake()

    @property
    def running_calls(self) -> list[asyncio.Task[None]]:
        """Calls that go on after the run has been taken away, since cutting one off is a crash."""
        return [task for step, task in self._in_flight.items() if task and not step.disposable]

    def lost(self) -> None:
        """The run was cancelled, or another worker holds it now."""
        self._close()

    def _read_mail(self, result: Appended) -> None:
        try:
            mail = [
                events.decode(seq, entry, self.host.database.sealer) for seq, entry in result.mail
            ]
        except JournalError as error:
            self._stall(str(error))
            return
        for event in mail:
            data = event.data
            if event.type == events.RUN_CANCELLED:
                self._close()
                return
            self._learn(data)
            if "step" not in data:
                self.history.add(event)
                key = ("topic", data["topic"]) if "topic" in data else ("child", data.get("child"))
                self._scheduled += self.waits.mail_came(key)
            elif step := self._replay.open.get(data["step"]):
                step.log.append(event)
                self._scheduled.append(step)
        self.waits.active()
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
            self._make_progress()
        except (RunStalled, JournalError) as error:
            self._stall(str(error))
        except Exception as error:
            kind = type(error).__name__
            self._stall(f"An event of this run cannot be followed ({kind}). Restore a backup.")
        self._woken = False
        if not self.closed and not self.writer.busy:
            self._commit()

    def _make_progress(self) -> None:
        replay = self._replay
        while not self._ending and not self.closed:
            replay.catch_up()
            if self._is_over():
                return
            steps, self._scheduled = self._scheduled + replay.fresh + self.waits.take_due(), []
            replay.fresh = []
            if not steps:
                return
            if len(steps) > 1:
                steps.sort(key=lambda step: step.turn())
            for step in steps:
                self._advance(step)
                if self.history.outcomes:
                    # The code may now give up on the next one, which must not take a message first.
                    replay.catch_up()
                    if self._is_over():
                        return

    def _advance(self, step: Step) -> None:
        if step.ended:
            return
        if step.outcome.cancelled():
            self._abandon(step)
        elif self.host.draining:
            self._held_back = True
        elif step not in self._in_flight:
            try:
                step.advance()
            except Exception as error:
                self._step_raised(step, error)

    def _abandon(self, step: Step) -> None:
        if step not in self._in_flight:
            step.abandon()
        elif step.disposable and self._in_flight[step]:
            step.abandon()
            self._cut_off(step)

    def _is_over(self) -> bool:
        """End the run if its code has, once the calls that must not be cut off have finished."""
        main, deadline = self._replay.main, self._deadline
        if main is None or not (main.done() or (deadline and self.now() >= deadline)):
            return False
        self._overdue = not main.done()
        for step in self._in_flight:
            if step.disposable or (deadline and self.now() >= deadline + GRACE):
                self._cut_off(step)
        if not self._in_flight:
            self._record_ending(main)
        return True

    def _record_ending(self, main: asyncio.Task[Any]) -> None:
        error: BaseException | None
        unfinished = [step for step in self._replay.open.values() if not step.ended]
        for step in unfinished:
            step.abandon()
        if self._overdue:
            cut_off = (
                s
                for s in unfinished
                if not s.disposable and any("attempt" in e.data for e in s.log)
            )
            doubts = "".join(f" Check whether `{step.name}` took effect." for step in cut_off)
            error = DeadlineExceeded(f"The run passed its deadline.{doubts}")
            self.in_commit(self._cancel_children)
        else:
            error = asyncio.CancelledError() if main.cancelled() else main.exception()
        if error is None:
            try:
                self._ending = self.record(
                    events.RUN_COMPLETED, {"result": self.wrap_quotes(main.result())}
                )
                return
            except JournalError:
                raise
            except ClerkworkError as unstorable:
                error = unstorable
        declined = isinstance(error, Declined) and not isinstance(error, ApprovalRefused)
        ending = events.RUN_CANCELLED if declined else events.RUN_FAILED
        self._ending = self.record(ending, {"error": self.describe(error)})

    def _cancel_children(self, tx: Transaction) -> None:
        for child in descendants(tx, self.row):
            if child.parent == self.id:
                lifecycle.cancel(tx, child.id, "Its parent passed its deadline.")

    def _commit(self) -> None:
        writer = self.writer
        wait_state = None if self._ending else self._next_wait()
        if writer.has_work or self._check_mail or wait_state != self._wait_state:
            self._check_mail, self._wait_state = False, wait_state
            writer.flush(self.row, wait_state)

    @property
    def _is_closing(self) -> bool:
        return self._overdue or self._replay.has_ended

    def _next_wait(self) -> WaitState | None:
        """How the run waits, if it has nothing to do. Also sets the timer that wakes it."""
        deadline = self._deadline
        if deadline and self._in_flight and self.now() >= deadline and self._is_closing:
            deadline = deadline + GRACE if self.now() < deadline + GRACE else None
        due = self.waits.due(deadline)
        waiting = () if self._in_flight else [s for s in self._replay.open.values() if not s.ended]
        if self.host.draining and not self._in_flight and (self._held_back or not waiting):
            return WaitState("running", 0, release=True)
        if waiting:
            for_child = any(step.kind in ("child", "join") or step.queued for step in waiting)
            size, leaving = self.writer.seen, self.host.draining
            return self.waits.wait_state(due, size, for_child=for_child, leaving=leaving)
        # Work is in flight, or the code waits for something that is no step, such as an Event.
        self.waits.active()
        self.waits.set_timer(due)
        return _BUSY if self._wait_state else None

    def _stall(self, problem: str) -> None:
        if not self.closed:
            self._close()
            if not self.writer.pending_create:
                self.host.stalled(self, problem)

    def _close(self, ending: Event | None = None) -> None:
        if self.closed:
            return
        self.closed = True
        # Without cycles, a run is freed at once and not by the garbage collector.
        self.waits.close()
        self.writer.close()
        for step, task in self._in_flight.items():
            if task and step.disposable:
                task.cancel()
        if self.loop.is_finished:
            self._replay.close()
        else:
            # Unwinding runs workflow code, which cannot happen inside another task.
            self._real_loop.call_soon(self._replay.close)
        self.host.released(self, ending)


async def _until_it_works(attempt: Callable[[], Awaitable[T]]) -> T:
    """A journal that is busy, full or restarting is no fault of the step."""
    while True:
        try:
            return await attempt()
        except JournalUnavailable:
            await asyncio.sleep(0.5)
