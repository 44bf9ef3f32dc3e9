"""A run's progress, as the progress notifications of the request that waits for it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

from mcp.server.context import ServerRequestContext

from clerkwork.clerk.run import Run
from clerkwork.journal.queries.tables import get_run, last_seq
from clerkwork.runs.steps.progress import LONGEST_TEXT
from clerkwork.views.stream import StreamEvent

# The protocol has one figure, which must rise with every notification. Runs have one for each call.
_NUDGE = 0.001


class ProgressNotifier:
    def __init__(self, context: ServerRequestContext[Any], run: Run) -> None:
        self._context = context
        self._run = run
        self._is_wanted = (context.meta or {}).get("progress_token") is not None
        self._cursor = "0"
        self._figure = -_NUDGE
        # What each sub-agent's reply has said so far.
        self._words: dict[str | None, str] = {}

    async def skip_the_past(self) -> None:
        """For a request that comes back to a run."""
        if self._is_wanted:
            read, id = self._run.clerk.database.read, self._run.id
            self._cursor = str(await read(lambda tx: last_seq(tx, get_run(tx, id).number)))

    @asynccontextmanager
    async def notifying(self) -> AsyncIterator[None]:
        """No notification may follow the response, so the last ones are sent as this ends."""
        if not self._is_wanted:
            yield
            return
        task = asyncio.create_task(self._send(follow=True))
        try:
            yield
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        await self._send(follow=False)

    async def _send(self, *, follow: bool) -> None:
        async with aclosing(self._run.stream(self._cursor, follow=follow)) as events:
            async for event in events:
                self._cursor = event.cursor
                if event.type in ("progress", "words"):
                    await self._notify(event)

    async def _notify(self, event: StreamEvent) -> None:
        message = event.text or event.name
        if event.type == "words":
            said = self._words.get(event.id, "") if event.offset else ""
            message = self._words[event.id] = (said + (event.text or ""))[-LONGEST_TEXT:]
        if event.completed is not None and event.completed > self._figure:
            self._figure, total = event.completed, event.total
        else:
            self._figure, total = self._figure + _NUDGE, None
        await self._context.session.report_progress(self._figure, total, message)
