"""What becomes of each call that a model makes.

Whatever the journal holds for a call is followed as it is. Only a call that it does not hold is
decided, by the agent as it is now.
"""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

from pydantic_core import from_json

from clerkwork.agents.definition.built_in import (
    FINAL_ANSWER,
    FIND_FUNCTIONS,
    FORGET,
    HAND_OFF,
    LOAD_SKILL,
    REMEMBER,
    RUN_CODE,
)
from clerkwork.agents.definition.skills import on_offer
from clerkwork.agents.loop.guarding import may_guard_call
from clerkwork.agents.loop.loading import FindStep, how_to_load, is_in_view
from clerkwork.agents.loop.program_run import ProgramRun
from clerkwork.agents.loop.state import AgentState
from clerkwork.agents.loop.steps import (
    ChildCall,
    CompositeCall,
    CompoundStep,
    FunctionCallStep,
    InstantStep,
    RecordedStep,
    WorkflowCall,
)
from clerkwork.agents.loop.withdrawing import WITHDRAWAL_STEP, is_taken_back, withdraw_named
from clerkwork.agents.models.protocol import Reply
from clerkwork.agents.programs.rounds import PROGRAM_STEP, ROUND_STEP
from clerkwork.agents.programs.tool import LONGEST_CODE, code_in
from clerkwork.agents.prompt import memory
from clerkwork.agents.prompt import transcript as kinds
from clerkwork.agents.prompt.pending import WITHDRAW_CALL
from clerkwork.agents.prompt.pieces import Call
from clerkwork.agents.reading.sources import SourcesStep, TracedCall, stored_provenance
from clerkwork.contracts.schema.shapes import BY_RESULT
from clerkwork.errors import CallFailed, StepError
from clerkwork.forms.reading.claims import Provenance
from clerkwork.functions.function import Function
from clerkwork.journal.events import HandedOff, StepCompleted, StepFailed
from clerkwork.journal.step_record import StepRecord
from clerkwork.paths import Path, dotted, leaves
from clerkwork.runs.guards.calls import GuardedForm
from clerkwork.runs.programs import Target
from clerkwork.runs.replay.loop import Branch, current_branch
from clerkwork.runs.steps.base import EffectStep, Step
from clerkwork.runs.steps.questions.asking import AskStep
from clerkwork.runs.steps.runner import StepRunner
from clerkwork.secrets.wrap import MASK, masked, revealed

if TYPE_CHECKING:
    from clerkwork.agents.definition.agent import Agent

_MOST_PROBLEMS = 10
_NOT_ACCEPTED = (
    "The answer was not accepted, because another call in the same reply did not succeed. "
    "Read its result, then answer again."
)


def _refuse(message: str) -> NoReturn:
    raise CallFailed(message, "UnusableReply")


class Actions:
    def __init__(self, state: AgentState, steps: StepRunner) -> None:
        self._state = state
        self._steps = steps
        self._run = steps.run
        self._has_withdrawn = False
        # Whether the person has plainly taken their request back in this turn.
        self._is_taken_back = False

    @property
    def _agent(self) -> "Agent":
        return self._state.agent

    def _recorded(self, id: str) -> StepRecord:
        return self._run.history.unclaimed.get(id) or StepRecord()

    async def _take(self, id: str, step: Step) -> StepRecord:
        with suppress(StepError):
            await self._steps.perform(step, id)
        self._is_taken_back |= is_taken_back(step.log)
        if isinstance(outcome := step.log.outcome, HandedOff):
            self._state.handoffs.note(self._agent, outcome)
        return step.log

    async def judge(self, id: str, reply: Reply) -> StepRecord:
        """The step that checks a reply without calls. It has none if the text is the answer."""
        if recorded := self._recorded(id):
            return await self._take(id, RecordedStep(recorded))
        if reply.cut:
            why = "The reply was cut off by the limit `max_tokens`. Give it again, shorter."
            return await self._take(id, InstantStep(kinds.MISTAKE_STEP, "", lambda: _refuse(why)))
        if self._agent.output:
            step = InstantStep(kinds.OUTPUT_STEP, "", lambda: self._output_in(reply.text))
            return await self._take(id, step)
        return StepRecord()

    async def make_calls(
        self, step: str, calls: Sequence[Call], unstated: list[Any] | None = None
    ) -> list[StepRecord]:
        """The calls of a model's reply, or of a program's round. Format 1 recorded `unstated`."""
        ids = [f"{step}.{index}" for index in range(1, len(calls) + 1)]
        sources_id, unclaimed = f"{step}.sources", self._run.history.unclaimed
        is_under_way = any(id in unclaimed or f"{id}.1" in unclaimed for id in ids)
        traced = [None if is_under_way else self.to_trace(call) for call in calls]
        if sources_id in unclaimed or any(traced):
            tracing = SourcesStep(traced, self._state.evidence)
            found = (await self._steps.perform(tracing, sources_id)).result
            self._state.count_readings(tracing.log)
        else:
            found = [{"confirm": paths, "sources": {}} for paths in unstated or [[]] * len(ids)]
        return await self.perform_all(ids, calls, list(map(stored_provenance, found)))

    def to_trace(self, call: Call) -> TracedCall | None:
        """The call, if anyone needs to know where its values came from."""
        target, values = self._agent.functions.get(call.name), call.arguments
        if isinstance(values, str) or (target and target.speaks_for_a_model):
            return None
        if target is None:
            output = self._agent.output if call.name == FINAL_ANSWER else None
            return (
                TracedCall(output, values, False)
                if output and output.stated_paths(values)
                else None
            )
        in_full = not isinstance(target, Function) or bool(target.policy.approval)
        if not (in_full or target.contract.shape.holds_stated):
            return None
        return TracedCall(target.contract, masked(self._values(call, target)), in_full)

    async def perform_all(
        self, ids: list[str], calls: Sequence[Call], provenances: list[Provenance]
    ) -> list[StepRecord]:
        """The calls of one reply run together. An answer, or a handoff to an agent, comes last."""
        work = dict(zip(ids, zip(calls, provenances, strict=True), strict=True))
        self._has_withdrawn |= any(call.name == WITHDRAW_CALL for call in calls)
        if len(work) == 1:
            return [await self.perform(ids[0], *work[ids[0]])]
        answers = [
            id
            for id, call in zip(ids, calls, strict=True)
            if call.name in (FINAL_ANSWER, HAND_OFF)
            and not (self._recorded(id) or self._inner_steps(id))
        ]
        # A call may wait days for a manager, and a person who needs staff must not.
        handoffs = [id for id in ids if work[id][0].name == HAND_OFF][:1]
        is_to_staff = self._state.handoffs.is_to_staff
        first = [id for id in handoffs if is_to_staff(self._agent, work[id][0].arguments)]
        answers = [id for id in answers if id not in first]
        first += [id for id in ids if id not in answers and id not in first]
        done = await asyncio.gather(*(self.perform(id, *work[id]) for id in first))
        in_programs = [log for id in first for log in self._state.program_calls.get(id, ())]
        logs, failed = dict(zip(first, done, strict=True)), _has_failed_call(done + in_programs)
        for id in answers:
            refusal = InstantStep(kinds.OUTPUT_STEP, FINAL_ANSWER, lambda: _refuse(_NOT_ACCEPTED))
            is_refused = failed and work[id][0].name == FINAL_ANSWER
            logs[id] = await (
                self._take(id, refusal) if is_refused else self.perform(id, *work[id])
            )
        return [logs[id] for id in ids]

    async def perform(self, id: str, call: Call, provenance: Provenance) -> StepRecord:
        if call.name == RUN_CODE and self._is_program(id, call):
            return await ProgramRun(self._state, self._steps, id, call).perform(self.make_calls)
        confirm = provenance.confirm
        recorded, target = self._recorded(id), self._agent.functions.get(call.name)
        inner = self._inner_steps(id)
        if recorded.outcome:
            await self._follow(inner)
            return await self._take(id, RecordedStep(recorded))
        if target is None and call.name == FINAL_ANSWER and (inner or (confirm and not recorded)):
            return await self._confirmed_output(id, call, confirm)
        if not recorded and not inner and (step := self._settled_at_once(call, target, confirm)):
            return await self._take(id, step)
        values = recorded.arguments if recorded else self._values(call, target)
        with self._state.trace.function_call(call) as ended:
            if inner or (not recorded and self._takes_several_steps(target, values, confirm)):
                log = await self._compound(id, call, target, values, provenance)
            elif target is None or (recorded and recorded.kind != _step_kind(target)):
                log = await self._take(id, RecordedStep(recorded))
            elif isinstance(target, Function):
                log = await self._take(id, FunctionCallStep(target, values, lambda: provenance))
            else:
                trace = None if target.speaks_for_a_model else lambda: provenance
                log = await self._take(id, ChildCall("child", target, values, trace=trace))
            ended(log.outcome)
        return log

    def _is_program(self, id: str, call: Call) -> bool:
        if recorded := self._recorded(id) or self._recorded(f"{id}.1"):
            return recorded.kind in (PROGRAM_STEP, ROUND_STEP)
        return self._agent.code and not self._why_no_program(call.arguments)

    def _why_no_program(self, arguments: dict[str, Any] | str) -> str:
        if code_in(arguments) is None:
            return f"Give the program in `code`, as text of up to {LONGEST_CODE:,} characters."
        code = {"code": code_in(arguments)}
        pending = (each for each in self._state.pending if each.function == RUN_CODE)
        if not self._has_withdrawn and any(each.has_values(code) for each in pending):
            return "The same program is still pending, and goes on when it has its answer."
        return ""

    def _values(self, call: Call, target: Target | None) -> dict[str, Any]:
        given = call.arguments if isinstance(call.arguments, dict) else {}
        if target is None:
            return given
        # A model has seen no secret, and no file's bytes, so any that it offers are made up.
        values = target.contract.without_secrets(given)
        if target.speaks_for_a_model:
            values.pop("attachments", None)
        return self._run.secrets.wrap_quotes(target.contract.wrap_secrets(values))

    # Calls that take several steps: a composite function, or a workflow with values to confirm

    def _takes_several_steps(
        self, target: Target | None, values: dict[str, Any], confirm: tuple[Path, ...]
    ) -> bool:
        if isinstance(target, Function):
            return target.expansion is not None
        # A workflow would ask for what it lacks in its own run, after its guards had passed it.
        is_guarded = target is not None and may_guard_call(self._run, target.name)
        return bool(confirm or (is_guarded and target and not target.contract.is_valid(values)))

    def _inner_steps(self, id: str) -> list[str]:
        unclaimed = self._run.history.unclaimed
        if f"{id}.1" not in unclaimed:
            return []
        return [step for step in unclaimed if step.startswith(f"{id}.")]

    async def _follow(self, steps: list[str]) -> None:
        if steps:
            await asyncio.gather(*(self._take(s, RecordedStep(self._recorded(s))) for s in steps))

    async def _compound(
        self,
        id: str,
        call: Call,
        target: Target | None,
        values: dict[str, Any],
        provenance: Provenance,
    ) -> StepRecord:
        outcome: StepCompleted | Exception
        outer = current_branch.set(Branch(f"{id}."))
        try:
            if target is None:
                await self._follow(self._inner_steps(id))
                raise CallFailed(f"`{call.name}` is no longer available, and may have run in part.")
            outcome = await self._in_steps(target, values, provenance)
        except Exception as error:
            outcome = error
        finally:
            current_branch.reset(outer)
        return await self._take(id, CompoundStep(kinds.COMPOUND_STEP, call.name, values, outcome))

    async def _in_steps(
        self, target: Target, values: dict[str, Any], provenance: Provenance
    ) -> StepCompleted:
        steps = self._steps
        if isinstance(target, Function):
            first: Step = CompositeCall(target, values, lambda: provenance)
            done = await steps.call(target, values, first)
            values = done.values or values
        else:
            first = GuardedForm(target, values, provenance.confirm)
            values = (await steps.perform(first)).result
            given = provenance.with_given(values, first.log.answered_paths)
            done = await steps.perform(WorkflowCall("child", target, values, trace=lambda: given))
            values = done.values or values
        confirmed = sorted(map(list, first.log.answered_paths), key=str)
        return StepCompleted(result=done.result, values=values, confirmed=confirmed or None)

    # Calls that need no real work

    def _settled_at_once(
        self, call: Call, target: Target | None, confirm: tuple[Path, ...]
    ) -> Step | None:
        arguments = call.arguments

        def refusal(kind: str, message: str) -> Step:
            return InstantStep(kind, call.name, lambda: _refuse(message))

        if problem := self._why_not_callable(call.name):
            return refusal(kinds.MISTAKE_STEP, problem)
        if isinstance(arguments, str):
            problem = (
                "The arguments were not a JSON object with each key once. Call the function again."
            )
            if re.search(r"\\ud[89a-f]", arguments, re.I):
                problem += " Write whole characters: half of a surrogate pair is not valid text."
            return refusal(kinds.MISTAKE_STEP, problem)
        if target is None:
            return self._built_in()[call.name](arguments)
        values = self._values(call, target)
        if problem := _copied_mask(target, values) or self._why_not_again(target, values):
            return refusal(kinds.CORRECTION_STEP, f"The call was not made. {problem}")
        if problem := self._for_the_model_to_fix(target, values, confirm):
            kind = kinds.MISTAKE_STEP if target.speaks_for_a_model else kinds.CORRECTION_STEP
            advice = "Correct it." if _is_models_job(target) else "Correct it, or ask the person."
            return refusal(kind, f"The call was not made. {problem} {advice}")
        return None

    def _why_not_callable(self, name: str) -> str | None:
        agent, loaded = self._agent, self._state.loaded
        # After a restart no model has been called yet, and the call's own step refuses it.
        hidden = self._state.hidden
        is_hidden = name in hidden and bool(self._state.models)
        if name in agent.functions and not is_hidden:
            if is_in_view(agent, loaded, name):
                return None
            if advice := how_to_load(agent, loaded, name):
                return advice
        if name in self._built_in():
            return None
        known = [f for f in agent.functions if f not in hidden and is_in_view(agent, loaded, f)]
        names = ", ".join([*known, *(each for each in self._built_in() if each != WITHDRAW_CALL)])
        return f"There is no function `{name}`. {f'Use {names}.' if names else 'Reply in words.'}"

    def _why_not_again(self, target: Target, values: dict[str, Any]) -> str:
        """A second call beside a pending one would be approved, and carried out, a second time."""
        if isinstance(target, Function) and target.idempotent:
            return ""
        if self._is_taken_back:
            return "The person has withdrawn this request. Reply to them in words."
        if self._has_withdrawn:
            return ""
        aside_of = self._run.history.started.aside_of
        waiting = (call for each in self._state.pending for call in each.function_calls())
        for pending in (each for each in waiting if each.function == target.name):
            if pending.has_values(masked(values)):
                return "The same call is still pending, and goes on when it has its answer."
            if aside_of == [pending.run, pending.step] and not self._state.corrections[target.name]:
                return (
                    f"A call of `{target.name}` is pending. If this one is to replace it, call "
                    f"{WITHDRAW_CALL} first. If the person wants both, make this one again."
                )
        return ""

    def _for_the_model_to_fix(
        self, target: Target, values: dict[str, Any], confirm: tuple[Path, ...]
    ) -> str:
        """A person can supply a value, but not one for a made-up field, or one that is not theirs."""
        contract, sub_agent = target.contract, target.speaks_for_a_model
        its_job, strays = (
            sub_agent or _is_models_job(target),
            values.keys() - contract.fields.keys(),
        )
        if not (its_job or strays or contract.shape.holds_stated):
            return ""
        if not sub_agent and self._state.corrections[target.name] >= self._agent.limits.corrections:
            return ""

        def is_its_job(path: Path) -> bool:
            if path and path[0] in contract.secret_fields:
                return False
            by_result = (contract.stated_by(path) or "").startswith(BY_RESULT)
            return its_job or by_result or (bool(path) and path[0] in strays)

        problems = [v.message for v in contract.violations(revealed(values)) if is_its_job(v.path)]
        problems += [
            _unstated(path, contract.stated_by(path)) for path in filter(is_its_job, confirm)
        ]
        return " ".join(problems[:_MOST_PROBLEMS])

    def _built_in(self) -> dict[str, Callable[[dict[str, Any]], Step]]:
        tools: dict[str, Callable[[dict[str, Any]], Step]] = {}
        if self._agent.searchable:
            tools[FIND_FUNCTIONS] = self._find_functions
        if on_offer(self._agent.parts.skills, self._state.loaded.skills):
            tools[LOAD_SKILL] = self._load_skill
        if self._state.sources.memory_scope:
            tools[REMEMBER] = lambda arguments: self._change_memory(REMEMBER, arguments)
            tools[FORGET] = lambda arguments: self._change_memory(FORGET, arguments)
        if self._state.may_withdraw:
            tools[WITHDRAW_CALL] = lambda arguments: EffectStep(
                WITHDRAWAL_STEP,
                WITHDRAW_CALL,
                lambda: withdraw_named(self._run, arguments.get("id")),
            )
        if self._agent.code:
            # A program that can be run does not come this way.
            tools[RUN_CODE] = lambda arguments: InstantStep(
                kinds.MISTAKE_STEP, RUN_CODE, lambda: _refuse(self._why_no_program(arguments))
            )
        if self._state.handoffs.is_possible(self._agent):
            tools[HAND_OFF] = self._hand_off
        if self._agent.output:
            tools[FINAL_ANSWER] = lambda arguments: InstantStep(
                kinds.OUTPUT_STEP, FINAL_ANSWER, lambda: self._output(arguments)
            )
        return tools

    def _hand_off(self, arguments: dict[str, Any]) -> Step:
        step = self._state.handoffs.step(self._agent, arguments.get("to"))
        if isinstance(step, Step):
            return step
        return InstantStep(kinds.MISTAKE_STEP, HAND_OFF, lambda: _refuse(step))

    def _find_functions(self, arguments: dict[str, Any]) -> Step:
        if isinstance(query := arguments.get("query"), str) and query.strip():
            return FindStep(self._state, query)
        problem = "`query` is a text that says what is to be done."
        return InstantStep(kinds.MISTAKE_STEP, FIND_FUNCTIONS, lambda: _refuse(problem))

    def _load_skill(self, arguments: dict[str, Any]) -> Step:
        name, loaded = str(arguments.get("name")), self._state.loaded.skills
        skills = on_offer(self._agent.parts.skills, loaded)
        if name in skills or name in loaded:
            return InstantStep(kinds.SKILL_STEP, name, lambda: "Loaded. Follow its instructions.")
        problem = f"There is no such skill. Choose from {', '.join(skills)}."
        return InstantStep(kinds.MISTAKE_STEP, LOAD_SKILL, lambda: _refuse(problem))

    def _change_memory(self, verb: str, arguments: dict[str, Any]) -> Step:
        run, scope, note = self._run, self._state.sources.memory_scope, arguments.get("note")

        def change() -> str:
            if not isinstance(note, str) or not 0 < len(note.strip()) <= memory.LONGEST_NOTE:
                _refuse(f"`note` is a text of 1 to {memory.LONGEST_NOTE} characters.")
            text = run.secrets.redact_text(note.strip())
            if verb == FORGET:
                run.in_commit(lambda tx: memory.drop(tx, scope, text))
                return "Any note with exactly those words is dropped."
            run.in_commit(lambda tx: memory.keep(tx, scope, run.id, text))
            return "Kept."

        return InstantStep(kinds.MEMORY_STEP, verb, change)

    # Typed output

    async def _confirmed_output(self, id: str, call: Call, confirm: tuple[Path, ...]) -> StepRecord:
        """The answer, once the person has been asked about its `Stated` values."""
        output, values = self._agent.output, call.arguments
        if output is None or isinstance(values, str):
            await self._follow(self._inner_steps(id))
        elif self._inner_steps(id) or output.is_valid(values):
            step = AskStep(output, values, confirm=confirm)
            step.is_about_answer = True
            values = (await self._steps.perform(step, f"{id}.1")).result
        answer = InstantStep(
            kinds.OUTPUT_STEP, FINAL_ANSWER, lambda: self._output(revealed(values))
        )
        return await self._take(id, answer)

    def _output_in(self, text: str) -> Any:
        if self._agent.output and self._agent.output.shape.holds_stated:
            _refuse(f"Give the answer by calling {FINAL_ANSWER}.")
        fenced = re.fullmatch(r"\s*```\w*\n(.*)```\s*", text, re.S)
        try:
            value = from_json(fenced[1] if fenced else text, allow_inf_nan=False)
        except ValueError:
            _refuse(f"Give the answer by calling {FINAL_ANSWER}.")
        bare = self._agent.output_is_wrapped and not (type(value) is dict and [*value] == ["value"])
        return self._output({"value": value} if bare else value)

    def _output(self, values: Any) -> Any:
        agent, again = self._agent, f"Call {FINAL_ANSWER} again."
        if not isinstance(values, dict) or agent.output is None:
            _refuse(f"Give the answer by calling {FINAL_ANSWER}.")
        if violations := agent.output.violations(values)[:_MOST_PROBLEMS]:
            _refuse(" ".join([*(violation.message for violation in violations), again]))
        try:
            return agent.result.keep(values["value"] if agent.output_is_wrapped else values)
        except CallFailed as error:
            _refuse(f"{error} {again}")


def _copied_mask(target: Target, values: dict[str, Any]) -> str:
    """A function must not run on the mask that a model was shown in place of a secret."""
    for path, value in () if target.speaks_for_a_model else leaves(values):
        if type(value) is str and MASK in value:
            hidden = (
                f"`{dotted(path)}` holds {MASK}, which stands for something that you cannot see."
            )
            return f"{hidden} Leave the value out, and the person is asked for it."
    return ""


def _is_models_job(target: Target) -> bool:
    return isinstance(target, Function) and target.policy.ask == "model"


def _unstated(path: Path, by: str | None) -> str:
    source = "the person's words" if by else "the person's words or a function's result"
    if by and by.startswith(BY_RESULT):
        source = f"the result of `{by.removeprefix(BY_RESULT)}`"
    return f"`{dotted(path)}` must come from {source}, and this value does not."


def _has_failed_call(logs: Sequence[StepRecord]) -> bool:
    return any(log.kind != kinds.OUTPUT_STEP and log.latest(StepFailed) for log in logs)


def accepted_answer(logs: Sequence[StepRecord]) -> StepCompleted | None:
    """`logs` are the steps that followed one reply."""
    for log in logs:
        if log.kind == kinds.OUTPUT_STEP and isinstance(log.outcome, StepCompleted):
            return None if _has_failed_call(logs) else log.outcome
    return None


def _step_kind(target: Target) -> str:
    return "call" if isinstance(target, Function) else "child"
