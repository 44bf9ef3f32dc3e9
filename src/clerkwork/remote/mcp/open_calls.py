"""Calls to a server of revision 2025-11-25 or older, which stay open while the server elicits.

Such an elicitation does not say which call it belongs to, and a wrong guess would show one person's
question to another. So calls that may elicit take turns, and the asker is found by elimination.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any

from mcp import types

from clerkwork.errors import OutcomeUnknown
from clerkwork.functions.calling import InputNeeded
from clerkwork.remote.mcp.elicitation import Replies, Request, request_of

# How long a call is held open for a person, in seconds.
LONGEST_HOLD = 3600.0
# How long the first calls of a tool keep the turn, since a tool that elicits mostly does so at once.
FIRST_TURN = 1.0


class OpenCall:
    def __init__(self, tool: str) -> None:
        self.tool = tool
        self.task: asyncio.Task[Any] | None = None
        self.question: tuple[Request, asyncio.Future[types.ElicitResult]] | None = None
        # Set while the call has ended or has a question.
        self.stopped = asyncio.Event()
        self.expiry: asyncio.TimerHandle | None = None

    async def stops_by(self, deadline: float) -> bool:
        try:
            async with asyncio.timeout_at(deadline):
                return await self.stopped.wait()
        except TimeoutError:
            return False


class OpenCalls:
    def __init__(self) -> None:
        self._calls: dict[str, OpenCall] = {}
        # Whether each tool has been seen to elicit, once that is known.
        self._elicits: dict[str, bool] = {}
        self._turn = asyncio.Lock()
        self._unplaced = 0

    async def call(
        self,
        key: str,
        tool: str,
        send: Callable[[], Coroutine[Any, Any, Any]],
        replies: Replies,
        timeout: float,
    ) -> Any:
        """Make or resume a call. On `InputNeeded` it stays open under `key`."""
        if not replies.resumes:
            self._drop(key)
            self._calls[key] = OpenCall(tool)
        elif key not in self._calls:
            raise OutcomeUnknown("The server's call was closed while its question was open.")
        call, held = self._calls[key], False
        if call.expiry:
            call.expiry.cancel()
        try:
            while not (call.task and call.task.done()):
                await self._advance(call, send, replies, timeout)
            self._elicits.setdefault(tool, False)
            return call.task.result()
        except InputNeeded:
            held = True
            call.expiry = asyncio.get_running_loop().call_later(LONGEST_HOLD, self._drop, key)
            raise
        finally:
            if not held:
                self._drop(key)

    async def _advance(
        self,
        call: OpenCall,
        send: Callable[[], Coroutine[Any, Any, Any]],
        replies: Replies,
        timeout: float,
    ) -> None:
        """Send the call or a response, then wait until it ends or elicits."""
        response = call.question and replies.response_to(call.question[0])
        now = asyncio.get_running_loop().time
        async with AsyncExitStack() as turn:
            if self._elicits.get(call.tool) is not False:
                await turn.enter_async_context(self._turn)
            if call.task is None:
                call.task = asyncio.create_task(send())
                call.task.add_done_callback(lambda _: call.stopped.set())
            elif call.question and not call.task.done():
                if not (reply := call.question[1]).done():
                    reply.set_result(types.ElicitResult.model_validate(response))
                call.question = None
                call.stopped.clear()
            deadline = now() + timeout
            if (elicits := self._elicits.get(call.tool)) is not False:
                await call.stops_by(deadline if elicits else min(deadline, now() + FIRST_TURN))
        if not await call.stops_by(deadline):
            raise TimeoutError

    async def elicited(self, context: Any, params: Any) -> types.ElicitResult | types.ErrorData:
        if (call := await self._asker()) is None:
            message = "The client cannot tell which call this question belongs to."
            return types.ErrorData(code=types.INVALID_REQUEST, message=message)
        self._elicits[call.tool] = True
        call.question = request_of(params), asyncio.get_running_loop().create_future()
        call.stopped.set()
        return await call.question[1]

    async def _asker(self) -> OpenCall | None:
        """The one call that can have asked: the others end, and it cannot."""
        suspects = {call.task: call for call in self._calls.values() if call.task}
        self._unplaced += 1
        try:
            while True:
                suspects = {
                    task: call
                    for task, call in suspects.items()
                    if not (task.done() or call.question)
                }
                if len(suspects) <= 1:
                    return next(iter(suspects.values()), None)
                if self._unplaced >= len(suspects):
                    self._elicits |= {call.tool: True for call in suspects.values()}
                    return None
                ended, _ = await asyncio.wait(suspects, return_when=asyncio.FIRST_COMPLETED)
                if any(task.cancelled() for task in ended):
                    return None
        finally:
            self._unplaced -= 1

    def _drop(self, key: str) -> None:
        if (call := self._calls.pop(key, None)) is None:
            return
        if call.expiry:
            call.expiry.cancel()
        if call.question and not call.question[1].done():
            call.question[1].set_result(types.ElicitResult(action="cancel"))
        if call.task and not call.task.cancel() and not call.task.cancelled():
            call.task.exception()

    def drop_all(self) -> None:
        for key, call in list(self._calls.items()):
            if call.question:
                self._drop(key)
