"""An agent's words on a terminal, as they arrive."""

import asyncio
from contextlib import aclosing

from clerkwork.clerk.run import Run
from clerkwork.cli.driving import LONGEST_SLEEP
from clerkwork.cli.terminal import say, warn
from clerkwork.journal.queries.state import RunState
from clerkwork.journal.queries.tables import get_run, last_seq
from clerkwork.views.stream import StreamEvent


class StreamPrinter:
    """Prints what one run says."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.last_said: str | None = None
        self._cursor = "0"
        # Whether the line on the terminal holds a sub-agent's words.
        self._is_in_words = False
        self._task: asyncio.Task[None] | None = None

    async def skip_the_past(self) -> None:
        database, id = self.run.clerk.database, self.run.id
        self._cursor = str(await database.read(lambda tx: last_seq(tx, get_run(tx, id).number)))

    async def until_it_stops(self) -> RunState:
        """Print until the run has ended or needs a person."""
        self.listen()
        try:
            state = await self.run.wait(through_sleep=LONGEST_SLEEP)
        finally:
            await self.hush()
        await self._print(follow=False, questions=False)
        return state

    def listen(self, *, questions: bool = False) -> None:
        if self._task is None:
            self._task = asyncio.create_task(self._print(follow=True, questions=questions))

    async def hush(self) -> None:
        if task := self._task:
            self._task = None
            task.cancel()
            await asyncio.wait([task])

    async def _print(self, *, follow: bool, questions: bool) -> None:
        async with aclosing(self.run.stream(self._cursor, follow=follow)) as told:
            async for event in told:
                self._cursor = event.cursor
                self._show(event)
                if questions and event.type == "question":
                    say(event.text or "", "bold")

    def _show(self, event: StreamEvent) -> None:
        if self._is_in_words and not event.offset:
            self._is_in_words = False
            say()
        if event.type == "text":
            say(event.text or "", end="")
        elif event.type == "reply":
            self.last_said = event.text
            say()
        elif event.type in ("slow", "delayed", "left_out"):
            warn(f"({event.text})", "dim")
        elif event.type == "progress":
            figures = "/".join(f"{n:g}" for n in (event.completed, event.total) if n is not None)
            warn(f"({' '.join(filter(None, [event.text or event.name, figures]))})", "dim")
        elif event.type == "words":
            label = "" if self._is_in_words else f"[{event.name}] "
            self._is_in_words = True
            say(f"{label}{event.text or ''}", "dim", end="")
        elif event.type == "restart":
            say()
            warn("(That reply broke off.)", "dim")
