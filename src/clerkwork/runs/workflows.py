"""`Workflow` and the decorator that makes one."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, overload

from clerkwork.contracts.filling import omitted_defaults
from clerkwork.contracts.python.signatures import FromSignature, Signature, name_of, underlying
from clerkwork.contracts.rules import Rule
from clerkwork.contracts.values import jsonable
from clerkwork.errors import CallFailed, ContractError
from clerkwork.functions.calling import Duration
from clerkwork.paths import Path, is_flat, with_value
from clerkwork.runs.context import Context
from clerkwork.runs.programs import Program, R
from clerkwork.runs.replay import guard
from clerkwork.runs.secret_types import mentions_a_secret_type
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
        self._secret_fields = {
            parameter: field
            for parameter, field in self._signature.field_names.items()
            if self.contract.shape.loose.at((field,)).holds_secrets
        }

    def may_receive_secrets(self) -> bool:
        return mentions_a_secret_type(underlying(self._body))

    async def main(self, steps: StepRunner, values: dict[str, Any]) -> Any:
        replay = steps.run.replay
        replay.keeps_watch = self._may_be_unstable
        guard.protect(replay.loop, watch=replay.keeps_watch or replay.replaying)
        if self._has_defaults:
            values = self._with_first_defaults(steps, values)
        try:
            if self._secret_fields:
                values = self._with_first_secret_defaults(steps, values)
            arguments = self._arguments(steps, values)
        except CallFailed as error:
            await steps.no_longer_loads("what it was started with", error)
        return self.result.keep(await self._body(Context(steps, self), **arguments))

    def defaults_for(self, values: dict[str, Any]) -> list[list[Any]]:
        if not self._has_defaults:
            return []
        if is_flat(values) and not self.contract.shape.alternatives:
            return [pair for pair in self._top_defaults if pair[0][0] not in values]
        return self._omitted_from(values)

    @cached_property
    def _top_defaults(self) -> list[list[Any]]:
        return self._omitted_from({})

    def _omitted_from(self, values: dict[str, Any]) -> list[list[Any]]:
        shape = self.contract.shape
        return [
            [list(path), jsonable(default)]
            for path, default in omitted_defaults(shape, values)
            if not shape.loose.at(path).holds_secrets
        ]

    def _with_first_defaults(self, steps: StepRunner, values: dict[str, Any]) -> dict[str, Any]:
        """A run keeps the defaults that it began with, whatever a deploy makes of them."""
        run, now = steps.run, self.defaults_for(values)
        first = run.history.started.defaults
        if first is None or values is not run.history.started.arguments:
            # The values came from a form or a renewal, or the defaults from a deploy.
            key = f"{run.history.step_prefix}defaults"
            first = run.noted(key, lambda: now) if now or key in run.history.noted else []
        return self._with_changed(values, first, now)

    def _with_first_secret_defaults(
        self, steps: StepRunner, values: dict[str, Any]
    ) -> dict[str, Any]:
        """No schema shows these, so they are read from the loaded arguments, and noted sealed."""
        run, loaded = steps.run, self._load(revealed(values))
        fields = {field: jsonable(loaded.get(name)) for name, field in self._secret_fields.items()}
        shape = self.contract.shape.loose
        now = [
            [list(path), default]
            for path, default in _added(values, self.contract.wrap_secrets(fields))
            if shape.at(path).holds_secrets
        ]
        key = f"{run.history.step_prefix}secret defaults"
        first = run.noted(key, lambda: now) if now or key in run.history.noted else []
        return self._with_changed(values, first, now)

    def _with_changed(self, values: dict[str, Any], first: Any, now: Any) -> dict[str, Any]:
        for path, default in (pair for pair in first if pair not in now):
            if path[-1] in self.contract.shape.at(tuple(path[:-1])).loose.names:
                values = with_value(values, tuple(path), default)
        return values

    def _arguments(self, steps: StepRunner, values: Mapping[str, Any]) -> Any:
        key, codec = f"{steps.run.history.step_prefix}arguments", self._signature.arguments
        return steps.load_once(key, codec, values, lambda: self._load(revealed(values)))


def _added(given: Any, whole: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The parts of `whole` that were not given."""
    if type(given) is type(whole) is dict:
        for key, item in whole.items():
            if key in given:
                yield from _added(given[key], item, (*path, key))
            else:
                yield (*path, key), item
    elif type(given) is type(whole) is list:
        for index, pair in enumerate(zip(given, whole, strict=False)):
            yield from _added(*pair, (*path, index))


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
