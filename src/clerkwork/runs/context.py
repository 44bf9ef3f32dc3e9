"""`Context`: how a workflow reaches the world."""

import asyncio
import random
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Generic, NoReturn, TypeVar, overload
from uuid import UUID, uuid4

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.python.codec import UNTYPED, Exact, Kept, codec_for
from clerkwork.contracts.values import attributes_of
from clerkwork.errors import UsageError
from clerkwork.forms.question import PERSON, ROLE_PREFIX
from clerkwork.functions.calling import Duration, Principal, seconds
from clerkwork.functions.function import Function
from clerkwork.journal import attributes
from clerkwork.journal.events import StepCompleted
from clerkwork.journal.queries import lifecycle
from clerkwork.runs.privacy import masked_attributes, wrapped_arguments
from clerkwork.runs.programs import (
    Target,
    arguments_as_json,
    arguments_for,
    check_target,
    exact_arguments,
)
from clerkwork.runs.replay.loop import current_branch
from clerkwork.runs.starting import moment
from clerkwork.runs.steps.base import EffectStep, SleepStep
from clerkwork.runs.steps.children import JoinStep
from clerkwork.runs.steps.messages import ReceiveStep
from clerkwork.runs.steps.questions.own_questions import OwnQuestion, contract_for
from clerkwork.runs.steps.runner import Renewal, StepRunner

R = TypeVar("R")


class Context:
    """Everything here is journalled, so it gives the same answer on every replay."""

    def __init__(self, steps: StepRunner, workflow: Target) -> None:
        self._workflow = workflow
        self._steps = steps
        self._run = steps.run
        self.run_id = steps.run.id

    @property
    def principal(self) -> Principal | None:
        return self._run.principal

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
        if (loop := self._run.replay.loop).watch:
            return loop.unwatched(self._call, target, arguments, more)
        return self._call(target, arguments, more)

    def _call(
        self, target: Target, arguments: Any, more: dict[str, Any]
    ) -> Coroutine[Any, Any, Any]:
        values, exact = _merged(target, arguments, more)
        step = self._steps.call_step(target, values, exact)
        return self._steps.take(step, target.result, target)

    def start(
        self,
        target: Target[R],
        arguments: Any = None,
        /,
        *,
        attributes: attributes.Batch | None = None,
    ) -> Coroutine[Any, Any, "Child[R]"]:
        """Start a child run without waiting for it."""
        (plain, exact), labels = _merged(target, arguments, {}), self._labels(attributes or {})
        values = wrapped_arguments(target, plain, self._run.secrets)
        trace = self._steps.handed_on.tracer(target, values)
        step = self._steps.spawn_step("start", target, values, labels, trace, exact)
        step.terms = self._terms(attributes or {})
        return self._steps.take(step, lambda done: Child(done.result, target, self._steps))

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
            known = self._run.secrets.wrap(what.wrap_secrets(arguments_as_json(what.name, values)))
            step = OwnQuestion(what, known, "", audience, timeout)
            return self._steps.take(step, lambda done: UNTYPED.load(done.result))
        codec, text = codec_for(type), self._run.secrets.wrap(what)
        step = OwnQuestion(contract_for(codec), {}, text, audience, timeout)

        def read(done: StepCompleted) -> Any:
            key, answer = f"answer:{done.step}", done.result["answer"]
            return self._steps.load_once(key, codec, answer, lambda: codec.load(answer))

        return self._steps.take(step, read)

    def sleep(self, until: Duration | datetime) -> Coroutine[Any, Any, None]:
        """Wait for a duration or until a time. A long sleep holds nothing in memory."""
        step = SleepStep("sleep", moment(until, self._run.now()))
        step.terms = {"time" if isinstance(until, datetime) else "duration": moment(until, 0)}
        return self._steps.take(step, lambda _: None)

    def receive(
        self, topic: str = "", type: Any = Any, *, timeout: Duration | None = None
    ) -> Coroutine[Any, Any, Any]:
        """The next message that `run.send(topic, value)` sent, or `DeadlineExceeded`."""
        until = None if timeout is None else moment(timeout, self._run.now())
        codec = codec_for(type)
        step = ReceiveStep(topic, codec, until)
        return self._steps.take(step, codec)

    def set_attributes(self, batch: attributes.Batch) -> Coroutine[Any, Any, None]:
        changes, run = self._labels(batch), self._run

        async def write() -> None:
            await run.write(lifecycle.set_attributes, run.id, changes, "workflow")

        step = EffectStep("attributes", "", write)
        step.terms = self._terms(batch)
        return self._steps.take(step, lambda _: None)

    def _labels(self, batch: attributes.Batch) -> attributes.Changes:
        return masked_attributes(attributes.checked(batch), self._run.secrets)

    def _terms(self, batch: attributes.Batch) -> dict[str, Any]:
        """Wrapped and not masked, since a replay may know other secrets than this pass does."""
        return {"attributes": self._run.secrets.wrap_quotes(attributes.checked(batch))}

    def now(self) -> datetime:
        return datetime.fromtimestamp(self._drawn("now", self._run.now), UTC)

    def random(self) -> float:
        """A number from 0 up to 1."""
        return self._drawn("random", random.SystemRandom().random)

    def uuid(self) -> UUID:
        """A random UUID."""
        return UUID(self._drawn("uuid", lambda: uuid4().hex))

    def _drawn(self, series: str, make: Callable[[], R]) -> R:
        run = self._run
        value: R = run.replay.draws.draw(series, current_branch.get(), make, run.record)
        return value

    def patched(self, name: str) -> bool:
        """False in a run that passed this point before the patch was deployed, and else True."""
        return self._run.noted(f"patch:{name}", lambda: not self._run.replaying)

    def renew(self, arguments: Any = None, /, **more: Any) -> Coroutine[Any, Any, NoReturn]:
        """Start this workflow over with a new history. The run keeps its id and unread messages."""
        self._steps.check_current()
        if asyncio.current_task() is not self._run.replay.main:
            raise UsageError("`ctx.renew` ends the workflow, so it cannot be called in a subtask.")
        raise Renewal(Kept(*_merged(self._workflow, arguments, more)))

    def should_renew(self) -> bool:
        """Whether the history has grown long enough to make waking the run slow."""
        key = current_branch.get().next_id("long")
        if self._run.replay.is_long() or key in self._run.history.noted:
            return self._run.noted(key, lambda: True)
        return False


@dataclass(frozen=True)
class Child(Generic[R]):
    """A child run, from `ctx.start`."""

    id: str
    _target: Target[R]
    _steps: StepRunner

    def result(self) -> Coroutine[Any, Any, R]:
        step = JoinStep("join", self._target.name, None, self.id)
        step.terms = {"child": self.id}
        return self._steps.take(step, self._target.result)


def _merged(target: Target, arguments: Any, more: dict[str, Any]) -> tuple[dict[str, Any], Exact]:
    """The arguments as JSON, and their exact form."""
    check_target(target)
    if arguments is None and more:
        values = arguments_for(target, more)
        return values, exact_arguments(target, more, values)
    values = arguments_for(target, arguments) | (arguments_for(target, more) if more else {})
    named = arguments if isinstance(arguments, Mapping) else attributes_of(arguments)
    return values, exact_arguments(target, {**named, **more}, values)
