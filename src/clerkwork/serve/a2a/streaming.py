"""A task, and then its updates. The agent's words stream as chunks of the task's one artifact."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Any, TypeAlias

from a2a import types
from a2a.utils.constants import INTERRUPTED_TASK_STATES, TERMINAL_TASK_STATES

from clerkwork.clerk.run import Run
from clerkwork.journal.queries.state import ENDED, RunState
from clerkwork.journal.queries.tables import get_run, last_seq
from clerkwork.serve.a2a import rendering
from clerkwork.serve.a2a.tasks import CallersTasks
from clerkwork.views.stream import StreamEvent

Update: TypeAlias = types.Task | types.TaskStatusUpdateEvent | types.TaskArtifactUpdateEvent

_CHANGES_STATUS = ("question", "waiting", "closed", *ENDED)
_REMARKS = ("slow", "delayed", "left_out")


class _Words:
    """Only at the end is it known which reply is the result, so any other is taken back out."""

    def __init__(self, state: RunState) -> None:
        self._state = state
        self._chunks: list[str] = []
        self._whole_reply: StreamEvent | None = None

    def after(self, event: StreamEvent) -> Iterator[Update]:
        if event.type == "completed":
            return
        if reply := self._whole_reply:
            self._whole_reply = None
            yield from self._take_back()
            yield self._remark(reply)
        if event.type == "text" and event.text:
            yield self._chunk(event.text, append=bool(self._chunks))
            self._chunks.append(event.text)
        elif event.type == "reply":
            self._whole_reply = event
        elif event.type == "restart":
            yield from self._take_back()
        elif event.type in _REMARKS:
            yield self._remark(event)

    def ending(self, result: Any) -> Iterator[Update]:
        if result in (None, ""):
            yield from self._take_back()
        elif self._chunks and result == "".join(self._chunks):
            yield self._chunk("", append=True, last_chunk=True)
        else:
            yield self._chunk(result, last_chunk=True)

    def _take_back(self) -> Iterator[Update]:
        if self._chunks:
            self._chunks.clear()
            yield self._chunk("")

    def _chunk(self, value: Any, *, append: bool = False, last_chunk: bool = False) -> Update:
        return types.TaskArtifactUpdateEvent(
            task_id=self._state.id,
            context_id=self._state.conversation,
            artifact=rendering.artifact(value),
            append=append,
            last_chunk=last_chunk,
        )

    def _remark(self, event: StreamEvent) -> Update:
        id = f"{self._state.id}-{event.cursor}" + (
            "" if event.type == "reply" else f"-{event.type}"
        )
        message = rendering.said(self._state, id, event.text or "")
        working = types.TaskStatus(state=types.TaskState.TASK_STATE_WORKING, message=message)
        return _status_update(self._state, working)


def _status_update(state: RunState, status: types.TaskStatus) -> Update:
    return types.TaskStatusUpdateEvent(
        task_id=state.id, context_id=state.conversation, status=status
    )


async def updates(tasks: CallersTasks, run: Run, *, to_the_end: bool) -> AsyncGenerator[Update]:
    """It stops where the task needs its caller, unless it is to go on `to_the_end`."""
    stops = TERMINAL_TASK_STATES | (frozenset() if to_the_end else INTERRUPTED_TASK_STATES)
    # The cursor is read first, so that nothing falls between the task and its updates.
    cursor = await run.clerk.database.read(lambda tx: last_seq(tx, get_run(tx, run.id).number))
    state = await tasks.service.settled(run, within=0)
    yield (task := await tasks.shown(state))
    if (told := task.status).state in stops:
        return
    words = _Words(state)
    async with aclosing(run.stream(cursor)) as events:
        async for event in events:
            for update in words.after(event):
                yield update
                if isinstance(update, types.TaskStatusUpdateEvent):
                    told = update.status
            if event.type not in _CHANGES_STATUS:
                continue
            state = await tasks.service.settled(run, within=0)
            status = await tasks.status(state)
            for update in words.ending(state.result) if state.ended else ():
                yield update
            if (status.state, status.message) != (told.state, told.message):
                yield _status_update(state, told := status)
            if status.state in stops:
                return
