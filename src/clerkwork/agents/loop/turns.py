"""The agent's loop. It is workflow code: every model call and function call is a step."""

import asyncio
from collections.abc import Sequence
from itertools import count
from typing import Any

from clerkwork.agents.definition.agent import Agent
from clerkwork.agents.loop.actions import Actions
from clerkwork.agents.loop.model_step import ModelStep
from clerkwork.agents.loop.state import AgentState
from clerkwork.agents.loop.steps import InstantStep
from clerkwork.agents.models.protocol import Reply
from clerkwork.agents.prompt import transcript as kinds
from clerkwork.agents.prompt.transcript import Log, outcome_in
from clerkwork.errors import Unanswered
from clerkwork.runs.context import Context
from clerkwork.secrets.wrap import masked


async def converse(agent: Agent, ctx: Context, values: dict[str, Any]) -> Any:
    state = AgentState(agent, ctx.execution, await _cleaned(agent, ctx, masked(values)))
    actions, numbers = Actions(state, ctx), count(1)
    with state.trace:
        while True:
            step = str(next(numbers))
            data = await ctx.perform(ModelStep(state), step)
            reply = state.take(step, data)
            if "sources" in data:
                continue
            if reply.calls:
                logs = await _make_calls(state, actions, data, reply)
            elif verdict := await actions.judge(f"{step}.0", reply):
                state.transcript.add_note(step, verdict)
                logs = [verdict]
            else:
                return reply.text
            firsts = [log[0].data for log in logs]
            for first in firsts:
                if first["kind"] == kinds.OUTPUT_STEP and "result" in first:
                    return first["result"]
            _keep_count(state, firsts)


async def _cleaned(agent: Agent, ctx: Context, values: dict[str, Any]) -> dict[str, Any]:
    """`Clerk.start` cleans a message. One that a workflow wrote has not passed through it."""
    run, id = ctx.execution, kinds.MESSAGE_STEP
    if id not in run.history.unclaimed:
        if not run.row.parent or run.replaying:
            return values
        if (message := agent.redact_arguments(values, run.host.redact)["message"]) == values[
            "message"
        ]:
            return values
    data = await ctx.perform(InstantStep(id, "", lambda: {"message": message}), id)
    return values | dict(masked(data["result"]))


async def _make_calls(
    state: AgentState, actions: Actions, data: dict[str, Any], reply: Reply
) -> Sequence[Log]:
    ids = [f"{data['step']}.{index}" for index in range(1, len(reply.calls) + 1)]
    confirm = data.get("confirm") or [()] * len(ids)
    work = [
        actions.perform(id, call, tuple(map(tuple, paths)))
        for id, call, paths in zip(ids, reply.calls, confirm, strict=True)
    ]
    logs = [await work[0]] if len(work) == 1 else await asyncio.gather(*work)
    for id, call, log in zip(ids, reply.calls, logs, strict=True):
        state.transcript.add_result(id, call, log, data["longest"])
        _stop_if_unattended(state, log)
    return logs


def _stop_if_unattended(state: AgentState, log: Log) -> None:
    """With nobody to ask, a model that heard of the question could only make an answer up."""
    if state.run.history.started.get("on_question") == "fail" and (outcome := outcome_in(log)):
        error = outcome.data.get("error", {})
        if error.get("type") == Unanswered.__name__:
            raise Unanswered(error["message"])


def _keep_count(state: AgentState, firsts: list[dict[str, Any]]) -> None:
    """`firsts` holds the first event of each step that followed a reply."""
    unusable = False
    for first in firsts:
        unusable |= first["kind"] in (kinds.MISTAKE_STEP, kinds.OUTPUT_STEP)
        if first["kind"] == kinds.CORRECTION_STEP:
            state.corrections[first["name"]] += 1
        else:
            state.corrections.pop(first["name"], None)
        if "child" in first:
            state.uncounted_children.append(first["child"])
    state.mistakes = state.mistakes + 1 if unusable else 0
