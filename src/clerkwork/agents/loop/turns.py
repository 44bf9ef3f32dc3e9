"""The agent's loop. It is workflow code: every model call and function call is a step."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any

from clerkwork.agents.loop.actions import Actions, accepted_answer
from clerkwork.agents.loop.guarding import MessageStep
from clerkwork.agents.loop.handing_off import agent_with_conversation, handoff_among
from clerkwork.agents.loop.loading import SkillRules, stop_if_search_failed
from clerkwork.agents.loop.model_step import ModelStep
from clerkwork.agents.loop.state import AgentState
from clerkwork.agents.loop.withdrawing import WITHDRAWAL_STEP, ReadForWithdrawal
from clerkwork.agents.models.protocol import Reply
from clerkwork.agents.prompt import transcript as kinds
from clerkwork.agents.prompt.pieces import Call
from clerkwork.contracts.python.codec import Kept
from clerkwork.errors import Blocked, Superseded, Unanswered
from clerkwork.journal.events import ModelReplied, StepFailed
from clerkwork.journal.step_record import StepRecord
from clerkwork.runs.guards.lookup import hand_over, own_guards
from clerkwork.runs.steps.runner import StepRunner
from clerkwork.secrets.wrap import masked

if TYPE_CHECKING:
    from clerkwork.agents.definition.agent import Agent


async def converse(agent: "Agent", steps: StepRunner, values: dict[str, Any]) -> Any:
    holder = await agent_with_conversation(agent, steps)
    if holder is not agent:
        hand_over(steps.run, agent, holder)
    try:
        return await _converse(agent, holder, steps, await _screened(agent, steps, masked(values)))
    except Blocked as refusal:
        # Code that expects a type, or a task done, must not take a refusal for that.
        if steps.run.row.parent or agent.output:
            raise
        return str(refusal)


async def _converse(
    agent: "Agent", holder: "Agent", steps: StepRunner, values: dict[str, Any]
) -> Any:
    state = AgentState(agent, steps.run, values)
    if holder is not agent:
        state.become(holder)
    actions, numbers = Actions(state, steps), count(1)
    rules = SkillRules(state, steps)
    logs: Sequence[StepRecord] = ()
    with state.trace:
        if steps.run.history.started.may_withdraw:
            await steps.perform(first := ReadForWithdrawal(values["message"]), WITHDRAWAL_STEP)
            state.count_readings(first.log)
        while True:
            step = str(next(numbers))
            await rules.apply(step, logs)
            replied = await steps.perform(ModelStep(state), step)
            if not isinstance(replied, ModelReplied):
                # Staff have the conversation.
                return ""
            reply = state.take(replied)
            if replied.blocked:
                raise Blocked(reply.text)
            if replied.is_summary:
                continue
            if reply.calls:
                logs = await _make_calls(state, actions, replied, reply)
                if handoff := handoff_among(logs):
                    if handoff.to_staff:
                        return handoff.told
                    state.become(agent.team.get(handoff.to, agent))
                    hand_over(steps.run, agent, state.agent)
                if _is_superseded(state, logs):
                    return ""
            elif verdict := await actions.judge(f"{step}.0", reply):
                state.transcript.add_note(step, verdict)
                logs = [verdict]
            else:
                return reply.text
            if answer := accepted_answer(logs):
                return Kept(answer.result, answer.exact)
            _keep_count(state, logs)


async def _screened(agent: "Agent", steps: StepRunner, values: dict[str, Any]) -> dict[str, Any]:
    """The message as guards leave it. One that a workflow wrote has yet to be redacted, too."""
    run, id = steps.run, kinds.MESSAGE_STEP
    if id not in run.history.unclaimed:
        is_guarded = run.history.started.guarded or own_guards(run, "message")
        if not (run.row.parent or is_guarded) or run.replaying:
            return values
        redacted = agent.redact_arguments(values, run.settings.redact) if run.row.parent else values
        if redacted == values and not is_guarded:
            return values
        values = redacted
    done = await steps.perform(MessageStep(values), id)
    return values | dict(masked(done.result))


async def _make_calls(
    state: AgentState, actions: Actions, replied: ModelReplied, reply: Reply
) -> Sequence[StepRecord]:
    calls = _as_written(state, reply.calls, replied)
    logs = await actions.make_calls(replied.step, calls, replied.confirm)
    for index, (call, log) in enumerate(zip(reply.calls, logs, strict=True), 1):
        id = f"{replied.step}.{index}"
        made = state.program_calls.pop(id, ())
        state.transcript.add_result(id, call, log, replied.longest, made=made)
        state.count_readings(log)
        _stop_if_unattended(state, log)
        stop_if_search_failed(log)
    return logs


def _as_written(state: AgentState, shown: Sequence[Call], replied: ModelReplied) -> list[Call]:
    """An argument that happens to hold a secret is shown with a mask, but a function gets it whole."""
    calls = []
    for call, stored in zip(shown, replied.reply["calls"], strict=True):
        is_whole = call.name in state.agent.functions and isinstance(call.arguments, dict)
        calls.append(replace(call, arguments=stored["arguments"]) if is_whole else call)
    return calls


def _is_superseded(state: AgentState, logs: Sequence[StepRecord]) -> bool:
    """A later message has the turn, so this one ends with no reply. Where that cannot be, it raises."""
    for log in logs:
        failed = log.latest(StepFailed)
        if failed and failed.error.type == Superseded.__name__:
            if state.run.row.parent or state.agent.output:
                raise Superseded(failed.error.message)
            return True
    return False


def _stop_if_unattended(state: AgentState, log: StepRecord) -> None:
    """With nobody to ask, a model that heard of the question could only make an answer up."""
    failed = state.run.history.started.is_unattended and log.latest(StepFailed)
    if failed and failed.error.type == Unanswered.__name__:
        raise Unanswered(failed.error.message)


def _keep_count(state: AgentState, logs: Sequence[StepRecord]) -> None:
    """`logs` are the steps that followed one reply."""
    unusable = False
    for log in logs:
        unusable |= log.kind in (kinds.MISTAKE_STEP, kinds.OUTPUT_STEP)
        state.count_correction(log)
        if log.child:
            state.uncounted_children.append(log.child)
    state.mistakes = state.mistakes + 1 if unusable else 0
