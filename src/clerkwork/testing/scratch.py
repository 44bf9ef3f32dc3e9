"""A throwaway clerk for tests, with stand-in functions, a movable clock and staged crashes."""

import asyncio
import inspect
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from clerkwork.clerk.clerk import Clerk
from clerkwork.functions.calling import Duration, seconds
from clerkwork.functions.function import Function
from clerkwork.journal.database import Transaction
from clerkwork.journal.queries.state import first_due
from clerkwork.runs.middleware import FunctionCall, Proceed
from clerkwork.runs.programs import Target
from clerkwork.runs.worker.worker import Worker

_SETTLING_TIME = 5.0


class ScratchClerk(Clerk):
    """A real Clerk on a temporary journal.

    `replace` maps a function, or its name, to a plain callable that takes the same arguments.
    The contract, approval and retries stay the function's own.
    """

    def __init__(
        self,
        targets: Iterable[Target] = (),
        *,
        replace: Mapping[Function | str, Callable[..., Any]] | None = None,
        **options: Any,
    ) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="clerkwork-test-")
        super().__init__(Path(self._folder.name) / "runs.db", targets, **options)
        self._middleware += (self,)
        self._replacements = {_name(key): body for key, body in (replace or {}).items()}
        self._crash_points: dict[str, bool] = {}
        self._offset = 0.0
        self._restart: asyncio.Task[None] | None = None
        self.crashes = 0

    async def __aexit__(self, *exception: object) -> None:
        with self._folder:
            if self._restart:
                await self._restart
            await super().__aexit__()

    async def advance(self, duration: Duration) -> None:
        """Move the clock forward, stopping at each timer on the way to let runs do what is due."""
        clock = self.database.clock
        goal = clock() + seconds(duration)
        await self._settle()
        while (now := clock()) < goal:
            due = await self.database.read(first_due, now)
            self._offset += max(min(due or goal, goal) - now, 0)
            if self._worker:
                for task in self._worker.periodic_tasks:
                    await task()
                self._worker.time_moved()
            await self._settle()

    async def _settle(self) -> None:
        def is_busy(tx: Transaction) -> bool:
            return (due := first_due(tx)) is not None and due <= tx.now

        give_up = time.monotonic() + _SETTLING_TIME
        while await self.database.read(is_busy):
            if not self._worker or time.monotonic() > give_up:
                return
            await asyncio.sleep(0.002)

    def crash_after(self, step: Function | str, *, recorded: bool = True) -> None:
        """Lose the worker once, right after this function returns, and start a new one.

        With `recorded=False` its result is lost too, which is the case that asks `in-doubt`.
        """
        self._crash_points[_name(step)] = recorded

    def _new_worker(self) -> Worker:
        self.database.clock = lambda: time.time() + self._offset
        self._newest_worker = super()._new_worker()
        return self._newest_worker

    async def around_call(self, call: FunctionCall, proceed: Proceed[Any]) -> Any:
        """The clerk is its own innermost middleware."""
        worker, name = self._newest_worker, call.function.name
        if replacement := self._replacements.get(name):
            result = await asyncio.to_thread(replacement, **call.arguments)
            result = await result if inspect.isawaitable(result) else result
        else:
            result = await proceed()
        if name in self._crash_points:
            self._crash(worker, recorded=self._crash_points.pop(name))
        return result

    def _crash(self, worker: Worker, *, recorded: bool) -> None:
        async def restart() -> None:
            await worker.stop()
            await self._start_worker()

        self.crashes += 1
        worker.draining = True
        if not recorded:
            worker.abort()
        self._restart = asyncio.create_task(restart())


def _name(function: Function | str) -> str:
    return function if isinstance(function, str) else function.name
