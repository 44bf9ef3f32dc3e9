"""Tell someone when a question opens: at least once, whatever crashes."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from typing import TypeAlias

from clerkwork.forms.question import Question
from clerkwork.journal.database import Database
from clerkwork.journal.queries import questions
from clerkwork.runs.worker.relay import Relay, pause_after

Notify: TypeAlias = Callable[[Question], object]

# A hook that has not returned by then is taken to have died, and is called again.
TIMEOUT = 30.0


class Notices(Relay[tuple[Question, int]]):
    def __init__(self, database: Database, notify: Notify) -> None:
        super().__init__()
        self._database = database
        self._notify = notify

    async def take(self, limit: int) -> list[tuple[Question, int]]:
        if not await self._database.read(questions.has_due_notice):
            return []
        return await self._database.write(questions.take_notices, limit, TIMEOUT)

    async def attempt(self, item: tuple[Question, int]) -> None:
        (question, tries), again_in = item, None
        try:
            async with asyncio.timeout(TIMEOUT):
                if inspect.isawaitable(told := await asyncio.to_thread(self._notify, question)):
                    await told
        except Exception as error:
            again_in = pause_after(tries)
            message = "The notify hook raised %s for question %s, and is tried again in %g s."
            logging.getLogger("clerkwork").warning(
                message, type(error).__name__, question.id, again_in
            )
        await self._database.write(questions.notice_tried, question, again_in)
