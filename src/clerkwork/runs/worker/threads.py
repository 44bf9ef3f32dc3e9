"""Threads for blocking functions, with a shorter way there and back than `run_in_executor`."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

# Threads are made on demand. A small pool would let blocked functions stall other runs.
_MOST_THREADS = 10_000
# How long a thread stays ready for more work before it goes back to the pool.
_LINGER = 0.25
# Waking the event loop from a thread costs more than most functions do, so it waits this long.
_SHORT_CALL = 0.0003


class _Job:
    __slots__ = ("arguments", "error", "finished", "future", "result", "work")

    def __init__(self, work: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.work, self.arguments = work, arguments
        self.result: Any = None
        self.error: BaseException | None = None
        # Set once the event loop has gone on to other things, and has to be woken.
        self.future: asyncio.Future[None] | None = None
        self.finished = threading.Lock()
        self.finished.acquire()

    def perform(self) -> None:
        try:
            self.result = self.work(*self.arguments)
        except BaseException as error:
            self.error = error

    def report(self) -> None:
        self.finished.release()
        if future := self.future:
            # The loop may have closed while a function that was given up on ran on.
            with suppress(RuntimeError):
                future.get_loop().call_soon_threadsafe(_wake, future)


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


class Threads:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_MOST_THREADS, "clerkwork-function")
        self._idle: list[SimpleQueue[_Job | None]] = []
        self._awaited = 0

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        job = _Job(work, arguments)
        try:
            self._idle.pop().put(job)
        except IndexError:
            self._pool.submit(self._serve, job)
        # While other calls are slow, this one probably is too, and the waits would add up.
        if self._awaited or not job.finished.acquire(timeout=_SHORT_CALL):
            await self._wait_for(job)
        if job.error is not None:
            raise job.error
        result: T = job.result
        return result

    async def _wait_for(self, job: _Job) -> None:
        job.future = asyncio.get_running_loop().create_future()
        self._awaited += 1
        try:
            if job.finished.locked():
                await job.future
        finally:
            self._awaited -= 1

    def _serve(self, job: _Job | None) -> None:
        inbox: SimpleQueue[_Job | None] = SimpleQueue()
        while job:
            if not (job.future and job.future.cancelled()):
                job.perform()
            self._idle.append(inbox)
            job.report()
            job = self._next_job(inbox)

    def _next_job(self, inbox: SimpleQueue[_Job | None]) -> _Job | None:
        try:
            return inbox.get(timeout=_LINGER)
        except Empty:
            pass
        try:
            self._idle.remove(inbox)
        except ValueError:
            # It was chosen at the last moment, so a job is on its way.
            return inbox.get()
        return None

    def close(self) -> None:
        self._pool.shutdown(wait=False)
        with suppress(IndexError):
            while True:
                self._idle.pop().put(None)
