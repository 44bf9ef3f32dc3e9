"""Tell someone when a question opens: at least once, whatever crashes."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from typing import TypeAlias

from clerkwork.forms.question import Question
from clerkwork.journal.database import Database
from clerkwork.journal.queries import questions

Notify: TypeAlias = Callable[[Question], object]

# A hook that has not returned by then is taken to have died, and is called again.
TIMEOUT = 30.0
LONGEST_PAUSE = 3600.0
_AT_ONCE = 20


class Notices:
    def __init__(self, database: Database, notify: Notify) -> None:
        self._database = database
        self._notify = notify
        self._tasks: set[asyncio.Task[None]] = set()

    async def run_due(self) -> None:
        room = _AT_ONCE - len(self._tasks)
        if room and await self._database.read(questions.has_due_notice):
            for question, tries in await self._database.write(
                questions.take_notices, room, TIMEOUT
            ):
                self._tasks.add(task := asyncio.create_task(self._tell(question, tries)))
                task.add_done_callback(self._tasks.discard)

    async def _tell(self, question: Question, tries: int) -> None:
        again_in = None
        try:
            async with asyncio.timeout(TIMEOUT):
                if inspect.isawaitable(told := await asyncio.to_thread(self._notify, question)):
                    await told
        except Exception as error:
            again_in = min(2.0 ** min(tries - 1, 20), LONGEST_PAUSE)
            message = "The notify hook raised %s for question %s, and is tried again in %g s."
            logging.getLogger("clerkwork").warning(
                message, type(error).__name__, question.id, again_in
            )
        await self._database.write(questions.notice_tried, question, again_in)

    async def finish(self) -> None:
        await asyncio.gather(*self._tasks, return_exceptions=True)
