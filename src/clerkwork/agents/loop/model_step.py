"""One reply from a model: attempts, durable waits between them, and fallbacks."""

import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from clerkwork.agents.definition.built_in import FINAL_ANSWER
from clerkwork.agents.loop.broadcast import SubAgentBroadcast, broadcast_for
from clerkwork.agents.loop.guarding import may_stream, release_reply
from clerkwork.agents.loop.recovery import MOST_OVERFLOWS, Attempts, cause_of
from clerkwork.agents.loop.screening import without_placeholders, without_secrets
from clerkwork.agents.loop.state import AgentState
from clerkwork.agents.middleware import Middleware, ModelCall
from clerkwork.agents.models.protocol import Model, PromptRejected, Reply, UnusableReply
from clerkwork.agents.models.resolving import resolve_model
from clerkwork.agents.models.timeouts import SO_FAR
from clerkwork.agents.models.tools.arguments import decoded
from clerkwork.agents.models.usage import Usage
from clerkwork.agents.prompt import omissions
from clerkwork.agents.prompt.compaction import without_tools
from clerkwork.agents.prompt.pieces import Call, Piece, Prompt
from clerkwork.agents.prompt.transcript import MODEL_STEP, stored_reply
from clerkwork.contracts.values import jsonable
from clerkwork.errors import ClerkworkError, ModelError, UsageError
from clerkwork.functions.calling import CallContext
from clerkwork.journal.events import FailureCause, ModelAttemptFailed, ModelReplied
from clerkwork.journal.queries.tables import read_events
from clerkwork.journal.step_record import carried_out
from clerkwork.runs.guards.holding import held_for, hold
from clerkwork.runs.guards.lookup import own_guards
from clerkwork.runs.middleware import through
from clerkwork.runs.steps.base import Step
from clerkwork.secrets.wrap import masked, secrets_in


class ModelStep(Step):
    """A reply is one event. Each failed attempt is another, which says what to try `next`."""

    def __init__(self, state: AgentState) -> None:
        super().__init__(MODEL_STEP)
        self._state = state

    def claimed(self) -> None:
        for failed in self.log.all(ModelAttemptFailed):
            self._state.usage += Usage.wasted(failed)

    def advance(self) -> None:
        if held := self.run.history.held and held_for(self):
            release_reply(self, self._state.agent, held)
            return
        failed = self.log.latest(ModelAttemptFailed)
        if not failed or self.run.wait_until(self, failed.retry_at or 0):
            # What the model is about to read is durable first, so no reader runs ahead of it.
            self.run.launch(self, self._attempt)

    async def _attempt(self) -> None:
        state = self._state
        if await state.is_with_staff():
            self._stay_silent()
            return
        await state.prepare()
        # One without a cause was a reply that was set aside, unless it is from format 1.
        failures = [f for f in self.log.all(ModelAttemptFailed) if f.cause or not f.spent]
        attempts = Attempts(failures, len(state.models), state.agent.limits)
        model = await self._model(attempts.place)
        began = time.perf_counter()
        try:
            prompt = self._prompt(model, attempts, attempts.overflows)
            leave_out = attempts.omissions[-1] if attempts.omissions else None
            if leave_out and attempts.needs_proof(self._suspects(attempts)):
                reply, is_proved = await self._prove(model, prompt, attempts)
                leave_out = leave_out if is_proved else None
            else:
                reply = await self._traced_reply(model, prompt, attempts)
        except ModelError as error:
            await self._recover(error, model, attempts)
            return
        seconds = round(time.perf_counter() - began, 3)
        event = ModelReplied(model=model.name, seconds=seconds, nudged=attempts.nudged)
        if leave_out:
            event.leave_out = leave_out
            event.notice = omissions.notice(state.window.pieces, leave_out)
        self._keep(prompt, reply, event)

    def _stay_silent(self) -> None:
        if self.run.row.transient or self._state.agent.output:
            raise UsageError(
                "Staff have this conversation, so a message to it can have neither `retention=0` "
                "nor an `output=`."
            )
        self.complete("Staff have the conversation, so the model was not called.")

    async def _traced_reply(
        self, model: Model, prompt: Prompt, attempts: Attempts, *, streamed: bool = True
    ) -> Reply:
        with self._state.trace.model_call(model, prompt) as replied:
            reply = await self._reply(model, prompt, attempts.timeouts, streamed)
            if reply.calls:
                reply = await self._screened(prompt, reply)
            # A span is no place for words that a guard has yet to see.
            unsaid = self._is_guarded and replace(reply, text="", calls=())
            replied(unsaid or self._as_shown(reply))
        return reply

    @property
    def _is_guarded(self) -> bool:
        return bool(self.run.own_guards and own_guards(self.run, "reply"))

    def _prompt(self, model: Model, attempts: Attempts, overflows: int) -> Prompt:
        leave_out = attempts.omissions[-1] if attempts.omissions else None
        return self._state.prompt_for(model, overflows, self._amendments(leave_out, attempts))

    def _amendments(self, leave_out: dict[str, str] | None, attempts: Attempts) -> list[Piece]:
        return self._state.transcript.amendments(self.id, leave_out, attempts.nudged)

    async def _model(self, place: int) -> Model:
        agent, models = self._state.agent, self._state.models
        if not isinstance(choice := models[place], str):
            models[place] = choice = resolve_model(choice)
        elif not agent.has_model(choice):
            # Importing a provider takes a second or two, in which other runs go on.
            return await self.run.in_thread(agent.model_for, choice)
        return agent.model_for(choice)

    async def _reply(self, model: Model, prompt: Prompt, timeouts: int, streamed: bool) -> Reply:
        run, summary = self.run, prompt.purpose == "summary"
        if timeouts and getattr(model, "from_provider", False):
            prompt = replace(prompt, settings=prompt.settings | {SO_FAR: timeouts})
        streamed = streamed and (not run.guards or may_stream(run))
        with broadcast_for(self, self._state.agent) as readers:
            try:
                on_text = run.secrets.masking(readers) if streamed and not summary else None
                reply = await self._ask(model, prompt, on_text)
            except ClerkworkError:
                raise
            except Exception as error:
                # Whatever a provider's library raises, a fallback may still work.
                cause = self.run.describe(error).message
                raise ModelError(f"The model {model.name!r} failed. {cause}") from None
        if not isinstance(reply, Reply):
            raise UsageError(
                f"A model or its middleware returned a `{type(reply).__name__}`. Return a "
                "`clerkwork.agents.Reply`, as in `Reply(text)`."
            )
        if not reply.text.isascii():
            reply = replace(reply, text=_escaped(reply.text))
        if on_text and isinstance(readers, SubAgentBroadcast):
            readers.finish(run.secrets.mask(reply.text))
        if summary or reply.cut:
            # The last call of a reply that was cut short may have lost half of its arguments.
            reply = replace(reply, calls=(), state=None)
        if not reply.calls and not reply.text.strip() and (summary or not reply.cut):
            empty = UnusableReply(f"The model {model.name!r} gave an empty reply.")
            empty.spent = reply
            raise empty
        return reply

    def _ask(
        self, model: Model, prompt: Prompt, on_text: Callable[[str], None] | None
    ) -> Awaitable[Reply]:
        run = self.run
        layers = [m.around_model for m in run.settings.middleware if isinstance(m, Middleware)]
        if not layers:
            return model.reply(prompt, on_text)
        context = CallContext(run.settings.deps, run.principal, run_id=run.id)
        call = ModelCall(model.name, prompt, context, on_text)
        return through(layers, call, lambda: model.reply(prompt, call.on_text))

    async def _screened(self, prompt: Prompt, reply: Reply) -> Reply:
        functions = self._state.agent.functions
        reply = without_secrets(replace(reply, calls=self._storable(reply.calls)), functions)
        if not self.run.settings.redact:
            return reply
        return await without_placeholders(self.run, prompt, reply, functions)

    def _as_shown(self, reply: Reply) -> Reply:
        """A model can repeat a secret that was typed to it before anything asked for one."""
        said = [reply.text, *(call.arguments for call in reply.calls)]
        if (wrapped := self.run.secrets.wrap_quotes(said)) is said and not any(secrets_in(said)):
            return reply
        text, *arguments = masked(wrapped)
        calls = (replace(call, arguments=a) for call, a in zip(reply.calls, arguments, strict=True))
        return replace(reply, text=text, calls=tuple(calls))

    def _keep(self, prompt: Prompt, reply: Reply, event: ModelReplied) -> None:
        state = self._state
        if prompt.purpose == "summary":
            event.sources = list(prompt.pieces[-1].origin.sources)
        if reply.calls:
            event.longest, event.shows_images = state.agent.limits.result_length, True
        wrap, stored = self.run.secrets.wrap_quotes, stored_reply(reply)
        event.reply = {name: v if type(v) is int else wrap(v) for name, v in stored.items()}
        state.note_prompt(self.id, event)
        if self._is_guarded and not event.is_summary:
            hold(self, event)
        else:
            self.end_with(event)

    def _storable(self, calls: tuple[Call, ...]) -> tuple[Call, ...]:
        """Each with JSON arguments and an id of its own, which small models do not always give.

        A call that comes again with the same id and arguments is the same call.
        """
        kept, ids = [], set()
        seen: list[Call] = []
        for index, call in enumerate(calls, 1):
            meant = Call(_escaped(call.name), self._as_meant(call), call.id)
            if call.id in ids and meant in seen:
                continue
            seen.append(meant)
            is_usable = call.id and call.id.isprintable()
            taken = not is_usable or call.id in ids or call.id in self._state.call_ids
            ids.add(id := f"call-{self.run.row.number}-{self.id}-{index}" if taken else call.id)
            kept.append(Call(meant.name, meant.arguments, id) if taken else meant)
        return tuple(kept)

    def _as_meant(self, call: Call) -> Any:
        agent, arguments = self._state.agent, _object_or_text(call.arguments)
        target = agent.functions.get(call.name)
        contract = (
            target.contract if target else agent.output if call.name == FINAL_ANSWER else None
        )
        if contract is None or isinstance(arguments, str) or contract.shape.accepts(arguments):
            return arguments
        return decoded(contract.shape, arguments)

    # After a failure

    def _suspects(self, attempts: Attempts) -> omissions.Suspects:
        return omissions.Suspects(self._state.window.pieces, self.run.id, attempts.omissions)

    async def _prove(self, model: Model, prompt: Prompt, attempts: Attempts) -> tuple[Reply, bool]:
        """A reply, and whether it needed the omission. The errors before it may have been strays.

        So the whole prompt is sent once more, and has to be refused again.
        """
        state = self._state
        reply = await self._traced_reply(model, prompt, attempts, streamed=False)
        whole = state.prompt_for(model, attempts.overflows, self._amendments(None, attempts))
        if "summary" in (prompt.purpose, whole.purpose):
            return reply, True
        try:
            better = await self._traced_reply(model, whole, attempts, streamed=False)
        except ModelError as error:
            if cause_of(error) not in {failure.cause for failure in attempts.failures}:
                self._set_aside(reply, model, attempts)
                raise
            self._set_aside(getattr(error, "spent", None), model, attempts)
            return reply, True
        self._set_aside(reply, model, attempts)
        return better, False

    async def _is_up(self, model: Model, attempts: Attempts) -> bool:
        greeting = Piece("message", "message", "Reply with the word OK.")
        prompt = without_tools([greeting], self._state.agent.settings)
        try:
            self._set_aside(await self._traced_reply(model, prompt, attempts), model, attempts)
        except ModelError:
            return False
        return True

    def _set_aside(self, reply: Reply | None, model: Model, attempts: Attempts) -> None:
        """A reply that is not used has been paid for all the same."""
        if spent := _usage_in(reply):
            error = self.run.describe(ModelError("This reply only tested what the model accepts."))
            failed = ModelAttemptFailed(error=error, model=model.name, spent=spent)
            self._state.usage += Usage.wasted(failed)
            self.record(replace(failed, next=attempts.place, retry_at=0))

    async def _recover(self, error: ModelError, model: Model, attempts: Attempts) -> None:
        if attempts.should_test(error, self.run.now()) and await self._is_up(model, attempts):
            error = PromptRejected(f"{str(error).rstrip('.')}. It does answer other prompts.")
        failed = ModelAttemptFailed(
            error=self.run.describe(ModelError(str(error))),
            model=model.name,
            cause=cause_of(error),
            spent=_usage_in(getattr(error, "spent", None)),
        )
        self._state.usage += Usage.wasted(failed)
        self._state.note_prompt(self.id, failed)
        if planned := self._plan(failed, error, model, attempts):
            self.record(planned)
            if planned.delayed and not any(earlier.delayed for earlier in attempts.failures):
                warning = "Run %s waits for its model, and will go on when it is back. %s"
                logging.getLogger("clerkwork").warning(warning, self.run.id, failed.error.message)
            return
        done = carried_out(await self.run.read(read_events, self.run.row.number))
        if failed.spent or not attempts.failures:
            self.record(failed)
        so_far = f"{str(error).rstrip('.')}. Already carried out: {', '.join(done)}."
        self.fail(ModelError(so_far if done else str(error)))

    def _plan(
        self, failed: ModelAttemptFailed, error: ModelError, model: Model, attempts: Attempts
    ) -> ModelAttemptFailed | None:
        pieces, again = self._state.window.pieces, replace(failed, next=attempts.place, retry_at=0)
        if failed.cause == "empty" and pieces[-1].kind == "result" and not attempts.nudged:
            # The same request would get the same silence.
            return replace(again, nudge=True)
        is_refusal = failed.cause in ("too long", "too large", "rejected")
        if is_refusal and self._state.sources.drop_carried():
            return again
        if failed.cause in ("too long", "too large") and self._can_compact(
            model, attempts, failed.cause
        ):
            return replace(again, overflow=True)

        return attempts.after(failed, error, self.run.now(), self._suspects(attempts))

    def _can_compact(self, model: Model, attempts: Attempts, cause: FailureCause) -> bool:
        left_out = attempts.omissions[-1] if attempts.omissions else {}
        pieces = [piece for piece in self._state.window.pieces if piece.id not in left_out]
        if attempts.overflows >= MOST_OVERFLOWS or omissions.is_the_trouble(pieces, cause):
            return False
        return self._prompt(model, attempts, attempts.overflows + 1).purpose == "summary"


def _usage_in(reply: Reply | None) -> dict[str, Any] | None:
    if reply is None or not (reply.input_tokens or reply.output_tokens):
        return None
    return stored_reply(replace(reply, text="", calls=(), state=None, cut=False, model=""))


def _object_or_text(arguments: Any) -> Any:
    with suppress(UsageError, PydanticSerializationError):
        if isinstance(stored := jsonable({} if arguments is None else arguments), dict):
            # With a lone surrogate this raises, and the model is asked for the call again.
            to_json(stored, fallback=repr)
            return stored
    return _escaped(str(arguments))


def _escaped(text: str) -> str:
    """A model of the user's own may give a lone surrogate, which the journal cannot hold."""
    return text.encode(errors="backslashreplace").decode()
