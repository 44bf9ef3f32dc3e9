"""Model calls made by an inquiry: counted, held to a budget, and kept so none is paid twice."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from pydantic_core import to_json

from clerkwork.agents.models import retries
from clerkwork.agents.models.protocol import Model, ModelFailure, PromptTooLong, Reply
from clerkwork.agents.models.usage import NO_USAGE, Usage
from clerkwork.agents.prompt.pieces import Prompt
from clerkwork.agents.prompt.transcript import loaded_reply, stored_reply
from clerkwork.errors import ModelError
from clerkwork.explain.report.findings import Progress
from clerkwork.explain.search.minimal_sets import Stopped
from clerkwork.explain.search.near_misses import chance_of
from clerkwork.explain.search.replays import MOST_AT_ONCE
from clerkwork.explain.sources.source import ReplayCache

_ATTEMPTS = 8
# Other providers pass over settings with this prefix. Five is the most that all servers allow.
_LOGPROBS = {"openai_logprobs": True, "openai_top_logprobs": 5}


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
        self.usage = NO_USAGE
        self.stage = "Starting"
        self._cache = cache
        self._progress = progress
        self._fresh = fresh
        self._asked: Counter[tuple[str, str]] = Counter()
        # Both wake their waiters in order, so replays are sent in the order that they are asked for.
        self._reading = asyncio.Lock()
        self._places = asyncio.Semaphore(MOST_AT_ONCE)
        # A failure may be a rate limit or a full server, so after one the calls go one at a time.
        self._single_file = asyncio.Lock()
        self._given_up: Stopped | None = None
        self._asks_logprobs = True

    def announce(self) -> None:
        if self._progress:
            self._progress(Progress(self.stage, self.calls, self.budget, self.reused))

    async def reply(self, run: str, model: Model, prompt: Prompt) -> Reply:
        """A reply that this inquiry has not seen yet. It is kept, and erased, with `run`."""
        reply, _ = await self.gauged(run, model, prompt, "")
        return reply

    async def gauged(
        self, run: str, model: Model, prompt: Prompt, words: str
    ) -> tuple[Reply, float]:
        """Also the chance that it had of saying `words`, or 0 if the provider does not tell."""
        digest = _digest(model, prompt, words)
        self._asked[run, digest] += 1
        key, earlier_stop = f"{digest}:{self._asked[run, digest]}", self._given_up
        async with self._reading:
            stored = None if self._fresh else await self._cache.get(run, key)
        if stored:
            self.reused += 1
            self.announce()
        else:
            reply = await self._paid_reply(model, prompt, bool(words), earlier_stop)
            stored = stored_reply(replace(reply, state=None))
            stored |= {"chance": chance_of(words, reply.logprobs)} if words else {}
            try:
                self.announce()
            finally:
                await self._cache.put(run, key, stored)
        rest = {name: value for name, value in stored.items() if name != "chance"}
        return loaded_reply(rest), stored.get("chance", 0.0)

    async def _paid_reply(
        self, model: Model, prompt: Prompt, logprobs: bool, earlier_stop: Stopped | None
    ) -> Reply:
        async with self._places:
            error = None
            if not self.failed:
                if isinstance(outcome := await self._attempt(model, prompt, logprobs), Reply):
                    return outcome
                error = outcome
            async with self._single_file:
                # The rest of a round does not sit out the same outage again.
                if self._given_up and self._given_up is not earlier_stop:
                    raise self._given_up
                return await self._retried(model, prompt, logprobs, error)

    async def _retried(
        self, model: Model, prompt: Prompt, logprobs: bool, error: Exception | None
    ) -> Reply:
        for failures in range(error is not None, _ATTEMPTS):
            # It gets one try alone, since a server's requests may share one context window.
            if isinstance(error, PromptTooLong) and failures > 1:
                break
            if error:
                pause = retries.wait_before_retry(error, failures - 1) or 0
                await asyncio.sleep(min(pause, retries.LONGEST_BACKOFF))
            if isinstance(outcome := await self._attempt(model, prompt, logprobs), Reply):
                return outcome
            error = outcome
        cause = error if isinstance(error, ModelError) else type(error).__name__
        self._given_up = Stopped(f"A replay failed, which proves nothing. {cause}")
        raise self._given_up

    async def _attempt(self, model: Model, prompt: Prompt, logprobs: bool) -> Reply | Exception:
        if self.calls >= self.budget:
            raise Stopped(
                f"The budget of {self.budget} model calls ran out. Ask again to go on from here."
            )
        self.calls += 1
        if logprobs := logprobs and self._asks_logprobs:
            prompt = replace(prompt, settings=prompt.settings | _LOGPROBS)
        try:
            reply = await model.reply(prompt)
            self.usage += Usage.of_reply(reply)
            if not reply.text.strip() and not reply.calls:
                raise ModelError("The model's reply was empty.")
        except Exception as error:
            self.failed += 1
            self._asks_logprobs &= not logprobs
            if isinstance(error, ModelFailure) and error.spent:
                self.usage += Usage.of_reply(error.spent)
            self.announce()
            return error
        return reply


def _digest(model: Model, prompt: Prompt, words: str) -> str:
    shown = [model.name, prompt.pieces, prompt.tools, prompt.settings, *filter(None, [words])]
    return hashlib.sha256(to_json(shown, bytes_mode="base64", fallback=repr)).hexdigest()[:32]
