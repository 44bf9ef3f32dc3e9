"""The real work of a run's steps, each in a task of the worker's event loop."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from typing import Protocol

from clerkwork.runs.steps.base import Step


class WorkListener(Protocol):
    def work_raised(self, step: Step, error: BaseException) -> None: ...
    def work_ended(self, step: Step) -> None: ...


class WorkInFlight(dict[Step, asyncio.Task[None] | None]):
    """The task of each step at work, or None while its intent is being written."""

    def start(
        self,
        step: Step,
        work: Callable[[], Awaitable[None]],
        listener: WorkListener,
        loop: asyncio.AbstractEventLoop,
        context: contextvars.Context,
    ) -> None:
        self[step] = loop.create_task(self._work(step, work, listener), context=context)

    async def _work(
        self, step: Step, work: Callable[[], Awaitable[None]], listener: WorkListener
    ) -> None:
        try:
            await work()
        except Exception as error:
            listener.work_raised(step, error)
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            listener.work_raised(step, error)
        self._ended(step, listener)

    def _ended(self, step: Step, listener: WorkListener) -> None:
        self.pop(step, None)
        listener.work_ended(step)

    def cut_off(self, step: Step, listener: WorkListener) -> None:
        if (task := self[step]) and not task.cancelling():
            task.cancel()
            task.add_done_callback(lambda _: self._ended(step, listener))

    def cancel_disposable(self) -> None:
        for step, task in self.items():
            if task and step.disposable:
                task.cancel()

    @property
    def indispensable(self) -> list[asyncio.Task[None]]:
        """Calls that go on after the run has been taken away, since cutting one off is a crash."""
        return [task for step, task in self.items() if task and not step.disposable]
