"""Model calls made by an inquiry: counted, held to a budget, and journalled so none is paid twice."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Callable

from pydantic_core import to_json

from clerkwork.agents import record
from clerkwork.agents.model import Model, Reply
from clerkwork.agents.pieces import Prompt
from clerkwork.contracts.values import masked
from clerkwork.explain.report import Progress
from clerkwork.explain.search import Stopped
from clerkwork.journal import records
from clerkwork.journal.database import Database

# Seconds to wait before each further attempt at a probe that failed.
_PAUSES = (0.0, 0.05, 0.2, 1.0, 3.0)


class Probes:
    def __init__(
        self,
        database: Database,
        budget: int,
        progress: Callable[[Progress], None] | None,
        *,
        fresh: bool,
    ) -> None:
        self.budget = budget
        self.calls = self.failed = self.reused = 0
        self.stage = "Starting"
        self._database = database
        self._progress = progress
        self._fresh = fresh
        self._asked: Counter[tuple[str, str]] = Counter()

    def announce(self) -> None:
        if self._progress:
            self._progress(Progress(self.stage, self.calls, self.budget, self.reused))

    async def reply(self, run: str, model: Model, prompt: Prompt) -> Reply:
        """A reply that this inquiry has not seen yet. It is kept, and erased, with `run`."""
        scope, digest = f"why:{run}", _digest(model, prompt)
        self._asked[run, digest] += 1
        key = f"{digest}:{self._asked[run, digest]}"
        if not self._fresh and (stored := await self._database.read(records.get, scope, key)):
            self.reused += 1
        else:
            stored = masked(record.stored_reply(await self._paid_reply(model, prompt)))
            await self._database.write(records.put, run, scope, key, stored)
        self.announce()
        return record.loaded_reply(stored)

    async def _paid_reply(self, model: Model, prompt: Prompt) -> Reply:
        pauses = iter(_PAUSES)
        while self.calls < self.budget:
            self.calls += 1
            try:
                return await model.reply(prompt)
            except Exception as error:
                self.failed += 1
                if (pause := next(pauses, None)) is None:
                    raise Stopped(
                        f"A replay failed, and says nothing either way. {error}"
                    ) from None
                self.announce()
                await asyncio.sleep(pause)
        raise Stopped(
            f"The budget of {self.budget} model calls ran out. Ask again to go on from here."
        )


def _digest(model: Model, prompt: Prompt) -> str:
    shown = [model.name, prompt.pieces, prompt.tools, prompt.settings]
    return hashlib.sha256(to_json(shown, bytes_mode="base64", fallback=repr)).hexdigest()[:32]
