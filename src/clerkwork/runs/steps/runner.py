"""How replayed code takes steps. `Context` is its face for workflows, and agents use it directly."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from clerkwork.errors import UsageError
from clerkwork.functions.function import Function
from clerkwork.journal.events import CallExpanded, StepCompleted, Values
from clerkwork.paths import Path
from clerkwork.runs.privacy import wrapped_arguments
from clerkwork.runs.programs import Target, arguments_for
from clerkwork.runs.replay.loop import current_branch
from clerkwork.runs.steps.asking import AskStep
from clerkwork.runs.steps.base import Step
from clerkwork.runs.steps.calls import CallStep
from clerkwork.runs.steps.children import SpawnStep
from clerkwork.runs.steps.host import StepHost
from clerkwork.secrets.wrap import revealed

Pending = Coroutine[Any, Any, StepCompleted]


class StepRunner:
    def __init__(self, run: StepHost) -> None:
        self.run = run

    def perform(self, step: Step, id: str | None = None) -> Pending:
        """Take any kind of step."""
        if not self.run.is_current():
            raise UsageError(
                "`ctx` works only in its own workflow, not in a function that it calls."
            )
        branch = current_branch.get()
        if not branch.ordered:
            raise UsageError(
                "`asyncio.as_completed` starts coroutines in an order that cannot be replayed. "
                "Give it tasks: `[asyncio.create_task(helper(x)) for x in items]`."
            )
        step.id = id or branch.next_id()
        return self._outcome(step)

    async def _outcome(self, step: Step) -> StepCompleted:
        try:
            return await self.run.request(step)
        except asyncio.CancelledError:
            self.run.schedule(step)
            raise

    def call(self, target: Target, values: Values, *, confirm: tuple[Path, ...] = ()) -> Pending:
        """Call a function or a child with JSON values, which may hold `Secret`s."""
        values = wrapped_arguments(target, target.contract.wrap_secrets(values), self.run.secrets)
        if not isinstance(target, Function):
            return self.perform(SpawnStep("child", target, values))
        outcome = self.perform(CallStep(target, values, confirm=confirm))
        return self._expanded(target, outcome) if target.expansion else outcome

    async def _expanded(self, function: Function, pending: Pending) -> StepCompleted:
        outcome = await pending
        if not isinstance(outcome, CallExpanded) or function.expansion is None:
            return outcome
        result = await function.expansion(self._call_part, revealed(outcome.result))
        stored = self.run.secrets.wrap(function.result.dump(result))
        return StepCompleted(result=stored, values=outcome.result)

    async def _call_part(self, part: Function, arguments: Values) -> Any:
        return part.result.load((await self.call(part, arguments_for(part, arguments))).result)

    async def run_target(self, target: Target) -> Any:
        """The whole of a run, from its arguments to its JSON result."""
        history = self.run.history
        values = history.started.arguments
        if isinstance(target, Function):
            return (await self.call(target, values)).result
        # Step 0 is set aside for completing the arguments. A run that has begun keeps those it had.
        if "0" in history.unclaimed or not (history.unclaimed or target.contract.is_valid(values)):
            values = (await self.perform(AskStep(target.contract, values), "0")).result
        return await target.main(self, values)
