"""`Context`: how a workflow reaches the world."""

import asyncio
import random
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.python.signatures import Codec
from clerkwork.contracts.values import jsonable
from clerkwork.errors import UsageError
from clerkwork.forms.question import PERSON, ROLE_PREFIX
from clerkwork.functions.calling import Duration, Principal, seconds
from clerkwork.functions.function import Function
from clerkwork.journal import attributes
from clerkwork.journal.queries import lifecycle
from clerkwork.paths import Path, leaves
from clerkwork.runs.programs import Target, arguments_as_json, arguments_for, check_target
from clerkwork.runs.replay.loop import current_branch
from clerkwork.runs.starting import moment
from clerkwork.runs.steps.asking import AskStep
from clerkwork.runs.steps.base import EffectStep, ReceiveStep, SleepStep, Step
from clerkwork.runs.steps.calls import CallStep
from clerkwork.runs.steps.children import JoinStep, SpawnStep
from clerkwork.secrets.wrap import Secret, revealed

if TYPE_CHECKING:
    from clerkwork.runs.worker.execution import ActiveRun

R = TypeVar("R")
T = TypeVar("T")

_UNTYPED = Codec()


class Context:
    """Everything here is journalled, so it gives the same answer on every replay."""

    def __init__(self, execution: "ActiveRun") -> None:
        self.execution = execution
        self.run_id = execution.id

    @property
    def principal(self) -> Principal | None:
        return self.execution.principal

    @overload
    def call(
        self, target: Function[..., Coroutine[Any, Any, R]], arguments: Any = None, /, **more: Any
    ) -> Coroutine[Any, Any, R]: ...
    @overload
    def call(
        self, target: Target[R], arguments: Any = None, /, **more: Any
    ) -> Coroutine[Any, Any, R]: ...
    def call(
        self, target: Target, arguments: Any = None, /, **more: Any
    ) -> Coroutine[Any, Any, Any]:
        """Call a function, or run a workflow or an agent as a child. What is missing is asked for."""
        outcome = self.call_json(target, _merged(target, arguments, more))
        return _then(outcome, lambda data: target.result.load(data["result"]))

    def call_json(
        self, target: Target, values: dict[str, Any], *, confirm: tuple[Path, ...] = ()
    ) -> Coroutine[Any, Any, dict[str, Any]]:
        """`call` in JSON that may hold `Secret`s. Gives `result`, and `values` if they changed."""
        values = self.execution.wrap_quotes(target.contract.wrap_secrets(values))
        if not isinstance(target, Function):
            return self.perform(SpawnStep("child", target, values))
        outcome = self.perform(CallStep(target, values, confirm=confirm))
        return self._expanded(target, outcome) if target.expansion else outcome

    async def _expanded(
        self, function: Function, outcome: Coroutine[Any, Any, dict[str, Any]]
    ) -> dict[str, Any]:
        data = await outcome
        if not data.get("expands") or function.expansion is None:
            return data
        result = await function.expansion(self.call, revealed(data["result"]))
        return {
            "result": self.execution.wrap_quotes(function.result.dump(result)),
            "values": data["result"],
        }

    def start(
        self,
        target: Target[R],
        arguments: Any = None,
        /,
        *,
        attributes: attributes.Batch | None = None,
    ) -> Coroutine[Any, Any, "Child[R]"]:
        """Start a child run without waiting for it."""
        values = self.execution.wrap_quotes(_merged(target, arguments, {}))
        outcome = self.perform(SpawnStep("start", target, values, self._labels(attributes or {})))
        return _then(outcome, lambda data: Child(data["result"], target, self))

    def ask(
        self,
        what: str | Contract,
        type: Any = str,
        *,
        values: Mapping[str, Any] | None = None,
        role: str | None = None,
        deadline: Duration | None = None,
    ) -> Coroutine[Any, Any, Any]:
        """Ask for one value of `type` in your own words, or for whatever a contract lacks."""
        audience = ROLE_PREFIX + role if role else PERSON
        timeout = None if deadline is None else seconds(deadline)
        if isinstance(what, Contract):
            known = self.execution.wrap_quotes(
                what.wrap_secrets(arguments_as_json(what.name, values))
            )
            step = AskStep(what, known, audience=audience, timeout=timeout)
            return _then(self.perform(step), lambda data: _UNTYPED.load(data["result"]))
        codec = Codec(type)
        contract = Contract.of_value("ask", "answer", codec.schema)
        text = str(self.execution.wrap_quotes(what))
        step = AskStep(contract, {}, text=text, audience=audience, timeout=timeout)
        return _then(self.perform(step), lambda data: codec.load(data["result"]["answer"]))

    def sleep(self, until: Duration | datetime) -> Coroutine[Any, Any, None]:
        """Wait for a duration or until a time. A long sleep holds nothing in memory."""
        step = SleepStep("sleep", moment(until, self.execution.now()))
        return _then(self.perform(step), lambda _: None)

    def receive(
        self, topic: str = "", type: Any = Any, *, timeout: Duration | None = None
    ) -> Coroutine[Any, Any, Any]:
        """The next message that `run.send(topic, value)` sent, or `DeadlineExceeded`."""
        until = None if timeout is None else moment(timeout, self.execution.now())
        codec = Codec(type)

        def read(data: dict[str, Any]) -> Any:
            if codec.holds_secrets and not _holds_secret(data["result"]):
                raise UsageError(
                    f"Send a secret to {topic!r} as a `SecretStr`, so that it is sealed."
                )
            return codec.load(data["result"])

        return _then(self.perform(ReceiveStep(topic, until)), read)

    def set_attributes(self, batch: attributes.Batch) -> Coroutine[Any, Any, None]:
        changes, run = self._labels(batch), self.execution

        async def write(_: EffectStep) -> None:
            await run.write(lifecycle.set_attributes, run.id, changes, "workflow")

        return _then(self.perform(EffectStep("attributes", "", write)), lambda _: None)

    def _labels(self, batch: attributes.Batch) -> attributes.Changes:
        """Attributes cannot be sealed, so a secret in one is masked for good."""
        wrap_quotes = self.execution.wrap_quotes
        return {
            str(wrap_quotes(k)): v and str(wrap_quotes(v))
            for k, v in attributes.checked(batch).items()
        }

    def now(self) -> datetime:
        run = self.execution
        return datetime.fromtimestamp(run.noted(current_branch.get().next_id("now"), run.now), UTC)

    def random(self) -> float:
        """A number from 0 up to 1."""
        return self.execution.noted(
            current_branch.get().next_id("random"), random.SystemRandom().random
        )

    def patched(self, name: str) -> bool:
        """False in a run that passed this point before the patch was deployed, and else True."""
        return self.execution.noted(f"patch:{name}", lambda: not self.execution.replaying)

    def perform(self, step: Step, id: str | None = None) -> Coroutine[Any, Any, dict[str, Any]]:
        """Take any kind of step, and give the data of its `step.completed` event."""
        if asyncio._get_running_loop() is not self.execution.loop:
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

    async def _outcome(self, step: Step) -> dict[str, Any]:
        try:
            return await self.execution.request(step)
        except asyncio.CancelledError:
            self.execution.schedule(step)
            raise


@dataclass(frozen=True)
class Child(Generic[R]):
    """A child run, from `ctx.start`."""

    id: str
    _target: Target[R]
    _context: Context

    def result(self) -> Coroutine[Any, Any, R]:
        outcome = self._context.perform(JoinStep("join", self._target.name, None, self.id))
        return _then(outcome, lambda data: self._target.result.load(data["result"]))


def _holds_secret(value: Any) -> bool:
    return any(type(leaf) is Secret for _, leaf in leaves(value))


def _merged(target: Target, arguments: Any, more: dict[str, Any]) -> dict[str, Any]:
    check_target(target)
    if arguments is None and more:
        return arguments_for(target, more)
    return arguments_for(target, arguments) | target.contract.wrap_secrets(jsonable(more))


async def _then(
    outcome: Coroutine[Any, Any, dict[str, Any]], read: Callable[[dict[str, Any]], T]
) -> T:
    return read(await outcome)


async def run_target(ctx: Context, target: Target) -> Any:
    """The whole of a run, from its arguments to its JSON result."""
    history = ctx.execution.history
    values = history.started["arguments"]
    if isinstance(target, Function):
        return (await ctx.call_json(target, values))["result"]
    # Step 0 is set aside for completing the arguments. A run that has begun keeps those it had.
    if "0" in history.unclaimed or not (history.unclaimed or target.contract.is_valid(values)):
        values = (await ctx.perform(AskStep(target.contract, values), "0"))["result"]
    return await target.main(ctx, values)
