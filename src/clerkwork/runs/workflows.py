"""`Workflow` and the decorator that makes one."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, overload

from clerkwork.contracts.filling import omitted_defaults
from clerkwork.contracts.python.signatures import FromSignature, Signature, name_of, underlying
from clerkwork.contracts.rules import Rule
from clerkwork.contracts.values import jsonable
from clerkwork.errors import CallFailed, ContractError
from clerkwork.functions.calling import Duration
from clerkwork.paths import ABSENT, with_value
from clerkwork.runs.context import Context
from clerkwork.runs.programs import Program, R
from clerkwork.runs.replay import guard
from clerkwork.runs.steps.runner import StepRunner
from clerkwork.secrets.wrap import revealed


class Workflow(FromSignature, Program[R]):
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
        self._has_defaults = any("default" in node for node in self.contract.shape.document.nodes)
        self.result = self._signature.result
        self._load = self._signature.load

    async def main(self, steps: StepRunner, values: Mapping[str, Any]) -> Any:
        replay = steps.run.replay
        replay.keeps_watch = self._may_be_unstable
        guard.protect(replay.loop, watch=replay.keeps_watch or replay.replaying)
        if self._has_defaults:
            values = self._with_first_defaults(steps, dict(values))
        try:
            arguments = self._arguments(steps, values)
        except CallFailed as error:
            await steps.no_longer_loads("what it was started with", error)
        return self.result.keep(await self._body(Context(steps, self), **arguments))

    def _with_first_defaults(self, steps: StepRunner, values: dict[str, Any]) -> dict[str, Any]:
        """A run keeps the defaults that it began with, whatever a deploy makes of them."""
        shape, run = self.contract.shape, steps.run
        omitted = omitted_defaults(shape, values)
        now = {path: item for path, item in omitted if not shape.loose.at(path).holds_secrets}
        key = f"{run.history.step_prefix}defaults"
        if now or key in run.history.noted:
            stored = [[list(path), jsonable(item)] for path, item in now.items()]
            for place, first in run.noted(key, lambda: stored):
                path = tuple(place)
                if now.get(path, ABSENT) != first and path[-1] in shape.at(path[:-1]).loose.names:
                    values = with_value(values, path, first)
        return values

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
