"""Model calls made by an inquiry: counted, held to a budget, and kept so none is paid twice."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from pydantic_core import to_json

from clerkwork.agents.models import retries
from clerkwork.agents.models.protocol import Model, PromptTooLong, Reply
from clerkwork.agents.prompt.pieces import Prompt
from clerkwork.agents.prompt.transcript import loaded_reply, stored_reply
from clerkwork.errors import ModelError
from clerkwork.explain.report.findings import Progress
from clerkwork.explain.search.minimal_sets import Stopped
from clerkwork.explain.sources.source import ReplayCache

_ATTEMPTS = 8


class Probes:
    def __init__(
        self,
        cache: ReplayCache,
        budget: int,
        progress: Callable[[Progress], None] | None,
        *,
        fresh: bool,
    ) -> None:
        self.budget = budget
        self.calls = self.failed = self.reused = 0
        self.stage = "Starting"
        self._cache = cache
        self._progress = progress
        self._fresh = fresh
        self._asked: Counter[tuple[str, str]] = Counter()

    def announce(self) -> None:
        if self._progress:
            self._progress(Progress(self.stage, self.calls, self.budget, self.reused))

    async def reply(self, run: str, model: Model, prompt: Prompt) -> Reply:
        """A reply that this inquiry has not seen yet. It is kept, and erased, with `run`."""
        digest = _digest(model, prompt)
        self._asked[run, digest] += 1
        key = f"{digest}:{self._asked[run, digest]}"
        if not self._fresh and (stored := await self._cache.get(run, key)):
            self.reused += 1
        else:
            stored = stored_reply(replace(await self._paid_reply(model, prompt), state=None))
            await self._cache.put(run, key, stored)
        self.announce()
        return loaded_reply(stored)

    async def _paid_reply(self, model: Model, prompt: Prompt) -> Reply:
        failures = 0
        while self.calls < self.budget:
            self.calls += 1
            try:
                reply = await model.reply(prompt)
                if not reply.text.strip() and not reply.calls:
                    raise ModelError("The model's reply was empty.")
            except Exception as error:
                self.failed += 1
                if (failures := failures + 1) == _ATTEMPTS or isinstance(error, PromptTooLong):
                    cause = error if isinstance(error, ModelError) else type(error).__name__
                    raise Stopped(f"A replay failed, which proves nothing. {cause}") from None
                self.announce()
                pause = retries.wait_before_retry(error, failures - 1) or 0
                await asyncio.sleep(min(pause, retries.LONGEST_BACKOFF))
            else:
                return reply
        raise Stopped(
            f"The budget of {self.budget} model calls ran out. Ask again to go on from here."
        )


def _digest(model: Model, prompt: Prompt) -> str:
    shown = [model.name, prompt.pieces, prompt.tools, prompt.settings]
    return hashlib.sha256(to_json(shown, bytes_mode="base64", fallback=repr)).hexdigest()[:32]
