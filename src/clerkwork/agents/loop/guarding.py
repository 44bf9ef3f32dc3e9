"""Guards on what an agent is told, and on what it says."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json

from clerkwork.agents.definition.built_in import FINAL_ANSWER
from clerkwork.agents.models import retries
from clerkwork.agents.models.usage import stored_usage
from clerkwork.agents.prompt.compaction import without_tools
from clerkwork.agents.prompt.pieces import Piece
from clerkwork.agents.prompt.transcript import MESSAGE_STEP
from clerkwork.errors import Blocked, UsageError
from clerkwork.journal.encoding import dumps
from clerkwork.journal.events import ModelReplied
from clerkwork.journal.queries import holders
from clerkwork.runs.guards.checking import Check, as_text, verdict_on
from clerkwork.runs.guards.holding import Held
from clerkwork.runs.guards.lookup import own_guards, standing_at
from clerkwork.runs.steps.base import Step
from clerkwork.runs.steps.host import StepHost
from clerkwork.secrets.wrap import masked

if TYPE_CHECKING:
    from clerkwork.agents.definition.agent import Agent


def may_stream(run: StepHost) -> bool:
    """A sub-agent's words are also its caller's result."""
    return not any(
        each.guard.on == "reply" or (each.guard.on == "result" and each not in run.own_guards)
        for each in run.guards or ()
    )


def may_guard_call(run: StepHost, function: str) -> bool:
    return run.guards is None or bool(standing_at(run, "call", function))


class MessageStep(Step):
    """Completes with the message as the model is to see it, or fails with `Blocked`."""

    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__(MESSAGE_STEP)
        self._values = values

    def advance(self) -> None:
        check = Check("message", "", self._values["message"], arguments=self._values)
        if (verdict := verdict_on(self, own_guards(self.run, "message"), check)) is None:
            return
        if verdict.refusal:
            self.run.launch(self, partial(self._refuse, verdict.refusal))
        else:
            self.complete({"message": masked(verdict.value)})

    async def _refuse(self, refusal: str) -> None:
        """While staff have the conversation, the agent says nothing at all."""
        handoff = await self.run.read(holders.handoff_of, self.run.row.conversation or "")
        raise Blocked("" if handoff else refusal)

    def storable(self, result: Any) -> Any:
        return self.run.secrets.wrap_quotes(result)


def release_reply(step: Step, agent: "Agent", held: Held) -> None:
    """End a model's step once its text, and any typed answer, have been through the guards."""
    replied, guards = held.outcome, own_guards(step.run, "reply")
    if not isinstance(replied, ModelReplied):
        return
    reply = replied.reply
    answers = [call for call in reply.get("calls", ()) if _is_answer(agent, call)]
    places = []
    if "text" in reply:
        places.append((reply, "text", Check("reply", held.subject, reply["text"])))
    for number, call in enumerate(answers, 1):
        subject = f"{held.subject}.{number}"
        check = Check("reply", subject, call["arguments"], show=_as_json_text, accept=_as_answer)
        places.append((call, "arguments", check))
    is_changed = False
    for holder, key, check in places:
        if (verdict := verdict_on(step, guards, check)) is None:
            return
        if verdict.refusal:
            reply = {name: v for name, v in reply.items() if name not in ("calls", "cut")}
            reply["text"], replied.blocked, is_changed = verdict.refusal, True, True
            break
        if verdict.is_replaced:
            holder[key], is_changed = step.run.secrets.wrap_quotes(verdict.value), True
    if is_changed and "calls" not in reply:
        # The thinking led to other words. A provider needs it back only along with calls.
        reply.pop("state", None)
    replied.reply = reply
    step.end_with(replied)


def _is_answer(agent: "Agent", call: dict[str, Any]) -> bool:
    return call["name"] == FINAL_ANSWER and agent.output is not None


def _as_json_text(arguments: Any) -> str:
    return shown if isinstance(shown := masked(arguments), str) else dumps(shown)


def _as_answer(before: Any, returned: Any) -> Any:
    with suppress(ValueError):
        if isinstance(answer := from_json(as_text(before, returned), allow_inf_nan=False), dict):
            return answer
    raise UsageError("This agent has a typed output, so return the text of a JSON object, or None.")


async def ask_model(
    agent: "Agent", run: StepHost, text: str, choice: Any
) -> tuple[str, dict[str, Any]]:
    """One reply for a guard, with the agent's quick retries, and what it cost."""
    settings = agent.settings if choice is None else {}
    model = await (
        agent.chosen_model(run) if choice is None else run.in_thread(agent.model_for, choice)
    )
    prompt = without_tools([Piece("message", "message", run.secrets.redact_text(text))], settings)
    reply = await retries.reply_with_retries(model, prompt, agent.limits.retries)
    return reply.text, stored_usage(reply)
