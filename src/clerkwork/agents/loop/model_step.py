"""One reply from a model: attempts, durable waits between them, and fallbacks."""

import random
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from clerkwork.agents.loop.broadcast import Broadcast
from clerkwork.agents.loop.state import AgentState
from clerkwork.agents.models.protocol import Model, ModelUnavailable, PromptTooLong, Reply
from clerkwork.agents.prompt.pieces import Call, Prompt
from clerkwork.agents.prompt.transcript import MODEL_STEP, stored_reply
from clerkwork.contracts.values import jsonable
from clerkwork.errors import ClerkworkError, ModelError, UsageError
from clerkwork.journal.events import ModelAttemptFailed, ModelReplied
from clerkwork.runs.steps.base import Step

FIRST_BACKOFF, LONGEST_BACKOFF = 0.4, 30.0
# A provider that asks for a longer wait than this is passed over, if there is a fallback.
LONGEST_WAIT_WITH_FALLBACK = 10.0
LONGEST_RETRY_AFTER = 3600.0
MOST_OVERFLOWS = 3


class ModelStep(Step):
    """A reply is one event. Each failed attempt is another, which says what to try `next`."""

    def __init__(self, state: AgentState) -> None:
        super().__init__(MODEL_STEP)
        self._state = state

    def advance(self) -> None:
        failed = self.log.latest(ModelAttemptFailed)
        if not failed or self.run.wait_until(self, failed.retry_at or 0):
            # What the model is about to read is durable first, so no reader runs ahead of it.
            self.run.launch(self, self._attempt)

    async def _attempt(self) -> None:
        state = self._state
        await state.prepare()
        failures = self.log.all(ModelAttemptFailed)
        place = min(failures[-1].next, len(state.models) - 1) if failures else 0
        model = await self._model(state.models[place])
        overflows = sum(failure.overflow for failure in failures)
        began = time.perf_counter()
        try:
            prompt = state.prompt_for(model, overflows)
            with state.trace.model_call(model.name, prompt) as replied:
                replied(reply := await self._reply(model, prompt))
        except ModelError as error:
            self._plan_next(error, model, place, overflows)
            return
        seconds = round(time.perf_counter() - began, 3)
        await self._keep(prompt, reply, ModelReplied(model=model.name, seconds=seconds))

    async def _model(self, choice: str | Model) -> Model:
        agent = self._state.agent
        if isinstance(choice, str) and not agent.has_model(choice):
            # Importing a provider takes a second or two, in which other runs go on.
            return await self.run.in_thread(agent.model_for, choice)
        return agent.model_for(choice)

    async def _reply(self, model: Model, prompt: Prompt) -> Reply:
        run, summary = self.run, prompt.purpose == "summary"
        readers = Broadcast(run.database, run.id, run.last_seq)
        with readers.repeating():
            try:
                reply = await model.reply(prompt, None if summary else readers)
            except ClerkworkError:
                raise
            except Exception as error:
                # Whatever a provider's library raises, a fallback may still work.
                cause = self.run.describe(error).message
                raise ModelError(f"The model {model.name!r} failed. {cause}") from None
        if summary or reply.cut:
            # The last call of a reply that was cut short may have lost half of its arguments.
            reply = replace(reply, calls=(), state=None)
        if not reply.calls and not reply.text.strip() and (summary or not reply.cut):
            raise ModelUnavailable(f"The model {model.name!r} gave an empty reply.")
        return reply

    async def _keep(self, prompt: Prompt, reply: Reply, event: ModelReplied) -> None:
        state = self._state
        if prompt.purpose == "summary":
            event.sources = list(prompt.pieces[-1].origin.sources)
        if reply.calls:
            reply = replace(reply, calls=self._storable(reply.calls))
            event.longest = state.agent.limits.result_length
            unstated = [await state.unstated(call) for call in reply.calls]
            if any(unstated):
                event.confirm = unstated
        wrap, stored = self.run.secrets.wrap_quotes, stored_reply(reply)
        event.reply = {name: v if type(v) is int else wrap(v) for name, v in stored.items()}
        state.note_prompt(self.id, event)
        self.end_with(event)

    def _storable(self, calls: tuple[Call, ...]) -> tuple[Call, ...]:
        """Each with JSON arguments and an id of its own, which small models do not always give."""
        kept, ids = [], set()
        for index, call in enumerate(calls, 1):
            taken = not call.id or call.id in ids or call.id in self._state.call_ids
            ids.add(id := f"call-{self.run.row.number}-{self.id}-{index}" if taken else call.id)
            kept.append(Call(call.name, _object_or_text(call.arguments), id))
        return tuple(kept)

    def _plan_next(self, error: ModelError, model: Model, place: int, overflows: int) -> None:
        state, message = self._state, str(error)
        failed = ModelAttemptFailed(error=self.run.describe(ModelError(message)), model=model.name)
        fallback = place + 1 < len(state.models)
        if isinstance(error, PromptTooLong) and self._can_compact(model, overflows + 1):
            self.record(replace(failed, next=place, retry_at=0, overflow=True))
        elif (wait := self._wait_for(error, place, fallback)) is not None:
            at = self.run.now() + wait
            self.record(replace(failed, next=place, retry_at=at, retried=place))
        elif fallback:
            self.record(replace(failed, next=place + 1, retry_at=0))
        else:
            self.fail(ModelError(message))

    def _can_compact(self, model: Model, overflows: int) -> bool:
        if overflows > MOST_OVERFLOWS:
            return False
        return self._state.prompt_for(model, overflows).purpose == "summary"

    def _wait_for(self, error: ModelError, place: int, fallback: bool) -> float | None:
        """How long until this model is tried again, or None if it is not to be."""
        retries = sum(failed.retried == place for failed in self.log.all(ModelAttemptFailed))
        if not isinstance(error, ModelUnavailable) or retries >= self._state.agent.limits.retries:
            return None
        if (asked := error.retry_after) is not None:
            timeout = LONGEST_WAIT_WITH_FALLBACK if fallback else LONGEST_RETRY_AFTER
            return asked if asked <= timeout else None
        backoff = min(FIRST_BACKOFF * 2.0 ** min(retries, 16), LONGEST_BACKOFF)
        return backoff * random.SystemRandom().uniform(0.75, 1.25)


def _object_or_text(arguments: Any) -> Any:
    with suppress(UsageError):
        if isinstance(stored := jsonable({} if arguments is None else arguments), dict):
            return stored
    return str(arguments)
