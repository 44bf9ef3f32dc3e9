"""How replayed code takes steps. `Context` is its face for workflows, and agents use it directly."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

from clerkwork.contracts.python.codec import Codec, Exact, Kept
from clerkwork.errors import CallFailed, StepError, UsageError
from clerkwork.functions.function import Function
from clerkwork.journal.events import CallExpanded, StepCompleted, Values
from clerkwork.runs.guards.calls import (
    GuardedArguments,
    GuardedCall,
    GuardedChild,
    GuardedCodeCallInChat,
)
from clerkwork.runs.guards.lookup import guards_code
from clerkwork.runs.privacy import wrapped_arguments
from clerkwork.runs.programs import Target, arguments_for
from clerkwork.runs.replay.forgotten import PendingStep
from clerkwork.runs.replay.held import forgotten_in
from clerkwork.runs.replay.loop import current_branch
from clerkwork.runs.steps.base import Step
from clerkwork.runs.steps.calling.calls import CallStep
from clerkwork.runs.steps.calling.handed_on import HandedOn
from clerkwork.runs.steps.calling.later_messages import WorkflowsCallInChat
from clerkwork.runs.steps.children import JoinStep, SpawnStep
from clerkwork.runs.steps.host import StepHost
from clerkwork.runs.steps.questions.asking import AskStep
from clerkwork.runs.steps.timeouts import outcome_despite_timeout
from clerkwork.secrets.wrap import revealed

T = TypeVar("T")

Pending = Coroutine[Any, Any, StepCompleted]


class Renewal(BaseException):
    """Ends a workflow's code so that it can start over. `except Exception` lets it pass."""

    def __init__(self, arguments: Kept) -> None:
        self.arguments = arguments


class StepRunner:
    def __init__(self, run: StepHost) -> None:
        self.run = run
        self.handed_on = HandedOn(run)
        self._unawaited: dict[Step, None] = {}

    def perform(self, step: Step, id: str | None = None) -> Pending:
        """Take any kind of step."""
        self._give_id(step, id)
        return self._outcome(step)

    def take(
        self, step: Step, read: Codec | Callable[[StepCompleted], T], target: Target | None = None
    ) -> Coroutine[Any, Any, T]:
        """Take a step for a workflow's own code, which might forget to await it.

        `read` is the codec of its result, or makes the code's value from its outcome.
        """
        self._give_id(step, None)
        self._unawaited[step], step.is_from_code = None, True
        return PendingStep(self._read_outcome(step, read, target), step, self._unawaited)

    async def _read_outcome(
        self, step: Step, read: Codec | Callable[[StepCompleted], T], target: Target | None
    ) -> T:
        del self._unawaited[step]
        loop = self.run.replay.loop
        if not step.disposable or isinstance(step, SpawnStep):
            if found := forgotten_in(sys._getframe(1)):
                loop.note_forgotten(*found)
            if loop.forgotten:
                loop.refuse_forgotten()
        done = await self._outcome(step)
        if isinstance(done, CallExpanded) and isinstance(target, Function):
            done = await self._expanded(target, done)
        try:
            value: T = read.load(done.result, done.exact) if isinstance(read, Codec) else read(done)
        except Exception as error:
            return await self.no_longer_loads(f"the result of step {step.id}, {step.title},", error)
        return value

    def no_longer_loads(self, what: str, error: Exception) -> asyncio.Future[NoReturn]:
        """Code that saw the error would take a step that happened for one that failed."""
        why = self.run.describe(error).message.rstrip(".")
        return self.run.replay.disagree(f"{what} no longer loads. {why}")

    def load_once(self, key: str, codec: Codec, source: Any, load: Callable[[], Any]) -> Any:
        """Validate JSON from outside. What validators and default factories make of it is kept."""
        if not (codec.traits.runs_code or codec.traits.has_numbered_enum):
            return codec.stable(load())
        exact = self.run.noted(key, lambda: codec.pinned_input(load(), source))
        return codec.load(source, exact) if exact else codec.stable(load())

    def unawaited(self) -> list[Step]:
        """The steps that nothing has awaited, other than those of tasks that were cancelled."""
        return list(self._unawaited)

    def check_current(self) -> None:
        if not self.run.is_current():
            raise UsageError(
                "`ctx` works only in its own workflow, not in a function that it calls."
            )

    def _give_id(self, step: Step, id: str | None) -> None:
        self.check_current()
        branch = current_branch.get()
        if not branch.ordered:
            raise UsageError(
                "`asyncio.as_completed` starts coroutines in an order that cannot be replayed. "
                "Give it tasks: `[asyncio.create_task(helper(x)) for x in items]`."
            )
        step.id = id or branch.next_id()

    async def _outcome(self, step: Step) -> StepCompleted:
        unheeded = self.run.history.unheeded
        try:
            done = await self.run.request(step)
            unheeded.supersede(step.log)
        except StepError as error:
            self.run.replay.loop.spare(error)
            unheeded.add(step.log)
            raise
        except asyncio.CancelledError as error:
            self.run.replay.loop.spare(error)
            if late := await outcome_despite_timeout(step):
                unheeded.supersede(step.log)
                self.handed_on.note(step.log, late)
                return late
            unheeded.add(step.log)
            self.run.schedule(step)
            if self.run.replay.is_stopping and step.kind == "child" and step.log.child:
                # As with a plain call, the child's `finally` blocks come before the caller's.
                with suppress(StepError):
                    ended = JoinStep("join", step.name, None, step.log.child)
                    await self.perform(ended, f"{step.id}j")
            raise
        self.handed_on.note(step.log, done)
        return done

    def call_step(self, target: Target, values: Values, exact: Exact = None) -> Step:
        """The fields that the contract marks as secret must be wrapped already."""
        values = wrapped_arguments(target, values, self.run.secrets)
        trace = self.handed_on.tracer(target, values)
        if isinstance(target, Function):
            is_for_an_agent = self.run.row.lineage and self.run.history.started.is_in_chat
            kind = WorkflowsCallInChat if is_for_an_agent else CallStep
            if self._is_guarded:
                kind = GuardedCodeCallInChat if is_for_an_agent else GuardedCall
            return kind(target.given(values, exact) if exact else target, values, trace)
        return self.spawn_step("child", target, values, trace=trace, exact=exact)

    @property
    def _is_guarded(self) -> bool:
        return self.run.guards != () and guards_code(self.run)

    @property
    def spawn_step(self) -> type[SpawnStep]:
        return GuardedChild if self._is_guarded else SpawnStep

    async def call(self, target: Target, values: Values, step: Step | None = None) -> StepCompleted:
        """Call a function or a child with JSON values, which may hold `Secret`s."""
        done = await self.perform(
            step or self.call_step(target, target.contract.wrap_secrets(values))
        )
        if isinstance(done, CallExpanded) and isinstance(target, Function):
            return await self._expanded(target, done)
        return done

    async def _expanded(self, function: Function, outcome: CallExpanded) -> StepCompleted:
        if function.expansion is None:
            return outcome
        result = await function.expansion(self._call_part, revealed(outcome.result))
        stored = self.run.secrets.wrap(function.result.dump(result))
        return StepCompleted(result=stored, values=outcome.result)

    async def _call_part(self, part: Function, arguments: Values) -> Any:
        done = await self.call(part, arguments_for(part, arguments))
        return part.result.load(done.result, done.exact)

    async def run_target(self, target: Target) -> Any:
        """The whole of a run, from its arguments to its result, as JSON or as a `Kept`."""
        history = self.run.history
        values = (begun := history.renewal or history.started).arguments
        try:
            target = target.given(values, begun.exact)
        except CallFailed as error:
            await self.no_longer_loads("what it was started with", error)
        is_workflows_child = bool(self.run.row.parent) and history.started.sources is None
        is_from_code = is_workflows_child or bool(history.renewal)
        if isinstance(target, Function):
            step = self.call_step(target, target.contract.wrap_secrets(values))
            step.is_from_code = is_from_code
            done = await self.call(target, values, step)
            return Kept(done.result, done.exact)
        # Step 0 is set aside for completing the arguments. A run that has begun keeps those it had.
        first = f"{history.step_prefix}0"
        is_new = not history.unclaimed
        confirm = (
            self.handed_on.check(target, values).confirm
            if is_new or first in history.unclaimed
            else ()
        )
        if first in history.unclaimed or (
            is_new and (confirm or not target.contract.is_valid(values))
        ):
            step = (
                GuardedArguments(target, values, confirm)
                if target.kind == "workflow" and self._is_guarded
                else AskStep(target.contract, values, confirm=confirm)
            )
            step.is_from_code = is_from_code
            values = (await self.perform(step, first)).result
        return await target.main(self, values)
