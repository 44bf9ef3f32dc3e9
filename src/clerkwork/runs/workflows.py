"""`Workflow` and the decorator that makes one."""

import copy
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Self, overload

from clerkwork.contracts.contract import Loader
from clerkwork.contracts.python.codec import Exact
from clerkwork.contracts.python.signatures import Signature, name_of, underlying
from clerkwork.contracts.rules import Rule
from clerkwork.errors import CallFailed, ContractError
from clerkwork.functions.calling import Duration
from clerkwork.runs.context import Context
from clerkwork.runs.programs import Program, R
from clerkwork.runs.replay import guard
from clerkwork.runs.steps.runner import StepRunner
from clerkwork.secrets.wrap import revealed


class Workflow(Program[R]):
    """An `async def` whose first parameter is a `Context`."""

    kind = "workflow"

    def __init__(
        self,
        body: Callable[..., Awaitable[R]],
        name: str,
        rules: Iterable[Rule],
        version: str | None,
    ) -> None:
        if not inspect.iscoroutinefunction(code := underlying(body)):
            raise ContractError(f"The workflow `{name}` must be an `async def`.")
        if not (parameters := list(inspect.signature(body).parameters)):
            raise ContractError(f"The workflow `{name}` needs `ctx: cw.Context` as a parameter.")
        code.__annotations__[parameters[0]] = Context
        self._may_be_unstable = guard.may_be_unstable(inspect.unwrap(code).__code__)
        self.__doc__ = body.__doc__
        self._body = body
        self._signature = Signature(body, name, context_type=Context, rules=rules, version=version)
        self.name = name
        self.contract = self._signature.contract
        self.result = self._signature.result
        self._load: Loader = self._signature.load

    def exact(self, given: Mapping[str, Any], values: Mapping[str, Any]) -> Exact:
        return self._signature.exact(given, values)

    def given(self, values: Mapping[str, Any], exact: Exact) -> Self:
        if not exact:
            return self
        changed = copy.copy(self)
        changed._load = self._signature.loader(values, exact)
        changed.contract = self.contract.loading_with(changed._load)
        return changed

    async def main(self, steps: StepRunner, values: Mapping[str, Any]) -> Any:
        replay = steps.run.replay
        replay.keeps_watch = self._may_be_unstable
        guard.protect(replay.loop, watch=replay.keeps_watch or replay.replaying)
        try:
            arguments = self._arguments(steps, values)
        except CallFailed as error:
            await steps.no_longer_loads("what it was started with", error)
        return self.result.keep(await self._body(Context(steps, self), **arguments))

    def _arguments(self, steps: StepRunner, values: Mapping[str, Any]) -> Any:
        key, codec = f"{steps.run.history.step_prefix}arguments", self._signature.arguments
        return steps.load_once(key, codec, values, lambda: self._load(revealed(values)))


@overload
def workflow(body: Callable[..., Awaitable[R]], /) -> Workflow[R]: ...
@overload
def workflow(
    *,
    name: str | None = None,
    rules: Iterable[Rule] = (),
    version: str | None = None,
    timeout: Duration | None = None,
) -> Callable[[Callable[..., Awaitable[R]]], Workflow[R]]: ...
def workflow(
    body: Callable[..., Awaitable[R]] | None = None,
    /,
    *,
    name: str | None = None,
    rules: Iterable[Rule] = (),
    version: str | None = None,
    timeout: Duration | None = None,
) -> Workflow[R] | Callable[[Callable[..., Awaitable[R]]], Workflow[R]]:
    """Make an `async def` durable: after any crash it is replayed up to where it stopped."""

    def decorate(body: Callable[..., Awaitable[R]]) -> Workflow[R]:
        return Workflow(body, name or name_of(body) or "", rules, version).options(timeout=timeout)

    return decorate if body is None else decorate(body)
