"""One program of a model's, as steps. Its rounds stand to its calls as a model's replies do.

Replay reads the rounds from the journal and needs no interpreter. Only a new round does.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext, suppress
from itertools import count
from typing import TYPE_CHECKING, Any

from clerkwork.agents.definition.built_in import RUN_CODE
from clerkwork.agents.loop.state import AgentState
from clerkwork.agents.loop.withdrawing import calls_off, is_called_off_below, is_called_off_in
from clerkwork.agents.models.tools.arguments import decoded
from clerkwork.agents.programs.rounds import (
    PROGRAM_STEP,
    REFUSALS,
    ROUND_STEP,
    Outcome,
    ProgramFailed,
    Round,
)
from clerkwork.agents.programs.tool import code_in, named_in
from clerkwork.agents.prompt.pieces import Call
from clerkwork.agents.prompt.transcript import COMPOUND_STEP
from clerkwork.errors import CallFailed, ClerkworkError, StepError, Superseded, Unanswered
from clerkwork.functions.function import Function
from clerkwork.journal.encoding import dumps
from clerkwork.journal.events import StepCompleted, StepFailed, StepStarted
from clerkwork.journal.step_record import StepRecord
from clerkwork.runs.steps.base import EffectStep, Step
from clerkwork.runs.steps.runner import StepRunner
from clerkwork.secrets.wrap import masked, revealed

if TYPE_CHECKING:
    from clerkwork.agents.programs.sandbox import Interpreter

MakeCalls = Callable[[str, Sequence[Call]], Awaitable[list[StepRecord]]]

# After so many refusals in a row of one function, a program may not call it again.
MOST_REFUSALS = 3


class ProgramStep(Step):
    """It stays open while the program's rounds and calls are taken."""

    def __init__(self, code: str) -> None:
        super().__init__(PROGRAM_STEP, RUN_CODE, {"code": code})
        self._ending: StepCompleted | Exception | None = None

    def finish(self, ending: StepCompleted | Exception) -> None:
        self._ending = ending
        self.run.schedule(self)

    def advance(self) -> None:
        if not self.log:
            self.record(StepStarted())
        if isinstance(self._ending, Exception):
            self.fail(self._ending)
        elif self._ending:
            self.end_with(self._ending)

    def storable(self, result: Any) -> Any:
        return self.run.secrets.redact_value(result)


class RoundStep(EffectStep):
    def storable(self, result: Any) -> Any:
        """Each call stays a mapping, so that its round can be read without the key."""
        wrap = self.run.secrets.wrap_fields
        return wrap(result | {"calls": []}) | {"calls": list(map(wrap, result["calls"]))}


class ProgramRun:
    def __init__(self, state: AgentState, steps: StepRunner, id: str, call: Call) -> None:
        self._state = state
        self._steps = steps
        self._id = id
        self._call = call
        self._code = code_in(call.arguments) or ""
        # Each round so far, with the outcomes that it began with.
        self._rounds: list[tuple[Round, Sequence[Outcome]]] = []
        self._outcomes: list[Outcome] = []
        self._interpreter: Interpreter | None = None
        self._last_calls: list[StepRecord] = []
        self._refused: list[StepRecord] = []
        self._refusals = Counter[str]()
        self._made = state.program_calls[id] = []

    async def perform(self, make_calls: MakeCalls) -> StepRecord:
        step = ProgramStep(self._code)

        async def stay_open() -> None:
            with suppress(StepError):
                await self._steps.perform(step, self._id)

        async def work() -> None:
            try:
                step.finish(await self._take_rounds(make_calls))
            except ClerkworkError as error:
                step.finish(error)

        has_ended = self._state.run.history.unclaimed.get(self._id, StepRecord()).outcome
        trace = self._state.trace
        with nullcontext(lambda _: None) if has_ended else trace.function_call(self._call) as ended:
            await asyncio.gather(stay_open(), work())
            ended(step.log.outcome)
        # Only now, since it is the model that is to hear a correction, and not a loop of its.
        for log in self._made:
            self._state.count_correction(log)
        return step.log

    async def _take_rounds(self, make_calls: MakeCalls) -> StepCompleted:
        numbers = count(1)
        while True:
            id = f"{self._id}.{next(numbers)}"
            done = await self._steps.perform(RoundStep(ROUND_STEP, "", self._next_round), id)
            reached = Round(**revealed(done.result))
            if not reached.calls:
                # What a program works out is the model's own, and so no evidence for a value.
                return StepCompleted(result=_with_printed(reached), by_model=True)
            self._rounds.append((reached, self._outcomes))
            logs = await make_calls(id, list(map(self._as_meant, reached.calls)))
            self._outcomes = [
                _outcome(call["name"], log) for call, log in zip(reached.calls, logs, strict=True)
            ]
            self._take_in(logs)

    def _as_meant(self, made: dict[str, Any]) -> Call:
        """As in a model's own call, `"150"` is 150 where the contract wants a number."""
        call = Call(**made)
        target = self._state.agent.functions.get(call.name)
        if target is None or target.contract.shape.accepts(call.arguments):
            return call
        return Call(call.name, decoded(target.contract.shape, made["arguments"]), call.id)

    def _take_in(self, logs: list[StepRecord]) -> None:
        state = self._state
        self._made += logs
        self._last_calls = logs
        for log in logs:
            state.transcript.add_evidence(log)
            state.count_readings(log)
            state.uncounted_children += [log.child] if log.child else []
            if (failed := log.latest(StepFailed)) and failed.error.type in REFUSALS:
                self._refused.append(log)
                self._refusals[log.name] += 1
            elif not failed:
                self._refusals.pop(log.name, None)
        # These end the turn, so the program gets no chance to catch them.
        for kind, message in (f.error for log in logs if (f := log.latest(StepFailed))):
            if kind == Superseded.__name__:
                raise Superseded(f"The program was stopped. {message}")
            if kind == Unanswered.__name__ and state.run.history.started.is_unattended:
                raise Unanswered(message)

    # A new round. This is a step's work, so it runs on the real event loop and is not replayed.

    async def _next_round(self) -> dict[str, Any]:
        if await self._was_called_off():
            raise ProgramFailed("The program was stopped: the person has withdrawn the request.")
        try:
            if not self._state.agent.code:
                raise ProgramFailed(f"`{RUN_CODE}` is no longer available.")
            await self._state.prepare_round()
            self._interpreter = self._interpreter or await self._rebuilt()
            reached = await self._interpreter.next_round(self._outcomes, self._state.run.now())
            self._check(reached.calls)
        except ProgramFailed as error:
            raise CallFailed(f"The program failed. {error}", error.type) from None
        return reached._asdict()

    async def _was_called_off(self) -> bool:
        """A no declines one call, but `never mind` is about all that the program has yet to do."""
        run, logs = self._state.run, self._last_calls
        if any(calls_off(event) for log in logs for event in log.events):
            return True
        for child in [log.child for log in logs if log.child]:
            if await run.read(is_called_off_below, child):
                return True
        # A composite function that has completed had no part withdrawn.
        functions = self._state.agent.functions
        compound = [
            log.id
            for log in logs
            if log.kind == COMPOUND_STEP
            and (log.latest(StepFailed) or not isinstance(functions.get(log.name), Function))
        ]
        return bool(compound) and await run.read(is_called_off_in, run.id, compound)

    async def _rebuilt(self) -> "Interpreter":
        from clerkwork.agents.programs.sandbox import Interpreter, Setting

        agent, run = self._state.agent, self._state.run
        # A function that it has called may have gone in a deploy.
        called = {call["name"] for each, _ in self._rounds for call in each.calls}
        setting = Setting(
            named_in(self._code, called | agent.functions.keys()),
            f"{run.history.started.seed} {self._id}",
            run.history.locale(run.settings.locale).timezone or "UTC",
            agent.limits,
        )
        interpreter = Interpreter(self._code, setting)
        try:
            if self._rounds:
                await interpreter.catch_up(self._rounds)
        except ProgramFailed as error:
            raise ProgramFailed(f"It could not be resumed after its wait. {error}") from None
        return interpreter

    def _check(self, calls: list[dict[str, Any]]) -> None:
        most = self._state.agent.limits.program_calls
        if calls and len(self._made) + len(calls) > most:
            raise ProgramFailed(f"It passed the limit of {most:,} calls.")
        for name, arguments in ((each.name, each.arguments) for each in map(self._as_meant, calls)):
            is_repeat = any(
                log.name == name and arguments in (log.arguments, log.values)
                for log in self._refused
            )
            if is_repeat or self._refusals[name] >= MOST_REFUSALS:
                raise ProgramFailed(
                    f"It went on to call `{name}` again after that was refused or left in doubt."
                )


def _outcome(function: str, log: StepRecord) -> Outcome:
    """A program sees what a model would: no secret, and nothing that `redact` removes."""
    if failed := log.latest(StepFailed):
        return Outcome(function, error=f"`{function}` did not succeed. {failed.error.message}")
    if (done := log.all(StepCompleted)[-1]).blocked:
        return Outcome(function, error=f"`{function}` gave no result. {done.result}")
    return Outcome(function, masked(done.result))


def _with_printed(last: Round) -> Any:
    if not (printed := last.printed.rstrip()):
        return last.result
    result = last.result if isinstance(last.result, str) else dumps(last.result)
    return printed if last.result is None else f"{result}\nIt printed:\n{printed}"
