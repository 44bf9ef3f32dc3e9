"""The agent's loop. It is workflow code: every model call and function call is a step."""

import asyncio
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from clerkwork.agents import record
from clerkwork.agents.evidence import Evidence
from clerkwork.agents.model import Reply
from clerkwork.agents.pieces import Call, Origin, Piece, Prompt
from clerkwork.contracts.values import masked, value_at
from clerkwork.errors import CallFailed, Declined, ModelError
from clerkwork.journal.events import dumps
from clerkwork.runs.context import Context
from clerkwork.runs.steps import Effect

if TYPE_CHECKING:
    from clerkwork.agents.agent import Agent


class Conversation:
    def __init__(self, agent: "Agent", ctx: Context) -> None:
        self._agent = agent
        self._ctx = ctx
        self._pieces = list(agent.pieces)
        self._stored = 0
        self._evidence = Evidence()

    async def answer(self, message: str) -> str:
        agent, mistakes = self._agent, 0
        self._pieces.append(Piece("message", "message", message, Origin(run=self._ctx.run_id)))
        self._evidence.add(message)
        for _ in range(agent.limits.turns):
            reply = await self._ask_model()
            if not reply.calls:
                return reply.text
            mistakes = mistakes + 1 if any(map(self._mistake_in, reply.calls)) else 0
            if mistakes > agent.limits.corrections:
                raise ModelError(f"The model made {mistakes} unusable calls in a row.")
            self._pieces += await asyncio.gather(*map(self._result_of, reply.calls))
        raise ModelError(f"The agent did not finish in {agent.limits.turns} turns. Raise `turns`.")

    async def _ask_model(self) -> Reply:
        step = Effect(record.MODEL_STEP, "", self._call_model)
        reply = record.loaded_reply(masked((await self._ctx.perform(step))["result"]["reply"]))
        self._pieces.append(record.reply_piece(self._ctx.run_id, step.id, reply))
        self._stored = len(self._pieces)
        return reply

    async def _call_model(self, step: Effect) -> dict[str, Any]:
        agent, run = self._agent, self._ctx.execution
        reply = await agent.model.reply(
            Prompt(tuple(self._pieces), agent.tools),
            lambda text: run.host.database.broadcast(run.id, text),
        )
        calls = (replace(c, id=c.id or f"call-{step.id}-{n}") for n, c in enumerate(reply.calls))
        return {
            "model": agent.model.name,
            "pieces": [record.stored_piece(piece) for piece in self._pieces[self._stored :]],
            "reply": record.stored_reply(replace(reply, calls=tuple(calls))),
        } | ({} if self._stored else {"tools": [asdict(tool) for tool in agent.tools]})

    def _mistake_in(self, call: Call) -> str | None:
        if call.name not in self._agent.functions:
            return f"There is no function `{call.name}`. Use {', '.join(self._agent.functions)}."
        if isinstance(call.arguments, str):
            return "The arguments were not a JSON object. Call the function again."
        return None

    async def _result_of(self, call: Call) -> Piece:
        text = self._mistake_in(call) or await self._perform(call)
        origin = Origin(run=self._ctx.run_id, function=call.name, call=call.id)
        return Piece(f"result:{call.id}", "result", text, origin)

    async def _perform(self, call: Call) -> str:
        target, given = self._agent.functions[call.name], call.arguments
        contract = target.contract
        # A model has seen no secret, so any that it offers is made up.
        values = {k: v for k, v in dict(given).items() if k not in contract.secret_fields}  # type: ignore[arg-type]
        stated = contract.stated_paths(values)
        confirm = tuple(p for p in stated if not self._evidence.supports(value_at(values, p)))
        try:
            outcome = masked(await self._ctx.call_json(target, values, confirm=confirm))
        except (CallFailed, Declined) as error:
            return f"The call did not succeed. {error}"
        text = dumps(outcome["result"])
        if outcome.get("values", values) != values:
            used = {k: v for k, v in outcome["values"].items() if k not in contract.secret_fields}
            text += f"\nThe person was asked, and these values were used: {dumps(used)}"
        self._evidence.add(text)
        return text
