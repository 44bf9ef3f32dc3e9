"""`Run`: the handle that a caller holds."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, cast

from typing_extensions import TypeVar

from clerkwork.clerk import cancelling, intake
from clerkwork.contracts.python.codec import UNTYPED
from clerkwork.contracts.values import is_json, jsonable
from clerkwork.errors import RunCancelled, RunExpired, RunFailed, RunStalled, UsageError
from clerkwork.forms.question import Question
from clerkwork.functions.calling import Principal
from clerkwork.journal import attributes, events
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import Event, RunEnded
from clerkwork.journal.queries import conversations, lifecycle, questions
from clerkwork.journal.queries.state import (
    ENDED,
    RunState,
    next_work,
    read_state,
    state_of,
    status_of,
)
from clerkwork.journal.queries.tables import RunRow, get_run, read_ending, read_events
from clerkwork.runs import forks
from clerkwork.runs.privacy import masked_attributes
from clerkwork.runs.starting import check_size, checked_id

if TYPE_CHECKING:
    from clerkwork.clerk.clerk import Clerk
    from clerkwork.views.stream import StreamEvent
    from clerkwork.views.timeline import Timeline

R = TypeVar("R", default=Any)

# `wait` lets parallel branches reach their own questions, but does not sit out a long call.
SETTLING_TIME = 1.0


class KnownEnding:
    """How a run ended, for handles in the process that ran it. It outlives an erased journal."""

    __slots__ = ("__weakref__", "attributes", "ending", "transient")

    def __init__(self) -> None:
        self.ending: RunEnded | None = None
        self.transient = False
        # Those that it had as it ended, if they are known without a read.
        self.attributes: dict[str, str] | None = None


class Run(Generic[R]):
    def __init__(self, clerk: "Clerk", row: RunRow, known: KnownEnding) -> None:
        self.id = row.id
        self.name = row.name
        self.root = row.root
        self.clerk = clerk
        self._row = row
        self._number = row.number
        self._known = known
        known.transient = bool(row.transient)

    def __repr__(self) -> str:
        return f"<Run {self.id} of {self.name}>"

    async def state(self) -> RunState:
        """The run as it is now."""
        return self._remembered(await self.clerk.database.read(read_state, self.id))

    def _remembered(self, state: RunState) -> RunState:
        if state.expired and self._known.transient and self._known.ending:
            state.take_ending(self._known.ending)
        return state

    async def changes(self, at_least_every: float | None = None) -> AsyncGenerator[None, None]:
        """Yield now, and again whenever the run or one of its family may have changed."""
        database, changed = self.clerk.database, asyncio.Event()
        with database.watching(self.root, changed.set):
            while True:
                changed.clear()
                yield
                timer = at_least_every and database.loop.call_later(at_least_every, changed.set)
                await changed.wait()
                if timer:
                    timer.cancel()

    async def wait(self, *, through_sleep: float | None = None) -> RunState:
        """Wait until the run has ended or needs a person.

        With `through_sleep`, also return once nothing is due within that many seconds.
        """
        clock, asking_since = self.clerk.database.loop.time, 0.0

        def look(tx: Transaction) -> RunState | None:
            nonlocal asking_since
            status = status_of(tx, self._number)
            asking_since = (asking_since or clock()) if status == "waiting" else 0.0
            if status == "waiting":
                done = next_work(tx, self.root) != 0 or clock() - asking_since >= SETTLING_TIME
            elif status in ENDED or through_sleep is None:
                done = status in ENDED
            else:
                done = (quiet_for := next_work(tx, self.root)) is None or quiet_for > through_sleep
            return read_state(tx, self.id) if done else None

        def is_pointless() -> bool:
            return self.clerk.is_working_on(self._number)

        while True:
            with self._alarm(is_pointless) as changed:
                state = None if is_pointless() else await self.clerk.database.read(look)
                # A worker here that has just erased the run is about to hand over its ending.
                if state and not (state.expired and self.clerk.holds(self._number)):
                    if state.expired:
                        await self.clerk.database.wait_until_erased()
                    return self._remembered(state)
                await (
                    asyncio.wait([changed], timeout=SETTLING_TIME / 2) if asking_since else changed
                )
            if state := self._just_ended():
                return state

    def _just_ended(self) -> RunState | None:
        """The final state of a plain run that this process has just ended, without a read."""
        ending, labels, row = self._known.ending, self._known.attributes, self._row
        if ending is None or labels is None or row.transient or row.kind == "agent":
            return None
        ended = row._replace(status=ending.status, updated=ending.at, due=None)
        state = state_of(ended, dict(labels), [])
        state.take_ending(ending)
        return state

    @contextmanager
    def _alarm(self, ignore: Callable[[], bool]) -> Iterator[asyncio.Future[None]]:
        """A future for the next change to the run's family."""
        database = self.clerk.database
        changed: asyncio.Future[None] = database.loop.create_future()

        def ring() -> None:
            if not changed.done() and not ignore():
                changed.set_result(None)

        with database.watching(self.root, ring):
            yield changed

    async def result(self) -> R:
        """Wait for the end. Raises `RunFailed`, `RunCancelled`, `RunStalled` or `RunExpired`."""
        ending = self._known.ending or await self.ending()
        if self._known.transient and self.clerk.is_open:
            await self.clerk.database.wait_until_erased()
        if isinstance(ending, events.RunCancelled):
            raise RunCancelled(f"Run {self.id} was cancelled. {ending.error.message}".strip())
        if isinstance(ending, events.RunFailed):
            raise RunFailed(f"Run {self.id} failed. {ending.error.message}", ending.error.type)
        target = self.clerk.targets.get(self.name)
        done = cast(events.RunCompleted, ending)
        result: R = (
            target.result.load(done.result, done.exact) if target else UNTYPED.load(done.result)
        )
        return result

    async def ending(self) -> RunEnded:
        """Wait for the event that ends the run."""
        while not self._known.ending:
            if release := self.clerk.release_of(self._number):
                await release
                continue
            is_held_here = partial(self.clerk.holds, self._number)
            with self._alarm(is_held_here) as changed:
                if not is_held_here() and (
                    stored := await self.clerk.database.read(self._stored_ending)
                ):
                    return stored
                if not self._known.ending:
                    await changed
        return self._known.ending

    def _stored_ending(self, tx: Transaction) -> RunEnded | None:
        run = get_run(tx, self.id)
        if run.erased and run.transient and run.status == "cancelled" and not self._row.erased:
            raise RunCancelled(f"Run {self.id} was cancelled.")
        if run.erased and not (self.clerk.holds(self._number) or self._known.ending):
            raise RunExpired(f"Run {self.id} ended as {run.status}, and its data has been erased.")
        if run.problem:
            raise RunStalled(run.problem)
        return None if run.erased else read_ending(tx, run, unseal=True)

    async def answer(
        self,
        question: str | Question,
        reply: Any,
        *,
        by: Principal | None = None,
        also: Mapping[int, Any] | None = None,
        id: str | None = None,
    ) -> None:
        """Answer a question of this run or of a descendant, with text as typed or a JSON value.

        `also` answers questions in `question.upcoming`, by index. Of two replies one wins, and the
        other raises `Conflict`, unless it is a repeat with the same `id`. In an agent's work, a reply
        such as "never mind" declines.
        """
        from clerkwork.clerk import chat

        check_size({"reply": reply, "also": list((also or {}).values())})
        if await chat.withdraws(
            self, _id_of(question), reply, _checked(by), reply_id=_reply_id(id)
        ):
            return
        screen = partial(intake.reply, self.clerk, self._row)
        reply = await screen(jsonable(reply))
        more = {index: await screen(jsonable(value)) for index, value in (also or {}).items()}
        await self.clerk.database.write(
            questions.answer, self.id, _id_of(question), reply, more, _checked(by), _reply_id(id)
        )

    async def decline(
        self,
        question: str | Question,
        reason: str = "",
        *,
        by: Principal | None = None,
        id: str | None = None,
    ) -> None:
        """Refuse to answer. The step raises `Declined`."""
        await self.clerk.database.write(
            questions.decline,
            self.id,
            _id_of(question),
            await intake.reason(self.clerk, self._row, str(reason or "")),
            _checked(by),
            _reply_id(id),
        )

    async def cancel(self, reason: str = "", *, force: bool = False) -> None:
        """End the run and its descendants. Cancelling a run that has ended leaves it as it is.

        A workflow first runs its `finally` blocks, and this waits a few seconds for that. `force`
        ends everything now, and runs no more code.
        """
        reason = await intake.reason(self.clerk, self._row, str(reason or ""))
        async with cancelling.with_remote_tasks(self):
            if force:
                await self.clerk.database.write(lifecycle.cancel, self.id, reason)
            else:
                await cancelling.cancel(self, reason)

    async def send(self, topic: str, value: Any = None, *, id: str | None = None) -> None:
        """Queue a message for `ctx.receive(topic)`. An agent's goes to the workflow that waits.

        A message that is sent again with the same `id` counts once.
        """
        if not isinstance(topic, str):
            raise UsageError("`send` takes a topic and then a value, as in `send('paid', 25)`.")
        plain = await intake.message(self.clerk, self._row, jsonable(value))
        exact = None if is_json(value) else UNTYPED.pinned(value, plain)

        def send(tx: Transaction) -> None:
            if id is None or lifecycle.is_first_send(tx, self.id, checked_id(id, "message's id")):
                lifecycle.send(tx, conversations.recipient(tx, self.id, topic), topic, plain, exact)

        await self.clerk.database.write(send)

    async def set_attributes(self, batch: attributes.Batch) -> None:
        """Set attributes, or remove those given as None. A batch applies wholly or not at all."""
        secrets = await intake.secrets_of(self.clerk, self._row)
        changes = masked_attributes(attributes.checked(batch), secrets)
        await self.clerk.database.write(lifecycle.set_attributes, self.id, changes, "caller")

    async def fork(self, step: str | None = None, *, id: str | None = None) -> "Run[R]":
        """A new run that keeps this one's steps before `step`, which is an id or a name.

        The default is the last step that failed, or else the start.
        """
        row = await self.clerk.database.write(forks.fork, self.id, step, id)
        await self.clerk.drive(forked := await self.clerk.get(row.id))
        return forked

    async def retry(self) -> "Run[R]":
        """Ask the model again, in a new run that takes this failed turn's place in its conversation.

        The steps that had ended are kept, so nothing is said or done twice.
        """
        row = await self.clerk.database.write(forks.retry, self.id)
        await self.clerk.drive(retried := await self.clerk.get(row.id))
        return retried

    def stream(
        self, after: str | int | None = None, *, follow: bool = True
    ) -> "AsyncGenerator[StreamEvent, None]":
        """Follow the run to its end, in events that are safe to show a customer.

        To rejoin, from any process, pass the `cursor` of the last event seen. Without `follow`
        it stops at what has happened so far.
        """
        from clerkwork.views.stream import stream

        return stream(self.clerk.database, self.id, after, follow=follow, ending=self.ending)

    async def timeline(self) -> "Timeline":
        """The steps so far, with their times, tokens, cost and children. Secrets are masked."""
        from clerkwork.views.timeline import timeline

        return await self.clerk.database.read(timeline, self.id)

    async def events(self, after: int = 0) -> list[Event]:
        """The journal so far, with secrets masked."""
        return await self.clerk.database.read(read_events, self._number, after)


class FoundRun(Run[Any]):
    """A run from `Clerk.runs`, with `summary`: its state when it was found, less its result."""

    def __init__(self, clerk: "Clerk", row: RunRow, known: KnownEnding, summary: RunState) -> None:
        super().__init__(clerk, row, known)
        self.summary = summary
        self.status = summary.status
        self.attributes = summary.attributes
        self.questions = summary.questions


def _id_of(question: str | Question) -> str:
    return question.id if isinstance(question, Question) else str(question)


def _reply_id(id: str | None) -> str | None:
    return None if id is None else checked_id(id, "reply's id")


def _checked(by: object) -> Principal | None:
    if by is None or isinstance(by, Principal):
        return by
    raise UsageError("`by` is a `cw.Principal`, such as `cw.Principal('ana', roles=['manager'])`.")
